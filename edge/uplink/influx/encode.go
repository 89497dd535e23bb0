package influx

import (
	"cmp"
	"context"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"tidegate/edge/uplink"
	"tidegate/internal/inert"
	"tidegate/internal/message"
)

const (
	errorsField   = "errors"
	unsyncedField = "ts_unsynced"
	eventPrefix   = "event_"
	// largestExact is the largest whole number up to which a float holds them all.
	largestExact = 1 << 53
	// latestMillis is the last millisecond whose nanoseconds InfluxDB can hold.
	latestMillis = math.MaxInt64/int64(time.Millisecond) - 1
)

// Encoder writes the lines of one uplink, for one goroutine at a time.
type Encoder struct {
	// KeepLineBreaks sends those in text as they are, and not as \n and \r.
	KeepLineBreaks bool

	gateway     string
	measurement string
	tags        []byte // all but the device, ready to append
	registry    registry
	body        []byte
}

// NewEncoder returns an Encoder that keeps the types of its fields in env.Store.
func NewEncoder(s Settings, env uplink.Env) *Encoder {
	e := &Encoder{gateway: env.Gateway, measurement: s.Measurement}
	e.registry = registry{store: env.Store, uplink: env.Name, reserved: slices.Clone(ownNames)}
	e.registry.load()
	e.tags = appendTag(nil, "gateway", env.Gateway)
	for _, name := range slices.Sorted(maps.Keys(s.Tags)) {
		e.tags = appendTag(e.tags, name, s.Tags[name])
		e.registry.reserved = append(e.registry.reserved, plainName(name))
	}
	return e
}

// Encode returns a line for the first message of batch, and for as many of the next as fit in maxBytes.
// They are valid until the next call. The error is a permanent Refusal of the first message.
func (e *Encoder) Encode(ctx context.Context, batch []*message.Message, maxBytes int) ([]byte, uplink.Sent, error) {
	if !hasValidTime(batch[0]) {
		return nil, uplink.Sent{Messages: 1}, &uplink.Refusal{Reason: "InfluxDB cannot hold its time", Permanent: true}
	}
	body := e.body[:0]
	count := 0
	for _, m := range batch {
		if !hasValidTime(m) {
			break
		}
		before := len(body)
		body = e.appendLine(body, m)
		if len(body) > maxBytes && count > 0 {
			body = body[:before]
			break
		}
		count++
	}
	e.body = body
	e.registry.save(ctx)
	return body, uplink.Sent{Messages: count, Bytes: len(body), LeftOut: len(body) == 0}, nil
}

// Sample returns the line of a message.
func (e *Encoder) Sample(m *message.Message) string {
	return strings.TrimSpace(string(e.appendLine(nil, m)))
}

func hasValidTime(m *message.Message) bool {
	return -latestMillis <= m.Stamp.Unix && m.Stamp.Unix <= latestMillis
}

// appendLine appends nothing for a reading that holds nothing.
func (e *Encoder) appendLine(b []byte, m *message.Message) []byte {
	isEvent := m.Schema.Type != message.Telemetry
	name := cmp.Or(e.measurement, m.Device, e.gateway)
	if isEvent {
		name = eventPrefix + m.Schema.Type
	}
	table := e.registry.measurement(name)

	start := len(b)
	b = append(b, table.escaped...)
	if m.Device != "" {
		b = appendTag(b, "device", m.Device)
	}
	b = append(append(b, e.tags...), ' ')
	fieldsStart := len(b)
	b = e.appendFields(b, m, table)
	if len(b) == fieldsStart && !isEvent {
		return b[:start]
	}
	if len(b) == fieldsStart {
		b = append(b, e.registry.fieldKey(table, field{"occurred", boolField})...)
		b = append(b, "true,"...)
	}
	if m.Stamp.Unsynced {
		b = append(b, unsyncedField+"=true,"...)
	}
	b[len(b)-1] = ' '
	// The digits below the millisecond keep two messages of the same millisecond apart.
	const perMilli = int64(time.Millisecond)
	b = strconv.AppendInt(b, m.Stamp.Unix*perMilli+int64(m.Seq%uint64(perMilli)), 10)
	return append(b, '\n')
}

// appendFields puts a comma after each.
func (e *Encoder) appendFields(b []byte, m *message.Message, table *measurement) []byte {
	keys := table.keysOf(m.Schema)
	key := func(slot int, kind fieldType) string {
		if keys[slot][kind] == "" {
			keys[slot][kind] = e.registry.fieldKey(table, field{m.Schema.Names[slot], kind})
		}
		return keys[slot][kind]
	}
	anyBad := false
	for slot, v := range m.Values {
		switch v.Kind() {
		case message.Absent:
			continue
		case message.Bad:
			anyBad = true
			continue
		case message.Bool:
			b = v.AppendJSON(append(b, key(slot, boolField)...))
		case message.Text, message.JSON:
			b = appendString(append(b, key(slot, textField)...), e.text(v))
		default:
			b = v.AppendJSON(append(b, key(slot, numberField)...))
			if tooLargeForFloat(v) {
				b = append(b, ',')
				b = appendString(append(b, key(slot, textField)...), v.String())
			}
		}
		b = append(b, ',')
	}
	if anyBad {
		b = appendString(append(b, errorsField+"="...), string(m.AppendErrors(nil)))
		b = append(b, ',')
	}
	return b
}

var lineBreaks = strings.NewReplacer("\n", `\n`, "\r", `\r`)

func (e *Encoder) text(v message.Value) string {
	if e.KeepLineBreaks {
		return v.Text()
	}
	return lineBreaks.Replace(v.Text())
}

func tooLargeForFloat(v message.Value) bool {
	return v.Kind() == message.Uint || v.Kind() == message.Int && (v.Int() > largestExact || v.Int() < -largestExact)
}

func appendString(b []byte, text string) []byte {
	b = append(b, '"')
	b = appendEscaped(b, strings.ToValidUTF8(text, "\uFFFD"), `"\`)
	return append(b, '"')
}

func appendTag(b []byte, name, value string) []byte {
	b = appendEscaped(append(b, ','), plainName(name), ", =")
	return appendEscaped(append(b, '='), plainName(value), ", =")
}

// plainName replaces what no name can hold, or what the versions of InfluxDB read in different ways.
func plainName(name string) string { return inert.Percent(name, `"\`) }

func escapeKey(name string) string { return string(appendEscaped(nil, name, ", =")) }

// escapeMeasurement keeps a line from being a comment, or from using a name of InfluxDB's own.
func escapeMeasurement(name string) string {
	if name[0] == '#' || name[0] == '_' {
		name = "x" + name
	}
	return string(appendEscaped(nil, plainName(name), ", "))
}

func appendEscaped(b []byte, text, special string) []byte {
	for {
		i := strings.IndexAny(text, special)
		if i < 0 {
			return append(b, text...)
		}
		b = append(b, text[:i]...)
		b = append(b, '\\', text[i])
		text = text[i+1:]
	}
}
