package history

import (
	"bufio"
	"strconv"

	"tidegate/internal/inert"
	"tidegate/internal/message"
	"tidegate/internal/printout"
	"tidegate/internal/timerange"
)

// TrendCSV writes a row for each sample of a device's trend.
func TrendCSV(out *bufio.Writer, device string, trend Trend) error {
	table := printout.NewCSV(out, "from", "to", "device", "point", "count", "min", "max", "mean", "last", "gap", "ts_unsynced")
	for _, series := range trend.Series {
		for _, s := range series.Samples {
			row := []string{timerange.Format(s.From), timerange.Format(s.To), inert.Cell(device), inert.Cell(series.Point)}
			row = append(row, strconv.Itoa(s.Count))
			for _, v := range []message.Value{s.Min, s.Max, s.Mean, s.Last} {
				value, _ := printout.CSVValue(v)
				row = append(row, value)
			}
			if err := table.Write(append(row, strconv.FormatBool(s.Gap), strconv.FormatBool(s.Unsynced))); err != nil {
				return err
			}
		}
	}
	return nil
}
