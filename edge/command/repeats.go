package command

import (
	"sync"
	"time"

	"tidegate/internal/state"
)

// A summary covers a minute at first, and each one that follows twice as long, up to an hour.
const (
	firstSummary   = time.Minute
	longestSummary = time.Hour
)

// Repeats sums up audits that say the same again, as those of a renewed write do.
// The first of a row is passed on at once, and so is any that differs from the one before.
type Repeats struct {
	Send  func(Audit)
	Store *state.Store // keeps the counts through a crash; it may be nil

	mu   sync.Mutex
	rows map[writtenPoint]*row
}

type writtenPoint struct{ device, point string }

const repeatsOwner = "audit.repeats"

func (at writtenPoint) key() state.Key {
	return state.Key{Owner: repeatsOwner, Device: at.device, Name: at.point}
}

// unsentCount is the record of a summary that has yet to be sent. Its key has the device and the point.
type unsentCount Audit

func (a *unsentCount) Fields(c *state.Codec) {
	var failure Error
	if a.Error != nil {
		failure = *a.Error
	}
	c.Stamp(&a.Stamp)
	c.Text(&a.Caller)
	c.Value(&a.Value)
	c.Int64(&a.Repeats)
	c.Text((*string)(&failure.Code))
	c.Text(&failure.Message)
	if c.Reading() && failure.Code != "" {
		a.Error = &failure
	}
	a.estimated = c.Behind()
}

// Recover sends the counts that a crash has left. Call it before Add.
func (r *Repeats) Recover() {
	for _, key := range r.Store.Keys(repeatsOwner) {
		count := unsentCount{Method: "write", WriteParams: WriteParams{Device: key.Device, Point: key.Name}}
		if r.Store.Load(key, &count) {
			r.Send(Audit(count))
		}
		r.Store.Put(key, nil)
	}
}

// row is the audits of one point that have said the same, one after another.
type row struct {
	last   Audit // its Repeats counts those that have not been passed on
	period time.Duration
	timer  *time.Timer
}

// Add takes an audit. Only those of writes from inside the gateway are summed up.
func (r *Repeats) Add(a Audit) {
	r.mu.Lock()
	defer r.mu.Unlock()
	at := writtenPoint{a.Device, a.Point}
	if current := r.rows[at]; current != nil && a.internal && saysTheSame(current.last, a) {
		a.Repeats = current.last.Repeats + 1
		current.last = a
		a.Value = auditedValue(a.Value) // no secret goes to the card
		r.Store.Note(at.key(), (*unsentCount)(&a))
		return
	}
	r.end(at)
	r.Send(a)
	if a.internal {
		r.begin(at, a)
	}
}

// saysTheSame reports whether two audits of a point can be summed up as one. The value does not count for a write
// that is known to have had no effect. Nor does the rule, if both put a number in a variable or both wait for a permissive.
func saysTheSame(a, b Audit) bool {
	switch {
	case a.ofFigure && b.ofFigure, a.waitsForPermit() && b.waitsForPermit():
		return true
	case a.Caller != b.Caller:
		return false
	case a.Error == nil || b.Error == nil:
		return a.Error == b.Error && a.Value.Equal(b.Value)
	default:
		return a.Error.Code == b.Error.Code && (a.Error.Code != OutcomeUnknown || a.Value.Equal(b.Value))
	}
}

func (a Audit) waitsForPermit() bool {
	return a.Error != nil && a.Error.Code == NotPermitted && Caller{Name: a.Caller}.isRule()
}

func (r *Repeats) begin(at writtenPoint, first Audit) {
	if r.rows == nil {
		r.rows = map[writtenPoint]*row{}
	}
	begun := &row{last: first, period: firstSummary}
	begun.timer = time.AfterFunc(begun.period, func() { r.summarise(at, begun) })
	r.rows[at] = begun
}

func (r *Repeats) summarise(at writtenPoint, due *row) {
	r.mu.Lock()
	defer r.mu.Unlock()
	switch {
	case r.rows[at] != due:
		return
	case due.last.Repeats > 0:
		r.sendCount(at, due)
	case due.period == longestSummary:
		delete(r.rows, at)
		return
	}
	due.period = min(2*due.period, longestSummary)
	due.timer.Reset(due.period)
}

func (r *Repeats) end(at writtenPoint) {
	ended := r.rows[at]
	if ended == nil {
		return
	}
	ended.timer.Stop()
	delete(r.rows, at)
	if ended.last.Repeats > 0 {
		r.sendCount(at, ended)
	}
}

func (r *Repeats) sendCount(at writtenPoint, counted *row) {
	r.Send(counted.last)
	r.Store.Note(at.key(), nil)
	counted.last.Repeats = 0
}

// Flush passes on what has been counted. Nothing is sent after it until the next Add.
func (r *Repeats) Flush() {
	r.mu.Lock()
	defer r.mu.Unlock()
	for at := range r.rows {
		r.end(at)
	}
}
