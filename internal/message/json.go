package message

import (
	"bytes"
	"encoding/binary"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"math"
	"strconv"
	"strings"
)

// AppendJSON appends the published record of m. Only records other than
// telemetry carry a type, and only those that have been buffered an identity.
func (m *Message) AppendJSON(b []byte) []byte {
	b = append(b, '{')
	if m.Schema.Type != Telemetry {
		b = append(AppendString(append(b, `"type":`...), m.Schema.Type), ',')
	}
	if m.Device != "" {
		b = append(AppendString(append(b, `"device":`...), m.Device), ',')
	}
	b = strconv.AppendInt(append(b, `"ts":`...), m.Stamp.Unix, 10)
	if m.Stamp.Unsynced {
		b = append(b, `,"ts_unsynced":true`...)
	}
	if m.Seq != 0 {
		b = m.Epoch.append(append(b, `,"epoch":"`...))
		b = strconv.AppendUint(append(b, `","seq":`...), m.Seq, 10)
	}
	b, bad := m.AppendValues(append(b, `,"values":`...))
	if bad {
		b = m.AppendErrors(append(b, `,"errors":`...))
	}
	return append(b, '}')
}

// AppendErrors appends the reasons of the bad values of m as an object, or nothing if it has none.
func (m *Message) AppendErrors(b []byte) []byte {
	separator := byte('{')
	for i, v := range m.Values {
		if v.Kind() == Bad {
			b = append(append(b, separator), m.Schema.keys[i]...)
			b = AppendString(b, v.Text())
			separator = ','
		}
	}
	if separator == '{' {
		return b
	}
	return append(b, '}')
}

// AppendArray appends an array of the first message, and of as many of those
// that follow as keep b within limit bytes. It returns how many that is.
func AppendArray(b []byte, messages []*Message, limit int) (_ []byte, n int) {
	b = append(b, '[')
	for ; n < len(messages); n++ {
		before := len(b)
		b = append(messages[n].AppendJSON(b), ',')
		if len(b) > limit && n > 0 {
			b = b[:before]
			break
		}
	}
	b[len(b)-1] = ']'
	return b, n
}

// MarshalJSON implements json.Marshaler with AppendJSON.
func (m *Message) MarshalJSON() ([]byte, error) { return m.AppendJSON(nil), nil }

// AppendValues appends the good values of m as an object, and reports whether it left out bad ones.
func (m *Message) AppendValues(b []byte) (_ []byte, bad bool) {
	b = append(b, '{')
	keys := m.Schema.keys
	for i, v := range m.Values {
		switch {
		case v.tag == intTag:
			b = append(strconv.AppendInt(append(b, keys[i]...), v.Int(), 10), ',')
		case v.Good():
			b = append(v.AppendJSON(append(b, keys[i]...)), ',')
		case v.tag != nil:
			bad = true
		}
	}
	return append(bytes.TrimSuffix(b, []byte{','}), '}'), bad
}

// AppendJSON appends v as JSON; null if it is not Good. Numbers take the
// fewest digits that identify them.
func (v Value) AppendJSON(b []byte) []byte {
	switch v.Kind() {
	case Bool:
		return strconv.AppendBool(b, v.Bool())
	case Int:
		return strconv.AppendInt(b, v.Int(), 10)
	case Uint:
		return strconv.AppendUint(b, v.bits, 10)
	case Decimal:
		return appendDecimal(b, v.Int(), v.Places())
	case Float32:
		return appendFloat(b, float64(math.Float32frombits(uint32(v.bits))), 32)
	case Float64:
		return appendFloat(b, math.Float64frombits(v.bits), 64)
	case Text:
		return AppendString(b, v.Text())
	case JSON:
		return append(b, v.Text()...)
	default:
		return append(b, "null"...)
	}
}

// MarshalJSON implements json.Marshaler with AppendJSON.
func (v Value) MarshalJSON() ([]byte, error) { return v.AppendJSON(nil), nil }

