package rules

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"tidegate/internal/message"
	"tidegate/internal/state"
)

// life is the rules of a gateway that can be killed, with all that they have ever sent.
type life struct {
	*Simulation
	*recorder
	program *Program
}

func newLife(p *Program) *life {
	l := &life{recorder: &recorder{store: state.NewStore()}, program: p}
	l.Simulation = Simulate(p, l.host(), time.Unix(1_800_000_000, 0), nil)
	return l
}

func (l *life) crash() {
	l.store = l.store.AfterCrash()
	l.Simulation = l.Successor(l.program, l.host(), false)
}

func (l *life) reload(p *Program) {
	l.program = p
	l.Swap(p)
}

func (l *life) pass(d time.Duration) { l.Advance(l.Now().Unix + d.Milliseconds()) }

// read feeds a reading a second after the last.
func (l *life) read(device string, n, temp int) {
	l.pass(time.Second)
	l.Feed(reading(device, int64(n), int64(temp)))
}

// sent lists each device's messages, without their identities.
func (l *life) sent() (all []string) {
	byDevice := slices.Clone(l.emitted)
	slices.SortStableFunc(byDevice, func(a, b *message.Message) int { return strings.Compare(a.Device, b.Device) })
	for _, m := range byDevice {
		all = append(all, string(m.AppendJSON(nil)))
	}
	return all
}

func (l *life) standing() string {
	var all []string
	for _, a := range l.Alarms() {
		all = append(all, fmt.Sprint(a.Device, " ", a.Type, " acknowledged=", a.Acknowledged))
	}
	return strings.Join(all, ", ")
}

func polled(names ...string) (site Site) {
	for _, name := range names {
		site.Devices = append(site.Devices, Device{
			Name: name, Points: []string{"n", "temp", "pump"}, Writable: []string{"pump"}, Poll: 2 * time.Second,
		})
	}
	return site
}

func TestACrashWhileAReadingWaitsTakesBackWhatItChanged(t *testing.T) {
	l := newLife(mustCompile(t, "main: [{delta: {point: n}}, {write: {point: pump, expr: n}}]", polled("a")))
	l.read("a", 100, 0)
	l.read("a", 101, 0)
	l.pass(time.Second)
	waiting := reading("a", 102, 0)
	waiting.Stamp = l.Now()
	l.Process([]*message.Message{waiting})
	l.crash()
	l.read("a", 103, 0)
	expect(t, l.values(message.Telemetry, "n_delta"), "null 1 2")
}

func TestAfterAPowerCutTheTotalOfACounterNeverFalls(t *testing.T) {
	for name, c := range map[string]struct {
		after             []int
		totals, estimated string
	}{
		"it counted on": {[]int{1007, 1008}, "7 8", "null null"},
		"it counted in a rush": {[]int{9000, 9001, 9002, 9003, 9004, 9005},
			"null null null null null 8005", "null null null null null true"},
		"it was reset": {[]int{0, 1, 2, 3, 4}, "null null null 10 10", "null null null true true"},
	} {
		t.Run(name, func(t *testing.T) {
			l := newLife(mustCompile(t, "main: [{total: {point: n}}]", polled("a")))
			var checkpoint *state.Store
			for n := range 7 {
				l.read("a", 1000+n, 0)
				if n == 4 {
					checkpoint = l.store.AfterPowerCut()
				}
			}
			l.recorder = &recorder{store: checkpoint}
			l.Simulation = l.Successor(l.program, l.host(), true)
			for _, n := range c.after {
				l.read("a", n, 0)
			}
			expect(t, l.values(message.Telemetry, "n_total"), c.totals)
			expect(t, l.values(message.Telemetry, "n_total_estimated"), c.estimated)
		})
	}
}

func TestAReloadThatEditsAWindowSendsItsPeriodOnce(t *testing.T) {
	const window = "main: [{window: {every: %ds, points: {n: sum}}}]"
	l := newLife(mustCompile(t, fmt.Sprintf(window, 60), polled("a")))
	l.read("a", 5, 0)
	l.reload(mustCompile(t, fmt.Sprintf(window, 20), polled("a")))
	l.crash()
	expect(t, l.values(message.Telemetry, "n_sum"), "null 5")
}

func TestAHoldBeginsAgainAfterAStopThatMissedReadings(t *testing.T) {
	l := newLife(mustCompile(t, "main: [{alarm: {type: hot, when: temp > 80, hold: 1m}}]", polled("a")))
	l.read("a", 0, 90)
	l.pass(time.Hour)
	l.crash()
	l.read("a", 0, 90)
	expect(t, l.standing(), "")
}

const (
	sumAndAlarm = "main: [{total: {point: n, of: value}}, {alarm: {type: hot, when: temp > %d, clear: temp < %d}}]"
	hotAndSeen  = "a hot acknowledged=true"
)

