package registers

import (
	"encoding/csv"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"unicode"

	"golang.org/x/text/unicode/norm"
	"golang.org/x/text/width"
)

// Limits on a sheet. The header must be among the first rows.
const (
	maxRows    = 2 * maxPoints
	maxColumns = 256
	maxSheet   = 4 << 20 // bytes
	maxLine    = 64 << 10
	headerRows = 50
)

// row is a line of a sheet, with its cells trimmed and none empty at its end.
type row struct {
	line    int
	cells   []string
	width   int // with the empty cells at its end
	heading bool
}

func (r row) cell(column int) string {
	if column < 0 || column >= len(r.cells) {
		return ""
	}
	return r.cells[column]
}

// sheet is a table. Its header has no cells if the file has none.
type sheet struct {
	header    row
	rows      []row
	delimiter rune
	width     int // of a row none of whose cells has been split
}

// readSheet takes the delimiter under which the first rows make most sense.
func readSheet(text string, given []string) (*sheet, error) {
	if len(text) > maxSheet {
		return nil, fmt.Errorf("the sheet is larger than the limit of %d MiB", maxSheet>>20)
	}
	text = norm.NFC.String(strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(text))
	for line := range strings.Lines(text) {
		if len(line) > maxLine {
			return nil, fmt.Errorf("a line is longer than the limit of %d KiB", maxLine>>10)
		}
	}
	best, bestScore := ',', -1
	for _, delimiter := range ",;\t|" {
		rows, _ := readRows(text, delimiter, headerRows)
		_, score := findHeader(rows, given)
		if score = score*maxColumns + usualWidth(rows); score > bestScore {
			best, bestScore = delimiter, score
		}
	}
	rows, err := readRows(text, best, maxRows+1)
	switch {
	case err != nil:
		return nil, err
	case len(rows) == 0:
		return nil, errors.New("the file is empty")
	case len(rows) > maxRows:
		return nil, fmt.Errorf("there are more than %d rows", maxRows)
	}
	s := &sheet{rows: rows, delimiter: best}
	if s.count("device") > 0 && s.count("poll") > 0 && s.count("ref") > 0 {
		if err := s.flattenModpoll(); err != nil {
			return nil, err
		}
	} else if at, score := findHeader(rows[:min(len(rows), headerRows)], given); score > 0 {
		s.header, s.rows = rows[at], rows[at+1:]
	}
	for i := range s.rows {
		s.rows[i].heading = s.isHeading(s.rows[i])
	}
	s.width = max(s.header.width, usualWidth(s.rows))
	return s, nil
}

// isHeading reports whether r is a title, a comment or a repeat of the header.
func (s *sheet) isHeading(r row) bool {
	filled := slices.DeleteFunc(slices.Clone(r.cells), func(cell string) bool { return cell == "" })
	if len(filled) == 1 {
		_, err := readLocation(filled[0], false)
		return err != nil
	}
	return strings.HasPrefix(r.cells[0], "# ") || strings.HasPrefix(r.cells[0], "//") || slices.Equal(r.cells, s.header.cells)
}

func usualWidth(rows []row) (usual int) {
	count := map[int]int{}
	for _, r := range rows {
		if count[r.width]++; count[r.width] > count[usual] {
			usual = r.width
		}
	}
	return usual
}

