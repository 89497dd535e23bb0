//go:build !slim

package snmp

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/gosnmp/gosnmp"

	"tidegate/internal/message"
)

const (
	// mostRows bounds the search of a table.
	mostRows = 10_000
	// searchAgainAfter is how long a row that was not found is taken to be missing.
	searchAgainAfter = 30 * time.Second
)

// rowKey is a row of a table, by the column of names and its name there.
type rowKey struct {
	column oid
	name   string
}

// row is where a row was found.
type row struct {
	index    string // what follows a column's OID, with its dot
	problem  error  // why it was not found
	searched time.Time
}

// namedBy reports whether a cell of the column of names is this row's.
func (k rowKey) namedBy(cell gosnmp.SnmpPDU) bool { return rowName(cell) == k.name }

func rowName(cell gosnmp.SnmpPDU) string {
	if v := valueOf(cell); v.Good() {
		return strings.Trim(v.String(), " \x00")
	}
	return ""
}

// findRows searches for the rows of fields that are not known. Its error is the agent's silence, not a missing row.
func (d *device) findRows(ctx context.Context, fields []*field) error {
	began := time.Now()
	for _, f := range fields {
		if f.RowBy == "" {
			continue
		}
		if r, known := d.rows[f.row]; !known || r.problem != nil && began.Sub(r.searched) > searchAgainAfter {
			if err := d.search(ctx, f.RowBy); err != nil {
				return err
			}
		}
	}
	return nil
}

// search finds all the rows that are named in one column.
func (d *device) search(ctx context.Context, column oid) error {
	found := map[rowKey]row{}
	for _, f := range d.fields {
		if f.RowBy == column {
			found[f.row] = row{problem: fmt.Errorf("no row of %v is named %q", column, f.row.name)}
		}
	}
	err := d.session.walk(ctx, column, mostRows, func(cell gosnmp.SnmpPDU) {
		key := rowKey{column: column, name: rowName(cell)}
		if r, wanted := found[key]; wanted && r.index != "" {
			found[key] = row{index: r.index, problem: fmt.Errorf("several rows of %v are named %q", column, key.name)}
		} else if wanted {
			found[key] = row{index: cell.Name[len(column):]}
		}
	})
	if err != nil && d.session.client == nil {
		return err
	}
	for key, r := range found {
		if err != nil {
			r.problem = fmt.Errorf("the rows could not be listed: %w", err)
		}
		r.searched = time.Now()
		d.rows[key] = r
	}
	return nil
}

var rowMoved = message.BadValue("the row moved while it was being read")
