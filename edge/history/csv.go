package history

import (
	"bufio"
	"strconv"
	"time"

	"tidegate/buffer"
	"tidegate/internal/inert"
	"tidegate/internal/message"
)

func formatTime(unix int64) string { return time.UnixMilli(unix).UTC().Format(buffer.CSVTime) }

// CSV writes a header, and returns a function that writes a row for each value of a reading.
func CSV(out *bufio.Writer) func(*message.Message) error {
	table := buffer.NewCSV(out, "time", "device", "point", "value", "error", "ts_unsynced")
	return func(m *message.Message) error {
		at := formatTime(m.Stamp.Unix)
		device := inert.Cell(m.Device)
		for i, v := range m.Values {
			if v.Kind() == message.Absent {
				continue
			}
			value, reason := buffer.CSVValue(v)
			row := []string{at, device, inert.Cell(m.Schema.Names[i]), value, reason, strconv.FormatBool(m.Stamp.Unsynced)}
			if err := table.Write(row); err != nil {
				return err
			}
		}
		return nil
	}
}

// EventCSV writes a header, and returns a function that writes a row for an event, with its values as JSON.
func EventCSV(out *bufio.Writer) func(*message.Message) error {
	table := buffer.NewCSV(out, "time", "device", "type", "values", "ts_unsynced")
	return func(m *message.Message) error {
		values, _ := m.AppendValues(nil)
		return table.Write([]string{
			formatTime(m.Stamp.Unix), inert.Cell(m.Device), inert.Cell(m.Schema.Type), inert.Cell(string(values)),
			strconv.FormatBool(m.Stamp.Unsynced),
		})
	}
}

// TrendCSV writes a row for each sample of a device's trend.
func TrendCSV(out *bufio.Writer, device string, trend Trend) error {
	table := buffer.NewCSV(out, "from", "to", "device", "point", "count", "min", "max", "mean", "last", "gap", "ts_unsynced")
	for _, series := range trend.Series {
		for _, s := range series.Samples {
			row := []string{formatTime(s.From), formatTime(s.To), inert.Cell(device), inert.Cell(series.Point)}
			row = append(row, strconv.Itoa(s.Count))
			for _, v := range []message.Value{s.Min, s.Max, s.Mean, s.Last} {
				value, _ := buffer.CSVValue(v)
				row = append(row, value)
			}
			if err := table.Write(append(row, strconv.FormatBool(s.Gap), strconv.FormatBool(s.Unsynced))); err != nil {
				return err
			}
		}
	}
	return nil
}
