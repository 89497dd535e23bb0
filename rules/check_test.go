package rules

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"tidegate/internal/conf"
	"tidegate/internal/message"
)

var boilerPoints = []string{"temp", "flow-rate", "n", "pump"}

var plant = Site{Uplinks: []string{"cloud"}, Devices: []Device{
	{Name: "a", Profile: "boiler", Points: boilerPoints, Writable: []string{"pump"}, Poll: time.Second},
	{Name: "b", Profile: "boiler", Points: boilerPoints, Writable: []string{"pump"}, Poll: time.Second},
	{Name: "door", Points: []string{"open"}},
}}

func compile(text string, site Site) (*Program, *conf.Document) {
	doc := conf.Parse("rules.yaml", []byte(text))
	return Compile(doc.Root(), site, AllKinds), doc
}

func mustCompile(t testing.TB, text string, site Site) *Program {
	t.Helper()
	p, doc := compile(text, site)
	if err := doc.Err(); err != nil {
		t.Fatal(err)
	}
	return p
}

const stop = "{write: {point: pump, value: false}, for: boiler}"

// problems gives the one problem or warning of each config, or "" if it has none.
var problems = []struct{ text, want string }{
	{`main: [{filter: '$device == "${KEY}"'}]`, "`${KEY}` is not expanded in an expression"},
	{"main: [{compute: {z: 'temp + ${KEY}'}}]", "`${KEY}` is not expanded in an expression"},
	{"main: [{switch: {hot: temp > 1}, for: a}, {compute: {z: 1}}]",
		"warning: a message that matches no case goes on to the compute"},
	{"main: [{filtr: temp > 1}]", "unknown key `filtr`, did you mean `filter`?"},
	{"main: [{filter: tmep > 1}]", "unknown point `tmep`, did you mean `temp`?"},
	{`main: [{filter: device == "door"}]`, "unknown point `device`; the message's own is `$device`"},
	{"main: [{filter: $devices.dor.open}]", "unknown device `dor`, did you mean `door`?"},
	{"main: [{log: '{{ $devices.a.tmep }}'}]", "unknown point `tmep`, did you mean `temp`?"},
	{`main: [{filter: 'during("mon-fry 08:00-17:00")'}]`, "`fry` is no day of the week"},
	{"main: [{filter: during($device)}]", "fixed text"},
	{"t: [{timer: {at: '25:00'}}]", "`25:00` is no time of day"},
	{"t: [{timer: {at: '06:00', every: 1h}}]", "give either `every`, or local times"},
	{"t: [{timer: {cron: '0 0 31 apr *'}}]", "none of those months has such a day"},
	{"main: [{intervals: {point: temp, every: 7m}}]", "divide a day"},
	{"main: [{window: {every: daily, points: {temp: max}}}]", "expected `day`, `week`, `month` or a duration"},
	{"main: [{stale: {after: 1m}}, {ack_alarm: {type: stael}}]", "unknown alarm `stael`, did you mean `stale`?"},
	{"main: [{stale: {after: 1m}}, {lookup: {s: {alarm: stale}}}, {filter: s == 'active'}]", "`active` is not in the `enum`"},
	{"main: [{filter: open, for: boiler}]", "unknown point `open`"},
	{"main: [{filter: temp > 1}]", "warning: `door` has no `temp`, so this filter fails for it"},
	{"main: [{filter: temp + 1, for: a}]", "gives a number, not true or false"},
	{"main: [{compute: {z: flow * 2}}]", `write ` + "`flow-rate`" + ` as $env["flow-rate"]`},
	{"main: [{compute: {z: w, w: temp}}]", "unknown point `w`"},
	{"main: [{compute: {w: temp, z: w}}]", ""},
	{"main: [{call: c}, {compute: {z: w}}, {call: c}]\nc: [{compute: {w: temp}}]", ""},
	{"main: [{compute: {z: reason}, types: offline}]", ""},
	{"main: [{lookup: {z: {device: door, point: opn}}}]", "unknown point `opn`, did you mean `open`?"},
	{"main: [{lookup: {z: {device: dor, point: open}}}]", "unknown device `dor`"},
	{"main: [{window: {every: 1m, points: {temp: avg}}}]", "unknown figure `avg`"},
	{"main: [{pass: {}, for: }]", "`for` has no value"},
	{"main: [{alarm: {type: hot, when: temp > 1, clear: }}]", "`clear` has no value"},
	{"main: [{pass: {}, for: boilr}]", "unknown device or profile `boilr`"},
	{"main: [{pass: {}, next: {succesz: drop}}]", "unknown relation `succesz`"},
	{"main: [{pass: {}, next: {success: man}}]", "unknown node or chain `man`"},
	{"main: [{uplinks: clod}]", "unknown uplink `clod`"},
	{"main: [{pass: {}}, {pass: {}, next: {failure: c}}]\nc: [{call: main}]", "cycle: main.1 → main.2 → c.1 → main.1"},
	{"main: [{pass: {}, name: x}, {pass: {}, name: x}]", "another node or chain is named `x`"},
	{"mian: [{pass: {}}]", "warning: nothing leads to chain `mian`"},
	{"main: [{timer: 1s}]", "put this timer in a chain of its own"},
	{"t: [{timer: 1s}, {write: {point: pump, value: true}}]", "the write needs `device`"},
	{"t: [{timer: 1s, for: a}, {write: {point: pump, expr: temp > 1}}]", "fetch it with `lookup`"},
	{"main: [{write: {point: temp, value: 1}, for: a}]", "point `temp` of `a` is not declared `writable: true`"},
	{"main: [{write: {point: pmp, value: 1}, for: a}]", "unknown writable point `pmp`, did you mean `pump`?"},
	{"main: [{write: {point: pump}, for: a}]", "either a `value` or an `expr`"},
	{`main: [{http: {url: "http://{{ temp }}/x"}}]`, "a fixed host"},
	{`main: [{http: {url: "http://host{{ temp }}"}}]`, "a fixed host"},
	{"main: [&a {alarm: {type: hot, when: temp > 1}}, *a]", "already keeps the alarm `hot` for `a`"},
	{"main: [{on_change: {}}, {alarm: {type: hot, when: temp > 1, hold: 1s}}]", "warning: this alarm needs every reading"},

	{"main: [{filter: temp > 1, for: a}, " + stop + "]", "`b` reaches this write by passing its guard by"},
	{"main: [{switch: {hot: temp > 1}, for: a}, {throttle: 1s}, " + stop + "]", "`b` reaches this write by passing its guard by"},
	{"main: [{call: c}, " + stop + "]\nc: [{filter: temp > 1, for: a}]", "`b` reaches this write by passing its guard by"},
	{"main: [{filter: temp > 1, for: a}, {fork: c}]\nc: [" + stop + "]", "`b` reaches this write by passing its guard by"},
	{"main: [{filter: 'true', types: online}, " + stop + "]", "messages of type `telemetry` reach this write"},
	{"main: [{alarm: {type: hot, when: temp > 1}, next: {active: s}}, {name: s, " + stop[1:] + "]",
		"every reading also reaches it"},
	{"main: [{filter: temp > 1, for: a}, {filter: temp > 2, for: b}, " + stop + "]", ""},
	{"main: [{filter: open, for: door}, {filter: temp > 2, for: boiler}, " + stop + "]", ""},
	{"main: [{filter: open, for: door}, " + stop + "]", ""},
}

