package exact

import (
	"math"
	"math/big"
	"math/rand/v2"
	"testing"

	"tidegate/internal/message"
)

func random(r *rand.Rand) message.Value {
	digits := int64(r.Uint64()) >> r.IntN(64)
	switch r.IntN(6) {
	case 0:
		return message.UintValue(r.Uint64())
	case 1:
		return message.IntValue([]int64{math.MinInt64, math.MaxInt64, -1, 0, 1, 10}[r.IntN(6)])
	case 2:
		return message.DecimalValue(digits, r.IntN(message.MaxPlaces+1))
	case 3:
		return message.Float32Value(float32(r.NormFloat64() * 100))
	case 4:
		return message.Float64Value(float64(r.IntN(2e6)-1e6) / 1000)
	default:
		return message.IntValue(digits)
	}
}

// fits reports whether some Value other than a float holds r.
func fits(r *big.Rat) bool {
	for places := range message.MaxPlaces + 1 {
		s := new(big.Rat).Mul(r, big.NewRat(powers[places], 1))
		if s.IsInt() && (s.Num().IsInt64() || places == 0 && s.Num().IsUint64()) {
			return true
		}
	}
	return false
}

func TestArithmeticAgreesWithBigRationals(t *testing.T) {
	ops := map[string]struct {
		ours   func(a, b message.Value) message.Value
		theirs func(z, x, y *big.Rat) *big.Rat
	}{"+": {Add, (*big.Rat).Add}, "-": {Sub, (*big.Rat).Sub}, "*": {Mul, (*big.Rat).Mul}, "/": {Div, (*big.Rat).Quo}}
	r := rand.New(rand.NewPCG(1, 2))
	cases := 10_000
	if testing.Short() {
		cases = 1000
	}
	for range cases {
		a := random(r)
		b := random(r)
		if got, want := Compare(a, b), a.Rat().Cmp(b.Rat()); got != want {
			t.Fatalf("Compare(%v, %v) = %d", a, b, got)
		}
		if want, _ := new(big.Rat).SetString(a.Rat().FloatString(2)); Round(a, 2, Nearest).Rat().Cmp(want) != 0 {
			t.Fatalf("Round(%v, 2) = %v, want %s", a, Round(a, 2, Nearest), want.FloatString(2))
		}
		// The gap is on the edge, or near it.
		distance := new(big.Rat).Sub(a.Rat(), b.Rat())
		gap := Abs(Add(FromRat(distance, false), message.DecimalValue(r.Int64N(3)-1, r.IntN(9))))
		got, want := Apart(a, b, gap), distance.Sign() != 0 && distance.Abs(distance).Cmp(gap.Rat()) >= 0
		if got != want && fits(distance) {
			t.Fatalf("Apart(%v, %v, %v) = %v", a, b, gap, got)
		}
		for name, op := range ops {
			if name == "/" && Sign(b) == 0 {
				continue
			}
			got := op.ours(a, b)
			want := op.theirs(new(big.Rat), a.Rat(), b.Rat())
			if nearest, _ := want.Float64(); fits(want) && got.Rat().Cmp(want) != 0 || !fits(want) && got.Float() != nearest {
				t.Fatalf("%v %s %v = %v, want %s", a, name, b, got, want.FloatString(25))
			}
		}
	}
}
