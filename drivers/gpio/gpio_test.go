package gpio

import (
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"tidegate/drivers"
	"tidegate/drivers/drivertest"
	"tidegate/internal/message"
	"tidegate/internal/state"
)

const fakeLines = 80

// fake is a chip whose line n is named Ln. It writes down all that is done to outputs.
type fake struct {
	began time.Time

	mu      sync.Mutex
	absent  bool
	failing bool // sets fail
	noIRQ   bool
	high    [fakeLines]bool
	held    [fakeLines]*fakeLine
	history []string
}

type fakeLine struct {
	*fake
	offset int
	mode   mode
	listen func(edge)
}

func (f *fake) now() time.Duration { return time.Since(f.began) + time.Hour }

func (f *fake) do(change func()) {
	f.mu.Lock()
	defer f.mu.Unlock()
	change()
}

func (f *fake) chips() (chips []chip, _ error) {
	f.do(func() {
		if !f.absent {
			chips = []chip{{"/dev/gpiochip0", "fake", nil}}
			for n := range fakeLines {
				chips[0].lines = append(chips[0].lines, fmt.Sprint("L", n))
			}
		}
	})
	return chips, nil
}

func (f *fake) request(at address, m mode, level bool, listen func(edge)) (handle, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	switch {
	case f.held[at.offset] != nil:
		return nil, errors.New("busy")
	case f.noIRQ && m.edges != "":
		return nil, errNoEdges
	case m.output:
		f.history = append(f.history, "take "+levelName(level))
	}
	f.held[at.offset] = &fakeLine{f, at.offset, m, listen}
	return f.held[at.offset], nil
}

func levelName(high bool) string {
	if high {
		return "high"
	}
	return "low"
}

func (l *fakeLine) get() (value bool, err error) {
	l.do(func() {
		value = l.high[l.offset] != l.mode.invert
		if l.absent {
			err = errGone
		}
	})
	return value, err
}

func (l *fakeLine) set(level bool) (err error) {
	l.do(func() {
		if l.failing {
			err = errors.New("bus error")
		} else {
			l.history = append(l.history, levelName(level))
		}
	})
	return err
}

func (l *fakeLine) close() {
	l.do(func() {
		l.held[l.offset] = nil
		if l.mode.output {
			l.history = append(l.history, "release")
		}
	})
}

func (f *fake) drive(offset int, high bool) {
	var l *fakeLine
	f.do(func() {
		f.high[offset] = high
		l = f.held[offset]
	})
	if l != nil {
		value := high != l.mode.invert
		direction := "falling"
		if value {
			direction = "rising"
		}
		if l.mode.edges == "both" || l.mode.edges == direction {
			l.listen(edge{value, f.now(), 1})
		}
	}
	synctest.Wait()
}

// site is a gateway with one GPIO device.
type site struct {
	*fake
	*drivertest.Device
	t    *testing.T
	host *drivers.Host
}

func onSite(t *testing.T, test func(*site)) {
	synctest.Test(t, func(t *testing.T) { test(&site{fake: &fake{began: time.Now()}, t: t, host: drivertest.Host(t)}) })
}

func (s *site) open(points string) *drivertest.Device {
	parsed := drivertest.Parse(s.t, Driver, "{poll: 10s, gpio: {}, points: {"+points+"}}").(*spec)
	parsed.kernel = s.fake
	return drivertest.Open(s.t, parsed, s.host)
}

// load starts the device, or replaces it in the order that a reload does.
func (s *site) load(points string) {
	old := s.Device
	if old != nil {
		old.Halt()
	}
	s.Device = s.open(points)
	if old != nil {
		old.Close()
	}
	s.Start()
	synctest.Wait()
}

func (s *site) write(value bool) error {
	return s.Write(s.t.Context(), "out", message.BoolValue(value))
}

func (s *site) check(history, reading string) {
	s.t.Helper()
	synctest.Wait()
	var got string
	s.do(func() {
		got = strings.Join(s.history, ", ")
		s.history = nil
	})
	if got != history {
		s.t.Fatalf("outputs went through %q, want %q", got, history)
	}
	if reading != "" && s.Now() != reading {
		s.t.Fatalf("read %q, want %q", s.Now(), reading)
	}
}

