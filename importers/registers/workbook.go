package registers

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"tidegate/importers/workbook"
)

// uncalculated stands for a formula whose result the workbook does not hold.
const uncalculated = "#FORMULA"

// readWorkbook returns the sheets that are wanted, or else the only one that looks like a map, and the names of the others.
// given is what --column says.
func readWorkbook(book *workbook.Book, wanted, given []string) (sheets []*sheet, others []string, _ error) {
	var names []string
	for _, source := range book.Sheets {
		names = append(names, source.Name)
	}
	chosen, err := chooseSheets(book, names, wanted, given)
	if err != nil {
		return nil, nil, err
	}
	for i, source := range book.Sheets {
		if !slices.Contains(chosen, i) {
			others = append(others, source.Name)
			continue
		}
		s, err := readSheet(source, book.Stale, given)
		if err != nil {
			return nil, nil, fmt.Errorf("sheet `%s`: %w", source.Name, err)
		}
		sheets = append(sheets, s)
	}
	return sheets, others, nil
}

func chooseSheets(book *workbook.Book, names, wanted, given []string) (chosen []int, _ error) {
	for _, name := range wanted {
		i := slices.IndexFunc(names, func(other string) bool {
			return strings.EqualFold(strings.TrimSpace(other), strings.TrimSpace(name))
		})
		if number, err := strconv.Atoi(name); err == nil && i < 0 {
			i = number - 1
		}
		if i < 0 || i >= len(names) {
			return nil, fmt.Errorf("--sheet %s: there is no such sheet among %s", name, listed(names))
		}
		chosen = append(chosen, i)
	}
	if chosen != nil {
		return chosen, nil
	}
	var filled, maps []int
	for i, source := range book.Sheets {
		if source.Hidden || len(source.Rows) == 0 {
			continue
		}
		filled = append(filled, i)
		if s, err := readSheet(source, book.Stale, given); err == nil && s.namesAddresses() {
			maps = append(maps, i)
		}
	}
	switch {
	case len(maps) == 1:
		return maps, nil
	case len(filled) == 1:
		return filled, nil
	case len(filled) == 0:
		return nil, errors.New("every sheet is empty or hidden; --sheet chooses a hidden one")
	}
	return nil, fmt.Errorf("the map may be on any of the sheets %s. Pass --sheet NAME or --sheet NUMBER, once for each",
		listed(names))
}

func (s *sheet) namesAddresses() bool {
	return slices.ContainsFunc(s.header.cells, func(header string) bool {
		kind, _ := roleOf(header)
		return kind == addressRole
	})
}

// merge is a cell that reaches down to a later row.
type merge struct {
	text    string
	lastRow int
}

// readSheet repeats a cell that is merged downwards in each of its rows. One that is merged sideways stays in its first column.
func readSheet(source workbook.Sheet, stale bool, given []string) (*sheet, error) {
	s := &sheet{name: source.Name}
	calculated := !stale && isCalculated(source)
	merges := map[int]merge{}
	for _, from := range source.Rows {
		var cells row
		hidden := from.Hidden
		for _, c := range from.Cells {
			text := cellText(c, calculated)
			if text == "" {
				continue
			}
			cells.set(c.Column, text)
			hidden = hidden || c.Struck
			if c.LastRow > 0 {
				merges[c.Column] = merge{text: text, lastRow: c.LastRow}
			}
		}
		if len(cells.cells) == 0 {
			continue
		}
		for column, m := range merges {
			if from.Number <= m.lastRow {
				cells.set(column, m.text)
			}
		}
		r, err := newRow(from.Number, cells.cells)
		if err != nil {
			return nil, err
		}
		r.hidden = hidden
		if len(r.cells) > 0 {
			s.rows = append(s.rows, r)
		}
	}
	return s, s.arrange(given)
}

// isCalculated reports whether any formula has a result. Programs that write formulas without working them out save 0 or nothing.
func isCalculated(source workbook.Sheet) bool {
	for _, r := range source.Rows {
		for _, c := range r.Cells {
			if c.Formula && !oneOf(c.Value, "", "0") {
				return true
			}
		}
	}
	return false
}

// cellText believes a formula's result of 0 only if the sheet is calculated.
func cellText(c workbook.Cell, calculated bool) string {
	switch {
	case c.Kind == workbook.Text:
		return showText(c.Value, c.Format)
	case c.Formula && (c.Value == "" || c.Value == "0" && !calculated):
		return uncalculated
	case c.Kind == workbook.Date:
		// Typing a range such as 1-10 makes a date, which must not pass for another range or a number.
		return "date " + c.Value
	}
	n, err := strconv.ParseFloat(c.Value, 64)
	if err != nil {
		return c.Value
	}
	return showNumber(n, c.Format)
}
