// Package workbook reads the cells of an .xlsx file, as ECMA-376 part 1 defines it, within fixed limits.
package workbook

import (
	"errors"
	"fmt"
	"path"
	"strings"
)

// Book is a whole workbook.
type Book struct {
	Sheets      []Sheet // in the order of their tabs; a chart has no rows
	HasComments bool    // on some cell; they are not read
	// Stale says that the program which wrote it asks for every formula to be worked out again.
	Stale bool
}

// Sheet is a table.
type Sheet struct {
	Name   string
	Hidden bool
	Rows   []Row // those that hold something, from the top
}

// Row is a row with at least one cell.
type Row struct {
	Number int // from 1
	Hidden bool
	Cells  []Cell
}

// Kind is what a cell holds.
type Kind int

// The kinds of cell.
const (
	Text   Kind = iota // also TRUE, FALSE and errors such as #REF!
	Number             // in decimal, perhaps with an exponent
	Date               // as 2006-01-02, without its time of day
)

// Cell is a cell with a value or a formula.
type Cell struct {
	Column  int // from 0
	Kind    Kind
	Value   string // of a formula, its saved result, which may be empty
	Formula bool
	Format  string // such as 0.00" bar"; empty for most of Excel's own
	Struck  bool   // in whole or in part; Value lacks such a part
	LastRow int    // the number of the row that it is merged down to, or 0
}

type bookXML struct {
	Properties struct {
		Date1904 bool `xml:"date1904,attr"`
	} `xml:"workbookPr"`
	Calculation struct {
		OnLoad bool `xml:"fullCalcOnLoad,attr"`
	} `xml:"calcPr"`
	Sheets []struct {
		Name  string `xml:"name,attr"`
		State string `xml:"state,attr"`
		ID    string `xml:"id,attr"`
	} `xml:"sheets>sheet"`
}

// Read reads a workbook from its file's contents.
func Read(data []byte) (*Book, error) {
	a, err := openArchive(data)
	if err != nil {
		return nil, err
	}
	root, err := a.linksOf("")
	if err != nil {
		return nil, err
	}
	main := root.find("officeDocument")
	if !strings.HasSuffix(main, ".xml") {
		return nil, errNotWorkbook
	}
	var source bookXML
	if err := a.decode(main, &source); err != nil {
		return nil, err
	}
	if len(source.Sheets) == 0 {
		return nil, errNotWorkbook
	}
	if len(source.Sheets) > maxSheets {
		return nil, errTooLarge
	}
	return readSheets(a, main, source)
}

var errNotWorkbook = errors.New("this cannot be read as an .xlsx workbook; save the sheet as CSV or .xlsx")

func readSheets(a *archive, main string, source bookXML) (*Book, error) {
	links, err := a.linksOf(main)
	if err != nil {
		return nil, err
	}
	r := reader{archive: a, date1904: source.Properties.Date1904}
	if err := r.readStrings(links.find("sharedStrings")); err != nil {
		return nil, err
	}
	if err := r.readStyles(links.find("styles")); err != nil {
		return nil, err
	}
	book := &Book{HasComments: a.hasComments(), Stale: source.Calculation.OnLoad}
	for _, s := range source.Sheets {
		part := links.withID(s.ID)
		sheet := Sheet{Name: s.Name, Hidden: s.State == "hidden" || s.State == "veryHidden"}
		if path.Base(part.Type) != "chartsheet" {
			sheet.Rows, err = r.readRows(part.Target)
		}
		if err != nil {
			return nil, fmt.Errorf("sheet `%.80s`: %w", s.Name, err)
		}
		book.Sheets = append(book.Sheets, sheet)
	}
	return book, nil
}
