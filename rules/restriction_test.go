package rules

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"tidegate/internal/message"
)

// simulated runs chains on the plant, and lists the values that they write. A write of 0 is refused.
func simulated(t *testing.T, chains string) (*Simulation, *recorder, *[]string) {
	t.Helper()
	var written []string
	r := &recorder{write: func(_ string, v message.Value) error {
		if v.String() == "0" {
			return errors.New("refused")
		}
		written = append(written, v.String())
		return nil
	}}
	sim := Simulate(mustCompile(t, chains, plant), r.host(), time.Unix(6000, 0), alwaysOK{})
	t.Cleanup(sim.Close)
	return sim, r, &written
}

func TestAMessageWhoseDecisionFailedIsThinnedShapedAndRoutedButDoesNotAct(t *testing.T) {
	for _, decision := range []string{
		"{filter: 1 / temp > 0}",
		"{switch: {some: 1 / temp > 0}}",
		"{switch: {some: temp > 0}}",
		"{switch: temp, next: {some: drop}}",
		"{call: decide}",
	} {
		sim, r, written := simulated(t, `
decide: [{filter: 1 / temp > 0}]
act: [{write: {point: pump, value: 2}}, {send: {}}]
main:
- `+decision+`
- {write: {point: pump, value: 1}}
- {fork: act}
- {alarm: {type: hot, when: "true"}}
- {total: {point: n, of: value}}
- {http: {url: "http://127.0.0.1/", into: answer}}
- {deadband: {by: 5}}
- {compute: {twice: n * 2}}
- {remove: temp}
- {uplinks: [cloud]}
- {lane: high}
- {drop: {}}`)
		for _, n := range []int64{1, 2, 3, 9} {
			sim.Feed(reading("a", n, 0))
		}
		expect(t, r.values(message.Telemetry, "twice"), "2 18")
		expect(t, r.values(AlarmEvent, "state")+strings.Join(*written, " "), "")
		for _, m := range r.emitted {
			expect(t, fmt.Sprint(m.Schema.Names, m.Uplinks, m.Lane), "[n twice] [cloud] high")
		}
	}
}

func TestAMessageThatMayNotActDoesNotUseUpTheTurnOfOneThatMay(t *testing.T) {
	for _, thinner := range []string{"{throttle: 1m}", "{on_change: {points: [n]}}", "{collect: {period: 1s, keep: first}}"} {
		sim, _, written := simulated(t, "main: [{switch: {hot: temp > 90}}, "+thinner+", {write: {point: pump, expr: temp}}]")
		sim.Feed(reading("a", 1, 20))
		sim.Feed(reading("a", 1, 99))
		sim.Advance(sim.Now().Unix + 2000)
		expect(t, strings.Join(*written, " "), "99")
	}
}

func TestWhatIsComputedAfterAFailedDecisionDrivesNoWriteThroughALookup(t *testing.T) {
	sim, _, written := simulated(t, `
main: [{filter: 1 / temp > 0}, {compute: {target: n}}]
tick: [{timer: 1s, for: a}, {lookup: {target: {point: target}}}, {write: {point: pump, expr: target}}]`)
	sim.Feed(reading("a", 5, 1))
	sim.Feed(reading("a", 7, 0))
	sim.Advance(sim.Now().Unix + 1000)
	expect(t, strings.Join(*written, " "), "5")
}

func TestAFailedWriteStopsLaterWritesButHidesNoAlarm(t *testing.T) {
	sim, r, written := simulated(t, `
main:
- {write: {point: pump, value: 0}}
- {write: {point: pump, value: 1}}
- {alarm: {type: hot, when: temp > 90}, next: {active: interlock}}
- {remove: temp}
interlock: [{write: {device: b, point: pump, value: 2}}]`)
	sim.Feed(reading("a", 1, 99))
	expect(t, r.values(AlarmEvent, "state"), "created")
	expect(t, strings.Join(*written, " "), "2")
	expect(t, r.values(message.Telemetry, "temp"), "null")
}

func TestAWriteThatTakesLongToFailHidesNoAlarm(t *testing.T) {
	var sim *Simulation
	r := &recorder{write: func(string, message.Value) error { return ErrOutcomeUnknown }}
	chains := "main: [" + stop + ", {alarm: {type: hot, when: temp > 90}}]"
	sim = Simulate(mustCompile(t, chains, plant), r.host(), time.Unix(6000, 0), nil)
	m := reading("a", 1, 99)
	m.Stamp = sim.now
	process(sim.Engine, m)
	sim.now = sim.now.Shifted(11_000)
	sim.Close()
	expect(t, r.values(AlarmEvent, "state"), "created")
}

func TestFreshnessDoesNotDependOnTheSensorsClock(t *testing.T) {
	sim, r, written := simulated(t, `
main: [{alarm: {type: hot, when: temp > 90}, next: {active: act}}]
act: [{lookup: {last: {point: n}}}, {write: {point: pump, expr: last}}]`)
	for n, off := range []time.Duration{-15 * time.Second, time.Hour, -24 * time.Hour} {
		for _, temp := range []int64{120, 20} {
			m := reading("a", int64(n+1), temp)
			m.Stamp = sim.now.Shifted(off.Milliseconds())
			m.Received = sim.now.Mono
			process(sim.Engine, m)
			sim.runEndedJobs()
			sim.Advance(sim.now.Unix + 1000)
		}
	}
	expect(t, r.values(AlarmEvent, "state"), "created cleared created cleared created cleared")
	expect(t, strings.Join(*written, " "), "1 2 3")
}

func TestChainsMayShareAWrite(t *testing.T) {
	const shared = "\nlimit: [{write: {point: pump, expr: n}}, {name: enable, write: {device: b, point: pump, value: 1}}]"
	for _, chains := range []string{
		"main: [{for: a, stale: {after: 5s}, next: {active: safe}}, {for: a, fork: limit}]\n" +
			"safe: [{write: {point: pump, value: 0}, next: {success: enable}}]",
		"main: [{for: a, stale: {after: 5s}, next: {active: enable}}, {for: a, fork: limit}]",
		"main: [{for: a, stale: {after: 5s}, next: {active: safe}}, {for: a, call: limit}]\n" +
			"safe: [{pass: {}, next: {success: enable}}]",
	} {
		mustCompile(t, chains+shared, plant)
	}
}