func TestCheck(t *testing.T) {
	for _, c := range problems {
		text := c.text
		want := c.want
		_, doc := compile(text, plant)
		got := doc.Warnings().Error()
		if err := doc.Err(); err != nil {
			got = err.Error()
		}
		if !strings.Contains(got, want) || (want == "") != (got == "") || strings.Contains(got, "\n") {
			t.Errorf("%s\n got %s\nwant %s", text, got, want)
		}
	}
}

func TestEveryKindTakesAnySettingsWithoutPanic(t *testing.T) {
	ran := 0
	for _, k := range AllKinds {
		for _, settings := range []string{"", "{}", "[]", "[[1]]", "x", "{x: }", "{x: {}}", "{x: [y]}", "{points: {x: }}", "0s"} {
			p, doc := compile(fmt.Sprintf("main: [{pass: {}, next: {success: c}}]\nc:\n- %s: %s", k.Name, settings), plant)
			if doc.Err() == nil {
				exercise(t, p)
				ran++
			}
		}
	}
	if ran == 0 {
		t.Error("none compiled, so none was run")
	}
}

// exercise runs a reading through a program, and checks that it ends without a panic.
func exercise(t *testing.T, p *Program) {
	r := &recorder{}
	sim := Simulate(p, r.host(), time.Unix(0, 0), alwaysOK{})
	settled := false
	m := reading("a", 1, 20)
	m.Receipt = func() { settled = true }
	sim.Feed(m)
	sim.Advance(100)
	sim.Close()
	if !settled {
		t.Errorf("the reading was never settled by\n%s", p.Graph().Mermaid())
	}
	for _, s := range sim.Stats() {
		if strings.HasPrefix(s.LastError, "internal error") {
			t.Errorf("%s %s: %s", s.ID, s.Kind, s.LastError)
		}
	}
}

