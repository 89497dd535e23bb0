// Package exact does arithmetic on numbers as they print, so that 0.1 + 0.2 is
// 0.3 and 64-bit integers lose nothing. A result is a float only if it has no
// exact form as an integer or a decimal. A result that does not exist is a Bad
// value, which the four basic operations pass on. Other arguments must be numbers.
package exact

import (
	"cmp"
	"math"
	"math/big"
	"math/bits"
	"strconv"

	"tidegate/internal/message"
)

// decimal is digits / 10^places.
type decimal struct {
	digits int64
	places int
}

var powers = [...]int64{1, 1e1, 1e2, 1e3, 1e4, 1e5, 1e6, 1e7, 1e8, 1e9, 1e10, 1e11, 1e12, 1e13, 1e14, 1e15, 1e16, 1e17, 1e18}

// floatDigits is the most digits that every float64 holds. One that prints more is itself a rounded result.
const floatDigits = 15

func toDecimal(v message.Value) (decimal, bool) {
	switch v.Kind() {
	case message.Int, message.Decimal:
		return decimal{v.Int(), v.Places()}, true
	case message.Float32:
		return shortest(float64(math.Float32frombits(uint32(v.Bits()))), 32)
	case message.Float64:
		return shortest(math.Float64frombits(v.Bits()), 64)
	default:
		return decimal{}, false
	}
}

// shortest gives a float at least one place, so that what is made of it stays a fraction's type.
func shortest(f float64, size int) (d decimal, ok bool) {
	if abs := math.Abs(f); abs >= 1e15 || abs != 0 && abs < 1e-18 {
		return d, false
	}
	var buf [48]byte
	pointed := false
	for _, c := range strconv.AppendFloat(buf[:0], math.Abs(f), 'f', -1, size) {
		if c == '.' {
			pointed = true
			continue
		}
		d.digits = d.digits*10 + int64(c-'0')
		if pointed {
			d.places++
		}
	}
	ok = d.digits < powers[floatDigits] && d.places <= message.MaxPlaces
	if !pointed {
		d = decimal{d.digits * 10, 1}
	}
	if f < 0 {
		d.digits = -d.digits
	}
	return d, ok
}

func (d decimal) value() message.Value {
	if d.places == 0 {
		return message.IntValue(d.digits)
	}
	return message.DecimalValue(d.digits, d.places)
}

func magnitude(n int64) uint64 {
	if n < 0 {
		return -uint64(n)
	}
	return uint64(n)
}

func times(a, b int64) (int64, bool) {
	high, low := bits.Mul64(magnitude(a), magnitude(b))
	return a * b, high == 0 && low <= math.MaxInt64
}

// aligned returns the digits of both numbers at the same number of places.
func aligned(a, b message.Value) (x, y int64, places int, ok bool) {
	p, okA := toDecimal(a)
	q, okB := toDecimal(b)
	if !okA || !okB || p.places == q.places {
		return p.digits, q.digits, p.places, okA && okB
	}
	places = max(p.places, q.places)
	x, okA = times(p.digits, powers[places-p.places])
	y, okB = times(q.digits, powers[places-q.places])
	return x, y, places, okA && okB
}

// rounded reports whether v is a float with no short decimal form.
func rounded(v message.Value) bool {
	if v.Kind() != message.Float64 && v.Kind() != message.Float32 {
		return false
	}
	_, ok := toDecimal(v)
	return !ok
}

// IsWhole reports whether v is of an integer kind.
func IsWhole(v message.Value) bool { return v.Kind() == message.Int || v.Kind() == message.Uint }

// slow is the way for operands or results that are past 64 bits.
func slow(a, b message.Value, exact func(z, x, y *big.Rat) *big.Rat, approximate float64) message.Value {
	if rounded(a) || rounded(b) || !a.IsNumber() || !b.IsNumber() {
		return message.Float64Value(approximate)
	}
	return FromRat(exact(new(big.Rat), a.Rat(), b.Rat()), IsWhole(a) && IsWhole(b))
}

