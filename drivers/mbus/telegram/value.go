package telegram

import (
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"tidegate/drivers"
	"tidegate/drivers/register"
	"tidegate/internal/message"
)

// coding is how a value's bytes are read. The least significant always comes first.
type coding int

const (
	integer coding = iota
	float
	bcd
	negativeBCD
	characters
)

var (
	badClock    = message.BadValue("the meter marks its time as invalid")
	unknownDate = message.BadValue("a form of date that is not known")
)

func (m meaning) decode(how coding, data []byte) message.Value {
	switch {
	case m.fault != 0:
		return message.BadValue(fmt.Sprintf("the meter reports error %02X for this record", m.fault))
	case how == characters:
		return message.TextValue(text(data))
	case len(data) == 0, m.form == private:
		return drivers.Unavailable
	case m.form == date && how == integer:
		return decodeDate(data)
	case m.form == date:
		return unknownDate
	case len(data) > 8:
		return hexValue(reversed(data))
	}
	return m.decodeNumber(how, data)
}

func (m meaning) decodeNumber(how coding, data []byte) message.Value {
	var wide [8]byte
	copy(wide[:], data)
	last := len(data) - 1
	times := m.times
	typeName := "bcd64"
	switch {
	case how == float:
		typeName = "float32"
	case how == negativeBCD:
		times = -times
	case how == bcd && data[last]>>4 == 0xF: // a minus sign
		wide[last] &= 0x0F
		times = -times
	case how == integer && (m.form == unsigned || data[last] < 0x80):
		typeName = "uint64"
	case how == integer:
		typeName = "int64"
		copy(wide[len(data):], slices.Repeat([]byte{0xFF}, 8))
	}
	factor := message.IntValue(times * int64(math.Pow10(max(m.exponent, 0))))
	if m.exponent < 0 {
		factor = message.DecimalValue(times, -m.exponent)
	}
	codec := register.Plain(typeName, "DCBA")
	return codec.DecodeBy(wide[:], factor)
}

// decodeDate reads the types G, F and I. The result has no zone, since the meter's clock has none.
// A date that cannot be is how meters say that something has not happened yet, and so is no fault.
func decodeDate(data []byte) message.Value {
	var second, minute, hour, century byte
	layout := "2006-01-02T15:04:05"
	switch len(data) {
	case 2:
		layout = time.DateOnly
	case 4:
		minute = data[0]
		hour = data[1]
		century = hour >> 5 & 3
		data = data[2:]
	case 6:
		second = data[0] & 0x3F
		minute = data[1]
		hour = data[2]
		data = data[3:]
	default:
		return unknownDate
	}
	if minute&0x80 != 0 {
		return badClock
	}
	minute &= 0x3F
	hour &= 0x1F
	day := int(data[0] & 0x1F)
	month := time.Month(data[1] & 0x0F)
	year := int(data[0]>>5 | data[1]>>4<<3)
	if century == 0 && year <= 80 {
		century = 1
	}
	t := time.Date(1900+100*int(century)+year, month, day, int(hour), int(minute), int(second), 0, time.UTC)
	if year > 99 || t.Month() != month || t.Day() != day || minute > 59 || second > 59 {
		return drivers.Unavailable
	}
	return message.TextValue(t.Format(layout))
}

// text reads ISO 8859-1, last character first.
func text(data []byte) string {
	var s strings.Builder
	for _, b := range slices.Backward(data) {
		s.WriteRune(rune(b))
	}
	return strings.Trim(s.String(), " \x00")
}

func reversed(data []byte) []byte {
	data = slices.Clone(data)
	slices.Reverse(data)
	return data
}

func hexValue(data []byte) message.Value { return message.TextValue(fmt.Sprintf("%X", data)) }
