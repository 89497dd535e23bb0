package buffer

import (
	"bufio"
	"encoding/csv"
	"strconv"
	"strings"
	"unicode"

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
			asText(m.Epoch.String()),
			strconv.FormatUint(m.Seq, 10), asText(m.Schema.Type), asText(m.Device), "", "", "",
		}
		if len(m.Values) == 0 {
			return table.Write(row)
		}
		for i, v := range m.Values {
			row[6] = asText(m.Schema.Names[i])
			row[7] = ""
			row[8] = ""
			switch v.Kind() {
			case message.Absent:
				continue
			case message.Bad:
				row[8] = asText(v.Text())
			case message.Text, message.JSON:
				row[7] = asText(v.Text())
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

// asText keeps a spreadsheet from taking text for a formula, a number or a
// date, and a terminal from taking it for a command.
func asText(s string) string {
	s = strings.Map(func(r rune) rune {
		if unicode.In(r, unicode.Cc, unicode.Bidi_Control) && r != '\n' && r != '\t' {
			return unicode.ReplacementChar
		}
		return r
	}, s)
	if trimmed := strings.TrimSpace(s); s != "" && (trimmed == "" || strings.IndexAny(trimmed, "=+-@'.0123456789＝＋－＠") == 0) {
		s = "'" + s
	}
	// A spreadsheet that splits at semicolons or tabs would begin a cell there.
	var guarded strings.Builder
	previous := rune(0)
	for _, r := range s {
		if strings.ContainsRune("=+-@", r) && strings.ContainsRune(";\t\n", previous) {
			guarded.WriteByte('\'')
		}
		guarded.WriteRune(r)
		if r != ' ' && r != '"' {
			previous = r
		}
	}
	return guarded.String()
}