// FromRat returns r exactly if it can. A whole number gets an integer kind if whole is set, or if only that holds it.
func FromRat(r *big.Rat, whole bool) message.Value {
	if places, finite := r.FloatPrec(); finite && places <= message.MaxPlaces && (places > 0 || !whole) {
		places = max(places, 1)
		if digits := new(big.Rat).Mul(r, big.NewRat(powers[places], 1)).Num(); digits.IsInt64() {
			return message.DecimalValue(digits.Int64(), places)
		}
	}
	switch n := r.Num(); {
	case r.IsInt() && n.IsInt64():
		return message.IntValue(n.Int64())
	case r.IsInt() && n.IsUint64():
		return message.UintValue(n.Uint64())
	}
	f, _ := r.Float64()
	return message.Float64Value(f)
}

// Add returns a + b.
func Add(a, b message.Value) message.Value {
	if x, y, places, ok := aligned(a, b); ok && (x+y > x) == (y > 0) {
		return decimal{x + y, places}.value()
	}
	return slow(a, b, (*big.Rat).Add, a.Float()+b.Float())
}

// Sub returns a - b.
func Sub(a, b message.Value) message.Value {
	if x, y, places, ok := aligned(a, b); ok && (x-y < x) == (y > 0) {
		return decimal{x - y, places}.value()
	}
	return slow(a, b, (*big.Rat).Sub, a.Float()-b.Float())
}

// Mul returns a × b.
func Mul(a, b message.Value) message.Value {
	p, okA := toDecimal(a)
	q, okB := toDecimal(b)
	if digits, ok := times(p.digits, q.digits); ok && okA && okB && p.places+q.places <= message.MaxPlaces {
		return decimal{digits, p.places + q.places}.value()
	}
	return slow(a, b, (*big.Rat).Mul, a.Float()*b.Float())
}

var byZero = message.BadValue("division by zero")

// Div returns a / b, which has a fraction's type even when it is whole.
func Div(a, b message.Value) message.Value {
	if Sign(b) == 0 {
		return byZero
	}
	x, y, _, ok := aligned(a, b)
	if !ok || magnitude(x) > 1<<53 || magnitude(y) > 1<<53 {
		return slow(a, b, (*big.Rat).Quo, a.Float()/b.Float())
	}
	// The quotient ends if the part of y that is prime to ten divides x.
	odd := magnitude(y) >> bits.TrailingZeros64(magnitude(y))
	for odd%5 == 0 {
		odd /= 5
	}
	if magnitude(x)%odd != 0 {
		return message.Float64Value(float64(x) / float64(y))
	}
	for places := 1; places <= message.MaxPlaces; places++ {
		if scaled, ok := times(x, powers[places]); ok && scaled%y == 0 {
			return message.DecimalValue(scaled/y, places)
		}
	}
	return FromRat(big.NewRat(x, y), false)
}

// Mod returns the remainder of a / b, with the sign of a.
func Mod(a, b message.Value) message.Value {
	if Sign(b) == 0 {
		return byZero
	}
	if x, y, places, ok := aligned(a, b); ok {
		return decimal{x % y, places}.value()
	}
	return slow(a, b, func(z, x, y *big.Rat) *big.Rat {
		z.Quo(x, y)
		z.SetInt(new(big.Int).Quo(z.Num(), z.Denom()))
		return z.Sub(x, z.Mul(z, y))
	}, math.Mod(a.Float(), b.Float()))
}

// Pow returns a to the power of b.
func Pow(a, b message.Value) message.Value {
	if b.Kind() != message.Int || magnitude(b.Int()) > 64 || rounded(a) || Sign(a) == 0 && b.Int() < 0 {
		return message.Float64Value(math.Pow(a.Float(), b.Float()))
	}
	r := a.Rat()
	n := new(big.Int).SetUint64(magnitude(b.Int()))
	r.SetFrac(new(big.Int).Exp(r.Num(), n, nil), new(big.Int).Exp(r.Denom(), n, nil))
	if b.Int() < 0 {
		r.Inv(r)
	}
	return FromRat(r, IsWhole(a) && b.Int() >= 0)
}

