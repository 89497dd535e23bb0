package register

import (
	"bytes"
	"encoding/hex"
	"fmt"
	"math/big"
	"math/rand/v2"
	"strings"
	"testing"

	"tidegate/internal/conf"
	"tidegate/internal/message"
)

func tryCodec(settings string) (*Codec, error) {
	doc := conf.Parse("test", []byte("{"+settings+"}"))
	var f Format
	doc.Root().Decode(&f)
	return new(f.Codec(doc.Root())), doc.Err()
}

func codec(t testing.TB, settings string) *Codec {
	t.Helper()
	c, err := tryCodec(settings)
	if err != nil {
		t.Fatalf("%s: %v", settings, err)
	}
	return c
}

func value(t *testing.T, text string) (v message.Value) {
	t.Helper()
	if err := v.UnmarshalJSON([]byte(text)); err != nil {
		t.Fatal(err)
	}
	return v
}

func unhex(s string) []byte {
	b, err := hex.DecodeString(s)
	if err != nil {
		panic(err)
	}
	return b
}

func TestBytesAndValuesCorrespond(t *testing.T) {
	for _, c := range []struct{ settings, hex, value string }{
		{"", "FFFE", "65534"},
		{"type: int16", "FFFE", "-2"},
		{"order: BADC", "0102", "513"},
		{"order: CDAB", "0102", "258"},
		{"order: DCBA", "0102", "513"},
		{"type: int8", "80", "-128"},
		{"type: uint8, order: BADC", "FF", "255"},
		{"type: int24", "FFFFFE", "-2"},
		{"type: uint24, order: DCBA", "030201", "66051"},
		{"type: uint32", "01020304", "16909060"},
		{"type: uint32, order: CDAB", "03040102", "16909060"},
		{"type: uint32, order: BADC", "02010403", "16909060"},
		{"type: uint32, order: DCBA", "04030201", "16909060"},
		{"type: int48, order: CDAB", "FFFEFFFFFFFF", "-2"},
		{"type: uint64", "FFFFFFFFFFFFFFFF", "18446744073709551615"},
		{"type: int64", "8000000000000000", "-9223372036854775808"},
		{"type: uint64, order: CDAB", "0708050603040102", "72623859790382856"},
		{"type: float16", "4D53", "21.3"},
		{"type: float16", "7BFF", "65504"},
		{"type: float32", "3DCCCCCD", "0.1"},
		{"type: float64", "400921FB54442D18", "3.141592653589793"},
		{"type: bcd16", "1234", "1234"},
		{"type: bcd32, order: CDAB, scale: 0.01", "56781234", "123456.78"},
		{"type: bcd64", "9999999999999999", "9999999999999999"},
		{"type: mod10k32", "04D2162E", "12345678"},
		{"type: mod10k32, order: CDAB", "E9D2FB2E", "-12345678"},
		{"type: mod10k48", "000100020003", "100020003"},
		{"type: signmag8", "85", "-5"},
		{"type: signmag16, scale: 0.1", "80D7", "-21.5"},
		{"type: bool", "0001", "true"},
		{"bit: 15", "8000", "true"},
		{"type: uint32, order: CDAB, bit: 16", "00000001", "true"},
		{"bit: 4, bits: 3", "0050", "5"},
		{"type: int16, bit: 4, bits: 3", "0050", "-3"},
		{"bit_list: [8, 1, 0]", "0101", "[true,false,true]"},
		{"type: string, length: 5", "4869000000", `"Hi"`},
		{"type: string, length: 4, order: BADC", "62610063", `"abc"`},
		{"type: hex, length: 2", "00AB", `"00ab"`},
		{"enum: {0: idle, 2: run}", "0002", `"run"`},
		{"type: int16, enum: {-1: fault}", "FFFF", `"fault"`},
		{"bit: 0, enum: {0: shut, 1: open}", "0001", `"open"`},
		{"scale: 0.1", "00D7", "21.5"},
		{"scale: 0.1, offset: -273.15", "0BB8", "26.85"},
		{"scale: -0.5", "0003", "-1.5"},
		{"divide: 3", "0001", "0.3333333333333333"},
		{"divide: 1000", "04D2", "1.234"},
		{"type: uint64, scale: 0.001", "0020000000000001", "9007199254740.993"},
		{"type: float32, scale: 0.001, offset: 1", "449A5000", "2.2345"},
		{"type: float32, scale: 1000", "3DCCCCCD", "100"},
	} {
		f := codec(t, c.settings)
		data := unhex(c.hex)
		if got := string(f.Decode(data).AppendJSON(nil)); got != c.value {
			t.Errorf("{%s}: %s decodes to %s, want %s", c.settings, c.hex, got, c.value)
		}
		got := make([]byte, f.Size())
		if err := f.Encode(got, value(t, c.value)); err != nil || !bytes.Equal(got, data) {
			t.Errorf("{%s}: %s encodes to %X, want %s: %v", c.settings, c.value, got, c.hex, err)
		}
	}
}