// onTrial returns a gateway with a total of 5000 and an acknowledged alarm that has begun to try another config.
func onTrial(t *testing.T, text string, site Site) (l *life, before *Program) {
	before = mustCompile(t, fmt.Sprintf(sumAndAlarm, 80, 50), polled("a"))
	l = newLife(before)
	l.read("a", 5000, 90)
	l.Acknowledge("a", "hot")
	l.BeginTrial()
	l.reload(mustCompile(t, text, site))
	return l, before
}

func TestATrialThatMisspellsADeviceForgetsNothing(t *testing.T) {
	for _, restarts := range []int{0, 2} {
		l, before := onTrial(t, fmt.Sprintf(sumAndAlarm, 80, 50), polled("aa"))
		l.read("aa", 1, 90)
		for range restarts {
			l.crash()
		}
		l.reload(before)
		l.RollBackTrial()
		l.read("a", 1, 60)
		expect(t, l.values(message.Telemetry, "n_total"), "5000 1 5001")
		expect(t, l.standing(), hotAndSeen)
		expect(t, l.values(AlarmEvent, "state"), "created acknowledged created cleared")
	}
}

func TestAnAcceptedTrialClearsWhatItRemoved(t *testing.T) {
	l, _ := onTrial(t, "", polled("a"))
	expect(t, l.standing(), hotAndSeen)
	l.AcceptTrial()
	l.crash()
	l.RollBackTrial()
	expect(t, l.standing(), "")
	expect(t, l.values(AlarmEvent, "state"), "created acknowledged cleared")
}

func TestARollbackRaisesWhatTheTrialsRulesClearedAndWindsNoTotalBack(t *testing.T) {
	l, before := onTrial(t, fmt.Sprintf(sumAndAlarm, 800, 500), polled("a"))
	since := l.Alarms()[0].Since
	l.read("a", 7, 90)
	l.crash()
	l.reload(before)
	l.RollBackTrial()
	l.read("a", 1, 60)
	expect(t, l.values(message.Telemetry, "n_total"), "5000 5007 5008")
	expect(t, l.values(AlarmEvent, "state"), "created acknowledged cleared created")
	expect(t, l.standing(), hotAndSeen)
	expect(t, fmt.Sprint(l.Alarms()[0].Since), fmt.Sprint(since))
}

func TestARollbackLeavesAnAlarmThatReallyClearedInTheTrial(t *testing.T) {
	l, before := onTrial(t, fmt.Sprintf(sumAndAlarm, 80, 50), polled("a", "b"))
	l.read("a", 0, 20)
	l.reload(before)
	l.RollBackTrial()
	expect(t, l.values(AlarmEvent, "state"), "created acknowledged cleared")
}

func TestTheLastReadingsOfARemovedDeviceRaiseNoAlarm(t *testing.T) {
	text := fmt.Sprintf(sumAndAlarm, 80, 50)
	l := newLife(mustCompile(t, text, polled("a", "b")))
	l.read("a", 0, 90)
	l.reload(mustCompile(t, text, polled("b")))
	l.read("a", 0, 90)
	expect(t, l.values(AlarmEvent, "state"), "created cleared")
}

func TestASensorsClockPutsNoAlarmEventOutOfOrder(t *testing.T) {
	l := newLife(mustCompile(t, fmt.Sprintf(sumAndAlarm, 80, 50), polled("a")))
	for _, c := range []struct{ temp, skew int64 }{{90, 3000}, {20, -5000}, {90, -9000}} {
		l.pass(time.Second)
		m := reading("a", 0, c.temp)
		m.Stamp = l.Now()
		m.Stamp.Unix += c.skew
		l.Process([]*message.Message{m})
		l.Acknowledge("a", "hot")
	}
	expect(t, l.values(AlarmEvent, "state"), "created acknowledged cleared created acknowledged")
	events := slices.DeleteFunc(l.emitted, func(m *message.Message) bool { return m.Schema.Type != AlarmEvent })
	if !slices.IsSortedFunc(events, func(a, b *message.Message) int { return int(a.Stamp.Unix - b.Stamp.Unix) }) {
		t.Errorf("the events' times are out of order")
	}
}

func TestTheAttributesOfFoundDevicesAreBoundedTogether(t *testing.T) {
	l := newLife(mustCompile(t, "main: [{lookup: {mode: {attribute: mode, default: none}}}]", polled("a")))
	report := func(device, name, text string) {
		l.Feed(message.NewEvent(message.Attributes, device, message.Normal, message.TextField(name, text)))
	}
	report("a/0", "mode", "auto")
	large := strings.Repeat("x", 100_000)
	for i := range 100 {
		report(fmt.Sprint("a/", i+1), "note", large)
	}
	report("a/0", "mode", large)
	report("a", "mode", "off")
	l.crash()
	l.read("a/0", 0, 0)
	l.read("a", 0, 0)
	expect(t, l.values(message.Telemetry, "mode"), "none off")
	if kept := len(l.store.Keys(attributesOwner)); kept > 50 {
		t.Errorf("%d devices have attributes", kept)
	}
}
