// Package counter follows a meter's counter through readings that may be wrong.
//
// A rise in keeping with the counter's recent steps is believed at once. Any other
// reading begins an excursion, and books nothing until later readings bear it out.
// If the counter returns to its track first, the excursion is forgotten. If it returns
// soon after the excursion was believed, what was booked for that is taken back.
package counter

import (
	"tidegate/internal/clock"
	"tidegate/internal/exact"
	"tidegate/internal/message"
	"tidegate/internal/state"
)

const (
	// leeway is how many usual steps a rise may be without being doubted.
	leeway = 10
	// firstLeeway is how many of its least steps a counter may rise at its second reading, before any step is usual.
	firstLeeway = 1000
	// wrapLeeway is how many times its usual pace a counter may have kept in a gap, for a fall to be a wrap and no reset.
	wrapLeeway = 2
	// fade is the weight that the past keeps at each rise.
	fade = 0.9
)

var zero = message.IntValue(0)

// Verdict says what became of a reading.
type Verdict uint8

// The verdicts.
const (
	Started     Verdict = iota // it is the first, and the baseline for the next
	Counted                    // it is on the counter's track, or bears out a burst
	DoubtedRise                // it is too high to be believed yet
	DoubtedFall                // it is too low to be believed yet
	Reset                      // it bears out that the counter began again from 0
	Rebased                    // it bears out a jump that is no use of the meter, and is a new baseline
	Returned                   // it is back on a track that was given up; Change may be negative
)

// Believed reports whether the reading is the counter's value.
func (v Verdict) Believed() bool { return v != DoubtedRise && v != DoubtedFall }

// Result is what a reading means.
type Result struct {
	Verdict Verdict
	// Change is what to book. It is Absent for a first or a doubted reading.
	Change message.Value
	// Unseen is the milliseconds before a reset in which the old count may have gone on unread.
	Unseen int64
	// Unsure says that Change holds a jump so far from the counter's usual steps that it may be no real use.
	Unsure bool
}

// Counter is what is known of one counter. The zero Counter has had no reading.
type Counter struct {
	meaning  string
	last     message.Value // the last believed value
	moved    clock.Stamp   // when that was first read
	readings int           // believed ones, up to 2
	step     float64       // the greatest recent rise
	risen    float64       // the recent rises, and
	took     float64       // the milliseconds that they took
	untimed  bool          // how long ago last was read is not known
	doubt    excursion
	former   formerTrack

	// at is when last was last read. It is not stored, so that a still counter costs no writes.
	at int64
}

// Known returns a counter of which only the last value is known.
func Known(last message.Value) Counter { return Counter{last: last} }

// Last is the last believed value, or Absent.
func (c *Counter) Last() message.Value { return c.last }

// Means reports whether the readings so far had this meaning, or one that is not known.
func (c *Counter) Means(meaning string) bool { return c.meaning == meaning || c.meaning == "" }

// Mean says what the readings stand for from now on, such as a digest of their
// address and scale. With another meaning than before, the next one is a new baseline.
func (c *Counter) Mean(meaning string) {
	if !c.Means(meaning) {
		*c = Counter{}
	}
	c.meaning = meaning
}

// ForgetFormerTrack keeps what has been booked so far from ever being taken back.
func (c *Counter) ForgetFormerTrack() { c.former = formerTrack{} }

// Fields implements state.Record.
func (c *Counter) Fields(codec *state.Codec) {
	codec.Text(&c.meaning)
	codec.Value(&c.last)
	codec.Stamp(&c.moved)
	codec.Int(&c.readings)
	codec.Float64(&c.step)
	codec.Float64(&c.risen)
	codec.Float64(&c.took)
	codec.Bool(&c.untimed)
	c.doubt.fields(codec)
	c.former.fields(codec)
	if codec.Reading() {
		c.at = c.moved.Mono
	}
}

