package registers

import (
	"archive/zip"
	"bytes"
	"encoding/xml"
	"errors"
	"fmt"
	"io"
	"strconv"
	"strings"

	"github.com/tealeg/xlsx/v3"
)

// Limits on a workbook, all of whose sheets are held in memory.
const (
	maxUnpacked = 16 << 20 // bytes of XML
	maxSheets   = 256
	maxElements = 400_000   // of XML, of which a cell takes two
	maxArea     = 4_000_000 // cells, counting the empty ones before the last of each row
)

// The size of a sheet in Excel.
const (
	sheetRows    = 1 << 20
	sheetColumns = 1 << 14
)

var errTooLarge = errors.New("the workbook has too many cells or sheets; save the map's sheet as CSV")

// workbookSize adds up what the library would allocate for.
type workbookSize struct {
	sheets, elements, area int
	rowWidth               int
}

// checkWorkbookSize refuses a small file that would unpack to a huge workbook.
func checkWorkbookSize(data []byte) error {
	archive, err := zip.NewReader(bytes.NewReader(data), int64(len(data)))
	if err != nil {
		return fmt.Errorf("the workbook is damaged or cut short: %w", err)
	}
	var parts []*zip.File
	var unpacked uint64
	for _, part := range archive.File {
		// Pictures and the like are never opened.
		if !strings.HasSuffix(part.Name, ".xml") && !strings.HasSuffix(part.Name, ".rels") &&
			!strings.Contains(part.Name, "worksheets") {
			continue
		}
		parts = append(parts, part)
		// archive/zip fails a part that is longer than it says.
		unpacked += min(part.UncompressedSize64, maxUnpacked+1)
	}
	if unpacked > maxUnpacked {
		return fmt.Errorf("the workbook unpacks to more than the limit of %d MiB; save the map's sheet as CSV", maxUnpacked>>20)
	}
	var size workbookSize
	for _, part := range parts {
		if err := size.addPart(part); errors.Is(err, errTooLarge) {
			return err
		} else if err != nil {
			return fmt.Errorf("the workbook's part %.80s cannot be read; save the sheet as CSV: %w", part.Name, err)
		}
	}
	return nil
}

func (w *workbookSize) addPart(part *zip.File) error {
	content, err := part.Open()
	if err != nil {
		return err
	}
	defer content.Close()
	decoder := xml.NewDecoder(content)
	for {
		token, err := decoder.RawToken()
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil && strings.Contains(part.Name, "worksheets") {
			return err
		}
		if err != nil {
			return nil // the library stops here too, if it reads this part at all
		}
		if start, ok := token.(xml.StartElement); ok {
			if err := w.addElement(start); err != nil {
				return err
			}
		}
	}
}

func (w *workbookSize) addElement(start xml.StartElement) error {
	w.elements++
	if start.Name.Local == "sheet" {
		w.sheets++
	}
	if start.Name.Local == "row" {
		w.rowWidth = 0
	}
	for _, attribute := range start.Attr {
		width := 0
		switch start.Name.Local + " " + attribute.Name.Local {
		case "row spans":
			_, last, _ := strings.Cut(attribute.Value, ":")
			width, _ = strconv.Atoi(last)
		case "c r":
			column, row, _ := xlsx.GetCoordsFromCellIDString(attribute.Value)
			if row >= sheetRows {
				return errTooLarge
			}
			width = column + 1
		}
		if width > sheetColumns {
			return errTooLarge
		}
		w.area += max(0, width-w.rowWidth)
		w.rowWidth = max(w.rowWidth, width)
	}
	if w.sheets > maxSheets || w.elements > maxElements || w.area > maxArea {
		return errTooLarge
	}
	return nil
}