func TestReadingsThatAreNotPlain(t *testing.T) {
	for _, c := range []struct{ settings, hex, want string }{
		{"type: int16, scale: 0.1, no_value: 0x8000", "8000", "bad: no value"},
		{"type: int16, no_value: [-32768, 32767]", "8000", "bad: no value"},
		{"type: uint32, order: CDAB, no_value: 0xFFFF0000", "0000FFFF", "bad: no value"},
		{"no_value: -1", "FFFF", "bad: no value"},
		{"type: float32, no_value: -9999", "C61C3C00", "bad: no value"},
		{"type: float32, no_value: 0x7F7FFFFF", "7F7FFFFF", "bad: no value"},
		{"type: bcd16, no_value: 0xFFFF", "FFFF", "bad: no value"},
		{"no_value: 0xFFFF", "0000", "0"},
		{"type: float32, scale: 2, round: 1", "7FC00000", "bad: not a finite number"},
		{"type: float16", "7C00", "bad: not a finite number"},
		{"type: bcd16", "12A4", "bad: not valid BCD"},
		{"type: mod10k32", "00012710", "bad: not valid modulo-10000"},
		{"type: mod10k32", "0001FFFF", "bad: not valid modulo-10000"},
		{"scale: 0.1, valid: {min: 0.1, max: 40}", "0191", "bad: outside the valid range"},
		{"scale: 0.1, valid: {max: 40}", "0190", "40"},
		{"valid: {min: 1}", "0000", "bad: outside the valid range"},
		{"enum: {0: idle}", "0007", "7"},
		{"type: string, length: 6", "2041FF200042", "A\uFFFD"},
		{"type: int16, scale: 0.01, round: 1", "FF83", "-1.3"},
		{"type: float64, round: 2", "400921FB54442D18", "3.14"},
		{"type: float16, round: 6", "2C4A", "0.067017"},
	} {
		if got := codec(t, c.settings).Decode(unhex(c.hex)).String(); got != c.want {
			t.Errorf("{%s}: %s decodes to %s, want %s", c.settings, c.hex, got, c.want)
		}
	}
}

func TestWhatDoesNotFitIsRefused(t *testing.T) {
	for _, c := range []struct{ settings, value, want string }{
		{"", "-1", "does not fit"},
		{"", "65536", "does not fit"},
		{"type: int16", "32768", "does not fit"},
		{"type: int64", "9223372036854775808", "does not fit"},
		{"type: uint64", "1e30", "does not fit"},
		{"", "1.5", "nearest, 2,"},
		{"scale: 0.1", "21.55", "nearest, 21.6,"},
		{"", "true", "takes a number"},
		{"", `"1"`, "takes a number"},
		{"type: float32", "1e39", "does not fit"},
		{"type: float32", "16777217", "nearest, 16777216,"},
		{"type: float32", "1e-60", "nearest, 0,"},
		{"type: float16", "70000", "does not fit"},
		{"type: float64", "9007199254740993", "nearest"},
		{"type: bcd16", "10000", "does not fit"},
		{"type: bcd16", "-1", "does not fit"},
		{"type: mod10k32", "100000000", "does not fit"},
		{"type: signmag8", "-128", "does not fit"},
		{"bit: 0", "2", "true or false"},
		{"bits: 3", "8", "does not fit"},
		{"bit_list: [0, 1]", "[true,null]", "list of 2"},
		{"enum: {0: idle, 1: run}", `"ran"`, "did you mean `run`"},
		{"enum: {0: idle}", "5", "not in the point's"},
		{"enum: {0: a, 1: a}", `"a"`, "both 0 and 1"},
		{"no_value: 0xFFFF", "65535", "no value"},
		{"valid: {max: 5}", "6", "`valid`"},
		{"round: 0", "65535.5", "does not fit"},
		{"type: string, length: 2", `"°C"`, "at most 2 bytes"},
		{"type: string, length: 2", "12", "takes text"},
		{"type: hex, length: 2", `"ab"`, "4 hex digits"},
	} {
		f := codec(t, c.settings)
		data := bytes.Repeat([]byte{0x11}, f.Size())
		err := f.Encode(data, value(t, c.value))
		if err == nil || !strings.Contains(err.Error(), c.want) || len(bytes.Trim(data, "\x11")) > 0 {
			t.Errorf("{%s}: %s gave %X, %v; want %q", c.settings, c.value, data, err, c.want)
		}
	}
}

func TestWritesThatAreNotPlain(t *testing.T) {
	for _, c := range []struct{ settings, value, before, after string }{
		{"scale: 0.1", "0.30000000000000004", "0000", "0003"},
		{"scale: 0.1, round: 1", "21.57", "0000", "00D8"},
		{"type: float32", "0.10000000149011612", "00000000", "3DCCCCCD"},
		{"type: float16", "0.067017", "0000", "2C4A"},
		{"bit: 4, bits: 4", "0", "FFFF", "FF0F"},
		{"bit_list: [0, 15]", "[0,1]", "0FF1", "8FF0"},
		{"enum: {0: a, 1: a}", "1", "0000", "0001"},
		{"type: string, length: 4", `"a"`, "FFFFFFFF", "61000000"},
	} {
		data := unhex(c.before)
		if err := codec(t, c.settings).Encode(data, value(t, c.value)); err != nil || !bytes.Equal(data, unhex(c.after)) {
			t.Errorf("{%s}: %s over %s gave %X, want %s: %v", c.settings, c.value, c.before, data, c.after, err)
		}
	}
}