func (s *site) pulses(n int, every time.Duration) {
	for range n {
		time.Sleep(every)
		s.drive(0, true)
		s.drive(0, false)
	}
}

func TestAnOutputChangesOnlyWhenItIsToldTo(t *testing.T) {
	onSite(t, func(s *site) {
		s.load("out: {line: L0, writable: true, invert: true}")
		s.check("take high", "out=false")
		_ = s.write(true)
		s.check("low", "out=true")
		s.Expect("online", "out=false", "out=true")
		s.load("renamed: {chip: fake, line: 0, writable: true, initial: true, safe: true}")
		s.check("", "renamed=false")
		s.load("in: {line: L0}")
		s.check("high, release", "in=false")
		s.load("out: {line: L0, writable: true, initial: true}")
		s.check("take high", "out=true")
		s.RefusesOverdue("out", message.BoolValue(false))
		if err := s.Write(t.Context(), "out", message.IntValue(2)); !errors.Is(err, drivers.ErrInvalidValue) {
			t.Errorf("writing 2 gave %v", err)
		}
		s.Close()
		s.check("low, release", "")
	})
}

func TestAPulseEndsWhateverHappensMeanwhile(t *testing.T) {
	onSite(t, func(s *site) {
		const pulsed = "out: {line: L0, writable: true, pulse: 3s}"
		s.load(pulsed)
		_ = s.write(true)
		time.Sleep(2 * time.Second)
		_ = s.write(true)
		s.load(pulsed + ", in: {line: L1}")
		time.Sleep(2999 * time.Millisecond)
		s.check("take low, high, high", "out=true in=false")
		time.Sleep(time.Millisecond)
		s.check("low", "out=false in=false")

		_ = s.write(true)
		s.do(func() { s.failing = true })
		if err := s.write(false); !errors.Is(err, drivers.ErrOutcomeUnknown) {
			t.Errorf("a failed write gave %v", err)
		}
		time.Sleep(5 * time.Second)
		s.do(func() { s.failing = false })
		time.Sleep(time.Second)
		s.check("high, low", "out=false in=false")

		s.load("out: {line: L0, writable: true}")
		_ = s.write(true)
		s.load(pulsed)
		s.check("high, low", "out=false")
	})
}

func TestACommandWithoutTheDaemonLeavesOutputsAlone(t *testing.T) {
	onSite(t, func(s *site) {
		s.host = &drivers.Host{Log: slog.New(slog.DiscardHandler)}
		s.Device = s.open("in: {line: L0}, out: {line: L1, writable: true, initial: true}, n: {line: L2, count: both, " +
			"debounce: 0}, r: {rate: n}")
		if s.write(true) == nil {
			t.Error("a state that nothing would hold was written")
		}
		s.check("", "in=false out=! n=! r=!")
		s.Close()
		s.Device = s.open("out: {line: L1, writable: true, pulse: 2s}")
		if began := time.Now(); s.write(true) != nil || time.Since(began) != 2*time.Second {
			t.Error("the write did not wait for its pulse")
		}
	})
}

func TestInputsAreReportedAsTheyChange(t *testing.T) {
	onSite(t, func(s *site) {
		s.load("a: {line: L0, invert: true}, b: {line: L1}, c: {line: L999}, d: {chip: fake, line: 1}")
		s.drive(0, true)
		s.drive(1, true)
		s.drive(0, false)
		s.Expect("online", "a=true b=false c=! d=!", "a=false b=false c=! d=!", "a=false b=true c=! d=!", "a=true b=true c=! d=!")
	})
}

func TestAChipThatGoesAndReturns(t *testing.T) {
	onSite(t, func(s *site) {
		s.absent = true
		s.noIRQ = true
		s.load("a: {line: L0}, n: {line: L1, count: both, debounce: 0}")
		for _, absent := range []bool{false, true, false} {
			was := s.Feed.Status().State
			s.do(func() { s.absent = absent })
			s.Await("a change of state", func() bool {
				time.Sleep(time.Second)
				return s.Feed.Status().State != was
			})
		}
		s.Expect("offline", "online", "a=false n=!", "offline", "online", "a=false n=!")
	})
}

