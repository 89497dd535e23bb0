package modbus

import (
	"errors"
	"time"

	"tidegate/drivers/modbus/wire"
)

const (
	// While other units answer, the dead ones together get one part in this many of the bus for each kind of probe.
	probeShare = 30
	// longestHold bounds how long a unit that has come back can go unnoticed.
	longestHold = 5 * time.Minute
	// A quick probe waits this long, plus twice what the unit last took.
	quickProbe = 50 * time.Millisecond
)

type liveness uint8

const (
	untried liveness = iota
	alive
	dead
)

// health paces the polls of a unit that does not answer, so that it barely
// slows the others. Where a missed reply costs nothing but its wait, quick
// probes between the full ones notice its return within seconds.
type health struct {
	liveness
	since               time.Time // when its liveness last changed
	began               time.Time // of the probe in progress
	quick               bool      // that probe is a quick one
	nextQuick, nextFull time.Time
}

// setLiveness also keeps the bus's counts of live and dead devices.
func (h *health) setLiveness(b *bus, s liveness) {
	count := func(s liveness, n int32) {
		switch s {
		case alive:
			b.live.Add(n)
		case dead:
			b.dead.Add(n)
		}
	}
	if s != h.liveness {
		count(h.liveness, -1)
		count(s, 1)
		*h = health{liveness: s, since: time.Now()}
	}
}

// resting reports whether the poll that is due should be left out.
func (h *health) resting(b *bus, now time.Time) bool {
	return h.liveness == dead && b.live.Load() > 0 && now.Before(h.nextQuick) && now.Before(h.nextFull)
}

// beforePoll makes the poll a probe if the unit is dead.
func (h *health) beforePoll(c *call) {
	if h.liveness != dead {
		return
	}
	h.began = time.Now()
	c.retries = 0
	c.probing = true
	h.quick = c.bus.live.Load() > 0 && h.began.Before(h.nextFull) && c.URL.framing != mbap
	if h.quick {
		c.replyTimeout = min(c.Timeout, quickProbe+2*c.bus.delay[c.Unit])
	}
}

// afterPoll takes the result of a poll, and sets the times of the next probes if the unit is dead.
func (h *health) afterPoll(c *call, err error) {
	_, converter := errors.AsType[wire.Exception](err)
	switch {
	case err == nil:
		h.setLiveness(c.bus, alive)
		return
	case !unanswered(err) && !converter:
		h.setLiveness(c.bus, untried) // the link is down, which the bus paces
		return
	}
	now := time.Now()
	cost := c.Timeout
	if h.liveness == dead {
		cost = now.Sub(h.began)
	}
	h.setLiveness(c.bus, dead)
	hold := min(probeShare*cost*time.Duration(c.bus.dead.Load()), longestHold)
	switch {
	case c.bus.live.Load() == 0 && !h.began.IsZero():
		h.nextQuick = time.Time{}
		h.nextFull = time.Time{}
	case h.quick:
		h.nextQuick = now.Add(hold)
	case c.URL.framing == mbap:
		// A converter stays busy for its own timeout however little we wait, so the pause doubles instead.
		h.nextFull = now.Add(min(hold, max(now.Sub(h.since), 2*cost)))
		h.nextQuick = h.nextFull
	default:
		h.nextFull = now.Add(hold)
	}
}
