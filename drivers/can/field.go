//go:build !slim

package can

import (
	"encoding/binary"
	"fmt"
	"slices"
	"strings"
	"unicode"

	"tidegate/drivers"
	"tidegate/drivers/can/dbc"
	"tidegate/drivers/can/j1939"
	"tidegate/drivers/register"
	"tidegate/internal/message"
)

// field is a checked point.
type field struct {
	dbc.Layout
	page     *page
	codec    register.Codec
	marks    marks
	expected bool   // it is a fault if its frame does not come
	out      *frame // what a write sends around the value; nil unless it is writable
}

var (
	markedAsError = message.BadValue("the sender marks it as an error")
	reserved      = message.BadValue("the number is in the range that J1939 reserves")
	tooShort      = message.BadValue("the frame is too short to hold it")
)

// marks tells the raw numbers that are not values.
type marks struct {
	j1939 bool
	// named holds the numbers that have a meaning of their own: a bad value, or Absent for one that is good.
	named map[uint64]message.Value
}

func newMarks(s *dbc.Signal, enum map[int64]string, isJ1939 bool) marks {
	m := marks{j1939: isJ1939 && !s.Signed}
	set := func(number int64, v message.Value) {
		if m.named == nil {
			m.named = map[uint64]message.Value{}
		}
		m.named[uint64(number)&(^uint64(0)>>(64-s.Bits))] = v
	}
	isMeasurement := s.Unit != "" && s.Bits >= 8 || s.Factor.Float() != 1
	for number, name := range s.Names {
		switch {
		case isMeasurement && (meansNoValue(name) || isOutOfRange(s, number)):
			set(number, message.BadValue(fmt.Sprintf("the sender says %.40q", name)))
		case m.j1939 && s.Bits < 8 && !meansNoValue(name):
			set(number, message.Value{}) // some states use all their numbers
		}
	}
	for number, name := range enum {
		if !meansNoValue(name) {
			set(number, message.Value{})
		}
	}
	return m
}

func isOutOfRange(s *dbc.Signal, number int64) bool {
	step := s.Factor.Float()
	v := float64(number)*step + s.Offset.Float()
	margin := max(step, -step) / 2
	return v < s.Min.Float()-margin || v > s.Max.Float()+margin
}

// meansNoValue recognises the usual names for a missing or failed value.
func meansNoValue(name string) bool {
	words := strings.FieldsFunc(strings.ToLower(name), func(r rune) bool { return !unicode.IsLetter(r) })
	joined := strings.Join(words, "")
	within := func(part string) bool { return strings.Contains(joined, part) }
	return joined == "na" || slices.Contains(words, "sna") || !within("noerror") &&
		slices.ContainsFunc([]string{"error", "invalid", "notavail", "unavail", "noaction", "tcare"}, within)
}

// of is Absent for a number that is a value.
func (m marks) of(raw uint64, bits int) message.Value {
	v, isNamed := m.named[raw]
	if !m.j1939 || isNamed && v.Kind() == message.Absent {
		return v
	}
	switch j1939.MarkOf(raw, bits) {
	case j1939.NotAvailable:
		return drivers.Unavailable
	case j1939.Error:
		return markedAsError
	case j1939.Reserved:
		return reserved
	}
	return v
}

func (f *field) decode(data []byte) message.Value {
	if len(data) < f.End() {
		return tooShort
	}
	if f.codec.IsText() {
		text := data[f.Start/8:]
		if f.page.stream.isJ1939 && text[0] == 0xFF && text[f.Bits/8-1] == 0xFF {
			return drivers.Unavailable
		}
		return f.codec.Decode(text)
	}
	raw := f.Get(data)
	if mark := f.marks.of(raw, f.Bits); mark.Kind() != message.Absent {
		return mark
	}
	if f.Bits > 8*f.codec.Size() {
		raw = min(raw, 1) // a long bool
	}
	var lined [8]byte
	binary.BigEndian.PutUint64(lined[:], raw)
	return f.codec.Decode(lined[8-f.codec.Size():])
}

// encode returns the frame that sets the point to v.
func (f *field) encode(v message.Value) (frame, error) {
	out := *f.out
	if f.codec.IsText() {
		err := f.codec.Encode(out.data[f.Start/8:], v)
		return out, err
	}
	var lined [8]byte
	if err := f.codec.Encode(lined[8-f.codec.Size():], v); err != nil {
		return out, err
	}
	raw := binary.BigEndian.Uint64(lined[:])
	if f.marks.of(raw, f.Bits).Kind() != message.Absent {
		return out, fmt.Errorf("%v would be sent as %#x, which means no value", v, raw)
	}
	f.Put(out.data[:], raw)
	return out, nil
}

func (f *field) readsAs(v message.Value) (read, held message.Value, _ error) {
	if _, err := f.encode(v); err != nil {
		return v, v, err
	}
	return f.codec.ReadsAs(v)
}
