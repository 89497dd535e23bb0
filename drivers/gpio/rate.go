package gpio

import (
	"time"

	"tidegate/internal/message"
)

// mark is a total and the kernel's time of the pulse that made it. The zero mark is none.
type mark struct {
	count uint64
	at    time.Duration
}

// pulseWindow is the pulses of the latest poll period that had any, and the one before them.
type pulseWindow struct {
	before mark
	first  mark
	last   mark
	closed bool // the period is over, so the next pulse starts a new window
}

func (t *pulseWindow) add(m mark) {
	if t.closed {
		t.before = t.last
		t.first = m
		t.closed = false
	}
	t.last = m
}

// pulseLag is the longest that a pulse is taken to need from the pin to us.
const pulseLag = 250 * time.Millisecond

var rateUnknown = message.BadValue("a rate needs two pulses")

// rate is the mean between pulses, so it does not depend on where polls fall. since is when counting began.
func (t pulseWindow) rate(p *point, since, now time.Duration) message.Value {
	if t.last.count > 0 {
		since = t.last.at
	}
	from := t.before
	quiet := now - since
	if from.count == 0 || t.first.at-from.at > p.Idle {
		from = t.first
	}
	switch {
	case quiet > p.Idle, from == t.last && t.before.count > 0:
		return message.IntValue(0)
	case from.at == t.last.at:
		return rateUnknown
	}
	hertz := float64(t.last.count-from.count) / (t.last.at - from.at).Seconds()
	// While the next pulse is well overdue, the rate is at most one in the time waited.
	if quiet > pulseLag && quiet.Seconds() > 2/hertz {
		hertz = 1 / quiet.Seconds()
	}
	return message.Float32Value(float32(hertz * p.factor))
}