// readRows forgives a quote inside a cell, as in 2" valve, and spaces around a
// quoted one. It refuses a quote that is not closed, which would swallow rows.
func readRows(text string, delimiter rune, most int) (rows []row, _ error) {
	if strings.Contains(text, `" `) {
		text = regexp.MustCompile(`" +([`+string(delimiter)+`\n])`).ReplaceAllString(text, `"$1`)
	}
	open := func(text string, lazy bool) *csv.Reader {
		reader := csv.NewReader(strings.NewReader(text))
		reader.Comma, reader.FieldsPerRecord, reader.LazyQuotes, reader.TrimLeadingSpace = delimiter, -1, lazy, delimiter != '\t'
		return reader
	}
	for reader := open(text, false); len(rows) < most; {
		from := reader.InputOffset()
		cells, err := reader.Read()
		var line int
		switch malformed, _ := errors.AsType[*csv.ParseError](err); {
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
		all := len(cells)
		for i, cell := range cells {
			cells[i] = tidy(cell)
		}
		for len(cells) > 0 && cells[len(cells)-1] == "" {
			cells = cells[:len(cells)-1]
		}
		if len(cells) > maxColumns {
			return rows, fmt.Errorf("line %d: there are more than %d columns", line, maxColumns)
		}
		if len(cells) > 0 {
			rows = append(rows, row{line: line, cells: cells, width: all})
		}
	}
	return rows, nil
}

// tidy undoes what spreadsheets and PDF copying add to a cell.
func tidy(cell string) string {
	cell = strings.Map(func(r rune) rune {
		switch {
		case r == '−' || r == '–':
			return '-'
		case unicode.IsSpace(r):
			return ' '
		case !unicode.IsGraphic(r):
			return -1
		}
		return r
	}, width.Fold.String(cell))
	cell = strings.Join(strings.Fields(cell), " ")
	if inner, formula := strings.CutPrefix(cell, `="`); formula {
		return strings.TrimSuffix(inner, `"`)
	}
	return strings.TrimPrefix(cell, "'")
}

// findHeader returns the first row that names the most kinds of column, if that is at least two.
func findHeader(rows []row, given []string) (at, score int) {
	for i, r := range rows {
		seen := map[role]bool{}
		for _, cell := range r.cells {
			for _, g := range given {
				if name, header, _ := strings.Cut(g, "="); strings.EqualFold(header, cell) && !isDigits(header) {
					seen[role(name)] = true
				}
			}
			if kind, _ := roleOf(cell); kind != "" {
				seen[kind] = true
			}
		}
		// A row of data has a number in it, and may well have words like "coil" and "offset".
		numeric := slices.ContainsFunc(r.cells, func(cell string) bool { return isDigits(cell) || strings.HasPrefix(cell, "0x") })
		if len(seen) > max(score, 1) && (!numeric || len(seen) > 2 && seen[addressRole]) {
			at, score = i, len(seen)
		}
	}
	return at, score
}

// count is the number of rows that begin with the word.
func (s *sheet) count(word string) (n int) {
	for _, r := range s.rows {
		if strings.EqualFold(r.cells[0], word) {
			n++
		}
	}
	return n
}

// flattenModpoll rewrites the format of the modpoll tool, in which a `poll` row
// gives the table and order of the `ref` rows after it.
func (s *sheet) flattenModpoll() error {
	if s.count("device") > 1 {
		return errors.New("this modpoll file describes several devices; import each from a file of its own")
	}
	var poll row
	var flat []row
	for _, r := range s.rows {
		switch strings.ToLower(r.cell(0)) {
		case "poll":
			poll = r
		case "ref":
			flat = append(flat, row{line: r.line, cells: append([]string{poll.cell(1), poll.cell(4)}, r.cells[1:]...)})
		default:
			if poll.cells != nil && !s.isHeading(r) && !strings.HasPrefix(r.cells[0], "#") {
				return fmt.Errorf("line %d: a row of a modpoll file begins with device, poll or ref, not `%.30s`", r.line, r.cells[0])
			}
		}
	}
	s.header, s.rows = row{cells: []string{"table", "order", "name", "wire address", "type", "access", "unit", "multiplier"}}, flat
	return nil
}

func isDigits(s string) bool { return s != "" && strings.Trim(s, "0123456789") == "" }

// squash keeps only letters and digits, in lower case.
func squash(s string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsLetter(r) || unicode.IsDigit(r) {
			return unicode.ToLower(r)
		}
		return -1
	}, s)
}
