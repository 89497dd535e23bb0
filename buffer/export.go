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

// CSV writes a header, and returns a function that writes a row for each value
// of a message. The byte order mark makes a spreadsheet read it as UTF-8.
func CSV(out *bufio.Writer) func(*message.Message) error {
	_, _ = out.WriteString("\uFEFF")
	table := csv.NewWriter(out) // shares the buffer
	_ = table.Write([]string{"time", "ts_unsynced", "epoch", "seq", "type", "device", "point", "value", "error"})
	return func(m *message.Message) error {
		row := []string{
			m.Stamp.Time().UTC().Format("2006-01-02T15:04:05.000Z"),
			strconv.FormatBool(m.Stamp.Unsynced),
			inert.Cell(m.Epoch.String()),
			strconv.FormatUint(m.Seq, 10), inert.Cell(m.Schema.Type), inert.Cell(m.Device), "", "", "",
		}
		if len(m.Values) == 0 {
			return table.Write(row)
		}
		for i, v := range m.Values {
			row[6] = inert.Cell(m.Schema.Names[i])
			row[7] = ""
			row[8] = ""
			switch v.Kind() {
			case message.Absent:
				continue
			case message.Bad:
				row[8] = inert.Cell(v.Text())
			case message.Text, message.JSON:
				row[7] = inert.Cell(v.Text())
			default:
				row[7] = v.String()
			}
			if err := table.Write(row); err != nil {
				return err
			}
		}
		return nil
	}
}