func TestTotalsSurviveAndRatesFollowThePulses(t *testing.T) {
	onSite(t, func(s *site) {
		const meter = "kwh: {line: L0, count: rising, debounce: 0, scale: 0.001, offset: 10}, kw: {rate: kwh, per: 1h}"
		s.load(meter)
		s.check("", "kwh=10 kw=!")
		s.pulses(100, 360*time.Millisecond)
		s.check("", "kwh=10.1 kw=10")
		s.load(meter + ", in: {line: L1}")
		s.pulses(2, 36*time.Second) // slower than the poll
		time.Sleep(30 * time.Second)
		s.check("", "kwh=10.102 kw=0.1 in=false")
		time.Sleep(70 * time.Second)
		s.check("", "kwh=10.102 kw=0.036 in=false")
		time.Sleep(time.Hour)
		s.check("", "kwh=10.102 kw=0 in=false")
		s.pulses(3, time.Second)
		time.Sleep(time.Second / 2)
		s.check("", "kwh=10.105 kw=3.6 in=false")

		s.restartOn(s.host.Store.AfterCrash(), meter).check("", "kwh=10.105 kw=!")
		s.pulses(1, time.Millisecond)
		s.Close()
		s.restartOn(s.host.Store, meter).check("", "kwh=10.106 kw=!")
	})
}

// restartOn opens the points again in another process.
func (s *site) restartOn(store *state.Store, points string) *site {
	again := &site{
		fake: &fake{began: time.Now()},
		t:    s.t,
		host: &drivers.Host{Log: s.host.Log, State: s.host.State, Store: store},
	}
	again.Device = again.open(points)
	return again
}

func TestLinesAreFoundOnEveryPi(t *testing.T) {
	names := func(n int, set map[int]string) []string {
		lines := make([]string, n)
		for offset, name := range set {
			lines[offset] = name
		}
		return lines
	}
	pi4 := []chip{
		{"/dev/gpiochip0", "pinctrl-bcm2711", names(58, map[int]string{2: "SDA1", 17: "GPIO17"})},
		{"/dev/gpiochip1", "raspberrypi-exp-gpio", []string{"BT_ON"}},
	}
	pi5 := []chip{
		{"/dev/gpiochip0", "gpio-brcmstb@107d508500", []string{"WAKE", "GPIO17"}},
		{"/dev/gpiochip4", "pinctrl-rp1", names(54, map[int]string{17: "PIN11", 40: "WAKE"})},
	}
	for _, c := range []struct {
		chips            []chip
		chip, line, want string
	}{
		{pi4, "", "GPIO17", "{/dev/gpiochip0 17}"},
		{pi4, "", "GPIO2", "{/dev/gpiochip0 2}"},
		{pi4, "", "BT_ON", "{/dev/gpiochip1 0}"},
		{pi5, "", "GPIO17", "{/dev/gpiochip4 17}"},
		{pi5, "pinctrl-rp1", "WAKE", "{/dev/gpiochip4 40}"},
		{pi5, "gpiochip0", "1", "{/dev/gpiochip0 1}"},
		{pi5, "", "WAKE", "could be"},
		{pi4, "", "gpio17", "did you mean `GPIO17`"},
		{pi4, "gpiochip1", "1", "no line"},
		{pi4, "rp1", "1", "no GPIO chip `rp1`"},
	} {
		if got := fmt.Sprint(find(c.chips, c.chip, c.line)); !strings.Contains(got, c.want) {
			t.Errorf("%s %s: got %s, want %s", c.chip, c.line, got, c.want)
		}
	}
}

func TestMistakesAreNamed(t *testing.T) {
	drivertest.Refuses(t, Driver, map[string]string{
		"gpio: {}":                                                      "needs `points`",
		"points: {a: {line: 17}}":                                       "write GPIO17",
		"points: {a: {line: A}, b: {line: A}}":                          "and so does `a`",
		"points: {a: {line: A, count: rising}}":                         "needs `debounce`",
		"points: {a: {line: A, initial: true}}":                         "is for an output",
		"points: {a: {line: A}, r: {rate: a}}":                          "that has `count`",
		"points: {a: {line: A, writable: true, pulse: 1s, safe: true}}": "rests at false",
	})
}
