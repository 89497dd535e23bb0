package register

import (
	"fmt"
	"testing"

	"tidegate/internal/conf"
	"tidegate/internal/message"
)

func servedCodec(t *testing.T, settings string) Codec {
	t.Helper()
	doc := conf.Parse("test.yaml", []byte("{"+settings+"}"))
	var f Format
	doc.Root().Decode(&f)
	c := f.Codec(doc.Root())
	if err := doc.Err(); err != nil {
		t.Fatal(err)
	}
	return c
}

func TestAServedValueIsTheNearestAndNeverWraps(t *testing.T) {
	const refused = ""
	for _, c := range []struct{ settings, value, want string }{
		{"scale: 0.1", "21.46", "00D7"},
		{"type: int16", "-1.4", "FFFF"},
		{"type: uint16", "65535.4", "FFFF"},
		{"type: uint16", "65535.5", refused},
		{"type: uint16", "-1", refused},
		{"type: uint16", "true", "0001"},
		{"type: uint16", `"7"`, refused},
		{"type: uint64", "18446744073709551615", "FFFFFFFFFFFFFFFF"},
		{"type: float32", "70.70000000001", "428D6666"},
		{"type: float32", "1e39", refused},
		{"type: float16", "70000", refused},
		{"type: int16, no_value: 0x8000", "-32768", refused},
		{"type: bool", "2", refused},
		{"bit: 4, bits: 2", "4", refused},
		{"type: string, length: 2", `"abc"`, refused},
		{"enum: {3: auto}", `"manual"`, refused},
	} {
		codec := servedCodec(t, c.settings)
		var v message.Value
		if err := v.UnmarshalJSON([]byte(c.value)); err != nil {
			t.Fatal(err)
		}
		b := make([]byte, codec.Size())
		got := refused
		if codec.EncodeNearest(b, v) == nil {
			got = fmt.Sprintf("%X", b)
		}
		if got != c.want {
			t.Errorf("%s as {%s} is %q, want %q", c.value, c.settings, got, c.want)
		}
	}
}

func TestASentinelReadsBackAsNoValue(t *testing.T) {
	for settings, want := range map[string]string{
		"type: int16, no_value: -32768":               "8000",
		"type: uint32, order: CDAB, no_value: 0xFFFF": "FFFF0000",
		"type: float32, no_value: 0x7FC00000":         "7FC00000",
		"type: float32, no_value: 999999":             "497423F0",
		"type: float32, scale: 2, no_value: -1":       "BF800000",
	} {
		codec := servedCodec(t, settings)
		b := make([]byte, codec.Size())
		if !codec.EncodeNoValue(b) || fmt.Sprintf("%X", b) != want || codec.Decode(b).Good() {
			t.Errorf("{%s} gives %X, want %s", settings, b, want)
		}
	}
}
