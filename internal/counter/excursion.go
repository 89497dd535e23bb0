package counter

import (
	"math"

	"tidegate/internal/clock"
	"tidegate/internal/exact"
	"tidegate/internal/message"
	"tidegate/internal/state"
)

// What bears an excursion out: so many later readings that rise, or that at least do not contradict it.
const (
	risesToBelieve    = 3
	readingsToBelieve = 4

	// A jump is wild if it is this many times what would not have been doubted.
	wildFactor            = 100
	risesToBelieveWild    = 5
	readingsToBelieveWild = 8

	// A counter that has slipped back a little is left this long to pass its last value again.
	risesToBelieveSlip = 20
)

const (
	// A jump of over absurdSize, and as many times what would not have been doubted, is another meter's count.
	absurdSize = 1e6
	// Once the counter's pace is known, so is a jump of this many times that, which is also this share of its whole count.
	foreignFactor = 1000
	foreignShare  = 0.1
	// So is a jump from a lone reading, or from nothing but zeros, of this many least steps and usual steps.
	unprovenLeastSteps = 10_000
	unprovenSteps      = 1000
)

// excursion is the readings since one that was doubted, for as long as they agree with each other.
type excursion struct {
	first, last message.Value
	began       int64
	fell        bool
	fromZero    bool    // it rose out of readings of 0
	jump        float64 // the size of the step to first
	limit       float64 // the greatest rise that would not have been doubted then
	step        float64 // the greatest rise since
	readings    int     // after the first, up to readingsToBelieveWild
	rises       int

	at int64 // of last; not stored
}

func (e *excursion) open() bool { return e.first.Good() }

func (e *excursion) fields(c *state.Codec) {
	c.Value(&e.first)
	if !e.open() {
		return
	}
	c.Value(&e.last)
	c.Int64(&e.began)
	c.Bool(&e.fell)
	c.Bool(&e.fromZero)
	c.Float64(&e.jump)
	c.Float64(&e.limit)
	c.Float64(&e.step)
	c.Int(&e.readings)
	c.Int(&e.rises)
	if c.Reading() {
		e.at = e.began
	}
}

// nearerZero reports whether v is more like a count that began again than like one at last.
func nearerZero(v, last message.Value) bool { return exact.Sign(v) >= 0 && 2*v.Float() < last.Float() }

func (c *Counter) beginExcursion(v, change message.Value, at int64) {
	before := c.doubt
	e := excursion{first: v, last: v, began: at, at: at, limit: c.limit(at - c.at)}
	// A wrap that needs a burst to explain it is a reset if that needs none.
	e.fell = exact.Sign(change) < 0 || exact.Compare(v, c.last) < 0 && v.Float() <= e.limit
	switch {
	case !e.fell:
		e.jump = change.Float()
	case before.open() && before.fell && exact.Compare(v, before.last) > 0:
		e.jump = exact.Sub(v, before.last).Float()
		e.fromZero = exact.Sign(before.first) == 0
		e.rises = 1
	}
	c.doubt = e
}

// extend adds a reading to the excursion, if it carries on from there.
func (c *Counter) extend(s *Settings, v message.Value, at int64) bool {
	e := &c.doubt
	step := s.distance(e.last, v, c.stepLimit()).Float()
	if !(step >= 0 && step <= max(c.limit(at-e.at), leeway*e.jump, leeway*e.step)) {
		return false
	}
	if s.Rollover.Good() && 2*step >= s.Rollover.Float() || e.fell && c.regained(s, v) {
		return false
	}
	if !e.fell && c.cameDown(s, v, step) {
		return false
	}
	if step > 0 {
		e.rises++
		e.step = max(e.step, step)
	}
	e.last = v
	e.at = at
	e.readings = min(e.readings+1, readingsToBelieveWild)
	return true
}

// cameDown reports whether a reading after a jump up is the end of a spike, although a step over the top would also lead there.
func (c *Counter) cameDown(s *Settings, v message.Value, step float64) bool {
	e := &c.doubt
	if exact.Compare(v, e.last) >= 0 || step <= leeway*e.step {
		return false
	}
	along := s.distance(c.last, v, c.stepLimit()).Float()
	return along >= 0 && along < step || allOnes(e.last) && e.jump > wildFactor*e.limit
}

