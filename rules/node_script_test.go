//go:build !slim

package rules

import (
	"strings"
	"testing"
	"time"

	"tidegate/internal/latest"
	"tidegate/internal/message"
)

func TestANodesStateIsBoundedOverAllItsDevices(t *testing.T) {
	for name, script := range map[string]string{
		"state":   `{timeout: 1s, filter: "state.log = 'x'.repeat(1e3).repeat(1e3); return true;"}`,
		"prevMsg": `{timeout: 1s, generate: "return {metadata: {log: 'x'.repeat(1e3).repeat(1e3)}};"}`,
	} {
		r := &recorder{}
		chain := "main: [{script: " + script + "}]"
		e := Simulate(mustCompile(t, chain, benchSite(9, 1)), r.host(), time.Now(), nil)
		for i, d := range benchSite(9, 1).Devices {
			e.Feed(reading(d.Name, int64(i), 0))
		}
		expect(t, r.values(message.Telemetry, "n"), "0 1 2 3 4 5 6 7 8")
		if s := e.Stats()[0]; s.Failures != 1 || !strings.Contains(s.LastError, "for all its devices would be over 8 MiB") {
			t.Errorf("%s: %d failures: %s", name, s.Failures, s.LastError)
		}
		e.Swap(mustCompile(t, chain, benchSite(7, 1)))
		e.Feed(reading("new", 9, 0))
		if e.Stats()[0].Failures != 1 {
			t.Errorf("%s: a device that has gone still takes room", name)
		}
		e.Close()
	}
}

// A reload kills the process, so calls are made twice. Each must still count once, and in order.
func TestScriptsCountEachReadingOnceThroughReloadsAndAnotherDevicesOverruns(t *testing.T) {
	const chains = `
main:
- script: {timeout: 1s, transform: "state.count = (state.count || 0) + 1; msg.count = state.count; return {msg: msg};"}
- script: {timeout: 20ms, filter: "for (;;) {}"}
  for: d0
- script: {timeout: 1s, transform: "return [{msg: msg}, {msg: {count: msg.count, n: -msg.n}}];"}`
	site := benchSite(5, 1)
	r := &recorder{}
	p := mustCompile(t, chains, site)
	e := New(p, r.host())
	const rounds = 60
	for round := range int64(rounds) {
		for _, d := range site.Devices {
			process(e, reading(d.Name, round+1, 0))
		}
		if round%20 == 0 {
			e.Swap(p)
		}
	}
	eventually(t, func() bool {
		return len(strings.Fields(r.values(message.Telemetry, "n"))) == 2*rounds*len(site.Devices)
	})
	e.Close()
	seen := map[string]int64{}
	for _, m := range r.emitted {
		count := seen[m.Device]/2 + 1
		n := count * (1 - seen[m.Device]%2*2)
		if m.Get("count").Int() != count || m.Get("n").Int() != n {
			t.Fatalf("%s sent %s where count %d and n %d were due", m.Device, m.AppendJSON(nil), count, n)
		}
		seen[m.Device]++
	}
}

func TestAValueThatAScriptNoLongerMakesIsWithdrawn(t *testing.T) {
	const (
		kept    = `{script: {timeout: 1s, transform: "msg.kept = 1; if (msg.n == 1) msg.once = 2; return {msg: msg};"}},`
		removed = `{script: {timeout: 1s, transform: "msg.a = 3; return {msg: msg};"}},`
		edited  = `{script: {timeout: 1s, transform: "msg.b = 4; return {msg: msg};"}},`
	)
	compile := func(nodes string) *Program { return mustCompile(t, "main: ["+nodes+"]", polled("a")) }
	l := newLife(compile(removed + kept))
	defer l.Close()
	want := func(want string) {
		t.Helper()
		made, _ := l.Made("a")
		var got []string
		for _, name := range []string{"n", "kept", "once", "a", "b"} {
			switch v := made.Get(name).Value; {
			case v.Good():
				got = append(got, name)
			case v.Kind() == message.Bad && v != latest.Withdrawn:
				got = append(got, name+" (bad)")
			}
		}
		expect(t, strings.Join(got, ", "), want)
	}
	l.read("a", 1, 0)
	want("n, kept, once, a")
	l.reload(compile(edited + kept))
	l.read("a", 2, 0)
	want("n, kept, once, a (bad), b")
	l.reload(compile(kept))
	want("n, kept, once, a (bad)")
	l.pass(24 * time.Hour)
	l.read("a", 2, 0)
	want("n, kept, once, a (bad)")
	l.pass(2 * time.Hour)
	l.read("a", 2, 0)
	want("n, kept")
}
