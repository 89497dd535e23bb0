package registers

import (
	"slices"
	"strings"

	"tidegate/drivers/register"
)

// joinContinuations folds into a row those below it that only go on with it: the further lines of its
// notes or states, and the further registers of a wide value.
func (m *mapping) joinContinuations() {
	var rows []row
	for _, r := range m.rows {
		if len(rows) == 0 || !m.continues(rows[len(rows)-1], r) {
			rows = append(rows, r)
			continue
		}
		above := &rows[len(rows)-1]
		for column, cell := range r.cells {
			held := above.cell(column)
			isAddress := column == m.at[addressRole] || m.has(lastRole) && column == m.at[lastRole]
			if blank(cell) || cell == held || isAddress {
				continue
			}
			if !blank(held) {
				cell = strings.TrimRight(held, ";,") + "; " + cell
			}
			above.set(column, cell)
		}
	}
	m.rows = rows
}

func (m *mapping) continues(above, r row) bool {
	start, err := m.location(above)
	if err != nil || above.heading || m.shifted(r) || len(above.text()) > maxLine {
		return false
	}
	adds := func(column int) bool { return !blank(r.cell(column)) && r.cell(column) != above.cell(column) }
	for _, kind := range []role{tableRole, typeRole, sizeRole, bitRole} {
		if m.has(kind) && adds(m.at[kind]) {
			return false
		}
	}
	if slices.ContainsFunc(m.names, adds) {
		return false
	}
	cell := m.of(r, addressRole)
	if blank(cell) {
		return !r.heading
	}
	l, err := readLocation(cell, m.hex)
	if err != nil {
		return false
	}
	if cell == m.of(above, addressRole) {
		return true
	}
	return l.bit == nil && l.half == "" && l.number > start.number && l.number < start.number+m.extent(above, start)
}

// extent is how many registers a row says that it takes.
func (m *mapping) extent(r row, l location) int {
	if size := m.bytes(r, l); size > 0 {
		return (size + 1) / 2
	}
	kind := knownType(m.of(r, typeRole))
	if g, hasTypeOption := m.typeOption(r); hasTypeOption {
		kind = g.kind
	}
	if !endsInWidth(kind) {
		return 1
	}
	codec := register.Plain(kind, "")
	return codec.Size() / 2
}