// regained reports whether a reading after a fall is back on the track.
func (c *Counter) regained(s *Settings, v message.Value) bool {
	e := &c.doubt
	if !nearerZero(e.first, c.last) {
		return exact.Sign(s.distance(c.last, v, c.stepLimit())) >= 0
	}
	// A small count that has begun again soon passes where it was.
	return e.rises == 0 && exact.Compare(v, c.last) >= 0
}

// weigh believes the excursion if it has been borne out.
func (c *Counter) weigh(s *Settings, now clock.Stamp) Result {
	e := &c.doubt
	if change, ok := c.returned(s); ok {
		c.former = formerTrack{}
		return c.adoptExcursion(Result{Verdict: Returned, Change: change}, now)
	}
	var r Result
	if e.fell {
		r = c.weighFall(s, now.Mono)
	} else {
		r = c.weighRise(s)
	}
	if !r.Verdict.Believed() {
		return r
	}
	c.leaveTrack()
	c.former.book(r.Change)
	if r.Verdict == Counted && !e.fell {
		c.step = min(e.jump, c.stepLimit())
	}
	return c.adoptExcursion(r, now)
}

// adoptExcursion makes the excursion the track.
func (c *Counter) adoptExcursion(r Result, now clock.Stamp) Result {
	e := c.doubt
	c.doubt = excursion{}
	c.step = max(c.step, e.step)
	c.last = e.last
	c.moved = now
	c.at = now.Mono
	c.untimed = false
	c.readings = 2
	return r
}

func (c *Counter) weighRise(s *Settings) Result {
	e := &c.doubt
	since := s.distance(e.first, e.last, c.stepLimit())
	// usual is what the readings since the jump would have made of the time in which it came.
	usual := max(e.step, since.Float()*float64(e.began-c.at)/float64(max(e.at-e.began, 1)))
	keptUp := e.jump <= leeway*usual
	absurd := !s.MaxRate.IsSet() && !keptUp && c.jumpedToAnotherCount()
	var borneOut bool
	switch {
	case absurd, allOnes(e.last):
		borneOut = e.rises >= risesToBelieveWild
	case e.jump > wildFactor*e.limit:
		// A wrong value can stand still for any time, so only rises bear out a jump that the counter's pace speaks against.
		lasted := e.readings >= readingsToBelieveWild && (s.MaxRate.IsSet() || !c.outranPace(wildFactor))
		borneOut = e.rises >= risesToBelieveWild || lasted || keptUp && e.rises >= 2
	default:
		borneOut = e.rises >= risesToBelieve || e.readings >= readingsToBelieve || keptUp
	}
	if !borneOut {
		return Result{Verdict: DoubtedRise}
	}
	unproven := c.readings == 1 || c.step == 0 && exact.Sign(c.last) == 0
	unproven = unproven && e.jump > max(unprovenLeastSteps*resolution(e.first), unprovenSteps*usual)
	if absurd || unproven || !c.possible(s, e.jump, e.began) {
		return c.rebase(s)
	}
	return Result{
		Verdict: Counted,
		Change:  exact.Add(s.distance(c.last, e.first, c.stepLimit()), since),
		Unsure:  !s.MaxRate.IsSet() && !keptUp && e.jump > wildFactor*c.stepLimit(),
	}
}

// jumpedToAnotherCount reports whether the excursion began with more than this meter can have counted.
func (c *Counter) jumpedToAnotherCount() bool {
	e := &c.doubt
	if e.jump > absurdSize*max(e.limit, 1) {
		return true
	}
	return c.outranPace(foreignFactor) && e.jump > foreignShare*math.Abs(c.last.Float())
}

// outranPace reports whether the counter's pace is known, and the excursion began with so many times what that allows.
func (c *Counter) outranPace(factor float64) bool {
	e := &c.doubt
	if c.pace() == 0 || c.untimed {
		return false
	}
	// A register that has stood still may catch up on all that time.
	expected := max(e.limit, c.limit(e.began-c.moved.Mono))
	return e.jump > factor*expected
}

