package rules

import (
	"fmt"
	"math/big"
	"math/rand/v2"
	"testing"
	"time"
	_ "time/tzdata"

	"tidegate/internal/message"
	"tidegate/internal/state"
)

// meterRun is a meter and a gateway to which random things happen.
type meterRun struct {
	*life
	t      *testing.T
	random *rand.Rand
	places int
	floats bool

	count      int64        // what the meter shows, in its least steps
	risen      int64        // since it was first read
	card       *state.Store // what a power cut would leave
	onCard     int          // how many messages had been sent by then
	beforeLast int          // how many had been sent before the last reading
	savedAt    int64        // on the monotonic clock
}

func (r *meterRun) compile() *Program {
	site := polled("a")
	site.Zone, _ = time.LoadLocation([]string{"Europe/Berlin", "Asia/Kathmandu"}[r.random.IntN(2)])
	every := []string{"1m", "5m", "15m", "15m", "day"}[r.random.IntN(5)]
	const chain = "main: [{intervals: {point: n, every: %s, max_rate: 100/s, so_far: open}}]"
	return mustCompile(r.t, fmt.Sprintf(chain, every), site)
}

// run lets the meter count for some seconds.
func (r *meterRun) run(seconds int64) {
	r.pass(time.Duration(seconds) * time.Second)
	rise := seconds + r.random.Int64N(2*seconds)
	r.count += rise
	r.risen += rise
}

func (r *meterRun) show(count int64) {
	v := message.IntValue(count)
	if r.places > 0 {
		v = message.DecimalValue(count, r.places)
	}
	if r.floats {
		v = message.Float32Value(float32(v.Float()))
	}
	r.beforeLast = len(r.emitted)
	r.Feed(message.NewEvent(message.Telemetry, "a", message.Normal, message.Field{Name: "n", Value: v}))
	if r.Now().Mono-r.savedAt >= state.CheckpointPeriod.Milliseconds() {
		r.checkpoint()
	}
	// The end of a period is on the card before it is sent.
	for _, m := range r.emitted[r.onCard:] {
		if m.Get("n_use").Good() {
			r.checkpoint()
		}
	}
}

func (r *meterRun) checkpoint() {
	r.card = r.store.AfterPowerCut()
	r.onCard = len(r.emitted)
	r.savedAt = r.Now().Mono
}

func (r *meterRun) poll(times int) {
	for range times {
		r.run(10)
		r.show(r.count)
	}
}

// loseLastPeriods may take what has only just been buffered, as a power cut does.
func (r *meterRun) loseLastPeriods() {
	if r.random.IntN(2) == 0 {
		r.emitted = r.emitted[:r.beforeLast]
		r.onCard = min(r.onCard, r.beforeLast)
	}
}

func (r *meterRun) mishap() {
	switch r.random.IntN(9) {
	case 0:
		r.run(1 + r.random.Int64N(3*3600))
	case 1:
		r.crash()
	case 2:
		r.reload(r.compile())
	case 3:
		r.poll(1)
		r.loseLastPeriods()
		r.store = r.card.AfterPowerCut()
		r.Simulation = r.Successor(r.program, r.host(), true)
		r.checkpoint()
		r.TrustClock(false)
		r.poll(r.random.IntN(20))
		r.TrustClock(true)
	case 4:
		r.run(10)
		r.show([]int64{0, 1 << 40}[r.random.IntN(2)])
	case 5:
		r.StepClock(time.Duration(r.random.IntN(3600)-1200) * time.Second)
	case 6:
		if r.count > 5000 {
			r.count = 0
			r.poll(6)
			r.checkpoint()
		}
	default:
		r.checkpoint()
	}
}

func TestIntervalsAddUpToTheCountersRiseWhateverHappens(t *testing.T) {
	qualities := map[string]int{}
	for seed := range uint64(40) {
		r := &meterRun{t: t, random: rand.New(rand.NewPCG(seed, 20)), places: int(seed % 3), count: 100_000}
		r.floats = seed%4 == 3
		r.life = newLife(r.compile())
		r.show(r.count)
		r.checkpoint()
		for range 60 {
			r.poll(3 + r.random.IntN(20))
			r.mishap()
		}
		r.poll(10)

		sum := new(big.Rat)
		var open message.Value
		var lastEnd int64
		sent := map[int64]message.Value{}
		for _, m := range r.emitted {
			use := m.Get("n_use")
			if !use.Good() {
				open = m.Get("open")
				continue
			}
			from := m.Get("n_use_from").Int()
			if earlier, seen := sent[from]; seen && m.Get("n_use_repeat").Bool() && earlier == use {
				continue
			}
			sent[from] = use
			if lastEnd != 0 && from != lastEnd || m.Stamp.Unix <= from || use.Float() < 0 {
				t.Fatalf("seed %d: after the period that ended at %d came %s", seed, lastEnd, m.AppendJSON(nil))
			}
			lastEnd = m.Stamp.Unix
			sum.Add(sum, use.Rat())
			qualities[m.Get("n_use_quality").Text()]++
		}
		sum.Add(sum, open.Rat())
		if want := big.NewRat(r.risen, []int64{1, 10, 100}[r.places]); sum.Cmp(want) != 0 {
			t.Errorf("seed %d: the periods add up to %s, and the meter rose by %s", seed, sum.FloatString(2), want.FloatString(2))
		}
	}
	if len(qualities) != 3 {
		t.Errorf("not every quality came up: %v", qualities)
	}
}

func TestTheEndOfAnIntervalAPresetAndAShelfAreDurable(t *testing.T) {
	const chain = "main: [{intervals: {point: n, every: 1m}}, {total: {point: n}}, {alarm: {type: hot, when: temp > 80}}]"
	r := &recorder{store: state.NewStore()}
	host := r.host()
	var durable []string
	emit := host.Emit
	host.Emit = func(batch []*message.Message) {
		for _, m := range batch {
			for _, change := range m.Changes {
				if change.Durable && (durable == nil || durable[len(durable)-1] != change.Key.Name) {
					durable = append(durable, change.Key.Name)
				}
			}
		}
		emit(batch)
	}
	s := Simulate(mustCompile(t, chain, polled("a")), host, time.Unix(1_800_000_000, 0), nil)
	s.Feed(reading("a", 1, 0))
	expect(t, fmt.Sprint(durable), "[intervals: n_use]")
	durable = nil
	s.Feed(reading("a", 2, 0))
	expect(t, fmt.Sprint(durable), "[]")
	s.Advance(s.Now().Unix + 61_000)
	s.Feed(reading("a", 3, 0))
	_, _ = s.SetTotal("a", "n_total", message.IntValue(5))
	_, _ = s.Shelve("a", "hot", time.Hour)
	expect(t, fmt.Sprint(durable), "[intervals: n_use n_total: increase of n hot]")
}

func TestASensorsWrongClockMovesNoScheduleAndRepeatsNoDay(t *testing.T) {
	site := polled("a")
	site.Zone = time.UTC
	const chain = `main: [{compute: {open: 'during("07:00-09:00")'}}, {window: {every: day, points: {n: sum}}}]`
	l := newLife(mustCompile(t, chain, site)) // at 08:00
	for range 2 {
		l.pass(time.Minute)
		m := reading("a", 1, 0)
		m.Received = l.Now().Mono
		m.Stamp = l.Now().Shifted(-(30 * time.Hour).Milliseconds())
		l.Process([]*message.Message{m})
	}
	l.pass(24 * time.Hour)
	expect(t, l.values(message.Telemetry, "open"), "true true null")
	expect(t, l.values(message.Telemetry, "n_sum"), "null null 2")
}