func TestMistakesAreNamed(t *testing.T) {
	for settings, want := range map[string]string{
		"type: string":                "needs a `length`",
		"length: 2":                   "string and hex",
		"type: int24, order: CDAB":    "ABCD or DCBA",
		"bit: 16":                     "only bits 0 to 15",
		"type: float32, bit: 0":       "for integers",
		"scale: 0":                    "only `offset` can be 0",
		"scale: '0,1'":                "decimal point",
		"type: bool, scale: 2":        "are for numbers",
		"enum: {0: a}, scale: 2":      "are for numbers",
		"enum: {-1: a}":               "never hold -1",
		"type: float32, enum: {0: a}": "for integers",
		"no_value: 0x10000":           "fits in 16 bits",
		"enum: {16: a, 0x10: b}":      "already set",
		"no_value: -3276.8":           "before scaling",
		"valid: {min: 2, max: 1}":     "the lower",
		"bit_list: [1, 1]":            "each once",
		"bit_list: [16]":              "0 to 15",
	} {
		if _, err := tryCodec(settings); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("{%s}: %v, want %q", settings, err, want)
		}
	}
}

var (
	orders   = []string{"ABCD", "DCBA", "CDAB", "BADC"}
	scalings = []string{"", "scale: 0.1", "scale: 1000", "scale: -0.25, offset: 40", "scale: 0.001, offset: -273.15", "divide: 7"}
)

func roundTrip(t *testing.T, kind, order, scaling, exponent uint8, data []byte) (checked bool) {
	typ := types[int(kind)%len(types)]
	if typ.size == 0 || typ.class == boolean || len(data) < typ.size {
		return false
	}
	settings := fmt.Sprintf("type: %s, order: %s, %s",
		typ.name, orders[int(order)%(4-typ.size%2*2)], scalings[int(scaling)%len(scalings)])
	c := codec(t, settings)
	factor := PowerOfTen(message.IntValue(int64(exponent%7) - 3))
	v := c.DecodeBy(data, factor)
	if !v.Good() {
		return false
	}
	again := make([]byte, typ.size)
	err := c.EncodeBy(again, v, factor)
	// A reading with more digits than a Value has was rounded, and may not be writable.
	if err != nil && v.Kind() != message.Float64 ||
		err == nil && !c.DecodeBy(again, factor).Equal(v) && v.Kind() != message.Float64 {
		t.Fatalf("{%s} × %v: %X is %v, which encodes to %X: %v", settings, factor, data[:typ.size], v, again, err)
	}
	want := c.unpack(c.load(data)).Rat()
	want.Mul(want, factor.Rat())
	if c.scaling != nil {
		want.Add(want.Mul(want, c.scaling.scale), c.scaling.offset)
	}
	if nearest, _ := want.Float64(); v.Rat().Cmp(want) != 0 && (v.Kind() != message.Float64 || !near(v.Float(), nearest)) {
		t.Fatalf("{%s} × %v: %X is %v, want %v", settings, factor, data[:typ.size], v, new(big.Float).SetRat(want))
	}
	return true
}

func near(a, b float64) bool { return max(a-b, b-a) <= 1e-12*max(a, -a, 1) }

func TestEveryReadingCanBeWrittenBack(t *testing.T) {
	random := rand.NewChaCha8([32]byte{1})
	cases := 10_000
	if testing.Short() {
		cases = 1000
	}
	checked := 0
	for range cases {
		var b [12]byte
		_, _ = random.Read(b[:])
		if roundTrip(t, b[0], b[1], b[2], b[3], b[4:]) {
			checked++
		}
	}
	if checked < cases/2 {
		t.Errorf("only %d of %d readings were good", checked, cases)
	}
}

func FuzzRoundTrip(f *testing.F) {
	f.Add(uint8(0), uint8(0), uint8(1), uint8(3), []byte{0x80, 0, 0, 0, 0, 0, 0, 0})
	f.Fuzz(func(t *testing.T, kind, order, scaling, exponent uint8, data []byte) {
		roundTrip(t, kind, order, scaling, exponent, data)
	})
}

func BenchmarkDecode(b *testing.B) {
	for _, settings := range []string{
		"type: uint16",
		"type: int16, scale: 0.1",
		"type: float32, order: CDAB",
		"type: float32, scale: 0.001",
		"type: uint32, valid: {max: 1e9}",
		"type: string, length: 4",
	} {
		b.Run(settings, func(b *testing.B) {
			c := codec(b, settings)
			data := unhex("43664A3D")
			b.ReportAllocs()
			for b.Loop() {
				c.Decode(data)
			}
		})
	}
}
