package rules

import (
	"log/slog"
	"strings"
	"testing"
	"time"

	"tidegate/internal/message"
	"tidegate/internal/state"
)

// cutPower leaves the state as it is, as when that had just been written to the card.
func (l *life) cutPower() {
	l.store = l.store.AfterPowerCut()
	l.Simulation = l.Successor(l.program, l.host(), true)
}

func TestASummaryThatAPowerCutMayHaveTakenIsRepeatedAndCountedOnce(t *testing.T) {
	const chain = `main:
- window: {every: 1m, points: {n: sum}}
- total: {point: n_sum, of: value, as: all}
- window: {every: 1h, points: {n_sum: sum}, keep: true}
`
	l := newLife(mustCompile(t, chain, polled("a")))
	for range 61 {
		l.read("a", 1, 0)
	}
	summaries := func() (all []*message.Message) {
		for _, m := range l.emitted {
			if m.Get("n_sum").Good() {
				all = append(all, m)
			}
		}
		return all
	}
	l.cutPower()
	l.pass(time.Second)
	sent := summaries()
	if len(sent) != 2 {
		t.Fatalf("got %d summaries, want one and its repeat", len(sent))
	}
	first := sent[0]
	repeat := sent[1]
	same := repeat.Stamp.Unix == first.Stamp.Unix && repeat.Get("n_sum").Int() == 59 && !repeat.Get("partial").Good()
	if !same || !repeat.Get("repeat").Bool() || repeat.Get("all").Good() {
		t.Errorf("%s is repeated as %s", first.AppendJSON(nil), repeat.AppendJSON(nil))
	}

	for range 10 {
		l.read("a", 1, 0)
	}
	l.cutPower()
	l.pass(time.Second)
	if len(summaries()) != 2 {
		t.Error("a summary that was on the card was repeated")
	}
	l.pass(time.Hour)
	if got := l.emitted[len(l.emitted)-1]; got.Get("n_sum_sum").Int() != 71 {
		t.Errorf("the hour of 71 readings is %s", got.AppendJSON(nil))
	}
}

func TestAShortPeriodThatAPowerCutBringsBackIsMarkedAsARepeat(t *testing.T) {
	const chain = "main: [{window: {every: 10s, points: {n: sum}}, next: {success: drop, summary: buffer}}]"
	l := newLife(mustCompile(t, chain, polled("a")))
	l.read("a", 1, 0)
	onCard := l.store.AfterCrash()
	for range 10 {
		l.read("a", 1, 0)
	}
	l.store = onCard
	l.cutPower()
	l.pass(time.Minute)
	expect(t, l.values(message.Telemetry, "n_sum"), "9 1")
	expect(t, l.values(message.Telemetry, "repeat"), "null true")
}

func TestACrashDoesNotMakeATimerActTwice(t *testing.T) {
	site := polled("a")
	site.Zone = time.UTC
	const chain = `{main: [], flush: [{timer: {at: "08:01"}}, {write: {device: a, point: pump, value: 1, always: true}}]}`
	l := newLife(mustCompile(t, chain, site)) // at 08:00
	writes := 0
	var atTheWrite *state.Store
	l.write = func(string, message.Value) error {
		writes++
		atTheWrite = l.store.AfterCrash()
		return nil
	}
	l.pass(61 * time.Second)
	if writes != 1 {
		t.Fatalf("the timer wrote %d times", writes)
	}

	l.store = atTheWrite
	var log strings.Builder
	host := l.host()
	host.Log = slog.New(slog.NewTextHandler(&log, nil))
	l.Simulation = l.Successor(l.program, host, false)
	l.pass(10 * time.Second)
	if writes != 1 || !strings.Contains(log.String(), "a crash cut short") {
		t.Errorf("after a crash in the write there were %d writes, and the log says %q", writes, log.String())
	}
}
