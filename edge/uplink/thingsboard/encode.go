package thingsboard

import (
	"bytes"
	"math"
	"strconv"

	"tidegate/internal/message"
)

// maxPlaces is the most decimals that the server stores as a number. With more it stores text.
const maxPlaces = 16

// appendValue writes v so that the server gives it the same type as often as it
// can: a number that can have a fraction always has a point, and never an exponent.
func appendValue(b []byte, v message.Value) []byte {
	start := len(b)
	switch v.Kind() {
	case message.Decimal:
		b = v.AppendJSON(b)
	case message.Float32:
		b = strconv.AppendFloat(b, float64(math.Float32frombits(uint32(v.Bits()))), 'f', -1, 32)
	case message.Float64:
		b = strconv.AppendFloat(b, v.Float(), 'f', -1, 64)
	default:
		return v.AppendJSON(b)
	}
	places := maxPlaces
	if math.Abs(v.Float()) < 1e-15 {
		places-- // the server prints 1e-16 as 1.0E-16, and then counts 17 decimals
	}
	switch point := bytes.IndexByte(b[start:], '.'); {
	case point < 0:
		return append(b, ".0"...)
	case len(b)-start-point-1 > places:
		b = bytes.TrimRight(strconv.AppendFloat(b[:start], v.Float(), 'f', places, 64), "0")
		if b[len(b)-1] == '.' {
			b = append(b, '0')
		}
	}
	return b
}

// fields is a run of `"key":value,` that can be cut between any two.
type fields struct {
	text    []byte
	ends    []int
	longest int
}

func (f *fields) reset() {
	f.text = f.text[:0]
	f.ends = f.ends[:0]
	f.longest = 0
}

// start is where field i begins.
func (f *fields) start(i int) int {
	if i == 0 {
		return 0
	}
	return f.ends[i-1]
}

func (f *fields) key(name string) { f.text = append(message.AppendString(f.text, name), ':') }

// end closes the field that has been appended to the text.
func (f *fields) end() {
	f.text = append(f.text, ',')
	f.longest = max(f.longest, len(f.text)-f.start(len(f.ends)))
	f.ends = append(f.ends, len(f.text))
}

func (f *fields) add(name string, v message.Value) {
	f.key(name)
	f.text = appendValue(f.text, v)
	f.end()
}

// addValues adds the good values of m.
func (f *fields) addValues(m *message.Message) {
	for i, v := range m.Values {
		if v.Kind() == message.Int {
			f.text = strconv.AppendInt(append(f.text, m.Schema.Key(i)...), v.Int(), 10)
		} else if v.Good() {
			f.text = appendValue(append(f.text, m.Schema.Key(i)...), v)
		} else {
			continue
		}
		f.end()
	}
}
