package counter

import (
	"math/rand/v2"
	"strconv"
	"strings"
	"testing"
	"time"

	"tidegate/internal/clock"
	"tidegate/internal/exact"
	"tidegate/internal/message"
	"tidegate/internal/state"
)

// meter feeds a counter one reading a second, and adds up what it books.
type meter struct {
	Settings
	counter Counter
	now     clock.Stamp
	total   message.Value
	peak    float64 // of total
	doubted int
	unsure  bool // some change was
}

func newMeter(s Settings) *meter {
	return &meter{Settings: s, now: clock.Stamp{Unix: 1.7e12, Mono: 1, Boot: 1}, total: zero}
}

func (m *meter) wait(d time.Duration) {
	m.now.Unix += d.Milliseconds()
	m.now.Mono += d.Milliseconds()
}

func (m *meter) read(v message.Value) {
	m.wait(time.Second)
	r := m.counter.Read(&m.Settings, v, m.now)
	if r.Change.Good() {
		m.total = exact.Add(m.total, r.Change)
		m.peak = max(m.peak, m.total.Float())
	}
	m.unsure = m.unsure || r.Unsure
	if !r.Verdict.Believed() {
		m.doubted++
	}
}

// restart passes the counter through its stored form.
func (m *meter) restart(reboot bool) {
	store := state.NewStore()
	key := state.Key{Name: "counter"}
	store.Put(key, &m.counter)
	m.counter = Counter{}
	store.Load(key, &m.counter)
	if reboot {
		m.now.Boot++
		m.now.Mono = 1
	}
}

// play takes words: a reading, N*TIMES, FROM..TO in steps of 1, a pause such as 2h, or reboot.
func (m *meter) play(t *testing.T, script string) {
	for word := range strings.FieldsSeq(script) {
		if pause, err := time.ParseDuration(word); err == nil && pause > 0 {
			m.wait(pause)
		} else if word == "reboot" {
			m.restart(true)
		} else if from, to, ok := strings.Cut(word, ".."); ok {
			for n := number(t, from).Int(); n <= number(t, to).Int(); n++ {
				m.read(message.IntValue(n))
			}
		} else {
			value, times, _ := strings.Cut(word, "*")
			n, _ := strconv.Atoi(times)
			for range max(n, 1) {
				m.read(number(t, value))
			}
		}
	}
}

func number(t *testing.T, text string) message.Value {
	v, err := message.ParseNumber(text)
	if err != nil {
		t.Fatal(err)
	}
	return v
}

