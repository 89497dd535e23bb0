package buffer

import (
	"bufio"
	"strconv"

	"tidegate/internal/inert"
	"tidegate/internal/message"
	"tidegate/internal/printout"
	"tidegate/internal/timerange"
)

// JSONLines returns a function that writes a message as its published record, on a line.
func JSONLines(out *bufio.Writer) func(*message.Message) error { return printout.JSONLines.Writer(out) }

// CSV writes a header, and returns a function that writes a row for each value of a message.
func CSV(out *bufio.Writer) func(*message.Message) error {
	table := printout.NewCSV(out, "time", "ts_unsynced", "epoch", "seq", "type", "device", "point", "value", "error")
	return func(m *message.Message) error {
		row := []string{
			timerange.Format(m.Stamp.Unix),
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
			row[7], row[8] = printout.CSVValue(v)
			if err := table.Write(row); err != nil {
				return err
			}
		}
		return nil
	}
}
