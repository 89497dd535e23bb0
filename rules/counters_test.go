package rules

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"tidegate/internal/conf"
	"tidegate/internal/message"
)

// meterSite has one device, whose point n has the given meaning.
func meterSite(meaning string) Site {
	site := polled("a")
	site.Devices[0].Digest = conf.Digest{meaning[0]}
	site.Devices[0].Meaning = func(point string) string {
		if point == "n" {
			return meaning
		}
		return ""
	}
	return site
}

func (l *life) last(name string) string {
	return l.emitted[len(l.emitted)-1].Get(name).String()
}

func TestAnEditThatChangesWhatACounterMeansBooksNothing(t *testing.T) {
	const total = "{total: {point: e}}"
	for _, c := range []struct {
		name, before, after, meaning string
		want                         string
	}{
		{"its point", "main: [{compute: {e: n}}, " + total + "]", "", "2", "21"},
		{"its point, under another name", "main: [{rename: {n: e}}, " + total + "]", "", "2", "21"},
		{"a formula", "main: [{compute: {k: n, e: k}}, " + total + "]", "main: [{compute: {k: n + 5, e: k}}, " + total + "]",
			"1", "21"},
		{
			"a formula in a called chain", "main: [{call: c}, " + total + "]\nc: [{compute: {e: n}}]",
			"main: [{call: c}, " + total + "]\nc: [{compute: {e: n + 5}}]", "1", "21",
		},
		{
			"nothing: other formulas", "main: [{compute: {e: n, f: temp}}, " + total + "]",
			"main: [{compute: {e: n, f: temp * 2}}, " + total + ", {compute: {e: e * 2}}]", "1", "29",
		},
	} {
		for _, way := range []string{"reload", "restart"} {
			t.Run(c.name+" at a "+way, func(t *testing.T) {
				l := newLife(mustCompile(t, c.before, meterSite("1")))
				l.read("a", 1000, 0)
				l.read("a", 1002, 0)
				if c.after == "" {
					c.after = c.before
				}
				l.program = mustCompile(t, c.after, meterSite(c.meaning))
				if way == "reload" {
					l.reload(l.program)
				} else {
					l.crash()
				}
				for n := range 20 {
					l.read("a", 1010+n, 0)
				}
				expect(t, l.last("e_total"), c.want)
				marks := strings.Count(l.values(message.Telemetry, "e_total_estimated"), "true")
				if isShort := c.want != "29"; marks > 1 || (marks == 1) != isShort {
					t.Errorf("%d totals are marked as estimates", marks)
				}
			})
		}
	}
}

func TestAReadingThatAReloadHasOvertakenIsNoBaseline(t *testing.T) {
	const chains = "main: [{total: {point: n}}]"
	l := newLife(mustCompile(t, chains, meterSite("1")))
	read := func(n int64, meaning string) {
		m := reading("a", n, 0)
		m.Setup = SetupOf(meterSite(meaning).Devices[0].Digest)
		l.pass(time.Second)
		l.Feed(m)
	}
	read(50, "1")
	l.reload(mustCompile(t, chains, meterSite("2")))
	read(50, "1")
	read(50, "1")
	for n := range int64(10) {
		read(500+n, "2")
	}
	expect(t, l.last("n_total"), "9")
}

func TestAPeriodOutlastsARebootIfTheClockIsTrusted(t *testing.T) {
	for _, trusted := range []bool{true, false} {
		const chains = "main: [{delta: {point: n}}, {window: {every: 1m, points: {n_delta: sum}}}, " +
			"{keep: [n_delta_sum, partial]}]"
		l := newLife(mustCompile(t, chains, polled("a")))
		for n := range 60 {
			l.Feed(reading("a", int64(n), 0))
			if n == 29 {
				l.Close()
				l.now.Unsynced = !trusted
				l.Simulation = l.Successor(l.program, l.host(), true)
			}
			l.pass(time.Second)
		}
		l.pass(time.Minute)
		sums := l.values(message.Telemetry, "n_delta_sum")
		marks := l.values(message.Telemetry, "partial")
		if trusted {
			expect(t, sums+", "+marks, "59, null")
		} else {
			expect(t, sums+", "+marks, "29 30, true true")
		}
	}
}

func TestWhatWasHeldByNodesThatChangedWhileStoppedIsSent(t *testing.T) {
	const window = "{window: {every: %s, points: {n: sum}}}, {compute: {n_sum: n_sum * 10}}"
	before := mustCompile(t, "main: ["+fmt.Sprintf(window, "1m")+", {delay: 1h}]", polled("a"))

	l := newLife(before)
	l.read("a", 7, 20)
	l.program = mustCompile(t, "main: ["+fmt.Sprintf(window, "2m")+"]", polled("a"))
	l.crash()
	l.crash()
	l.pass(2 * time.Hour)
	expect(t, l.values(message.Telemetry, "temp"), "20 null")
	expect(t, l.values(message.Telemetry, "n_sum"), "null 70")
	expect(t, l.last("partial"), "true")

	l = newLife(before)
	l.read("a", 7, 20)
	l.program = mustCompile(t, "", polled("a"))
	l.crash()
	l.crash()
	expect(t, l.values("window_abandoned", "n_sum"), "7")
}

func TestNodesThatHoldMessagesHaveOneBoundForAllTheirDevices(t *testing.T) {
	large := message.TextField("text", strings.Repeat("x", 1<<20))
	for _, node := range []string{"delay: 1m", "collect: {period: 1m}"} {
		l := newLife(mustCompile(t, "main: [{"+node+"}]", Site{}))
		for round := 1; round <= 2; round++ {
			for i := range 20 {
				l.Feed(message.NewEvent(message.Telemetry, fmt.Sprint(i), message.Normal, large))
			}
			if s := l.Stats()[0]; s.Waiting != 15 || s.Failures != int64(5*round) {
				t.Errorf("%s: %+v", node, s)
			}
			l.pass(time.Minute)
		}
		if len(l.emitted) != 40 {
			t.Errorf("%s: %d messages came out", node, len(l.emitted))
		}
	}
}

func TestADeviceThatARollbackBringsBackIsNotBilledTwice(t *testing.T) {
	const chains = "main: [{window: {every: 1m, points: {n: sum}}}, {keep: [n_sum, partial]}]"
	l := newLife(mustCompile(t, chains, polled("a")))
	l.read("a", 5, 0)
	l.BeginTrial()
	l.reload(mustCompile(t, chains, polled("b")))
	l.pass(time.Second)
	l.reload(mustCompile(t, chains, polled("a")))
	l.RollBackTrial()
	l.read("a", 2, 0)
	l.pass(2 * time.Minute)
	l.read("a", 1, 0)
	expect(t, l.values(message.Telemetry, "n_sum"), "5 2")
	expect(t, l.values(message.Telemetry, "partial"), "true true")
}

func TestAJumpOfThousandsOfStepsIsCountedAndMarked(t *testing.T) {
	l := newLife(mustCompile(t, "main: [{total: {point: n}}, {delta: {point: n}}]", polled("a")))
	for _, n := range []int{500, 501, 502, 5502, 5503, 5504, 5505, 5506, 5507, 5508} {
		l.read("a", n, 0)
	}
	expect(t, l.last("n_total"), "5008")
	for _, mark := range []string{"n_total_estimated", "n_delta_estimated"} {
		expect(t, l.values(message.Telemetry, mark), "null null null null null null null null true null")
	}
}
