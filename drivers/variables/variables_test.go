package variables

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"tidegate/drivers"
	"tidegate/drivers/drivertest"
	"tidegate/internal/clock"
	"tidegate/internal/message"
	"tidegate/internal/state"
)

var (
	number = message.IntValue
	text   = message.TextValue
)

func entry(points string) string { return "{variables: {}, points: {" + points + "}}" }

func specOf(t testing.TB, points string) *Spec {
	return drivertest.Parse(t, Driver, entry(points)).(*Spec)
}

func set(t *testing.T, s *Spec, store *state.Store, v message.Value, now clock.Stamp, byRule bool) {
	t.Helper()
	if err := s.Set(store, "x", v, now, byRule); err != nil {
		t.Fatal(err)
	}
}

func want(t *testing.T, s *Spec, store *state.Store, now clock.Stamp, value string) {
	t.Helper()
	if got := s.Value(store, "x", now).String(); !strings.HasPrefix(got, value) {
		t.Errorf("got %s, want %s", got, value)
	}
}

func TestMistakesInAVariableAreNamed(t *testing.T) {
	drivertest.Refuses(t, Driver, map[string]string{
		entry(""):                    "needs `points`",
		entry("x: {writable: true}"): "`initial` is missing",
		entry("x: {initial: off}"):   "could be a bool or text",
		entry("x: {initial: 95, max: 90, writable: true}"):  "above the maximum of 90",
		entry("x: {initial: 1.5, type: integer}"):           "a whole number",
		entry("x: {initial: stip, enum: [stop, auto]}"):     "did you mean `stop`",
		entry("x: {initial: a, enum: [a, a]}"):              "a name twice",
		entry("x: {initial: a, enum: []}"):                  "a list of names",
		entry("x: {initial: a, enum: {0: a}}"):              "`enum` must be",
		entry("x: {initial: a, enum: [a], type: text}"):     "not both",
		entry("x: {initial: a, min: 1, writable: true}"):    "only for a number",
		entry("x: {initial: '60', max: 1, writable: true}"): "only for a number",
		entry("x: {initial: 1, lapse_after: 1h}"):           "needs `writable: true`",
	})
}

func TestAVariableTakesOnlyItsOwnKindOfValue(t *testing.T) {
	for _, c := range []struct {
		settings string
		value    message.Value
		holds    string // empty if it is refused
	}{
		{"initial: 1", message.DecimalValue(215, 1), "21.5"},
		{"initial: 1", text("2"), ""},
		{"initial: 1", message.BoolValue(true), ""},
		{"initial: 1, type: integer", message.DecimalValue(215, 1), ""},
		{"initial: off, type: bool", number(1), "true"},
		{"initial: false", number(2), ""},
		{"initial: off, enum: [off, on]", text("on"), `"on"`},
		{"initial: 1, enum: [1, 2]", number(2), `"2"`},
		{"initial: a, enum: [a, b]", number(1), ""},
		{"initial: 007, type: text", text(""), `""`},
		{"initial: a", number(7), ""},
		{"initial: a", text(strings.Repeat("a", maxText+1)), ""},
		{"initial: a", text("\xff"), ""},
	} {
		s := specOf(t, "x: {writable: true, "+c.settings+"}")
		store := state.NewStore()
		err := s.Set(store, "x", c.value, clock.Stamp{}, false)
		got := s.Value(store, "x", clock.Stamp{})
		if c.holds == "" && (!errors.Is(err, drivers.ErrInvalidValue) || got != s.variables[0].Initial) {
			t.Errorf("%s: writing %v gave %v, and left %v", c.settings, c.value, err, got)
		}
		if c.holds != "" && string(got.AppendJSON(nil)) != c.holds {
			t.Errorf("%s: writing %v gave %v, and left %v", c.settings, c.value, err, got)
		}
	}
}

func TestAStoredValueThatTheConfigRulesOutIsNeverUsed(t *testing.T) {
	store := state.NewStore()
	set(t, specOf(t, "x: {initial: 60, writable: true}"), store, number(95), clock.Stamp{}, false)
	for settings, value := range map[string]string{
		"initial: 60, writable: true, max: 90":     "bad: the config rules out the stored value",
		"initial: a, writable: true, enum: [a, b]": "bad: the config rules out the stored value",
		"initial: false, writable: true":           "bad: the config rules out the stored value",
		"initial: 61":                              "61",
		"initial: 61, writable: true":              "95",
	} {
		want(t, specOf(t, "x: {"+settings+"}"), store, clock.Stamp{}, value)
	}
}

func TestAValueLapsesAfterARebootByItsTimeOrElseAtOnce(t *testing.T) {
	s := specOf(t, "x: {initial: 0, writable: true, lapse_after: 1h}")
	written := clock.Stamp{Unix: 1.7e12, Mono: 9e6, Boot: 1}
	minutes := time.Minute.Milliseconds()
	for name, c := range map[string]struct {
		now  clock.Stamp
		left time.Duration
	}{
		"the same boot, with the clock set back": {clock.Stamp{Unix: 0, Mono: 9e6 + 20*minutes, Boot: 1}, 40 * time.Minute},
		"a short power cut":                      {clock.Stamp{Unix: 1.7e12 + 20*minutes, Mono: 5, Boot: 2}, 40 * time.Minute},
		"a long power cut":                       {clock.Stamp{Unix: 1.7e12 + 61*minutes, Mono: 5, Boot: 2}, 0},
		"a clock that is not set":                {clock.Stamp{Unix: 1.7e12 + minutes, Mono: 5, Boot: 2, Unsynced: true}, 0},
		"a clock that has gone back":             {clock.Stamp{Unix: 1.6e12, Mono: 5, Boot: 2}, 0},
	} {
		t.Run(name, func(t *testing.T) {
			store := state.NewStore()
			set(t, s, store, number(1), written, false)
			if left := s.Lapse(store, c.now); left != c.left {
				t.Errorf("it has %v left, want %v", left, c.left)
			}
			// Setting the clock afterwards changes nothing.
			later := clock.Stamp{Unix: written.Unix, Mono: c.now.Mono + c.left.Milliseconds(), Boot: c.now.Boot}
			want(t, s, store, later, "0")
			if c.left > 0 {
				want(t, s, store, later.Shifted(-1), "1")
			}
		})
	}
}