func (c *Counter) weighFall(s *Settings, at int64) Result {
	e := &c.doubt
	change := c.changeTo(s, e.first, e.began)
	wrapped := exact.Sign(change) >= 0 && change.Float() <= e.limit && c.possible(s, change.Float(), e.began)
	restarted := nearerZero(e.first, c.last)
	var borneOut bool
	switch {
	case s.ResetAfter > 0 && at-e.began >= s.ResetAfter.Milliseconds():
		borneOut = true
	case wrapped:
		borneOut = e.rises > 0
	case restarted && c.last.Float() <= resolution(c.last):
		borneOut = true // it is a contact that reads as 0 and 1
	case !restarted && -change.Float() <= c.stepLimit():
		borneOut = e.rises >= risesToBelieveSlip
	default:
		alive := e.rises > 0 || s.TrustLow && exact.Sign(e.last) != 0
		borneOut = e.rises >= risesToBelieve || alive && e.readings >= readingsToBelieveWild
	}
	// From 0 to the first reading must be a believable rise, or this is another meter with a count of its own.
	head := max(e.limit, leeway*e.step)
	if e.fromZero {
		head *= wildFactor
	}
	switch {
	case !borneOut:
		return Result{Verdict: DoubtedFall}
	case wrapped:
		return Result{Verdict: Counted, Change: exact.Add(change, exact.Sub(e.last, e.first))}
	case restarted && e.first.Float() <= head && c.possible(s, e.last.Float(), at):
		return Result{Verdict: Reset, Change: e.last, Unseen: e.began - c.at}
	default:
		return c.rebase(s)
	}
}

// rebase books nothing for a jump, and only what the counter has risen since.
func (c *Counter) rebase(s *Settings) Result {
	e := &c.doubt
	since := s.distance(e.first, e.last, c.stepLimit())
	if s.MaxRate.IsSet() && !s.MaxRate.allows(since.Float(), resolution(e.last), e.at-e.began) {
		since = zero
	}
	return Result{Verdict: Rebased, Change: since}
}

const (
	// A track that was given up is remembered for this many rises, and after a jump up for at most this many milliseconds.
	formerRises = 30
	formerTime  = 3600_000
)

// formerTrack is where the counter was before a jump that was believed.
type formerTrack struct {
	value       message.Value
	at          int64
	limit, pace float64       // as they were then
	booked      message.Value // since then
	rises       int
}

func (f *formerTrack) fields(c *state.Codec) {
	c.Value(&f.value)
	if !f.value.Good() {
		return
	}
	c.Int64(&f.at)
	c.Float64(&f.limit)
	c.Float64(&f.pace)
	c.Value(&f.booked)
	c.Int(&f.rises)
}

func (f *formerTrack) book(change message.Value) {
	if !f.value.Good() {
		return
	}
	f.booked = exact.Add(f.booked, change)
	f.rises++
	if f.rises > formerRises {
		*f = formerTrack{}
	}
}

// leaveTrack notes where the counter is, before it makes a step that may yet prove false.
func (c *Counter) leaveTrack() {
	c.former = formerTrack{value: c.last, at: c.at, limit: c.stepLimit(), pace: c.pace(), booked: zero}
}

// returned reports whether the excursion is the former track again, and what to book if so.
func (c *Counter) returned(s *Settings) (change message.Value, ok bool) {
	e := &c.doubt
	f := &c.former
	if !f.value.Good() || e.readings == 0 {
		return change, false
	}
	// A reset would look the same as a return to a track near 0.
	if e.fell && (e.began-f.at > formerTime || e.first.Float() <= f.limit) {
		return change, false
	}
	along := s.distance(f.value, e.first, f.limit)
	rise := along.Float()
	jump := math.Abs(exact.Sub(e.first, c.last).Float())
	expected := max(f.limit, leeway*f.pace*float64(e.began-f.at), jump/leeway)
	if rise < 0 || rise >= jump || rise > expected {
		return change, false
	}
	return exact.Sub(exact.Add(along, s.distance(e.first, e.last, f.limit)), f.booked), true
}
