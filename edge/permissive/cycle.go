package permissive

import (
	"context"
	"slices"
	"time"

	"tidegate/drivers"
	"tidegate/internal/clock"
	"tidegate/internal/state"
	"tidegate/rules/formula"
)

const (
	owner = "permissive"
	// longAgo is the time of something that has not happened. Ages can be counted from it without overflow.
	longAgo = -1 << 42
	hour    = int64(time.Hour / time.Millisecond)
	// watchPeriod is the time between looks at the points that have limits on switching.
	watchPeriod = 500 * time.Millisecond
)

// The positions of a switch. The numbers are stored.
const (
	unknown = iota // it has not been seen, or a write to it has not been confirmed
	off
	on
)

// history is when a point was switched. Its times are on the monotonic clock, in milliseconds, so that
// no setting of the wall clock can shorten a wait. The time from its last save to a reboot counts as none.
type history struct {
	saved     clock.Stamp
	position  int
	startedAt int64
	stoppedAt int64
	starts    []int64 // oldest first
}

func (h *history) Fields(c *state.Codec) {
	c.Stamp(&h.saved)
	c.Int(&h.position)
	c.Int64(&h.startedAt)
	c.Int64(&h.stoppedAt)
	state.List(c, &h.starts, c.Int64)
}

// rebase moves the times of an earlier boot to before this one.
func (h *history) rebase(now clock.Stamp) {
	if h.saved.Boot == now.Boot {
		return
	}
	h.startedAt = max(longAgo, h.startedAt-h.saved.Mono)
	h.stoppedAt = max(longAgo, h.stoppedAt-h.saved.Mono)
	for i := range h.starts {
		h.starts[i] -= h.saved.Mono
	}
	h.saved = clock.Stamp{Boot: now.Boot}
}

// cycle is a point with limits on switching.
type cycle struct {
	formula.Point
	point *drivers.Point // nil while the config has no such limits on it
	history
}

func (c *cycle) key() state.Key { return state.Key{Owner: owner, Device: c.Device, Name: c.Name} }

func (g *Gate) cycleOf(at formula.Point, point *drivers.Point) *cycle {
	c := g.cycles[at]
	if c == nil {
		c = &cycle{Point: at}
		if !g.env.Store.Load(c.key(), &c.history) {
			c.history = history{saved: g.env.Now(), startedAt: longAgo, stoppedAt: longAgo}
		}
		c.rebase(g.env.Now())
		g.cycles[at] = c
	}
	c.point = point
	return c
}

// recentStarts lists the starts of the last hour.
func (c *cycle) recentStarts(now int64) []int64 {
	first, _ := slices.BinarySearch(c.starts, now-hour+1)
	return c.starts[first:]
}

// switched notes a start or a stop.
func (c *cycle) switched(start bool, now int64) {
	if !start {
		c.stoppedAt = now
		return
	}
	c.startedAt = now
	starts := append(slices.Clone(c.recentStarts(now)), now)
	c.starts = starts[max(0, len(starts)-c.point.Permissive.MaxStarts):]
}

// inSeconds rounds a wait in milliseconds up.
func inSeconds(wait int64) time.Duration { return time.Duration((wait+999)/1000) * time.Second }

func (c *cycle) mayStart(w *write, now int64) error {
	if c.position == on {
		return nil
	}
	p := w.point.Permissive
	rest := c.stoppedAt + p.MinOff.Milliseconds() - now
	if starts := c.recentStarts(now); p.MaxStarts != 0 && len(starts) >= p.MaxStarts {
		wait := max(rest, starts[len(starts)-p.MaxStarts]+hour-now)
		return w.refuse("has had the %d starts that `max_starts_per_hour` allows; the next may be in %v",
			p.MaxStarts, inSeconds(wait))
	}
	if rest > 0 {
		return w.refuse("must stay off for %v more, since `min_off` is %v", inSeconds(rest), p.MinOff)
	}
	return nil
}