func FuzzWhatCompilesRuns(f *testing.F) {
	for _, c := range problems {
		f.Add(c.text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if p, doc := compile(text, plant); doc.Err() == nil && !strings.Contains(text, "http") {
			exercise(t, p)
		}
	})
}

func TestMermaidKeepsTextAsText(t *testing.T) {
	p := mustCompile(t, `main: [{filter: '$device != "<b>"', for: a, next: {false: drop}}, {fork: end}]
end: [{lane: high}]`, plant)
	want := `flowchart TD
  subgraph c0["main"]
    n0(["main.1: filter<br>#36;device #33;= #34;#60;b#62;#34;<br>for a"])
    n1["main.2: fork"]
  end
  subgraph c2["end"]
    n2["end.1: lane<br>high"]
  end
  n3(("drop"))
  n0 --> n1
  n0 -->|"false"| n3
  n1 -->|"fork"| n2
`
	if got := p.Graph().Mermaid(); got != want {
		t.Errorf("got\n%s", got)
	}
}

// AllKinds is set by TestMain, since package nodes imports this one.
var AllKinds []Kind

func TestARuleIsCheckedAgainstHowItsDeviceIsReadAndWritten(t *testing.T) {
	anyValue := func(v, _ message.Value) (message.Value, error) { return v, nil }
	site := Site{Devices: []Device{{
		Name:       "plc",
		Points:     []string{"level", "setpoint", "dose"},
		Poll:       time.Second,
		PointPolls: map[string]time.Duration{"setpoint": time.Minute},
		Writable:   []string{"dose"},
		Writes:     []Write{{Call: true, ReadsAs: anyValue}},
	}}}
	for _, c := range []struct{ node, want string }{
		{"write: {point: dose, value: 3}", "`dose` of `plc` is a method"},
		{"write: {point: dose, value: 3, always: true}", ""},
		{"stale: {after: 30s, points: [level, setpoint]}", "`plc` may be silent for 1m0s"},
		{"stale: {after: 30s, points: [level]}", ""},
		{"stale: {after: 30s}", ""},
		{"stale: {after: 1s}", "`plc` may be silent for 1s"},
	} {
		_, doc := compile("main: [{"+c.node+"}]", site)
		got := doc.Warnings().Error()
		if err := doc.Err(); err != nil {
			got = err.Error()
		}
		if !strings.Contains(got, c.want) || c.want == "" && got != "" {
			t.Errorf("%s gave %s, want %q", c.node, got, c.want)
		}
	}
}
