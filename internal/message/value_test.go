package message

import (
	"encoding/json"
	"math"
	"math/big"
	"math/rand/v2"
	"strconv"
	"strings"
	"testing"

	"tidegate/internal/clock"
)

func TestValuesPrintExactly(t *testing.T) {
	for want, v := range map[string]Value{
		"21.5":                  DecimalValue(215, 1),
		"-0.05":                 DecimalValue(-5, 2),
		"100":                   DecimalValue(10000, 2),
		"-9.223372036854775808": DecimalValue(math.MinInt64, 18),
		"9007199254740993":      IntValue(1<<53 + 1),
		"18446744073709551615":  UintValue(math.MaxUint64),
		"0.1":                   Float32Value(0.1),
		"1e+21":                 Float64Value(1e21),
		"null":                  Float64Value(math.NaN()),
		`"a\"\n"`:               TextValue("a\"\n"),
		"true":                  BoolValue(true),
	} {
		if got := string(v.AppendJSON(nil)); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}

func TestDecimalsAgreeWithBigRat(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 5000 {
		mantissa := int64(random.Uint64()) >> random.IntN(64)
		places := random.IntN(MaxPlaces + 1)
		v := DecimalValue(mantissa, places)
		want := new(big.Rat).SetFrac(big.NewInt(mantissa), new(big.Int).Exp(big.NewInt(10), big.NewInt(int64(places)), nil))
		if back, err := ParseNumber(v.String()); err != nil || v.Rat().Cmp(want) != 0 || !back.Equal(v) {
			t.Fatalf("%d with %d places prints as %v and reads back as %v, %v", mantissa, places, v, back, err)
		}
	}
}

func TestParseNumberRefusesWhatNoDeviceMeans(t *testing.T) {
	for _, text := range []string{"", ".", "-", "nan", "Inf", "0x10", "1_000", "1.-5", ".-5", "1,5", "1e999", " 1"} {
		if v, err := ParseNumber(text); err == nil {
			t.Errorf("%q was read as %v", text, v)
		}
	}
}

func TestRecordListsBadValuesAsErrors(t *testing.T) {
	m := Message{
		Schema: NewSchema(Telemetry, "temp", "energy", "unpolled"),
		Device: `kessel "süd"`,
		Epoch:  0x9f3c2a71,
		Seq:    41,
		Values: []Value{DecimalValue(715, 1), BadValue("timeout"), {}},
		Stamp:  clock.Stamp{Unix: 1700000000000},
	}
	want := `{"device":"kessel \"süd\"","ts":1700000000000,"epoch":"9f3c2a71","seq":41,"values":{"temp":71.5},"errors":{"energy":"timeout"}}`
	if got := string(m.AppendJSON(nil)); got != want {
		t.Errorf("got  %s\nwant %s", got, want)
	}
}

func FuzzValueJSON(f *testing.F) {
	for _, seed := range []string{`1.50`, `-0.0`, `1e3`, `"x\u0000"`, `{"a": [1]}`, `18446744073709551616`, `null`} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		var v, back Value
		if v.UnmarshalJSON(data) != nil {
			return
		}
		if err := json.Unmarshal(v.AppendJSON(nil), &back); err != nil || !back.Equal(v) {
			t.Fatalf("%q became %v and then %v, %v", data, v, back, err)
		}
	})
}

func FuzzExactNumbersAgreeWithParseInt(f *testing.F) {
	for _, seed := range []string{
		"", ".", "-", "-.", "+1", "-0", "1.", ".5", "-.5", ".-5", "1.2.3", "1_0", "--1", "0.0000000000000000001",
		"9223372036854775807", "9223372036854775808", "-9223372036854775808", "-9223372036854775809",
		"-92233720368547758.08", "18446744073709551617", "00000000000000000000021.50",
	} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		whole, fraction, pointed := strings.Cut(text, ".")
		n, err := strconv.ParseInt(whole+fraction, 10, 64)
		var want Value
		switch {
		case err != nil || len(fraction) > MaxPlaces || strings.ContainsAny(fraction, "+-"):
		case pointed:
			want = DecimalValue(n, len(fraction))
		default:
			want = IntValue(n)
		}
		if got, ok := parseExact(text); got != want || ok != want.Good() {
			t.Errorf("%q: got %v and %v, want %v", text, got, ok, want)
		}
	})
}
