package state

import (
	"math"

	"tidegate/internal/message"
)

// headroom is how far a ceiling lies above its total, as a multiple of the
// total's growth over the last one to two checkpoints.
const headroom = 1.5

// Ceiling keeps a total that cannot be counted again, such as one of pulses,
// from falling after a power cut, without writing each step to the card.
//
// The card holds a ceiling somewhat above the total, and a message with a total
// beyond it waits until a higher one is written. After a cut the total counts
// on from its last checkpoint, and is shown as the ceiling until it passes that.
//
// A Record may have one Ceiling, whose Fields it must call.
type Ceiling struct {
	total   float64
	ceiling float64
	floor   float64 // if not 0, nothing less is shown

	measuring     bool
	older, recent float64 // the total at the last two multiples of CheckpointPeriod
	recentAt      int64
}

// Fields implements Record.
func (l *Ceiling) Fields(c *Codec) {
	c.Float64(&l.total)
	c.Float64(&l.ceiling)
	c.Float64(&l.floor)
	if c.Behind() && l.ceiling > l.total {
		l.floor = l.ceiling
	}
	c.total = l.total
	c.ceiling = l.ceiling
}

// Show returns what to publish for a total at a monotonic time in milliseconds,
// and whether that is an estimate. Call it before the record is saved.
func (l *Ceiling) Show(total message.Value, now int64) (shown message.Value, estimated bool) {
	if !total.IsNumber() {
		return total, false
	}
	value := total.Float()
	// A total that goes down of itself has nothing to be kept from.
	if value >= l.floor || value < l.total {
		l.floor = 0
	}
	l.measure(value, now)
	l.total = value
	l.ceiling = value + headroom*max(value-l.older, 0)
	if total.Kind() == message.Int {
		l.ceiling = math.Floor(l.ceiling)
	}
	if l.floor == 0 {
		return total, false
	}
	l.ceiling = max(l.ceiling, l.floor)
	if total.Kind() == message.Int && l.floor == math.Floor(l.floor) && l.floor < math.MaxInt64 {
		return message.IntValue(int64(l.floor)), true
	}
	return message.Float64Value(l.floor), true
}

// CaughtUp says that the total has made up for what a power cut lost, and so needs no estimate.
func (l *Ceiling) CaughtUp() { l.floor = 0 }

// measure moves the marks from which growth is measured.
func (l *Ceiling) measure(value float64, now int64) {
	period := CheckpointPeriod.Milliseconds()
	switch age := now - l.recentAt; {
	case !l.measuring || age >= 2*period:
		l.older = value
	case age >= period:
		l.older = l.recent
	default:
		return
	}
	l.measuring = true
	l.recent = value
	l.recentAt = now
}
