package permissive_test

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"tidegate/drivers"
	"tidegate/edge/config"
	"tidegate/edge/permissive"
	"tidegate/internal/clock"
	"tidegate/internal/latest"
	"tidegate/internal/message"
	"tidegate/internal/state"
)

// plant is a gate with a clock, readings and a store that the test controls.
type plant struct {
	t       testing.TB
	config  *config.Config
	gate    *permissive.Gate
	store   *state.Store
	samples permissive.Samples
	now     clock.Stamp
}

const plantConfig = `
devices:
  well:
    modbus: {url: "tcp://192.0.2.1:502"}
    points:
      level: {input: 0}
  panel:
    modbus: {url: "tcp://192.0.2.2:502"}
    points:
      %s
`

func parse(points ...string) (*config.Config, error) {
	text := fmt.Sprintf(plantConfig, strings.Join(points, "\n      "))
	return config.Parse("site.yaml", []byte(text), config.Whole)
}

func newPlant(t testing.TB, points ...string) *plant {
	c, err := parse(points...)
	if err != nil {
		t.Fatal(err)
	}
	p := &plant{t: t, config: c, store: state.NewStore(), now: clock.Stamp{Unix: 1.7e12, Mono: 5000, Boot: 1}}
	p.start()
	return p
}

func (p *plant) start() {
	p.samples = permissive.Samples{}
	p.gate = permissive.NewGate(p.config.Permissives, permissive.Env{
		Store: p.store,
		Now:   func() clock.Stamp { return p.now },
		Read: func(device, point string, maxAge time.Duration) (latest.Sample, error) {
			if maxAge == 0 {
				maxAge = latest.MaxAge(time.Second)
			}
			return p.samples.Read(device, point, p.now.Mono, maxAge)
		},
	})
}

func (p *plant) crash() {
	p.store = p.store.AfterCrash()
	p.start()
}

// reboot sets the wall clock to any time, and trusts it.
func (p *plant) reboot(unix int64) {
	p.now = clock.Stamp{Unix: unix, Mono: 1, Boot: p.now.Boot + 1}
	p.store = p.store.AfterPowerCut()
	p.start()
}

func (p *plant) pass(d time.Duration) {
	p.now = p.now.Shifted(d.Milliseconds())
	p.gate.Observe()
}

func (p *plant) reads(device, point string, v message.Value) {
	reading := message.NewEvent(message.Telemetry, device, message.Normal, message.Field{Name: point, Value: v})
	p.samples.Put(device, reading, p.now.Mono)
	p.gate.Observe()
}

func (p *plant) send(point string, v message.Value, send func(recheck func() error) error) error {
	return p.gate.Write(context.Background(), "panel", p.config.Point("panel", point), v, send)
}

func (p *plant) write(point string, v message.Value) error {
	return p.send(point, v, func(func() error) error { return nil })
}

func (p *plant) allows(point string, v message.Value) {
	p.t.Helper()
	if err := p.write(point, v); err != nil {
		p.t.Fatalf("writing %v to %s: %v", v, point, err)
	}
}

func (p *plant) refuses(point string, v message.Value, why string) {
	p.t.Helper()
	err := p.send(point, v, func(func() error) error { return errors.New("it was sent") })
	if !errors.Is(err, drivers.ErrNotPermitted) || !strings.Contains(err.Error(), why) {
		p.t.Fatalf("writing %v to %s gave %v, want a refusal with %q", v, point, err, why)
	}
}

var (
	on     = message.BoolValue(true)
	off    = message.BoolValue(false)
	number = message.IntValue
)

const dryRun = `pump: {coil: 0, writable: true, permissive: {when: $devices.well.level > 10, safe: false}}`

func TestAWriteNeedsItsConditionToHoldOnFreshInputs(t *testing.T) {
	p := newPlant(t, dryRun)
	p.refuses("pump", on, "`level` of `well` is bad: there is no value yet")
	p.reads("well", "level", number(4))
	p.refuses("pump", on, "needs `$devices.well.level > 10`, but well.level is 4")
	p.refuses("pump", number(1), "well.level is 4")
	p.reads("well", "level", number(11))
	p.allows("pump", on)
	p.pass(14 * time.Second)
	p.refuses("pump", on, "over 13s old")
	p.reads("well", "level", message.BadValue("sensor fault"))
	p.refuses("pump", on, "sensor fault")
	p.allows("pump", off)
	p.allows("pump", number(0))
}

