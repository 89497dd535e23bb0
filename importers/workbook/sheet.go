package workbook

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"
)

// The size of a sheet in Excel.
const (
	sheetRows    = 1 << 20
	sheetColumns = 1 << 14
)

// reader reads the sheets of one workbook.
type reader struct {
	*archive
	date1904 bool
	strings  []textXML
	styles   []style

	area     int // so far
	repeated int // bytes of the texts and formats that cells have referred to
}

type sheetXML struct {
	Rows   []rowXML `xml:"sheetData>row"`
	Merges []struct {
		Span string `xml:"ref,attr"`
	} `xml:"mergeCells>mergeCell"`
}

type rowXML struct {
	Number int       `xml:"r,attr"` // if left out, the next
	Hidden bool      `xml:"hidden,attr"`
	Cells  []cellXML `xml:"c"`
}

type cellXML struct {
	Name    string    `xml:"r,attr"` // if left out, the next
	Type    string    `xml:"t,attr"`
	Style   uint      `xml:"s,attr"`
	Value   string    `xml:"v"`
	Formula *struct{} `xml:"f"`
	Inline  *textXML  `xml:"is"`
}

// place is a column from 0 and a row from 1.
type place struct{ column, row int }

// placeOf reads a name such as B7.
func placeOf(name string) (place, error) {
	digits := strings.TrimLeft(name, "ABCDEFGHIJKLMNOPQRSTUVWXYZ")
	letters := strings.TrimSuffix(name, digits)
	row, err := strconv.ParseUint(digits, 10, 64)
	if err != nil || letters == "" {
		return place{}, fmt.Errorf("the cell name %.20q cannot be read", name)
	}
	column := 0
	for _, letter := range letters {
		column = min(column*26+int(letter-'A')+1, sheetColumns+1)
	}
	if column > sheetColumns || row > sheetRows {
		return place{}, errTooLarge
	}
	return place{column: column - 1, row: int(row)}, nil
}

func (r *reader) readRows(part string) ([]Row, error) {
	var source sheetXML
	if err := r.decode(part, &source); err != nil {
		return nil, err
	}
	lastRows, err := source.mergedDown()
	if err != nil {
		return nil, err
	}
	var rows []Row
	number := 0
	for _, from := range source.Rows {
		if from.Number != 0 && from.Number <= number {
			return nil, fmt.Errorf("the workbook is damaged: row %d follows row %d", from.Number, number)
		}
		number = cmp.Or(from.Number, number+1)
		if number > sheetRows {
			return nil, errTooLarge
		}
		cells, err := r.readCells(from.Cells, number, lastRows)
		if err != nil {
			return nil, err
		}
		if len(cells) > 0 {
			rows = append(rows, Row{Number: number, Hidden: from.Hidden, Cells: cells})
		}
	}
	return rows, nil
}

// mergedDown gives the last row of each cell that is merged downwards.
func (s *sheetXML) mergedDown() (map[place]int, error) {
	lastRows := map[place]int{}
	for _, m := range s.Merges {
		from, to, _ := strings.Cut(m.Span, ":")
		first, err := placeOf(from)
		if err != nil {
			return nil, err
		}
		last, err := placeOf(cmp.Or(to, from))
		if err != nil {
			return nil, err
		}
		if last.row > first.row {
			lastRows[first] = last.row
		}
	}
	return lastRows, nil
}

func (r *reader) readCells(source []cellXML, row int, lastRows map[place]int) ([]Cell, error) {
	var cells []Cell
	at := place{column: -1, row: row}
	width := 0
	for _, from := range source {
		at.column++
		if from.Name != "" {
			named, err := placeOf(from.Name)
			if err != nil {
				return nil, err
			}
			at.column = named.column
		}
		c, err := r.readCell(from)
		if err != nil {
			return nil, fmt.Errorf("row %d cannot be read: %w", row, err)
		}
		r.repeated += len(c.Format)
		if r.repeated > maxUnpacked {
			return nil, errTooLarge
		}
		if c.Value == "" && !c.Formula {
			continue
		}
		c.Column = at.column
		c.LastRow = lastRows[at]
		cells = append(cells, c)
		width = max(width, at.column+1)
	}
	r.area += width
	if r.area > maxArea {
		return nil, errTooLarge
	}
	return cells, nil
}

func (r *reader) readCell(from cellXML) (Cell, error) {
	var look style
	if from.Style < uint(len(r.styles)) {
		look = r.styles[from.Style]
	}
	c := Cell{Formula: from.Formula != nil, Format: look.format, Struck: look.font.isStruck()}
	value := strings.TrimSpace(from.Value)
	switch {
	case from.Inline != nil:
		c.Value, c.Struck = from.Inline.read(look.font)
	case from.Type == "" || from.Type == "n":
		c.Kind = Number
		c.Value = value
		serial, err := strconv.ParseFloat(value, 64)
		if err == nil && look.isDate {
			c.Kind = Date
			c.Value = r.dateOf(serial)
		}
	case value == "":
	case from.Type == "s":
		i, err := strconv.Atoi(value)
		if err != nil || i < 0 || i >= len(r.strings) {
			return c, fmt.Errorf("the workbook has no text number %.20q", value)
		}
		c.Value, c.Struck = r.strings[i].read(look.font)
		r.repeated += r.strings[i].size()
	case from.Type == "b":
		c.Value = strings.ToUpper(strconv.FormatBool(value == "1" || value == "true"))
	case from.Type == "d":
		c.Kind = Date
		c.Value, _, _ = strings.Cut(value, "T")
	default:
		c.Value = unescape(from.Value)
	}
	return c, nil
}
