// Package printout writes records as CSV or JSON Lines, for a gateway and for the hub alike. Numbers
// keep every digit, and text stays text in a spreadsheet and on a terminal.
package printout

import (
	"bufio"
	"encoding/csv"
	"fmt"
	"strconv"

	"tidegate/internal/inert"
	"tidegate/internal/message"
	"tidegate/internal/timerange"
)

// Format is a way to write records.
type Format int

// The formats.
const (
	JSONLines  Format = iota // a published record on each line
	ReadingCSV               // a row for each value
	EventCSV                 // a row for each event, with its values as JSON
)

// ParseFormat reads the flags --format and --events.
func ParseFormat(name string, events bool) (Format, error) {
	switch {
	case name == "jsonl":
		return JSONLines, nil
	case name != "csv":
		return 0, fmt.Errorf("--format must be jsonl or csv, not %q", name)
	case events:
		return EventCSV, nil
	default:
		return ReadingCSV, nil
	}
}

// Writer writes the header, if the format has one, and returns a function that writes a record.
func (f Format) Writer(out *bufio.Writer) func(*message.Message) error {
	w := newWriter(f, out, false)
	return func(m *message.Message) error { return w.write("", m) }
}

// FleetWriter is Writer for the records of several gateways. Each line begins with the gateway's name.
func (f Format) FleetWriter(out *bufio.Writer) func(gateway string, m *message.Message) error {
	return newWriter(f, out, true).write
}

type writer struct {
	format Format
	out    *bufio.Writer
	table  *csv.Writer
	named  bool // lines begin with the gateway
}

func newWriter(format Format, out *bufio.Writer, named bool) *writer {
	w := &writer{format: format, out: out, named: named}
	switch format {
	case ReadingCSV:
		w.table = NewCSV(out, w.shown("gateway", "time", "device", "point", "value", "error", "ts_unsynced")...)
	case EventCSV:
		w.table = NewCSV(out, w.shown("gateway", "time", "device", "type", "values", "ts_unsynced")...)
	}
	return w
}

// shown takes a row that begins with the gateway, and returns the cells to write.
func (w *writer) shown(row ...string) []string {
	if w.named {
		return row
	}
	return row[1:]
}

func (w *writer) write(gateway string, m *message.Message) error {
	if w.format == JSONLines {
		return w.writeLine(gateway, m)
	}
	gateway = inert.Cell(gateway)
	at := timerange.Format(m.Stamp.Unix)
	device := inert.Cell(m.Device)
	unsynced := strconv.FormatBool(m.Stamp.Unsynced)
	if w.format == EventCSV {
		values, _ := m.AppendValues(nil)
		return w.table.Write(w.shown(gateway, at, device, inert.Cell(m.Schema.Type), inert.Cell(string(values)), unsynced))
	}
	for i, v := range m.Values {
		if v.Kind() == message.Absent {
			continue
		}
		value, reason := CSVValue(v)
		row := w.shown(gateway, at, device, inert.Cell(m.Schema.Names[i]), value, reason, unsynced)
		if err := w.table.Write(row); err != nil {
			return err
		}
	}
	return nil
}

func (w *writer) writeLine(gateway string, m *message.Message) error {
	line := w.out.AvailableBuffer()
	if w.named {
		line = message.AppendString(append(line, `{"gateway":`...), gateway)
		brace := len(line)
		line = m.AppendJSON(line)
		line[brace] = ','
	} else {
		line = m.AppendJSON(line)
	}
	_, err := w.out.Write(append(inert.JSON(line), '\n'))
	return err
}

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