func TestAConditionSeesTheValueAsThePointTakesIt(t *testing.T) {
	p := newPlant(t,
		`limit: {holding: 0}`,
		`power: {holding: 1, writable: true, permissive: {when: $value <= limit}}`,
		`drive: {holding: 2, writable: true, enum: {0: idle, 1: run}, permissive: {when: '$value != "run" || limit > 50'}}`,
		`valve: {holding: 3, writable: true, enum: {0: shut, 1: open}, permissive: {when: limit > 50, safe: shut}}`)
	p.reads("panel", "limit", number(50))
	p.allows("power", number(50))
	p.refuses("power", number(51), "panel.limit is 50")
	p.refuses("drive", number(1), "panel.limit is 50")
	p.allows("drive", number(0))
	p.allows("valve", number(0))
	p.refuses("valve", number(1), "panel.limit is 50")
}

func TestAConditionThatFailsDuringTheWaitForTheBusRefusesTheWrite(t *testing.T) {
	p := newPlant(t, `pump: {coil: 0, writable: true, permissive: {when: $devices.well.level > 10, max_starts_per_hour: 1}}`)
	p.reads("well", "level", number(11))
	err := p.send("pump", on, func(recheck func() error) error {
		p.reads("well", "level", number(9))
		return errors.New(fmt.Sprint("in the driver's own words: ", recheck()))
	})
	if !errors.Is(err, drivers.ErrNotPermitted) {
		t.Fatalf("got %v", err)
	}
	p.reads("well", "level", number(11))
	p.allows("pump", on) // the refused write used up no start
}

func TestTwoPointsThatRuleEachOtherOutAreNeverBothWritten(t *testing.T) {
	p := newPlant(t,
		`a: {coil: 0, writable: true, permissive: {when: "!b", safe: false}}`,
		`b: {coil: 1, writable: true, permissive: {when: "!a", safe: false}}`)
	p.reads("panel", "a", off)
	p.reads("panel", "b", off)
	p.pass(time.Millisecond)
	err := p.send("a", on, func(recheck func() error) error {
		p.refuses("b", on, "has not been read since it was written")
		return recheck()
	})
	if err != nil {
		t.Fatal(err)
	}
	p.refuses("b", on, "has not been read since it was written")
	p.pass(100 * time.Millisecond)
	p.reads("panel", "a", off) // from before the write took effect
	p.refuses("b", on, "has not been read since it was written")
	p.reads("panel", "a", on)
	p.refuses("b", on, "panel.a is true")
	p.allows("a", off)
	p.pass(100 * time.Millisecond)
	p.reads("panel", "a", off)
	p.allows("b", on)
}

const limited = `pump: {coil: 0, writable: true, permissive: {min_on: 1m, min_off: 5m, max_starts_per_hour: 3}}`

func TestLeastTimesOutlastACrashAndAWrongClock(t *testing.T) {
	p := newPlant(t, limited)
	p.allows("pump", on)
	p.allows("pump", on)
	p.pass(20 * time.Second)
	p.crash()
	p.refuses("pump", off, "must stay on for 40s more")
	p.pass(40 * time.Second)
	p.allows("pump", off)
	p.now.Unix += 24 * time.Hour.Milliseconds()
	p.refuses("pump", on, "must stay off for 5m0s more")
	p.pass(2 * time.Minute)
	p.reboot(4e12)
	p.refuses("pump", on, "must stay off for 3m0s more")
	p.pass(3 * time.Minute)
	p.allows("pump", on)
}

func TestARebootDoesNotBringBackStartsOfLongAgo(t *testing.T) {
	p := newPlant(t, `pump: {coil: 0, writable: true, permissive: {max_starts_per_hour: 1}}`)
	p.allows("pump", on)
	p.allows("pump", off)
	p.refuses("pump", on, "the next may be in 1h0m0s")
	for range 61 {
		p.pass(time.Minute)
	}
	p.reboot(0)
	p.allows("pump", on)
}

func TestTheLeastOnTimeNeverKeepsADryPumpRunning(t *testing.T) {
	p := newPlant(t, `pump: {coil: 0, writable: true, permissive: {when: $devices.well.level > 10, safe: false, min_on: 1h}}`)
	p.reads("well", "level", number(11))
	p.allows("pump", on)
	p.refuses("pump", off, "must stay on")
	p.reads("well", "level", message.BadValue("sensor fault"))
	p.allows("pump", off)
}

