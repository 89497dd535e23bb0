package registers

import (
	"errors"
	"fmt"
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
	headerRows = 50
)

// row is a line of a sheet, with its cells trimmed and none empty at its end.
type row struct {
	line    int
	cells   []string
	width   int // with the empty cells at its end
	heading bool
	hidden  bool // or struck out, in a workbook

	wordOrder string // ABCD or CDAB, if the row stands for the two that hold a value's words
	problem   error  // why the rows around it rule it out
}

func newRow(line int, cells []string) (row, error) {
	r := row{line: line, cells: cells, width: len(cells)}
	for i, cell := range cells {
		cells[i] = tidy(cell)
	}
	for len(r.cells) > 0 && r.cells[len(r.cells)-1] == "" {
		r.cells = r.cells[:len(r.cells)-1]
	}
	if len(r.cells) > maxColumns {
		return r, fmt.Errorf("line %d: there are more than %d columns", line, maxColumns)
	}
	return r, nil
}

func (r *row) set(column int, cell string) {
	for len(r.cells) <= column {
		r.cells = append(r.cells, "")
	}
	r.cells[column] = cell
}

// text is all that the row says.
func (r row) text() string { return strings.Join(strings.Fields(strings.Join(r.cells, " ")), " ") }

func (r row) cell(column int) string {
	if column < 0 || column >= len(r.cells) {
		return ""
	}
	return r.cells[column]
}

// sheet is a table. Its header has no cells if the file has none.
type sheet struct {
	name      string // in a workbook
	titles    []row  // above the header
	header    row
	rows      []row
	delimiter rune // 0 in a workbook
	width     int  // of a row none of whose cells has been split
}

// arrange finds the header and the headings among the rows. given is what --column says.
func (s *sheet) arrange(given []string) error {
	switch {
	case len(s.rows) == 0:
		return errors.New("it is empty")
	case len(s.rows) > maxRows:
		return fmt.Errorf("there are more than %d rows", maxRows)
	}
	if s.count("device") > 0 && s.count("poll") > 0 && s.count("ref") > 0 {
		if err := s.flattenModpoll(); err != nil {
			return err
		}
	} else if at, score := findHeader(s.rows[:min(len(s.rows), headerRows)], given); score > 0 {
		s.titles = s.rows[:at]
		s.header = s.rows[at]
		s.rows = s.rows[at+1:]
	}
	for i := range s.rows {
		s.rows[i].heading = s.isHeading(s.rows[i])
	}
	s.width = max(s.header.width, usualWidth(s.rows))
	return nil
}

// isHeading reports whether r is a title, a comment or a repeat of the header.
func (s *sheet) isHeading(r row) bool {
	filled := slices.DeleteFunc(slices.Clone(r.cells), func(cell string) bool { return cell == "" })
	if len(filled) == 1 {
		// Alone in one of these columns, it is a further line of the row above.
		kind, _ := roleOf(s.header.cell(len(r.cells) - 1))
		details := []role{unitRole, enumRole, rangeRole, noteRole, scaleRole, multiplierRole, divisorRole}
		if len(r.cells) > 1 && slices.Contains(details, kind) && headingTable(filled[0]) == 0 {
			return false
		}
		_, err := readLocation(filled[0], false)
		return err != nil
	}
	return strings.HasPrefix(r.cells[0], "# ") || strings.HasPrefix(r.cells[0], "//") || slices.Equal(r.cells, s.header.cells)
}

func usualWidth(rows []row) (usual int) {
	count := map[int]int{}
	for _, r := range rows {
		count[r.width]++
		if count[r.width] > count[usual] {
			usual = r.width
		}
	}
	return usual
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
	}, width.Fold.String(norm.NFC.String(cell)))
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
		mayBeHeader := !numeric || len(seen) > 2 && seen[addressRole]
		if mayBeHeader && len(seen) > max(score, 1) {
			at = i
			score = len(seen)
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
				return fmt.Errorf("line %d: a row of a modpoll file begins with device, poll or ref, not `%.30s`", r.line,
					r.cells[0])
			}
		}
	}
	s.header = row{cells: []string{"table", "order", "name", "wire address", "type", "access", "unit", "multiplier"}}
	s.rows = flat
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
