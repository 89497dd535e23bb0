package rollout

import (
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"

	"tidegate/internal/conf"
	"tidegate/internal/spreadsheet"
)

// headerRows is how far down the row of names is looked for, since a sheet may begin with a title.
const headerRows = 20

var (
	rounded      = regexp.MustCompile(`^\d[.,]\d+E\+\d\d$`)
	decimalComma = regexp.MustCompile(`^[-+]?[\d.]+,\d+$`)
)

// Row is one gateway's line of a CSV file.
type Row struct {
	Line int
	Edit
}

// ReadCSV reads a sheet with a column `gateway` and one for each variable. An empty cell changes nothing.
// No error quotes a value.
func ReadCSV(data []byte) ([]Row, error) {
	text, ok := spreadsheet.Text(data)
	if !ok {
		return nil, errors.New("this is not text; save the sheet as CSV")
	}
	for _, delimiter := range ",;\t|" {
		reader := csv.NewReader(strings.NewReader(text))
		reader.Comma = delimiter
		reader.FieldsPerRecord = -1
		reader.TrimLeadingSpace = delimiter != '\t'
		if names := findHeader(reader); names != nil {
			return readRows(reader, names)
		}
	}
	return nil, fmt.Errorf("no row names the columns; the first must be such as %s,meter_ip,password", gatewayVariable)
}

// findHeader returns the names in the first row that has the gateway's column and another.
func findHeader(reader *csv.Reader) []string {
	for range headerRows {
		cells, _ := reader.Read()
		var names []string
		for _, cell := range cells {
			names = append(names, VariableName(cell))
		}
		isOther := func(name string) bool { return name != "" && name != gatewayVariable }
		if slices.Contains(names, gatewayVariable) && slices.ContainsFunc(names, isOther) {
			return names
		}
	}
	return nil
}

func readRows(reader *csv.Reader, names []string) (rows []Row, _ error) {
	line, _ := reader.FieldPos(0)
	if err := checkHeader(names); err != nil {
		return nil, fmt.Errorf("line %d: %w", line, err)
	}
	lines := map[string]int{} // by gateway
	for {
		cells, err := reader.Read()
		if malformed, ok := errors.AsType[*csv.ParseError](err); ok {
			return nil, fmt.Errorf(`line %d: a quote is out of place; put such a cell in quotes, and write each " in it as ""`,
				malformed.StartLine)
		}
		if errors.Is(err, io.EOF) && len(rows) == 0 {
			return nil, errors.New("there is no gateway below the row of names")
		}
		if err != nil {
			return rows, nil
		}
		line, _ = reader.FieldPos(0)
		edit, err := readRow(cells, names)
		switch {
		case err != nil:
			return nil, fmt.Errorf("line %d: %w", line, err)
		case lines[edit.Gateway] != 0:
			return nil, fmt.Errorf("lines %d and %d are for the same gateway", lines[edit.Gateway], line)
		case edit.Gateway != "":
			lines[edit.Gateway] = line
			rows = append(rows, Row{line, edit})
		}
	}
}

func checkHeader(names []string) error {
	for i, name := range names {
		if name == "" {
			continue
		}
		if slices.Index(names, name) < i {
			return fmt.Errorf("columns %d and %d have the same name", slices.Index(names, name)+1, i+1)
		}
		if err := checkName(name); err != nil && name != gatewayVariable {
			return fmt.Errorf("column %d: %w", i+1, err)
		}
	}
	return nil
}

// readRow returns no gateway for an empty row.
func readRow(cells, names []string) (Edit, error) {
	edit := Edit{Set: Variables{}}
	for i, cell := range cells {
		value := strings.TrimSpace(cell)
		switch {
		case value == "":
		case i >= len(names) || names[i] == "":
			return edit, fmt.Errorf("column %d has a value but no name; a value that holds the delimiter needs quotes", i+1)
		case names[i] == gatewayVariable:
			edit.Gateway = value
		case rounded.MatchString(value):
			return edit, fmt.Errorf("`%s` is a long number that the spreadsheet has rounded; "+
				"format its column as text, and enter it again", names[i])
		case decimalComma.MatchString(value) && !conf.LooksSecret(names[i], ""):
			return edit, fmt.Errorf("`%s` has a comma between digits; write a number with a decimal point and no other "+
				"separator, or give it with `vars set` if it is text", names[i])
		default:
			edit.Set[names[i]] = value
		}
	}
	if edit.Gateway == "" && len(edit.Set) > 0 {
		return edit, errors.New("it has values but no gateway")
	}
	return edit, nil
}