func (c *cycle) mayStop(w *write, now int64) error {
	least := w.point.Permissive.MinOn
	if wait := c.startedAt + least.Milliseconds() - now; wait > 0 {
		return w.refuse("must stay on for %v more, since `min_on` is %v", inSeconds(wait), least)
	}
	return nil
}

func positionOf(running bool) int {
	if running {
		return on
	}
	return off
}

// beginSwitch stores a start or stop before it is sent, so that no crash can leave it uncounted.
func (g *Gate) beginSwitch(a *attempt) {
	c := g.cycleOf(a.Point, a.point)
	isStop := a.value.is(stopped(a.point))
	a.starts = c.position != on && (a.isRelease || !isStop)
	a.stops = c.position != off && (a.isRelease || isStop)
	if !a.starts && !a.stops {
		return
	}
	a.cycle = c
	a.historyBefore = c.history
	c.saved = g.env.Now()
	a.count()
	g.env.Store.PutDurably(c.key(), &c.history)
}

// count notes what the write may have done, at the time that its cycle is saved.
func (a *attempt) count() {
	c := a.cycle
	if a.starts {
		c.switched(true, c.saved.Mono)
	}
	if a.stops {
		c.switched(false, c.saved.Mono)
	}
	c.position = unknown
}

// endSwitch counts from the end of the write, which may have waited for the bus.
func (g *Gate) endSwitch(a *attempt, mayHaveEffect, confirmed bool) {
	c := a.cycle
	c.history = a.historyBefore
	c.point = a.point
	c.saved = g.env.Now()
	if mayHaveEffect {
		a.count()
	}
	if confirmed && !a.isRelease {
		c.position = positionOf(a.starts)
	}
	g.env.Store.Put(c.key(), &c.history)
}

// observe counts a start or stop that a reading shows and no write explains, such as one by hand.
func (g *Gate) observe(c *cycle) {
	v := g.input(c.Point, c.point.Permissive.MaxAge)
	idle := stopped(c.point)
	// A point that is written as false and reads as "OFF" must not be taken to be running.
	alike := asNumber(v).IsNumber() == asNumber(idle.shown).IsNumber()
	running := !idle.readsAs(v)
	if !v.Good() || !alike || c.position == positionOf(running) {
		return
	}
	c.saved = g.env.Now()
	if c.position != unknown {
		c.switched(running, c.saved.Mono)
	}
	c.position = positionOf(running)
	g.env.Store.Put(c.key(), &c.history)
}

// noteTime saves the history each minute until its waits are over, so that a reboot does not bring them back.
func (g *Gate) noteTime(c *cycle, now clock.Stamp) {
	p := c.point.Permissive
	over := max(c.startedAt+p.MinOn.Milliseconds(), c.stoppedAt+p.MinOff.Milliseconds())
	if p.MaxStarts != 0 {
		over = max(over, c.startedAt+hour)
	}
	if c.saved.Mono < over && now.Mono-c.saved.Mono >= time.Minute.Milliseconds() {
		c.saved = now
		g.env.Store.Note(c.key(), &c.history)
	}
}

// Observe looks at the latest readings of the points that have limits on switching.
func (g *Gate) Observe() {
	g.mu.Lock()
	defer g.mu.Unlock()
	for at, c := range g.cycles {
		if _, beingWritten := g.busy[at]; c.point != nil && !beingWritten {
			g.observe(c)
			g.noteTime(c, g.env.Now())
		}
	}
}

// Watch calls Observe until ctx ends. It returns at once if the site has no limits on switching.
func (g *Gate) Watch(ctx context.Context) {
	if !g.site.Load().limitsSwitching() {
		return
	}
	ticker := time.NewTicker(watchPeriod)
	defer ticker.Stop()
	for {
		select {
		case <-ticker.C:
			g.Observe()
		case <-ctx.Done():
			return
		}
	}
}