// Compare returns -1, 0 or 1 as a is below, equal to or above b.
func Compare(a, b message.Value) int {
	if x, y, _, ok := aligned(a, b); ok {
		return cmp.Compare(x, y)
	}
	x := a.Float()
	y := b.Float()
	if math.Abs(x-y) > math.Abs(x)*1e-14 {
		return cmp.Compare(x, y)
	}
	return a.Rat().Cmp(b.Rat())
}

// Same reports whether any two values hold the same thing, as Value.Equal does but faster.
func Same(a, b message.Value) bool {
	if a != b && a.IsNumber() && b.IsNumber() {
		return Compare(a, b) == 0
	}
	return a.Equal(b)
}

// Sign returns -1, 0 or 1.
func Sign(v message.Value) int {
	if v.Kind() == message.Int || v.Kind() == message.Decimal {
		return cmp.Compare(v.Int(), 0)
	}
	return cmp.Compare(v.Float(), 0)
}

// Abs returns v without its sign.
func Abs(v message.Value) message.Value {
	if Sign(v) < 0 {
		return Sub(message.IntValue(0), v)
	}
	return v
}

// Rounding says which way Round goes.
type Rounding uint8

// The ways to round.
const (
	Nearest Rounding = iota // halves away from zero
	Down
	Up
	TowardZero
)

// step is what to add to a truncated quotient, given the remainder's sign and how twice its size compares with the divisor.
func (r Rounding) step(sign, half int) int64 {
	if r == Nearest && half >= 0 || r == Down && sign < 0 || r == Up && sign > 0 {
		return int64(sign)
	}
	return 0
}

// Round returns v with at most the given places, which must be from 0 to message.MaxPlaces.
func Round(v message.Value, places int, way Rounding) message.Value {
	if d, ok := toDecimal(v); ok {
		if d.places <= places {
			return d.value()
		}
		unit := powers[d.places-places]
		rest := d.digits % unit
		step := way.step(cmp.Compare(rest, 0), cmp.Compare(2*magnitude(rest), uint64(unit)))
		return decimal{d.digits/unit + step, places}.value()
	}
	r := v.Rat()
	unit := big.NewInt(powers[places])
	digits, rest := new(big.Int).QuoRem(new(big.Int).Mul(r.Num(), unit), r.Denom(), new(big.Int))
	digits.Add(digits, big.NewInt(way.step(rest.Sign(), rest.Lsh(rest, 1).CmpAbs(r.Denom()))))
	return FromRat(r.SetFrac(digits, unit), places == 0)
}

// Apart reports whether a and b differ, and by at least gap if that is Good.
func Apart(a, b, gap message.Value) bool {
	if !gap.Good() {
		return Compare(a, b) != 0
	}
	if a.Kind() == message.Float32 && b.Kind() == message.Float32 {
		// Printing a float32 moves it by under 1e-7 of its size, which matters only near the edge.
		x := float64(math.Float32frombits(uint32(a.Bits())))
		y := float64(math.Float32frombits(uint32(b.Bits())))
		if over := math.Abs(x-y) - gap.Float(); math.Abs(over) > (math.Abs(x)+math.Abs(y))*1e-7+1e-37 {
			return over > 0
		}
	}
	if x, y, places, ok := aligned(a, b); ok && (x-y < x) == (y > 0) && x-y != math.MinInt64 {
		return x != y && Compare(decimal{int64(magnitude(x - y)), places}.value(), gap) >= 0
	}
	if Compare(a, b) < 0 {
		a, b = b, a
	}
	distance := Sub(a, b)
	return !distance.Good() || Sign(distance) != 0 && Compare(distance, gap) >= 0
}
