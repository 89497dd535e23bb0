package ruletest

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	_ "time/tzdata"

	"github.com/rogpeppe/go-internal/txtar"

	"tidegate/edge/config"
)

func parseConfig(t testing.TB, text string) *config.Config {
	t.Helper()
	c, err := config.Parse("tidegate.yaml", []byte(text), config.Whole)
	if err != nil && strings.Contains(err.Error(), "slim build") {
		t.Skip("needs JavaScript")
	} else if err != nil {
		t.Fatal(err)
	}
	return c
}

// report returns the mistakes in a file of tests, or the differences that running it finds.
func report(t testing.TB, c *config.Config, path, text string) string {
	t.Helper()
	tests, err := Parse(path, []byte(text), c)
	if err != nil {
		return err.Error()
	}
	var lines []string
	for _, test := range tests {
		for _, d := range test.Run(c, nil) {
			lines = append(lines, fmt.Sprintf("%s:%d: %s", test.Name, d.Line, d.Text))
		}
	}
	return strings.Join(lines, "\n")
}

const site = `
gateway: {timezone: Europe/Berlin}
profiles:
  plant:
    points:
      x: {holding: 0}
      y: {holding: 1}
      out: {holding: 2, writable: true, max: 100}
devices:
  a: {profile: plant, modbus: {url: "tcp://192.0.2.1:502"}}
  b: {profile: plant, modbus: {url: "tcp://192.0.2.2:502"}}
uplinks:
  one: {mqtt: {url: "mqtt://192.0.2.3"}}
  two: {mqtt: {url: "mqtt://192.0.2.4"}}
`

// Each file in an archive is a `rules` section for the site above, a line of ---, and the steps of a test on device a.
func TestBehaviour(t *testing.T) {
	paths, _ := filepath.Glob("testdata/*.txtar")
	if len(paths) == 0 {
		t.Fatal("no cases")
	}
	for _, path := range paths {
		archive, err := txtar.ParseFile(path)
		if err != nil {
			t.Fatal(err)
		}
		for _, file := range archive.Files {
			t.Run(file.Name, func(t *testing.T) {
				chains, steps, _ := strings.Cut(string(file.Data), "---\n")
				c := parseConfig(t, site+"rules:\n"+indented(chains))
				text := "tests:\n- name: step\n  steps:\n" + indented("- device: a\n"+steps)
				if found := report(t, c, "test.yaml", text); found != "" {
					t.Errorf("\n%s", found)
				}
			})
		}
	}
}

func TestAWriteIsNotRepeatedBecauseThePointReadsOtherwise(t *testing.T) {
	const (
		modbus = `modbus: {url: "tcp://192.0.2.1:502"}, ` +
			`points: {sf: {holding: 9, type: int16}, out: {holding: 0, writable: true, %s}}`
		i2c    = `i2c: {address: 0x48}, points: {out: {register: 1, writable: true, %s}}`
		serial = `serial: {port: /dev/ttyS0}, points: {out: {field: 1, writable: true, command: "S {value}\r", %s}}`
		mqtt   = `mqtt: {url: "mqtt://192.0.2.1"}, points: {out: {topic: state, publish: set, writable: true, %s}}`
	)
	for _, c := range []struct{ device, point, written, reads, other string }{
		{modbus, "scale: 0.1, round: 1", "21.57", "21.6", "21.5"},
		{modbus, "scale: 0.5, round: 1", "21.3", "21.5", "21"},
		{modbus, "exponent_from: sf, round: 1", "21.57", "21.6", "21.5"},
		{modbus, "exponent_from: sf, round: 0", "94", "90, sf: 1", "100, sf: 1"},
		{modbus, "exponent_from: sf", "0.30000000000000004", "0.3, sf: -1", "0.4, sf: -1"},
		{modbus, "type: int16, scale: 0.01, round: 0", "327.6", "328", "327"},
		{modbus, "scale: 0.1", "0.30000000000000004", "0.3", "0.4"},
		{modbus, "enum: {1: auto, 2: manual}", "1", "auto", "manual"},
		{modbus, "enum: {0: stop, 1: run, 2: run}", "1", "run", "stop"},
		{serial, "enum: {0: stop, 1: run, 2: run}", "1", "run", "stop"},
		{i2c, "type: uint8, enum: {1: auto, 2: manual}", "1", "auto", "manual"},
		{serial, "enum: {1: auto, 2: manual}", "1", "auto", "manual"},
		{serial, "scale: 0.1, round: 1", "21.57", "21.6", "21.5"},
		{mqtt, "as: text", "5", `"5"`, `"6"`},
	} {
		device := fmt.Sprintf(c.device, c.point)
		rules := parseConfig(t, "devices: {d: {"+device+"}}\nrules: {main: [{write: {point: out, value: "+c.written+"}}]}")
		steps := "{values: {out: " + c.other + "}, expect: {writes: [{}]}}, " +
			"{after: 1s, times: 2, values: {out: " + c.reads + "}}, " +
			"{after: 1s, values: {out: " + c.other + "}, expect: {writes: [{}]}}"
		if found := report(t, rules, "test.yaml", "tests: [{name: t, steps: ["+steps+"]}]"); found != "" {
			t.Errorf("%s\n%s", device, found)
		}
	}
}

func TestANameOfSeveralNumbersIsTrustedOnlyAfterOurOwnWrite(t *testing.T) {
	c := parseConfig(t, `devices: {d: {modbus: {url: "tcp://192.0.2.1"},
  points: {x: {holding: 1}, out: {holding: 0, writable: true, enum: {1: run, 2: run}}}}}
rules: {main: [{write: {point: out, expr: x}}]}`)
	if found := report(t, c, "test.yaml", `tests: [{name: t, steps: [
  {times: 3, after: 1s, values: {x: 1, out: run}, expect: {writes: [{value: 1}]}},
  {times: 3, after: 1s, values: {x: 2, out: run}, expect: {writes: [{value: 2}]}}]}]`); found != "" {
		t.Error(found)
	}
}

