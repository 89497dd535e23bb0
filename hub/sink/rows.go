package sink

import (
	"bytes"
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"

	"tidegate/hub"
	"tidegate/internal/conf"
	"tidegate/internal/message"
	"tidegate/internal/timerange"
)

// The years 1 to 9999, in Unix milliseconds. PostgreSQL holds more, but many of its clients fail on such a time.
const earliestTime, latestTime = -62135596800000, 253402300799999

// record is one to be copied, or a whole message that holds none.
type record struct {
	gateway string
	stored  time.Time
	message *message.Message // nil if the message could not be read
	raw     []byte           // of such a message
	problem string           // why it must be set aside, if it must
}

func (r record) isReading() bool {
	return r.problem == "" && r.message.Schema.Type == message.Telemetry
}

func appendRecords(records []record, batch hub.Batch) []record {
	messages, err := batch.Records()
	if !conf.ValidName(batch.Gateway) || storable(batch.Gateway) != batch.Gateway {
		err = fmt.Errorf("the subject of message %d does not name a gateway", batch.Sequence)
	}
	if err != nil {
		return append(records, record{gateway: batch.Gateway, stored: batch.Stored, raw: batch.Data, problem: err.Error()})
	}
	for _, m := range messages {
		r := record{gateway: batch.Gateway, stored: batch.Stored, message: m}
		if m.Stamp.Unix < earliestTime || m.Stamp.Unix > latestTime {
			r.problem = "its time is outside the years 1 to 9999"
		}
		records = append(records, r)
	}
	return records
}

// insert writes the records, and returns those that it had to set aside.
func (s *session) insert(ctx context.Context, tx pgx.Tx, records []record) (aside []record, _ error) {
	if len(records) == 0 {
		return nil, nil
	}
	if err := s.series.learn(ctx, tx, records); err != nil {
		return nil, err
	}
	if err := s.insertOrMark(ctx, tx, records); err != nil {
		return nil, err
	}
	var text []byte
	for _, r := range records {
		if r.problem == "" {
			continue
		}
		aside = append(aside, r)
		raw := r.raw
		if r.message != nil {
			raw = r.message.AppendJSON(nil)
		}
		text = appendText(text, r.gateway)
		text = appendText(text, r.stored.UTC().Format(time.RFC3339Nano))
		text = appendText(text, r.problem)
		text = endRow(appendText(text, string(raw)))
	}
	return aside, copyRows(ctx, tx, "tidegate.set_aside (gateway, stored, reason, record)", text)
}

// insertOrMark writes the records that have no problem. If the database refuses their data,
// it halves them until it finds which, and gives those a problem.
func (s *session) insertOrMark(ctx context.Context, tx pgx.Tx, records []record) error {
	s.rows.fill(records, s.series)
	err := pgx.BeginFunc(ctx, tx, func(tx pgx.Tx) error {
		err := copyRows(ctx, tx, "tidegate.samples (time, ts_unsynced, series, value, text, error)", s.rows.samples)
		if err != nil {
			return err
		}
		return copyRows(ctx, tx, "tidegate.events (time, ts_unsynced, gateway, device, type, data, errors)", s.rows.events)
	})
	const badData, overLimit = "22", "54"
	if !hasCode(err, badData, overLimit) {
		return err
	}
	if len(records) == 1 {
		records[0].problem = err.Error()
		return nil
	}
	for half := range slices.Chunk(records, (len(records)+1)/2) {
		if err := s.insertOrMark(ctx, tx, half); err != nil {
			return err
		}
	}
	return nil
}

func copyRows(ctx context.Context, tx pgx.Tx, table string, text []byte) error {
	if len(text) == 0 {
		return nil
	}
	_, err := tx.Conn().PgConn().CopyFrom(ctx, bytes.NewReader(text), "COPY "+table+" FROM STDIN")
	return err
}

// rows are in the text format of COPY, in which a number passes with the digits that it came with.
type rows struct{ samples, events []byte }

func (t *rows) fill(records []record, ids seriesIDs) {
	t.samples = t.samples[:0]
	t.events = t.events[:0]
	var start []byte
	for _, r := range records {
		if r.problem != "" {
			continue
		}
		m := r.message
		start = appendText(start[:0], timerange.Format(m.Stamp.Unix))
		start = appendText(start, strconv.FormatBool(m.Stamp.Unsynced))
		if !r.isReading() {
			t.events = appendEvent(append(t.events, start...), r.gateway, m)
			continue
		}
		for i, v := range m.Values {
			id := ids[series{r.gateway, m.Device, m.Schema.Names[i]}]
			t.samples = appendInteger(append(t.samples, start...), int64(id))
			t.samples = endRow(appendValue(t.samples, v))
		}
	}
}

const null = "\\N\t"

// appendValue appends the columns value, text and error.
func appendValue(row []byte, v message.Value) []byte {
	switch {
	case v.IsNumber():
		return append(v.AppendJSON(row), "\t"+null+null...)
	case v.Kind() == message.Bool:
		row = appendInteger(row, v.Int())
		return append(appendText(row, v.String()), null...)
	case v.Kind() == message.Bad:
		return appendText(append(row, null+null...), v.Text())
	case v.Kind() == message.Absent:
		return append(row, null+null+null...)
	case v.Kind() == message.JSON && strings.Trim(v.Text(), "0123456789+-.eE") == "":
		// A number with more digits than 64 bits hold.
		return append(appendText(row, v.Text()), null+null...)
	default:
		return append(appendText(append(row, null...), v.Text()), null...)
	}
}

func appendEvent(row []byte, gateway string, m *message.Message) []byte {
	row = appendText(row, gateway)
	row = appendText(row, m.Device)
	row = appendText(row, m.Schema.Type)
	values, bad := m.AppendValues(nil)
	row = appendText(row, nulInJSON.Replace(string(values)))
	if !bad {
		return endRow(append(row, null...))
	}
	return endRow(appendText(row, nulInJSON.Replace(string(m.AppendErrors(nil)))))
}

// nulSymbol stands for the character NUL, which PostgreSQL cannot hold.
const nulSymbol = "\u2400"

var (
	nulInJSON   = strings.NewReplacer(`\\`, `\\`, `\u0000`, nulSymbol)
	copyEscapes = strings.NewReplacer(`\`, `\\`, "\t", `\t`, "\n", `\n`, "\r", `\r`)
)

func storable(text string) string {
	return strings.ReplaceAll(strings.ToValidUTF8(text, "\uFFFD"), "\x00", nulSymbol)
}

// appendText appends a column, and the tab after it.
func appendText(row []byte, text string) []byte {
	return append(append(row, copyEscapes.Replace(storable(text))...), '\t')
}

func appendInteger(row []byte, n int64) []byte { return append(strconv.AppendInt(row, n, 10), '\t') }

// endRow turns the last column's tab into the end of the row.
func endRow(row []byte) []byte {
	row[len(row)-1] = '\n'
	return row
}