func TestWhatIsBooked(t *testing.T) {
	wraps := Settings{Rollover: message.IntValue(65536)}
	limited := Settings{MaxRate: Rate{perMillisecond: 0.1}}
	for _, c := range []struct {
		name      string
		settings  Settings
		readings  string
		total     string
		doubted   int
		takenBack bool
	}{
		{name: "a spike", readings: "15000.0 15000.1 1325720.1 15000.1*10 15000.2 15000.6", total: "0.6", doubted: 1},
		{name: "a spike at the second reading", readings: "150000 215536 150002..150005", total: "5", doubted: 1},
		{name: "a spike at the first reading", readings: "13257201 150001..150006", total: "5", doubted: 3},
		{name: "a torn word for three readings", readings: "500..505 66042..66044 509..512", total: "12", doubted: 3},
		{name: "all ones for an hour", readings: "500..505 65535*3600 4105..4106", total: "3606", doubted: 3600},
		{name: "a long spike", readings: "500..505 9000*30 536..540", total: "40", doubted: 30},
		{name: "a wrong value for hours", readings: "500..505 9000*3000 reboot 9000*4000 7506..7510", total: "7010", doubted: 7000},
		{name: "a long spike that counts on", readings: "500..505 9000..9029 536..540", total: "40", doubted: 6, takenBack: true},
		{name: "a burst and then a rest", readings: "500..505 5505*100 5506..5512", total: "5012", doubted: 104},
		{name: "a draw after a long rest", readings: "500..505 505*1000 5505*10", total: "5005", doubted: 8},
		{name: "a dip", readings: "500..510 502..512", total: "12", doubted: 8},
		{name: "a night at 0", readings: "5000..5005 0*20000 reboot 0*20000 5006", total: "6", doubted: 40000},
		{name: "a meter that counts from 0 as it boots", readings: "5000..5005 0..5 5012..5014", total: "14", doubted: 4},
		{name: "a start while the meter reads 0", readings: "0*5 12345000..12345010", total: "10", doubted: 5},
		{name: "a reset", readings: "5000..5005 0*3 1..7", total: "12", doubted: 5},
		{name: "a reset between readings", readings: "5000..5005 2..7", total: "12", doubted: 3},
		{name: "a reset of a small count", readings: "3..5 0 3 6 9 12", total: "14", doubted: 3},
		{name: "a reset and then one draw", readings: "5000*5 0*5 300*10", total: "300", doubted: 13},
		{name: "a reset in the upper half of the range", settings: wraps, readings: "50000..50005 0..5", total: "10", doubted: 3},
		{
			name:     "a believed 0 that was a dropout",
			settings: Settings{ResetAfter: time.Minute},
			readings: "5000..5005 0*99 5006*2",
			total:    "6",
			doubted:  61,
		},
		{name: "another meter with a lower count", readings: "900000..900005 120000..120005", total: "10", doubted: 3},
		{name: "another meter with a far higher count", readings: "500..505 77000000..77000009", total: "14", doubted: 5},
		{name: "another meter with a higher count", readings: "500000..500005 900000..900009", total: "14", doubted: 5},
		{name: "a meter that is set to count in tenths", readings: "50000..50005 500060..500069", total: "14", doubted: 5},
		{name: "a meter that counts from 0 before it finds its count", readings: "1..4 500000..500009", total: "12", doubted: 5},
		{name: "a frozen register that catches up", readings: "500..505 505*20000 20506..20511", total: "20011", doubted: 5},
		{name: "a spike to near the top", settings: wraps, readings: "1000..1005 60000 1007..1012", total: "12", doubted: 1},
		{name: "a spike that counts on", settings: wraps, readings: "1000..1005 60000..60002 1009..1012", total: "12", doubted: 3},
		{name: "all ones below the rollover", settings: wraps, readings: "9000..9005 65535*10 9016..9020", total: "20", doubted: 10},
		{name: "all ones and then another meter", settings: wraps, readings: "9000..9005 65535*3 4000..4005", total: "10", doubted: 6},
		{name: "a faster pace over the top", settings: wraps, readings: "60000..60005 65005 4469 9469", total: "15005", doubted: 2},
		{name: "a wrap", settings: wraps, readings: "65533..65535 0..3", total: "6"},
		{name: "a wrap with no setting", readings: "65520 65530 4 14", total: "30"},
		{name: "a wrap in a gap", readings: "65480..65486 99s 50..55", total: "111"},
		{name: "a wrap to 0 in a gap", readings: "65480..65486 49s 0..5", total: "61", doubted: 1},
		{name: "a reset in a gap, too far below the top to wrap", readings: "65000..65006 99s 50..55", total: "61", doubted: 3},
		{name: "a wrap in an outage", settings: wraps, readings: "65000..65005 1h 3070", total: "3606"},
		{
			name:     "a dropout just before a wrap",
			settings: wraps,
			readings: "65530..65532 0 65533..65535 0..2",
			total:    "8",
			doubted:  1,
		},
		{name: "a burst", readings: "500..505 5505..5512", total: "5012", doubted: 5},
		{name: "a faster pace", readings: "500..505 605 705 805", total: "305", doubted: 1},
		{name: "a still counter that moves a little", readings: "500*100 503", total: "3"},
		{name: "a still counter that moves once", readings: "500*100 750*5", total: "250", doubted: 4},
		{name: "a new counter's first draw", readings: "0*100 750*5", total: "750", doubted: 4},
		{name: "an outage", readings: "500..505 2h reboot 7705", total: "7205"},
		{name: "a contact", readings: "0 1 1 0 1 0 0 1", total: "3"},
		{name: "a burst within the greatest rate", settings: limited, readings: "500..505 600", total: "100"},
		{name: "a jump past the greatest rate", settings: limited, readings: "500..505 1505..1510", total: "10", doubted: 3},
		{name: "a register that moves each minute", settings: limited, readings: "500*60 5500*60", total: "5000", doubted: 8},
	} {
		t.Run(c.name, func(t *testing.T) {
			m := newMeter(c.settings)
			m.play(t, c.readings)
			if !m.total.Equal(number(t, c.total)) || m.doubted != c.doubted {
				t.Errorf("booked %v and doubted %d readings, want %s and %d", m.total, m.doubted, c.total, c.doubted)
			}
			if takenBack := m.peak > m.total.Float(); takenBack != c.takenBack {
				t.Errorf("the total was %v at its highest", m.peak)
			}
		})
	}
}

