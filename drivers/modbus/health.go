package modbus

import (
	"errors"
	"time"
)

const (
	// While other units answer, the dead ones together get one part in this many of the bus for each kind of probe.
	probeShare = 30
	// longestHold bounds how long a unit that has come back can go unnoticed.
	longestHold = 5 * time.Minute
	// A quick probe waits this long, plus twice what the unit last took.
	quickProbe = 50 * time.Millisecond
)

type standing uint8

const (
	untried standing = iota
	alive
	dead
)

// health paces the polls of a unit that does not answer, so that it barely
// slows the others. Where a missed reply costs nothing but its wait, quick
// probes between the full ones notice its return within seconds.
type health struct {
	standing
	since               time.Time // of its death
	began               time.Time // of the probe in progress
	quick               bool      // that probe is a quick one
	nextQuick, nextFull time.Time
}

func (h *health) enter(b *bus, s standing) {
	count := func(s standing, n int32) {
		switch s {
		case alive:
			b.live.Add(n)
		case dead:
			b.dead.Add(n)
		}
	}
	if s != h.standing {
		count(h.standing, -1)
		count(s, 1)
		*h = health{standing: s, since: time.Now()}
	}
}

// resting reports whether the poll that is due should be left out.
func (h *health) resting(b *bus, now time.Time) bool {
	return h.standing == dead && b.live.Load() > 0 && now.Before(h.nextQuick) && now.Before(h.nextFull)
}

// before makes the poll a probe if the unit is dead.
func (h *health) before(c *call) {
	if h.standing != dead {
		return
	}
	h.began = time.Now()
	c.retries = 0
	c.probing = true
	h.quick = c.bus.live.Load() > 0 && h.began.Before(h.nextFull) && c.URL.framing != mbap
	if h.quick {
		c.patience = min(c.Timeout, quickProbe+2*c.bus.delay[c.Unit])
	}
}

func (h *health) after(c *call, err error) {
	_, converter := errors.AsType[exception](err)
	switch {
	case err == nil:
		h.enter(c.bus, alive)
		return
	case !unanswered(err) && !converter:
		h.enter(c.bus, untried) // the link is down, which the bus paces
		return
	}
	now := time.Now()
	cost := c.Timeout
	if h.standing == dead {
		cost = now.Sub(h.began)
	}
	h.enter(c.bus, dead)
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
