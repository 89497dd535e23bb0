package buffer

import (
	"bufio"
	"encoding/csv"
	"strconv"

	"tidegate/internal/inert"
	"tidegate/internal/message"
)

// JSONLines returns a function that writes a message as its published record, on a line.
func JSONLines(out *bufio.Writer) func(*message.Message) error {
	return func(m *message.Message) error {
		_, err := out.Write(append(inert.JSON(m.AppendJSON(out.AvailableBuffer())), '\n'))
		return err
	}
}

// CSVTime is the layout of a time in UTC.
const CSVTime = "2006-01-02T15:04:05.000Z"

// NewCSV writes a header to out, whose buffer the table shares. The byte order mark makes a spreadsheet read it as UTF-8.
func NewCSV(out *bufio.Writer, header ...string) *csv.Writer {
	_, _ = out.WriteString("\uFEFF")
	table := csv.NewWriter(out)
	_ = table.Write(header)
	return table
}

// CSVValue returns the cell of a good value, or else that of the reason why it is bad.
func CSVValue(v message.Value) (value, reason string) {
	switch v.Kind() {
	case message.Absent:
		return "", ""
	case message.Bad:
		return "", inert.Cell(v.Text())
	case message.Text, message.JSON:
		return inert.Cell(v.Text()), ""
	default:
		return v.String(), ""
	}
}

// CSV writes a header, and returns a function that writes a row for each value of a message.
func CSV(out *bufio.Writer) func(*message.Message) error {
	table := NewCSV(out, "time", "ts_unsynced", "epoch", "seq", "type", "device", "point", "value", "error")
	return func(m *message.Message) error {
		row := []string{
			m.Stamp.Time().UTC().Format(CSVTime),
			strconv.FormatBool(m.Stamp.Unsynced),
			inert.Cell(m.Epoch.String()),
			strconv.FormatUint(m.Seq, 10), inert.Cell(m.Schema.Type), inert.Cell(m.Device), "", "", "",
		}
		if len(m.Values) == 0 {
			return table.Write(row)
		}
		for i, v := range m.Values {
			if v.Kind() == message.Absent {
				continue
			}
			row[6] = inert.Cell(m.Schema.Names[i])
			row[7], row[8] = CSVValue(v)
			if err := table.Write(row); err != nil {
				return err
			}
		}
		return nil
	}
}