func TestARollbackUndoesWhatTheTrialWrote(t *testing.T) {
	before := specOf(t, "x: {initial: 1, writable: true, max: 50}")
	trial := specOf(t, "x: {initial: 1, writable: true}")
	type write struct {
		value  int64
		byRule bool
	}
	for name, c := range map[string]struct {
		writes []write
		left   string
	}{
		"by a rule":                     {[]write{{30, true}, {40, true}}, "20"},
		"by a person":                   {[]write{{30, false}, {40, true}}, "30"},
		"that only the trial would let": {[]write{{99, false}}, "20"},
	} {
		t.Run(name, func(t *testing.T) {
			store := state.NewStore()
			set(t, before, store, number(20), clock.Stamp{}, false)
			BeginTrial(store)
			for _, w := range c.writes {
				set(t, trial, store, number(w.value), clock.Stamp{}, w.byRule)
			}
			accepted := store.AfterCrash()
			EndTrial(accepted)
			Restore(accepted, []*Spec{before})
			want(t, trial, accepted, clock.Stamp{}, fmt.Sprint(c.writes[len(c.writes)-1].value))

			store = store.AfterCrash()
			Restore(store, []*Spec{before})
			EndTrial(store)
			want(t, before, store, clock.Stamp{}, c.left)
		})
	}
}

func byRule(t testing.TB) context.Context {
	return drivers.WithTerms(t.Context(), drivers.Terms{ByRule: true})
}

func TestADeviceSendsChangesAndLittleElse(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		d := drivertest.Open(t, specOf(t, "x: {initial: 0, writable: true, lapse_after: 1m}"), drivertest.Host(t)).Start()
		time.Sleep(14 * time.Minute)
		_ = d.Write(t.Context(), "x", number(1))
		for n := range int64(100) {
			_ = d.Write(byRule(t), "x", number(n))
		}
		if got := d.Feed.Latest().Get("x").Value; got != number(99) {
			t.Errorf("the latest value is %v", got)
		}
		time.Sleep(17 * time.Minute)
		if got := strings.Join(d.Sent(), ", "); got != "online, x=0, x=1, x=99, x=0, x=0" {
			t.Errorf("it sent %s", got)
		}
	})
}

// openCard returns a running store, and the folder that stands for its card.
func openCard(t testing.TB) (_ *state.Store, dir string) {
	dir = t.TempDir()
	log := slog.New(slog.DiscardHandler)
	store, _, err := state.Open(state.Site{Dir: dir, Tmpfs: t.TempDir(), PrepareTmpfs: func() error { return nil }, Log: log})
	if err != nil {
		t.Fatal(err)
	}
	var running sync.WaitGroup
	running.Go(func() { store.Run(t.Context(), func(uint64) {}) })
	t.Cleanup(running.Wait)
	return store, dir
}

func TestOnlyACallersWriteWaitsForTheCard(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := specOf(t, "x: {initial: 0, writable: true}")
		store, dir := openCard(t)
		host := drivertest.Host(t)
		host.Store = store
		d := drivertest.Open(t, s, host)
		onCard := func(value string) {
			t.Helper()
			card, err := state.OpenOffline(dir, false, host.Log)
			if err != nil {
				t.Fatal(err)
			}
			want(t, s, card.Store, clock.Now(), value)
		}
		if err := d.Write(t.Context(), "x", number(7)); err != nil {
			t.Fatal(err)
		}
		onCard("7")
		for n := range int64(36_000) {
			_ = d.Write(byRule(t), "x", number(n))
			time.Sleep(100 * time.Millisecond)
		}
		time.Sleep(time.Minute)
		onCard("35999")
		if info, _ := os.Stat(filepath.Join(dir, "records")); info.Size() > 62*100 {
			t.Errorf("an hour of writes by a rule put %d bytes on the card, which is more than a record a minute", info.Size())
		}
	})
}

func BenchmarkWriteByRule(b *testing.B) {
	for _, count := range []int{10, 100} {
		b.Run(fmt.Sprint(count, " variables"), func(b *testing.B) {
			var points strings.Builder
			for i := range count {
				fmt.Fprintf(&points, "v%d: {initial: 0, min: 0, writable: true}, ", i)
			}
			d := drivertest.Open(b, specOf(b, points.String()), drivertest.Host(b))
			ctx := byRule(b)
			for i := range count {
				_ = d.Write(ctx, fmt.Sprint("v", i), number(1))
			}
			for n := int64(0); b.Loop(); n++ {
				_ = d.Write(ctx, "v0", number(n))
			}
		})
	}
}

func BenchmarkValue(b *testing.B) {
	s := specOf(b, "x: {initial: 0, min: 0, max: 90, writable: true}")
	store := state.NewStore()
	_ = s.Set(store, "x", message.DecimalValue(215, 1), clock.Stamp{}, false)
	for b.Loop() {
		s.Value(store, "x", clock.Stamp{})
	}
}
