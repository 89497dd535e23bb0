// Package message holds what flows through the gateway: rows of typed values
// that share a schema.
package message

import (
	"math"
	"math/big"
	"strconv"
)

// Kind is the type of a Value. The numbers are stored and sent; never change them.
type Kind uint8

// The kinds of value.
const (
	Absent  Kind = iota // not part of this message
	Bad                 // could not be read or computed; Text gives the reason
	Bool                //
	Int                 // int64
	Uint                // uint64 above the range of Int
	Decimal             // an int64 divided by a power of ten, exactly
	Float32             // always finite
	Float64             // always finite
	Text                //
	JSON                // an object or array, as valid JSON text
)

// MaxPlaces is the most digits that a Decimal has after its point.
const MaxPlaces = 18

// Value is one cell of a message. It is immutable, and the zero Value is Absent.
type Value struct {
	bits uint64
	tag  *tag
}

// tag is shared by all numbers of one kind, which keeps a Value at two words.
type tag struct {
	kind   Kind
	places uint8
	text   string
}

var (
	boolTag     = &tag{kind: Bool}
	intTag      = &tag{kind: Int}
	uintTag     = &tag{kind: Uint}
	float32Tag  = &tag{kind: Float32}
	float64Tag  = &tag{kind: Float64}
	decimalTags = func() (tags [MaxPlaces + 1]tag) {
		for i := range tags {
			tags[i] = tag{kind: Decimal, places: uint8(i)}
		}
		return tags
	}()
	notFinite = BadValue("not a finite number")
)

// BadValue stands in for a value that is not known, and says why.
func BadValue(reason string) Value { return Value{tag: &tag{kind: Bad, text: reason}} }

// BoolValue returns b as a Value.
func BoolValue(b bool) Value {
	if b {
		return Value{1, boolTag}
	}
	return Value{0, boolTag}
}

// IntValue returns n as a Value.
func IntValue(n int64) Value { return Value{uint64(n), intTag} }

// UintValue returns n as a Value, of kind Int where it fits.
func UintValue(n uint64) Value {
	if n <= math.MaxInt64 {
		return Value{n, intTag}
	}
	return Value{n, uintTag}
}

// DecimalValue returns mantissa / 10^places. places must not exceed MaxPlaces.
func DecimalValue(mantissa int64, places int) Value {
	return Value{uint64(mantissa), &decimalTags[places]}
}

// Float32Value returns f as a Value, or a Bad one for NaN and infinities.
func Float32Value(f float32) Value {
	if f-f != 0 {
		return notFinite
	}
	return Value{uint64(math.Float32bits(f)), float32Tag}
}

// Float64Value returns f as a Value, or a Bad one for NaN and infinities.
func Float64Value(f float64) Value {
	if f-f != 0 {
		return notFinite
	}
	return Value{math.Float64bits(f), float64Tag}
}

// TextValue returns s as a Value.
func TextValue(s string) Value { return Value{tag: &tag{kind: Text, text: s}} }

// Compose is the inverse of Kind, Places, Bits and Text. It reports whether they make a Value.
func Compose(kind Kind, places int, bits uint64, text string) (Value, bool) {
	switch kind {
	case Absent:
		return Value{}, true
	case Bad, Text, JSON:
		return Value{tag: &tag{kind: kind, text: text}}, true
	case Bool:
		return BoolValue(bits != 0), true
	case Int:
		return IntValue(int64(bits)), true
	case Uint:
		return UintValue(bits), true
	case Decimal:
		if places < 0 || places > MaxPlaces {
			return Value{}, false
		}
		return DecimalValue(int64(bits), places), true
	case Float32:
		return Float32Value(math.Float32frombits(uint32(bits))), true
	case Float64:
		return Float64Value(math.Float64frombits(bits)), true
	default:
		return Value{}, false
	}
}

// Kind returns the type of v.
func (v Value) Kind() Kind {
	if v.tag == nil {
		return Absent
	}
	return v.tag.kind
}

// Good reports whether v holds a value: it is neither Absent nor Bad.
func (v Value) Good() bool { return v.Kind() > Bad }

// IsNumber reports whether v is of one of the numeric kinds.
func (v Value) IsNumber() bool { return v.Kind() >= Int && v.Kind() <= Float64 }

// Bool is the content of a Bool.
func (v Value) Bool() bool { return v.bits != 0 }

// Int is the content of an Int, or the mantissa of a Decimal.
func (v Value) Int() int64 { return int64(v.bits) }

// Bits is the content of a Uint, the IEEE 754 form of a float, or Int's two's complement.
func (v Value) Bits() uint64 { return v.bits }

// Places is the number of digits after the point of a Decimal, and 0 otherwise.
func (v Value) Places() int {
	if v.tag == nil {
		return 0
	}
	return int(v.tag.places)
}

// Text is the content of Text and JSON, or the reason of Bad.
func (v Value) Text() string {
	if v.tag == nil {
		return ""
	}
	return v.tag.text
}

// Float is the float64 nearest to the number as it prints, so a Float32 that
// prints as 0.1 gives 0.1. It is NaN if v is not a number.
func (v Value) Float() float64 {
	switch v.Kind() {
	case Int:
		return float64(v.Int())
	case Uint:
		return float64(v.bits)
	case Decimal:
		// The quotient is the nearest float only if the mantissa is exact as one.
		if n := v.Int(); -1<<53 <= n && n <= 1<<53 {
			return float64(n) / math.Pow10(v.Places())
		}
		fallthrough
	case Float32:
		var buf [32]byte
		f, _ := strconv.ParseFloat(string(v.AppendJSON(buf[:0])), 64)
		return f
	case Float64:
		return math.Float64frombits(v.bits)
	default:
		return math.NaN()
	}
}

// Rat is the number exactly as it prints, or nil if v is not a number.
func (v Value) Rat() *big.Rat {
	if !v.IsNumber() {
		return nil
	}
	r, _ := new(big.Rat).SetString(v.String())
	return r
}

// Equal reports whether v and w hold the same thing. Numbers are compared by
// worth, whatever their kinds.
func (v Value) Equal(w Value) bool {
	switch {
	case v.tag == w.tag && v.bits == w.bits:
		return true
	case v.IsNumber() && w.IsNumber():
		return v.Float() == w.Float() && v.Rat().Cmp(w.Rat()) == 0
	default:
		return v.Kind() == w.Kind() && v.bits == w.bits && v.Text() == w.Text()
	}
}

// String is v for people: text is not quoted.
func (v Value) String() string {
	switch v.Kind() {
	case Bad:
		return "bad: " + v.Text()
	case Text:
		return v.Text()
	default:
		return string(v.AppendJSON(nil))
	}
}
