package status

import (
	"maps"
	"math"
	"time"
)

// Trends turns numbers that are seen from time to time into rates, in constant
// memory for each. It is not safe for concurrent use.
type Trends struct {
	now    time.Time
	trends map[Key]*Trend
}

// Key names a number: what is counted, and of which device, bus or uplink.
type Key struct{ What, Of string }

type mark struct {
	at    time.Time
	value float64
}

// Trend follows one number. Its rate spans from one window to two, or back to
// the last look that is older than that.
type Trend struct {
	from, next, last mark
	rose             time.Time
	peak             mark // of a backlog, since its outage began
}

// Begin starts a round of looks, and forgets the numbers that the last round left out.
func (t *Trends) Begin(now time.Time) {
	if t.trends == nil {
		t.trends = map[Key]*Trend{}
	}
	maps.DeleteFunc(t.trends, func(_ Key, trend *Trend) bool { return !trend.last.at.Equal(t.now) })
	t.now = now
}

// Gauge looks at a number that goes up and down.
func (t *Trends) Gauge(key Key, value float64, window time.Duration) *Trend {
	m := mark{t.now, value}
	trend := t.trends[key]
	if trend == nil {
		trend = &Trend{from: m, next: m}
		t.trends[key] = trend
	}
	if value > trend.last.value {
		trend.rose = t.now
	}
	if t.now.Sub(trend.next.at) >= window {
		trend.from = trend.next
		trend.next = m
	}
	trend.last = m
	return trend
}

// Counter looks at a number that falls only when what it counts is replaced.
func (t *Trends) Counter(key Key, value float64, window time.Duration) *Trend {
	if trend := t.trends[key]; trend != nil && value < trend.last.value {
		delete(t.trends, key)
	}
	return t.Gauge(key, value, window)
}

// Rate is the change per second, and 0 until there is a second to judge by.
func (t *Trend) Rate() float64 {
	span := t.last.at.Sub(t.from.at).Seconds()
	if span < 1 {
		return 0
	}
	return math.Round((t.last.value-t.from.value)/span*1000) / 1000
}

// Rose is when the number was last seen to have risen, or the zero time.
func (t *Trend) Rose() time.Time { return t.rose }

// RoseWithin reports whether that was in the last period.
func (t *Trend) RoseWithin(period time.Duration) bool {
	return !t.rose.IsZero() && t.last.at.Sub(t.rose) < period
}

// Drain follows a backlog through an outage, and returns its progress from then
// until no more is left than a second's inflow, which a working link has in flight.
func (t *Trend) Drain(connected bool, inflow float64) *Drain {
	backlog := t.last.value
	switch {
	case connected && (t.peak.at.IsZero() || backlog <= inflow):
		t.peak = mark{}
		return nil
	case !connected || backlog >= t.peak.value:
		t.peak = t.last
	}
	if !connected {
		return nil
	}
	gone := t.peak.value - backlog
	drain := &Drain{From: int64(t.peak.value), Done: math.Floor(gone/t.peak.value*1000) / 1000}
	if gone > 0 {
		drain.Left = Seconds(math.Ceil(backlog / gone * t.last.at.Sub(t.peak.at).Seconds()))
	}
	return drain
}
