package register

import (
	"bytes"
	"cmp"
	"math"
	"math/big"
	"math/bits"
	"strconv"

	"tidegate/internal/conf"
	"tidegate/internal/message"
)

// Scaling is raw × scale + offset in decimal arithmetic, so that 215 × 0.1 is
// 21.5 with no binary noise. A nil Scaling changes nothing.
type Scaling struct {
	scale, offset *big.Rat
	// For raw integers up to limit in size, the result is (raw×times + plus) / 10^places.
	times, plus, limit int64
	places             int
}

// NewScaling checks a scale and an offset, either of which may be Absent, and records problems at n.
func NewScaling(n conf.Node, scale, offset message.Value) *Scaling {
	return newScaling(n, scale, message.Value{}, offset)
}

func newScaling(n conf.Node, scale, divide, offset message.Value) *Scaling {
	if !scale.Good() && !divide.Good() && !offset.Good() {
		return nil
	}
	type key [3]message.Value
	return conf.Shared(n, key{scale, divide, offset}, func() *Scaling { return exactScaling(n, scale, divide, offset) })
}

func exactScaling(n conf.Node, scale, divide, offset message.Value) *Scaling {
	one := message.IntValue(1)
	s := &Scaling{scale: cmp.Or(scale, one).Rat(), offset: cmp.Or(offset, message.IntValue(0)).Rat(), limit: -1}
	divisor := cmp.Or(divide, one).Rat()
	if s.scale == nil || s.offset == nil || divisor == nil || s.scale.Sign() == 0 || divisor.Sign() == 0 {
		n.Errorf("`scale`, `divide` and `offset` must be numbers, written with a decimal point, and only `offset` can be 0")
		return nil
	}
	s.scale.Quo(s.scale, divisor)
	scalePlaces, _ := s.scale.FloatPrec()
	offsetPlaces, _ := s.offset.FloatPrec()
	s.places = max(scalePlaces, offsetPlaces)
	times, timesFits := mantissa(s.scale, s.places)
	plus, plusFits := mantissa(s.offset, s.places)
	if timesFits && plusFits {
		s.times = times
		s.plus = plus
		s.limit = (math.MaxInt64 - max(plus, -plus)) / max(times, -times)
	}
	return s
}

// mantissa is r × 10^places, if that is a whole number that a Decimal can hold.
func mantissa(r *big.Rat, places int) (int64, bool) {
	if places > message.MaxPlaces {
		return 0, false
	}
	m := new(big.Rat).Mul(r, big.NewRat(int64(math.Pow10(places)), 1))
	return m.Num().Int64(), m.IsInt() && m.Num().BitLen() < 64
}

// Apply scales a number, and returns anything else as it is.
func (s *Scaling) Apply(raw message.Value) message.Value {
	if s == nil || !raw.IsNumber() {
		return raw
	}
	if n := raw.Int(); raw.Kind() == message.Int && n <= s.limit && n >= -s.limit {
		return decimal(n*s.times+s.plus, s.places)
	}
	if n, places, ok := digits(raw); ok && n <= s.limit/2 && n >= -s.limit/2 &&
		s.limit > 0 && places+s.places <= message.MaxPlaces {
		if plus, fits := product(s.plus, int64(math.Pow10(places))); fits {
			return decimal(n*s.times+plus, places+s.places)
		}
	}
	return fromRat(s.exact(raw.Rat()))
}

func (s *Scaling) exact(r *big.Rat) *big.Rat {
	if s == nil {
		return r
	}
	return r.Add(r.Mul(r, s.scale), s.offset)
}

// invert turns r into the raw number that scales to it.
func (s *Scaling) invert(r *big.Rat) *big.Rat {
	if s == nil {
		return r
	}
	return r.Quo(r.Sub(r, s.offset), s.scale)
}

func decimal(mantissa int64, places int) message.Value {
	if places == 0 {
		return message.IntValue(mantissa)
	}
	return message.DecimalValue(mantissa, places)
}

func fromRat(r *big.Rat) message.Value {
	places, _ := r.FloatPrec()
	if m, fits := mantissa(r, places); fits {
		return decimal(m, places)
	}
	if r.IsInt() && r.Num().IsUint64() {
		return message.UintValue(r.Num().Uint64())
	}
	f, _ := r.Float64()
	return message.Float64Value(f)
}

// digits is v as it prints, as n / 10^places, for the numbers that are cheap to treat so.
func digits(v message.Value) (n int64, places int, ok bool) {
	switch v.Kind() {
	case message.Int, message.Decimal:
		return v.Int(), v.Places(), true
	case message.Float32:
		var buf [64]byte
		printed := strconv.AppendFloat(buf[:0], float64(math.Float32frombits(uint32(v.Bits()))), 'f', -1, 32)
		if len(printed) > message.MaxPlaces {
			return 0, 0, false
		}
		whole, fraction, _ := bytes.Cut(printed, []byte("."))
		n, err := strconv.ParseInt(string(append(whole, fraction...)), 10, 64)
		return n, len(fraction), err == nil
	}
	return 0, 0, false
}

// product is a × b, if that is under 2^62 in size.
func product(a, b int64) (int64, bool) {
	high, low := bits.Mul64(uint64(max(a, -a)), uint64(max(b, -b)))
	return a * b, high == 0 && low < 1<<62
}

// applyBy scales v × factor, rounding at most once.
func (s *Scaling) applyBy(v, factor message.Value) message.Value {
	if !v.IsNumber() {
		return v
	}
	if !factor.IsNumber() || factor.Bits() == 0 {
		return noScale
	}
	a, aPlaces, aOK := digits(v)
	b, bPlaces, bOK := digits(factor)
	if n, fits := product(a, b); aOK && bOK && fits && aPlaces+bPlaces <= message.MaxPlaces {
		return s.Apply(decimal(n, aPlaces+bPlaces))
	}
	r := v.Rat()
	return fromRat(s.exact(r.Mul(r, factor.Rat())))
}

// round goes half away from zero, on the number as it prints.
func round(v message.Value, places int) message.Value {
	if n, has, ok := digits(v); ok && has <= places {
		return v
	} else if ok && max(n, -n) < 1<<62 && n != math.MinInt64 {
		unit := int64(math.Pow10(has - places))
		return decimal((n+int64(cmp.Compare(n, 0))*unit/2)/unit, places)
	}
	r, _ := new(big.Rat).SetString(v.Rat().FloatString(places))
	return fromRat(r)
}

// PowerOfTen is the factor that a scale-factor register stands for. It is bad
// unless the exponent is from -10 to 10, the range that SunSpec allows.
func PowerOfTen(exponent message.Value) message.Value {
	n := exponent.Int()
	switch {
	case exponent.Kind() != message.Int || n < -10 || n > 10:
		return noScale
	case n < 0:
		return message.DecimalValue(1, int(-n))
	default:
		return message.IntValue(int64(math.Pow10(int(n))))
	}
}
