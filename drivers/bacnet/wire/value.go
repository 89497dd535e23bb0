package wire

import (
	"encoding/hex"
	"fmt"
	"math"
	"strings"

	"golang.org/x/text/encoding/charmap"
	"golang.org/x/text/encoding/unicode"

	"tidegate/internal/message"
)

var (
	// NullValue is what Decode gives for BACnet's NULL.
	NullValue = message.BadValue("no value")

	malformedValue = message.BadValue("the device sent a malformed value")
	notPlain       = message.BadValue("it is a structure, and only plain values and lists of them can be read")
)

// Decode gives the value of a property. Several elements, or any number if isList, make a JSON list with null for each bad one.
func Decode(encoded []byte, isList bool) message.Value {
	r := Reader{rest: encoded}
	if first := r.Next(); r.End() == nil && !isList {
		return first.Value()
	}
	r = Reader{rest: encoded}
	text := []byte{'['}
	for r.More() {
		if len(text) > 1 {
			text = append(text, ',')
		}
		v := r.Next().Value()
		if v == notPlain || v == malformedValue {
			return v
		}
		text = v.AppendJSON(text)
	}
	if r.End() != nil || len(encoded) == 0 && !isList {
		return malformedValue
	}
	list, _ := message.Compose(message.JSON, 0, 0, string(append(text, ']')))
	return list
}

// Value decodes one element.
func (e Element) Value() message.Value {
	length := len(e.Content)
	bits := bigEndian(e.Content)
	isInteger := length >= 1 && length <= 8
	switch {
	case e.Tag > ObjectIdentifier:
		return notPlain
	case e.Tag == Null && length == 0:
		return NullValue
	case e.Tag == Boolean:
		return message.BoolValue(bits == 1)
	case (e.Tag == Unsigned || e.Tag == Enumerated) && isInteger:
		return message.UintValue(bits)
	case e.Tag == Signed && isInteger:
		spare := 64 - 8*length
		return message.IntValue(int64(bits<<spare) >> spare)
	case e.Tag == Real && length == 4:
		return message.Float32Value(math.Float32frombits(uint32(bits)))
	case e.Tag == Double && length == 8:
		return message.Float64Value(math.Float64frombits(bits))
	case e.Tag == OctetString:
		return message.TextValue(hex.EncodeToString(e.Content))
	case e.Tag == CharacterString && length >= 1:
		return decodeText(e.Content[0], e.Content[1:])
	case e.Tag == BitString && length >= 1 && e.Content[0] < 8:
		return decodeBits(int(e.Content[0]), e.Content[1:])
	case (e.Tag == Date || e.Tag == Time) && length == 4:
		return decodeMoment(e)
	case e.Tag == ObjectIdentifier && length == 4:
		return message.TextValue(Object(bits).String())
	}
	return malformedValue
}

// The character sets (clause 20.2.9).
const (
	UTF8   = 0
	ucs2   = 4
	latin1 = 5
)

func decodeText(characterSet byte, text []byte) message.Value {
	// These decoders replace what is not valid, and do not fail.
	switch characterSet {
	case UTF8:
	case ucs2:
		text, _ = unicode.UTF16(unicode.BigEndian, unicode.IgnoreBOM).NewDecoder().Bytes(text)
	case latin1:
		text, _ = charmap.ISO8859_1.NewDecoder().Bytes(text)
	default:
		return message.BadValue(fmt.Sprintf("the text is in character set %d, which cannot be read", characterSet))
	}
	return message.TextValue(strings.ToValidUTF8(string(text), "\uFFFD"))
}

func decodeBits(unused int, bits []byte) message.Value {
	flags := []bool{}
	for i := range 8*len(bits) - unused {
		flags = append(flags, bits[i/8]&(0x80>>(i%8)) != 0)
	}
	return message.Marshal(flags)
}

// decodeMoment takes no pattern, such as "any year" or "odd months". Seconds that are left open count as 0.
func decodeMoment(e Element) message.Value {
	const open = 255
	c := e.Content
	switch {
	case e.Tag == Date && c[0] != open && c[1] >= 1 && c[1] <= 12 && c[2] >= 1 && c[2] <= 31:
		return message.TextValue(fmt.Sprintf("%d-%02d-%02d", 1900+int(c[0]), c[1], c[2]))
	case e.Tag == Time && c[0] < 24 && c[1] < 60 && (c[2] < 60 || c[2] == open):
		return message.TextValue(fmt.Sprintf("%02d:%02d:%02d", c[0], c[1], c[2]%open))
	}
	return message.BadValue("the date or time is not set, or is a pattern")
}

// Flags are an object's status flags.
type Flags byte

// The flags.
const (
	InAlarm Flags = 0x80 >> iota
	Fault
	Overridden
	OutOfService
)

// ParseFlags decodes the value of a status-flags property.
func ParseFlags(encoded []byte) (Flags, error) {
	r := Reader{rest: encoded}
	e := r.Next()
	// Some devices miscount the unused bits, so that count is not looked at.
	if r.End() != nil || e.Tag != BitString || len(e.Content) < 2 {
		return 0, ErrMalformed
	}
	return Flags(e.Content[1]), nil
}
