package payload

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"tidegate/drivers"
	"tidegate/internal/conf"
	"tidegate/internal/message"
)

func command(t testing.TB, point string) *Command {
	t.Helper()
	var p struct {
		Field
		Command Bytes   `yaml:"command"`
		Allow   Pattern `yaml:"allow"`
	}
	doc := conf.Parse("test.yaml", []byte("{"+point+"}"))
	doc.Root().Decode(&p)
	c := &Command{Selector: p.Selector(doc.Root(), Dialect{}, "", "number"), Allow: p.Allow, Marks: [][]byte{[]byte(";")}}
	Declare(c, doc.Root(), p.Command, nil)
	if doc.Err() != nil {
		t.Fatal(doc.Err())
	}
	return c
}

func TestAValueStaysAValue(t *testing.T) {
	const refused = "refused"
	for _, c := range []struct{ point, value, want string }{
		{`command: 'S{value}\r'`, "-21.50", "S-21.5\r"},
		{`command: "{value}"`, "100", "100"},
		{`command: "{value}"`, "0", "0"},
		{`command: "{value}"`, "1e21", "1000000000000000000000"},
		{`command: "{value}"`, "1e-20", refused},
		{`command: "{value}"`, "0.30000000000000004", "0.3"},
		{`command: "{value}"`, "true", refused},
		{`command: "{value}"`, `"5"`, refused},
		{`command: "{value:+07.2f}"`, "3.5", "+003.50"},
		{`command: "{value:5d}"`, "-12", "  -12"},
		{`command: "{value:.1f}"`, "1.25", refused},
		{`command: "{value:03d}"`, "1000", refused},
		{`command: "{value:02X}"`, "171", "AB"},
		{`command: "{value:02X}"`, "-1", refused},
		{`command: "{value:d}", scale: 0.1, offset: -40`, "21.5", "615"},
		{`command: "{value}", scale: 3`, "1", refused},
		{`command: "{value}", enum: {1: eco, 2: boost}`, `"boost"`, "2"},
		{`command: "{value}", enum: {1: eco}`, "7", refused},
		{`command: "{value:.1f}", round: 1`, "1.25", "1.3"},
		{`command: "{value:+d}", round: 0`, "-0.2", "+0"},
		{`command: "{value}", valid: {max: 9}`, "10", refused},
		{`command: "{value:d}", scale: 0.1, no_value: [-999]`, "-99.9", refused},
		{`command: "{value}", as: bool`, "true", "1"},
		{`command: "{value}", as: bool`, "2", refused},
		{`command: "N {value}", as: text`, `"pump-1.a"`, "N pump-1.a"},
		{`command: "N {value}", as: text`, `"a RESET"`, refused},
		{`command: "N {value}", as: text`, `""`, refused},
		{`command: "N {value}", as: text, allow: '[a-z ]+'`, `"a b"`, "N a b"},
		{`command: "N {value}", as: text, allow: 'a|b'`, `"ab"`, refused},
		{`command: "N {value}", as: text, allow: '(?s).*'`, `"a\rRESET"`, refused},
		{`command: "N {value}", as: text, allow: '.*'`, `"a;RESET"`, refused},
		{`command: '{"n":{value:json}}', as: text`, `"\",\"x\":\"\n"`, `{"n":"\",\"x\":\"\n"}`},
		{`command: '{"n":{value:json}}', as: text`, `{"a":1}`, refused},
		{`command: [0xA5, "\xFF$", "{value:binary}"], type: int16, order: DCBA, scale: 0.1`, "-0.2", "\xa5\xff$\xfe\xff"},
		{`command: "{value:binary}", type: uint8`, "256", refused},
		{`command: TARE`, "true", "TARE"},
		{`command: TARE`, "false", refused},
	} {
		var v message.Value
		if err := v.UnmarshalJSON([]byte(c.value)); err != nil {
			t.Fatal(err)
		}
		got, err := command(t, c.point).Render(v)
		if errors.Is(err, drivers.ErrInvalidValue) {
			got = []byte(refused)
		}
		if string(got) != c.want {
			t.Errorf("%s with %s: got %q (%v), want %q", c.point, c.value, got, err, c.want)
		}
	}
}

func TestWhatIsWrittenReadsBackTheSame(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 4))
	written := 0
	for range 2000 {
		c := command(t, fmt.Sprintf(`command: "{value%s}", scale: %s, offset: %d`,
			[]string{"", ":d", ":+9.2f", ":012.3f"}[random.IntN(4)],
			[]string{"1", "0.1", "0.25", "-2", "3"}[random.IntN(5)], random.IntN(9)-4))
		v := message.DecimalValue(random.Int64N(20001)-10000, random.IntN(3))
		if text, err := c.Render(v); err == nil {
			written++
			if got, _ := c.Selector.Read(&Source{Raw: text, Body: text}); !got.Equal(v) {
				t.Fatalf("%v was written as %q, which reads as %v", v, text, got)
			}
		}
	}
	if written < 1000 {
		t.Errorf("only %d values could be written", written)
	}
}

func TestPaths(t *testing.T) {
	document, _ := ParseJSON([]byte(`{"a":{"b":[1,{"c":2}]},"x.y":3,"$v":4}`))
	for text, want := range map[string]string{
		"a.b[1].c": "2",
		"$.a.b.0":  "1",
		`["x.y"]`:  "3",
		"$v":       "4",
		"a.b[2]":   "null",
		"a.b":      `[1,{"c":2}]`,
		"a..b":     "error",
		"a[x]":     "error",
		`["a`:      "error",
	} {
		var p Path
		got := "error"
		if p.UnmarshalText([]byte(text)) == nil {
			got = p.Value(document).String()
		}
		if got != want {
			t.Errorf("%s: got %s, want %s", text, got, want)
		}
	}
}

func TestFlattenRefusesWhatItCannotName(t *testing.T) {
	var many []string
	for i := range MaxValues + 1 {
		many = append(many, fmt.Sprintf(`"k%d":1`, i))
	}
	for text, want := range map[string]string{
		`{"a.b":1,"a":{"b":2}}`:             "two values",
		`{"a\u001b":1}`:                     "cannot name",
		"{" + strings.Join(many, ",") + "}": "over 1000",
	} {
		document, _ := ParseJSON([]byte(text))
		if err := new(Row).Flatten("", document); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.40s: got %v, want %q", text, err, want)
		}
	}
}

func FuzzTextCannotLeaveItsPlace(f *testing.F) {
	plain := command(f, `command: "{value}", as: text`)
	quoted := command(f, `command: '{"n":{value:json}}', as: text`)
	f.Add(`a","b":"\`)
	f.Fuzz(func(t *testing.T, text string) {
		v := message.TextValue(string([]rune(text)))
		if b, err := plain.Render(v); err == nil &&
			slices.ContainsFunc(b, func(c byte) bool { return c <= ' ' || c > 'z' || c == ';' || c == '"' }) {
			t.Fatalf("wrote %q", b)
		}
		if b, err := quoted.Render(v); err == nil {
			var row Row
			if document, _ := ParseJSON(b); row.Flatten("", document) != nil || len(row.Names) != 1 || !row.Get("n").Equal(v) {
				t.Fatalf("wrote %q", b)
			}
		}
	})
}