func TestSwitchingByHandCounts(t *testing.T) {
	p := newPlant(t, limited)
	p.reads("panel", "pump", off)
	p.reads("panel", "pump", on)
	p.refuses("pump", off, "must stay on")
	p.reads("panel", "pump", off)
	p.refuses("pump", on, "must stay off")
}

func TestAPointThatIsWrittenAndReadInOtherWordsKeepsItsLimits(t *testing.T) {
	p := newPlant(t, `x: {input: 0}`, `
  relay:
    mqtt: {url: "mqtt://192.0.2.3", topic: relay/state}
    points:
      power: {json: power, writable: true, publish: relay/set, commands: {true: "ON", false: "OFF"},
              permissive: {min_on: 1m, min_off: 1m}}`)
	write := func(v message.Value) error {
		return p.gate.Write(t.Context(), "relay", p.config.Point("relay", "power"), v, func(func() error) error { return nil })
	}
	if write(on) != nil || write(message.TextValue("false")) == nil {
		t.Error("the text of a stop got round min_on")
	}
	p.pass(time.Minute)
	if err := write(off); err != nil {
		t.Fatal(err)
	}
	p.pass(2 * time.Second)
	p.reads("relay", "power", message.TextValue("OFF"))
	if write(on) == nil {
		t.Error("a reading of OFF was taken for a start")
	}
}

func TestAStartCountsUnlessItIsKnownToHaveHadNoEffect(t *testing.T) {
	const once = `pump: {coil: 0, writable: true, permissive: {max_starts_per_hour: 1}}`
	outcomes := map[error]bool{drivers.ErrRefused: false, context.DeadlineExceeded: false, drivers.ErrOutcomeUnknown: true}
	for outcome, counts := range outcomes {
		p := newPlant(t, once)
		_ = p.send("pump", on, func(func() error) error { return outcome })
		if refused := p.write("pump", on) != nil; refused != counts {
			t.Errorf("after %v, the next start was refused: %v", outcome, refused)
		}
	}

	p := newPlant(t, once)
	var atCrash *state.Store
	_ = p.send("pump", on, func(func() error) error {
		atCrash = p.store.AfterCrash()
		return nil
	})
	p.store = atCrash
	p.start()
	p.refuses("pump", on, "max_starts_per_hour")
}

// The times are those of the world, in which the power may be off for any time and the gateway's clock may say anything.
func TestNoOrderOfWritesCrashesAndRebootsBreaksTheLimits(t *testing.T) {
	for seed := range uint64(30) {
		random := rand.New(rand.NewPCG(seed, 1))
		p := newPlant(t, limited)
		var world time.Duration
		var starts []time.Duration
		running := false
		switched := -time.Hour
		for range 1000 {
			step := time.Duration(random.IntN(90_000)) * time.Millisecond
			world += step
			switch random.IntN(30) {
			case 0:
				p.reboot(random.Int64N(4e12))
			case 1:
				p.crash()
			default:
				p.pass(step)
			}
			want := random.IntN(2) == 0
			if p.write("pump", message.BoolValue(want)) != nil || want == running {
				continue
			}
			if least := map[bool]time.Duration{true: 5 * time.Minute, false: time.Minute}[want]; world-switched < least {
				t.Fatalf("seed %d: switched to %v after %v", seed, want, world-switched)
			}
			running = want
			switched = world
			if want {
				starts = append(starts, world)
			}
			if n := len(starts); n > 3 && starts[n-1]-starts[n-4] < time.Hour {
				t.Fatalf("seed %d: four starts in %v", seed, starts[n-1]-starts[n-4])
			}
		}
		if len(starts) < 25 {
			t.Errorf("seed %d: only %d starts in %v", seed, len(starts), world)
		}
	}
}

