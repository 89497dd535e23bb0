package counter

import (
	"errors"
	"math"
	"math/big"
	"strings"
	"time"

	"tidegate/internal/exact"
	"tidegate/internal/message"
)

// Settings describe a counter. The zero Settings are safe for any.
type Settings struct {
	Signed     bool          // it is no counter, and every change is believed
	Rollover   message.Value // the value at which it is 0 again, or Absent
	MaxRate    Rate          // the zero Rate is no limit
	ResetAfter time.Duration // if not 0, a fall that has lasted this long is believed
	// TrustLow believes a fall to a value other than 0 that stays there without counting
	// on. It suits a user of changes, who books little if that is wrong, and not one of values.
	TrustLow bool
}

// Rate is an amount for each unit of time, written as 30/h or 5/15m.
type Rate struct{ perMillisecond float64 }

var errRate = errors.New("expected an amount above 0 for a unit of time, such as 50/s, 30/h or 5/15m")

// UnmarshalText implements encoding.TextUnmarshaler.
func (r *Rate) UnmarshalText(text []byte) error {
	number, unit, _ := strings.Cut(strings.ReplaceAll(string(text), " ", ""), "/")
	amount, err := message.ParseNumber(number)
	if err != nil || exact.Sign(amount) <= 0 {
		return errRate
	}
	period, err := time.ParseDuration(unit)
	if err != nil {
		period, err = time.ParseDuration("1" + unit)
	}
	if err != nil || unit == "" || period < time.Millisecond {
		return errRate
	}
	r.perMillisecond = amount.Float() / float64(period.Milliseconds())
	return nil
}

// IsSet reports whether r is a limit.
func (r Rate) IsSet() bool { return r.perMillisecond > 0 }

// allows reports whether a counter that reads in steps of unit may rise that much in so many milliseconds.
func (r Rate) allows(rise, unit float64, elapsed int64) bool {
	return rise <= r.perMillisecond*float64(elapsed)+unit
}

// distance is how far a counter has gone from one value to another, which is negative for a fall.
// A step of up to near may cross the top of a 16- or 32-bit register, and in either direction.
func (s *Settings) distance(from, to message.Value, near float64) message.Value {
	plain := exact.Sub(to, from)
	switch exact.Sign(plain) {
	case -1:
		if rise, ok := s.wrap(from, to, near); ok {
			return rise
		}
	case 1:
		if plain.Float() <= near {
			break
		}
		if fall, ok := s.wrap(to, from, near); ok && fall.Float() <= near {
			return exact.Sub(zero, fall)
		}
	}
	return plain
}

// wrap is the rise from high to low over the top of the counter's range, if that is under half the range.
func (s *Settings) wrap(high, low message.Value, near float64) (message.Value, bool) {
	top := s.Rollover
	if !top.Good() {
		top = registerTop(high)
	}
	if !top.Good() {
		return message.Value{}, false
	}
	span := top.Rat()
	if top.Float() == math.MaxUint64+1 { // which no Value prints exactly
		span.SetFloat64(math.MaxUint64 + 1)
	}
	rise := new(big.Rat).Sub(low.Rat(), high.Rat())
	rise.Add(rise, span)
	if rise.Sign() < 0 || new(big.Rat).Add(rise, rise).Cmp(span) >= 0 {
		return message.Value{}, false
	}
	v := exact.FromRat(rise, exact.IsWhole(low) && exact.IsWhole(high))
	return v, s.Rollover.Good() || v.Float() <= near
}

// registerTop is the value at which a 16- or 32-bit register that reads v is 0 again, if v is close below that.
func registerTop(v message.Value) message.Value {
	for _, top := range [...]int64{1 << 16, 1 << 32} {
		switch {
		case v.Int() >= top || v.Int() < top-top/16:
		case v.Kind() == message.Int:
			return message.IntValue(top)
		case v.Kind() == message.Decimal:
			return message.DecimalValue(top, v.Places())
		}
	}
	return message.Value{}
}

// resolution is the least step that a counter which reads v is taken to make.
func resolution(v message.Value) float64 {
	switch v.Kind() {
	case message.Float32, message.Float64:
		return 0.01
	default:
		return math.Pow10(-min(v.Places(), 3))
	}
}

// allOnes reports whether v is a register full of ones, which devices give for a value that they do not have.
func allOnes(v message.Value) bool {
	bits := v.Bits()
	return (exact.IsWhole(v) || v.Kind() == message.Decimal) && bits >= math.MaxInt16 && bits&(bits+1) == 0
}
