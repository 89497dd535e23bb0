package main

import (
	"bufio"
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"strings"
	"text/tabwriter"

	"tidegate/internal/inert"
)

func cell(text string) string { return cmp.Or(inert.Text(text), "-") }

// table lines up columns, and keeps the text of each cell from acting on a terminal.
type table struct {
	out     *bufio.Writer
	columns *tabwriter.Writer
}

// newTable takes the names of the columns, with spaces between.
func newTable(to io.Writer, heading string) *table {
	out := bufio.NewWriter(to)
	t := &table{out: out, columns: tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)}
	t.add(strings.Fields(heading)...)
	return t
}

func (t *table) add(row ...string) {
	cells := make([]string, len(row))
	for i, text := range row {
		cells[i] = cell(text)
	}
	fmt.Fprintln(t.columns, strings.Join(cells, "\t"))
}

func (t *table) print() error {
	if err := t.columns.Flush(); err != nil {
		return err
	}
	return t.out.Flush()
}

func printJSON(value any) error {
	data, err := json.Marshal(value)
	if err == nil {
		_, err = fmt.Printf("%s\n", inert.JSON(data))
	}
	return err
}