func TestEveryDriverLimitsWhatItWouldSend(t *testing.T) {
	for _, device := range []string{
		`modbus: {url: "tcp://192.0.2.1"}, points: {sf: {holding: 9}, out: {holding: 0, scale: 0.25, %s}}`,
		`modbus: {url: "tcp://192.0.2.1"}, points: {sf: {holding: 9, scale: 0.01}, out: {holding: 0, scale_from: sf, %s}}`,
		`i2c: {address: 0x48}, points: {sf: {register: 9}, out: {register: 1, scale: 0.25, %s}}`,
		`serial: {port: /dev/ttyS0}, points: {sf: {field: 2}, out: {field: 1, command: "S {value:d}\r", scale: 0.25, %s}}`,
	} {
		for _, c := range [][3]string{
			{"round: 0, max: 10.2", "10.2", "10.2 rounds to 10.25, which is above the maximum"},
			{"round: 0, min: 9.8", "9.8", "9.8 rounds to 9.75, which is below the minimum"},
			{"round: 2, valid: {max: 10.2}", "10.2", "10.2 rounds to 10.25, which is outside the point's `valid` range"},
			{"round: 0, max: 10.5", "10.5", "writes: unexpected"}, // it reads as 11
		} {
			declared := fmt.Sprintf(device, "writable: true, "+c[0])
			rules := parseConfig(t, "devices: {d: {"+declared+"}}\nrules: {main: [{write: {point: out, expr: out + "+c[1]+"}}]}")
			found := report(t, rules, "test.yaml", "tests: [{name: t, steps: [{values: {out: 0, sf: 0.25}}]}]")
			if !strings.Contains(found, c[2]) {
				t.Errorf("%s\n got %s\nwant %s", declared, found, c[2])
			}
		}
	}
}

func indented(text string) string { return "  " + strings.ReplaceAll(text, "\n", "\n  ") + "\n" }

func TestDifferencesAndMistakesAreReported(t *testing.T) {
	c := parseConfig(t, site+`rules: {main: [{compute: {z: 10 / x}}, {filter: y > 0}, {write: {point: out, expr: y}}]}`)
	dir := t.TempDir()
	for name, text := range map[string]string{
		"good.json": "\uFEFF" + `[{"device":"a","ts":2000,"seq":2,"values":{"x":5,"y":0}},` +
			`{"device":"a","ts":1000,"seq":1,"values":{"x":4,"y":3}}]` + "\r\n" +
			`{"device":"a","ts":1000,"seq":1,"values":{"x":4,"y":3}} {"type":"alarm","device":"a","ts":1500,"seq":3,"values":{}}`,
		"stranger.json": `{"device":"aa","ts":1700000000000,"values":{"x":1}}`,
		"seconds.json":  `{"device":"a","ts":1700000000,"values":{"x":1}}`,
		"torn.json":     "{\"device\":\"a\",\"ts\":1,\"values\":{}}\n\n{\"device\":",
	} {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	for _, each := range []struct{ step, want string }{
		{`values: {x: 1, y: 2}`, `writes: unexpected {device: "a", point: "out", value: 2, node: "main.3"}`},
		{`values: {x: 1, y: 2}, expect: {writes: [{value: 3}]}`,
			`writes: expected {value: 3}, got {device: "a", point: "out", value: 2`},
		{`values: {x: 1, y: 0}, expect: {sent: [{z: 10}]}`, `sent: missing {z: 10}`},
		{`values: {x: 0, y: 0}`, `failures: unexpected {node: "main.1", count: 1, error: "z: division by zero"}`},
		{`values: {x: 1, y: 101}`, `101 is above the maximum of 100`},
		{`values: {x: 1, y: 1.5}`, `cannot hold 1.5 exactly`},
		{`recording: good.json, expect: {writes: [{value: 3}], sent: [{z: 2.5}, {z: 2}]}`, `sent: missing {z: 2}`},
		{`recording: torn.json`, "in the recording: line 3: unexpected EOF"},
		{`recording: stranger.json`, "unknown device `aa`"},
		{`recording: seconds.json`, "line 1: `ts` is in milliseconds, and 1700000000 looks like seconds"},
		{`values: {ouy: 1}`, "unknown point `ouy`, did you mean `out`?"},
		{`expect: {write: []}`, "unknown key `write`, did you mean `writes`?"},
		{`after: 744h, times: 2`, "a step can last at most"},
	} {
		step := each.step
		want := each.want
		got := report(t, c, filepath.Join(dir, "test.yaml"), "tests: [{name: t, steps: [{device: a, "+step+"}]}]")
		if !strings.Contains(got, want) || strings.Contains(got, "\n") {
			t.Errorf("%s\n got %s\nwant %s", step, got, want)
		}
	}
}

func FuzzRecordingsComeOutInOrder(f *testing.F) {
	seed := []byte(`[{"device":"a","ts":2,"values":{"x":1.5},"errors":{"y":"timeout"}}] {"device":"a","ts":1,"values":{}}`)
	if messages, err := readRecording(seed); len(messages) != 2 {
		f.Fatalf("the seed gives %d messages: %v", len(messages), err)
	}
	f.Add(seed)
	f.Fuzz(func(t *testing.T, data []byte) {
		messages, _ := readRecording(data)
		for i := 1; i < len(messages); i++ {
			if messages[i].Stamp.Unix < messages[i-1].Stamp.Unix {
				t.Fatal("out of order")
			}
		}
	})
}