func TestAJumpThatMayBeNoRealUseSaysSo(t *testing.T) {
	for readings, want := range map[string]bool{
		"500..505 5505..5512":              true,
		"500000..500005 1h 900000..900009": true,
		"500..505 605..612":                false,
		"500..505 5505 10505 15505":        false,
		"500..505 2h 7705..7712":           false,
	} {
		m := newMeter(Settings{})
		m.play(t, readings)
		if m.unsure != want {
			t.Errorf("%s: unsure is %v", readings, m.unsure)
		}
	}
}

func TestAnotherMeaningIsANewBaseline(t *testing.T) {
	m := newMeter(Settings{})
	m.counter.Mean("scale 0.1")
	m.play(t, "500.0 500.1 reboot")
	m.counter.Mean("scale 1")
	m.play(t, "5002..5010")
	if m.total.String() != "8.1" || m.doubted != 0 {
		t.Errorf("booked %v and doubted %d readings", m.total, m.doubted)
	}
}

func TestRateNeedsItsUnit(t *testing.T) {
	for text, want := range map[string]float64{
		"50/s":   0.05,
		"36 / h": 1e-5,
		"9/15m":  1e-5,
		"50":     0,
		"0/s":    0,
		"5/day":  0,
		"/s":     0,
		"5/-1s":  0,
	} {
		var r Rate
		if err := r.UnmarshalText([]byte(text)); r.perMillisecond != want || (err == nil) != (want > 0) {
			t.Errorf("%q gave %v, %v", text, r, err)
		}
	}
}

// Whatever befalls a meter and its readings, all that it really counted is booked, and at no time more.
func TestTheTotalIsWhatTheMeterCounted(t *testing.T) {
	const top = 1 << 24
	for seed := range uint64(400) {
		random := rand.New(rand.NewPCG(seed, 16))
		m := newMeter(Settings{Rollover: message.IntValue(top), TrustLow: seed%2 == 0})
		usual := []int64{1, 7, 40}[seed%3]
		count := []int64{400_000, top - 150*usual, 9_000_000}[random.IntN(3)]
		var used int64
		turn := func(by int64) {
			count = (count + by) % top
			used += by
		}
		run := func(readings int) {
			for range readings {
				turn(1 + random.Int64N(usual))
				m.read(message.IntValue(count))
			}
		}
		m.read(message.IntValue(count))
		var events []string
		for range 12 {
			run(40 + random.IntN(40))
			event := []string{"spike", "dropout", "reset", "burst", "rest", "outage", "restart"}[random.IntN(7)]
			events = append(events, event)
			switch event {
			case "spike":
				wrong := (count + 65536*(1+random.Int64N(100))) % top
				for range 1 + random.IntN(3) {
					m.read(message.IntValue(wrong))
				}
			case "dropout":
				for range []int{1, 3, 30, 1000}[random.IntN(4)] {
					m.read(zero)
				}
				m.restart(random.IntN(2) == 0)
			case "reset":
				// A count that has hardly begun, or that is about to wrap, cannot be seen to be reset.
				if count > 200*usual && count < top-200*usual {
					count = 0
					for range random.IntN(20) {
						m.read(zero)
					}
				}
			case "burst":
				turn(usual * (20 + random.Int64N(2000)))
			case "rest":
				for range 500 {
					m.read(message.IntValue(count))
				}
			case "outage":
				m.wait(time.Hour)
				turn(1800 * usual)
			case "restart":
				m.restart(random.IntN(2) == 0)
			}
			run(10)
			if m.total.Int() != used || m.peak > float64(used) {
				t.Fatalf("seed %d, after %v: booked %v, and at most %v, of %d", seed, events, m.total, m.peak, used)
			}
		}
	}
}
