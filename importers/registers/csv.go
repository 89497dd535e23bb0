package registers

import (
	"encoding/csv"
	"errors"
	"fmt"
	"regexp"
	"strings"

	"tidegate/internal/spreadsheet"
)

// Limits on a CSV file, in bytes.
const (
	maxText = 4 << 20
	maxLine = 64 << 10
)

// readCSV takes the delimiter under which the first rows make most sense. given is what --column says.
func readCSV(data []byte, given []string) (*sheet, error) {
	text, ok := spreadsheet.Text(data)
	if !ok {
		return nil, errors.New("this is neither text nor an .xlsx workbook; save the sheet as CSV or .xlsx, with no password")
	}
	if len(text) > maxText {
		return nil, fmt.Errorf("the sheet is larger than the limit of %d MiB", maxText>>20)
	}
	for line := range strings.Lines(text) {
		if len(line) > maxLine {
			return nil, fmt.Errorf("a line is longer than the limit of %d KiB", maxLine>>10)
		}
	}
	best := ','
	bestScore := -1
	for _, delimiter := range ",;\t|" {
		rows, _ := readRows(text, delimiter, headerRows)
		_, roles := findHeader(rows, given)
		if score := roles*maxColumns + usualWidth(rows); score > bestScore {
			best = delimiter
			bestScore = score
		}
	}
	rows, err := readRows(text, best, maxRows+1)
	if err != nil {
		return nil, err
	}
	s := &sheet{rows: rows, delimiter: best}
	return s, s.arrange(given)
}

// readRows forgives a quote inside a cell, as in 2" valve, and spaces around a
// quoted one. It refuses a quote that is not closed, which would swallow rows.
func readRows(text string, delimiter rune, most int) (rows []row, _ error) {
	if strings.Contains(text, `" `) {
		text = regexp.MustCompile(`" +([`+string(delimiter)+`\n])`).ReplaceAllString(text, `"$1`)
	}
	open := func(text string, lazy bool) *csv.Reader {
		reader := csv.NewReader(strings.NewReader(text))
		reader.Comma = delimiter
		reader.FieldsPerRecord = -1
		reader.LazyQuotes = lazy
		reader.TrimLeadingSpace = delimiter != '\t'
		return reader
	}
	reader := open(text, false)
	for len(rows) < most {
		from := reader.InputOffset()
		cells, err := reader.Read()
		var line int
		malformed, _ := errors.AsType[*csv.ParseError](err)
		switch {
		case err == nil:
			line, _ = reader.FieldPos(0)
		case malformed == nil:
			return rows, nil // at the end
		case errors.Is(err, csv.ErrBareQuote):
			line = malformed.StartLine
			cells, _ = open(text[from:reader.InputOffset()], true).Read()
		default:
			return rows, fmt.Errorf("line %d: a quote is not closed, or has text after it", malformed.StartLine)
		}
		r, err := newRow(line, cells)
		if err != nil {
			return rows, err
		}
		if len(r.cells) > 0 {
			rows = append(rows, r)
		}
	}
	return rows, nil
}
