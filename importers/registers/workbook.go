package registers

import (
	"archive/zip"
	"bytes"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/tealeg/xlsx/v3"
)

// uncalculated stands for a formula whose result the workbook does not hold.
const uncalculated = "#FORMULA"

// readWorkbook returns the sheets that are wanted, or else the only one that looks like a map, and the names of the others.
// given is what --column says.
func readWorkbook(data []byte, wanted, given []string) (sheets []*sheet, others []string, _ error) {
	book, err := openWorkbook(data)
	if err != nil {
		return nil, nil, err
	}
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
		s, err := readSheet(source, given)
		if err != nil {
			return nil, nil, fmt.Errorf("sheet `%s`: %w", source.Name, err)
		}
		sheets = append(sheets, s)
	}
	return sheets, others, nil
}

// hasComments reports whether any cell has a comment, which the library does not read.
func hasComments(data []byte) bool {
	archive, err := zip.NewReader(bytes.NewReader(data), int64(len(data)))
	return err == nil && slices.ContainsFunc(archive.File,
		func(part *zip.File) bool { return strings.HasPrefix(part.Name, "xl/comments") })
}

func openWorkbook(data []byte) (book *xlsx.File, err error) {
	if err := checkWorkbookSize(data); err != nil {
		return nil, err
	}
	// The library panics at some damage, and puts a stack trace in its error at other.
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("%v", cause)
		}
		if err != nil {
			first, _, _ := strings.Cut(err.Error(), "\n")
			err = fmt.Errorf("this cannot be read as an .xlsx workbook; save the sheet as CSV or .xlsx (%.200s)", first)
		}
	}()
	// With a limit it measures each sheet, where it would otherwise believe the size that the sheet declares.
	return xlsx.OpenBinary(data, xlsx.ColLimit(sheetColumns))
}

func chooseSheets(book *xlsx.File, names, wanted, given []string) (chosen []int, _ error) {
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
		if source.Hidden || source.MaxRow == 0 {
			continue
		}
		filled = append(filled, i)
		if s, err := readSheet(source, given); err == nil && s.namesAddresses() {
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
func readSheet(source *xlsx.Sheet, given []string) (*sheet, error) {
	s := &sheet{name: source.Name}
	calculated := isCalculated(source)
	merges := map[int]merge{}
	err := source.ForEachRow(func(from *xlsx.Row) error {
		var cells row
		number := from.GetCoordinate()
		hidden := from.Hidden
		_ = from.ForEachCell(func(c *xlsx.Cell) error { // it fails only if this function does
			column, _ := c.GetCoordinates()
			text := cellText(c, calculated)
			if text == "" {
				return nil
			}
			cells.set(column, text)
			hidden = hidden || c.GetStyle().Font.Strike
			if c.VMerge > 0 {
				merges[column] = merge{text: text, lastRow: number + c.VMerge}
			}
			return nil
		}, xlsx.SkipEmptyCells)
		if len(cells.cells) == 0 {
			return nil
		}
		for column, m := range merges {
			if number <= m.lastRow {
				cells.set(column, m.text)
			}
		}
		r, err := newRow(number+1, cells.cells)
		r.hidden = hidden
		if len(r.cells) > 0 {
			s.rows = append(s.rows, r)
		}
		return err
	}, xlsx.SkipEmptyRows)
	if err != nil {
		return nil, err
	}
	return s, s.arrange(given)
}

// isCalculated reports whether any formula has a result. Programs that write formulas without working them out save 0 or nothing.
func isCalculated(source *xlsx.Sheet) (found bool) {
	// These fail only if their functions do.
	_ = source.ForEachRow(func(r *xlsx.Row) error {
		return r.ForEachCell(func(c *xlsx.Cell) error {
			found = found || c.Formula() != "" && !oneOf(c.Value, "", "0")
			return nil
		}, xlsx.SkipEmptyCells)
	}, xlsx.SkipEmptyRows)
	return found
}

func cellText(c *xlsx.Cell, calculated bool) string {
	if c.Formula() != "" && c.Type() == xlsx.CellTypeNumeric && (c.Value == "" || !calculated) {
		return uncalculated
	}
	n, err := c.Float()
	if err != nil || c.Type() != xlsx.CellTypeNumeric {
		text, _ := c.FormattedValue() // for a format that it lacks, it gives the bare value
		return text
	}
	if c.IsTime() {
		// Typing a range such as 1-10 makes a date, which must not pass for another range or a number.
		return "date " + xlsx.TimeFromExcelTime(n, c.Row.Sheet.File.Date1904).Format(time.DateOnly)
	}
	return showNumber(n, c.NumFmt)
}

// numberFormat finds the text before the digits of a format, its digits, and the text after them.
var numberFormat = sync.OnceValue(func() *regexp.Regexp {
	const text = `((?:"[^"]*"|\\.|[%°])*)`
	return regexp.MustCompile(`^` + text + `(General|[0#?.,]+)` + text + `(?:;|$)`)
})

// showNumber keeps what a format adds to a number: a unit, a percent sign, leading zeros or 0x.
// It never rounds as the format does.
func showNumber(n float64, format string) string {
	var before, digits, after string
	if match := numberFormat().FindStringSubmatch(format); match != nil {
		before = match[1]
		digits = match[2]
		after = match[3]
	}
	if strings.TrimPrefix(after, `\ `) == "%" {
		n *= 100
	}
	// A spreadsheet keeps 15 digits, and any more are the noise of binary fractions.
	n, _ = strconv.ParseFloat(strconv.FormatFloat(n, 'g', 15, 64), 64)
	text := strconv.FormatFloat(n, 'f', -1, 64)
	if numbers().grouped.MatchString(text) {
		text += "0" // 1.2340 cannot be taken for a thousand
	}
	if isDigits(text) && strings.Trim(digits, "0") == "" {
		text = strings.Repeat("0", max(0, len(digits)-len(text))) + text
	}
	return without(before, `"\`) + text + without(after, `"\`)
}