// UnmarshalJSON reads any JSON value. Numbers stay exact, and null is Absent.
func (v *Value) UnmarshalJSON(data []byte) error {
	var compact bytes.Buffer
	if err := json.Compact(&compact, data); err != nil {
		return err
	}
	switch text := compact.String(); text[0] {
	case 'n':
		*v = Value{}
	case 't', 'f':
		*v = BoolValue(text[0] == 't')
	case '"':
		if err := json.Unmarshal(data, &text); err != nil {
			return err
		}
		*v = TextValue(text)
	case '{', '[':
		*v = Value{tag: &tag{kind: JSON, text: strings.ToValidUTF8(text, "\uFFFD")}}
	default:
		n, err := ParseNumber(text)
		*v = n
		return err
	}
	return nil
}

// ParseNumber reads a decimal number, exactly where 64 bits allow.
func ParseNumber(s string) (Value, error) {
	if v, ok := parseExact(s); ok {
		return v, nil
	}
	if n, err := strconv.ParseUint(s, 10, 64); err == nil {
		return UintValue(n), nil
	}
	// ParseFloat also takes hex, underscores, "inf" and "nan", which no device means as a number.
	if f, err := strconv.ParseFloat(s, 64); err == nil && strings.Trim(s, "0123456789+-.eE") == "" {
		return Float64Value(f), nil
	}
	return Value{}, fmt.Errorf("%.40q is not a number", strings.Clone(s)) // so that s can stay on a caller's stack
}

// parseExact reads digits with an optional sign and point, if they fit an Int or a Decimal.
func parseExact(s string) (_ Value, ok bool) {
	negative := strings.HasPrefix(s, "-")
	if negative || strings.HasPrefix(s, "+") {
		s = s[1:]
	}
	var magnitude uint64
	point := -1
	for i := range len(s) {
		switch digit := s[i] - '0'; {
		case digit <= 9 && magnitude <= math.MaxInt64/10:
			magnitude = magnitude*10 + uint64(digit)
		case s[i] == '.' && point < 0:
			point = i
		default:
			return Value{}, false
		}
	}
	n := int64(magnitude)
	if negative {
		n = -n
	}
	places := len(s) - 1 - point
	switch overflowed := n != 0 && negative != (n < 0); {
	case overflowed || s == "" || s == ".":
		return Value{}, false
	case point < 0:
		return IntValue(n), true
	case places > MaxPlaces:
		return Value{}, false
	}
	return DecimalValue(n, places), true
}

// AppendString appends s as a JSON string.
func AppendString(b []byte, s string) []byte {
	for i := range len(s) {
		if c := s[i]; c < ' ' || c > '~' || c == '"' || c == '\\' {
			quoted, _ := json.Marshal(s)
			return append(b, quoted...)
		}
	}
	return append(append(append(b, '"'), s...), '"')
}

func appendDecimal(b []byte, mantissa int64, places int) []byte {
	magnitude := uint64(mantissa)
	if mantissa < 0 {
		b = append(b, '-')
		magnitude = -magnitude
	}
	unit := uint64(math.Pow10(places))
	b = strconv.AppendUint(b, magnitude/unit, 10)
	if magnitude%unit == 0 {
		return b
	}
	// Adding the unit keeps the fraction's leading zeros; its 1 becomes the point.
	point := len(b)
	b = strconv.AppendUint(b, unit+magnitude%unit, 10)
	b[point] = '.'
	return bytes.TrimRight(b, "0")
}

func appendFloat(b []byte, f float64, bits int) []byte {
	format := byte('f')
	if abs := math.Abs(f); abs != 0 && (abs < 1e-6 || abs >= 1e21) {
		format = 'e'
	}
	return strconv.AppendFloat(b, f, format, -1, bits)
}

func (e Epoch) append(b []byte) []byte {
	var raw [4]byte
	binary.BigEndian.PutUint32(raw[:], uint32(e))
	return hex.AppendEncode(b, raw[:])
}

// String is the epoch as published: eight hex digits.
func (e Epoch) String() string { return string(e.append(nil)) }

// Marshal returns x as the value that its JSON stands for, or a bad one if it has none.
func Marshal(x any) (v Value) {
	data, err := json.Marshal(x)
	if err == nil {
		err = v.UnmarshalJSON(data)
	}
	if err != nil {
		return BadValue(err.Error())
	}
	return v
}