// Read takes the next reading, which must be a number.
func (c *Counter) Read(s *Settings, v message.Value, now clock.Stamp) Result {
	if !c.last.IsNumber() {
		*c = Counter{meaning: c.meaning, last: v, moved: now, at: now.Mono, readings: 1}
		return Result{Verdict: Started}
	}
	if c.moved.Boot != now.Boot {
		c.followReboot(now)
	}
	if s.Signed {
		change := exact.Sub(v, c.last)
		c.last = v
		return Result{Verdict: Counted, Change: change}
	}
	if c.doubt.open() && c.extend(s, v, now.Mono) {
		return c.weigh(s, now)
	}
	change := c.changeTo(s, v, now.Mono)
	if c.ordinary(s, v, change, now.Mono) {
		c.doubt = excursion{}
		return c.advance(v, change, now)
	}
	c.beginExcursion(v, change, now.Mono)
	return c.weigh(s, now)
}

// followReboot moves the counter's times to the monotonic clock of another boot.
func (c *Counter) followReboot(now clock.Stamp) {
	mono, known := c.moved.MonoAt(now)
	shift := mono - c.moved.Mono
	c.moved = now
	c.moved.Unix -= now.Mono - mono
	c.moved.Mono = mono
	c.at = mono
	c.untimed = c.untimed || !known
	c.doubt.began = min(c.doubt.began+shift, now.Mono)
	c.doubt.at = c.doubt.began
	c.former.at = min(c.former.at+shift, now.Mono)
}

// pace is the usual rise in a millisecond.
func (c *Counter) pace() float64 {
	if c.took == 0 {
		return 0
	}
	return c.risen / c.took
}

// stepLimit is the greatest rise that is not doubted however soon it comes.
func (c *Counter) stepLimit() float64 { return leeway * max(resolution(c.last), c.step) }

// limit is the greatest rise in so many milliseconds that is not doubted.
func (c *Counter) limit(elapsed int64) float64 {
	if c.readings < 2 {
		return firstLeeway * resolution(c.last)
	}
	return max(c.stepLimit(), leeway*c.pace()*float64(elapsed))
}

// changeTo is how far the counter has gone to a reading. After a gap, its pace may have carried it well over the top of its register.
func (c *Counter) changeTo(s *Settings, v message.Value, at int64) message.Value {
	near := c.stepLimit()
	if exact.Compare(v, c.last) < 0 {
		near = max(near, wrapLeeway*c.pace()*float64(at-c.at))
	}
	return s.distance(c.last, v, near)
}

// possible reports whether the greatest believable rate allows a rise since the counter last moved.
func (c *Counter) possible(s *Settings, rise float64, at int64) bool {
	return !s.MaxRate.IsSet() || c.untimed || s.MaxRate.allows(rise, resolution(c.last), at-c.moved.Mono)
}

// ordinary reports whether a change needs no bearing out.
func (c *Counter) ordinary(s *Settings, v, change message.Value, at int64) bool {
	if sign := exact.Sign(change); sign <= 0 || !change.IsNumber() {
		return sign == 0 && change.IsNumber()
	}
	rise := change.Float()
	switch {
	case exact.Sign(v) == 0 && exact.Sign(c.last) > 0:
		// A 0 is far more often a dropout than the very value at which a wrap is read.
		return rise <= max(resolution(c.last), c.step)
	case s.MaxRate.IsSet() && s.MaxRate.allows(rise, resolution(c.last), at-c.at):
		return true
	default:
		return rise <= c.limit(at-c.at) && c.possible(s, rise, at)
	}
}

// advance believes an ordinary reading.
func (c *Counter) advance(v, change message.Value, now clock.Stamp) Result {
	if exact.Sign(change) > 0 {
		rise := change.Float()
		if c.readings < 2 && rise > c.stepLimit() {
			c.leaveTrack()
			c.step = rise
		}
		c.learn(rise, now.Mono-c.moved.Mono)
		c.former.book(change)
		c.moved = now
		c.untimed = false
	}
	c.last = v
	c.at = now.Mono
	c.readings = 2
	return Result{Verdict: Counted, Change: change}
}

// learn takes a rise into what is usual. One burst can widen that only by the leeway.
func (c *Counter) learn(rise float64, elapsed int64) {
	c.step = max(fade*c.step, min(rise, c.stepLimit()))
	if !c.untimed && elapsed > 0 {
		c.risen = fade*c.risen + rise
		c.took = fade*c.took + float64(elapsed)
	}
}