func TestARawWriteCannotReachAPointWithAPermissive(t *testing.T) {
	p := newPlant(t, dryRun, `speed: {holding: 10, type: float32, writable: true, permissive: {when: pump}}`,
		"\n  same-unit: {modbus: {url: 'tcp://192.0.2.2:502'}, points: {x: {input: 0}}}",
		"\n  other-unit: {modbus: {url: 'tcp://192.0.2.2:502', unit: 2}, points: {x: {input: 0}}}")
	for _, c := range []struct {
		device, table string
		address       uint16
		values        int
		refused       bool
	}{
		{"panel", "coil", 0, 1, true},
		{"panel", "coil", 1, 1, false},
		{"panel", "holding", 0, 10, false},
		{"panel", "holding", 9, 2, true},
		{"panel", "holding", 11, 1, true},
		{"same-unit", "coil", 0, 1, true},
		{"other-unit", "coil", 0, 1, false},
		{"well", "coil", 0, 1, false},
	} {
		if err := p.gate.CheckRaw(c.device, c.table, c.address, c.values); errors.Is(err, drivers.ErrNotPermitted) != c.refused {
			t.Errorf("%+v: got %v", c, err)
		}
	}
}

func TestACheckFindsMistakesInAPermissive(t *testing.T) {
	for given, want := range map[string]string{
		`{when: $devices.well.leve > 1}`:       "`well` has no point `leve`, did you mean `level`?",
		`{when: $devices.wel.level > 1}`:       "unknown device `wel`",
		`{when: level > 1}`:                    "`panel` has no point `level`",
		`{when: 'state != "triped"'}`:          "`triped` is not in the `enum` of `state`",
		`{when: 'pump != "on"'}`:               "never equals the text",
		`{when: $devices.well.level + 1}`:      "gives a number",
		`{when: "pump >"}`:                     "in this condition",
		`{when: "all(1..9999, # > 0)"}`:        "cannot loop",
		`{when: pump, safe: maybe}`:            "`safe` must be a value that the point takes",
		`{safe: false, min_on: 1m}`:            "`when`, which is missing",
		`{when: "", min_on: 1m}`:               "the expression is empty",
		`{}`:                                   "needs `when`",
		``:                                     "has nothing in it",
		`{when: pump, stopped: false}`:         "`stopped` is only for",
		`{max_starts_per_hour: 0}`:             "from 1 to 3600",
		`{when: pump, safe: false, min_of: 1}`: "unknown key `min_of`",
	} {
		_, err := parse(`state: {input: 0, enum: {0: ok, 1: tripped}}`, `pump: {coil: 0, writable: true, permissive: `+given+`}`)
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", given, err, want)
		}
	}
}

func TestACheckRefusesAnInputThatIsNeverPolled(t *testing.T) {
	// With its stand-in, this condition would always hold.
	_, err := parse(`temp: {input: 0, send: never}`,
		`pump: {coil: 0, writable: true, permissive: {when: (temp ?? 0) < 90, safe: false}}`)
	if err == nil || !strings.Contains(err.Error(), "`temp` of `panel` is not polled") {
		t.Errorf("got %v", err)
	}
}

func TestACheckWarnsOfAPointThatCannotBeStoppedAndOfAWayRound(t *testing.T) {
	c, err := parse(`pump: {coil: 0, writable: true, permissive: {when: $devices.well.level > 1}}`,
		`motor: {coil: 0, writable: true}`)
	if err != nil {
		t.Fatal(err)
	}
	for _, want := range []string{"cannot be switched off", "`motor` of `panel` writes to the same address"} {
		if !strings.Contains(c.Warnings.Error(), want) {
			t.Errorf("got %v, want %q", c.Warnings, want)
		}
	}
}

func BenchmarkPermittedWrite(b *testing.B) {
	for _, inputs := range []int{3, 30} {
		b.Run(fmt.Sprint(inputs, " inputs"), func(b *testing.B) {
			var points, terms []string
			for i := range inputs {
				points = append(points, fmt.Sprintf("p%d: {input: %[1]d}", i))
				terms = append(terms, fmt.Sprintf("p%d > 1", i))
			}
			pump := fmt.Sprintf("pump: {coil: 0, writable: true, permissive: {when: %s}}", strings.Join(terms, " && "))
			p := newPlant(b, append(points, pump)...)
			for i := range inputs {
				p.reads("panel", fmt.Sprint("p", i), number(2))
			}
			for b.Loop() {
				p.allows("pump", on)
			}
		})
	}
}

func TestAMistypedStopIsRefusedAsInvalidAndNotAsAStart(t *testing.T) {
	p := newPlant(t, dryRun)
	p.reads("well", "level", number(4))
	err := p.send("pump", message.TextValue("off"), func(func() error) error { return errors.New("it was sent") })
	if !errors.Is(err, drivers.ErrInvalidValue) || !strings.Contains(err.Error(), "true or false") {
		t.Errorf("got %v", err)
	}
}
