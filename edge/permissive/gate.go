// Package permissive decides whether a point may be written at this moment: whether its
// condition holds, and whether the equipment has run or rested for long enough.
//
// It only ever refuses writes. Stopping equipment whose condition has ceased to hold is the job of a rule.
package permissive

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"tidegate/drivers"
	"tidegate/internal/clock"
	"tidegate/internal/latest"
	"tidegate/internal/message"
	"tidegate/internal/state"
	"tidegate/rules/formula"
)

// maxCardWait is how long a start waits for its record to reach the card. A failing card must not stop a site.
const maxCardWait = 2 * time.Second

// Env is the site around a gate. None of its functions may wait for a device.
type Env struct {
	// Read returns a point's latest sample, and an error unless that may be acted on. A maxAge of 0 is the device's own.
	Read  func(device, point string, maxAge time.Duration) (latest.Sample, error)
	Now   func() clock.Stamp
	Store *state.Store
}

// Gate stands before every write. It is safe for concurrent use.
type Gate struct {
	env  Env
	site atomic.Pointer[Site] // nil while no point has a permissive

	mu       sync.Mutex
	machine  formula.Machine
	formulas map[string]*formula.Formula     // by source
	busy     map[formula.Point]chan struct{} // closed when the write to the point ends
	unread   map[formula.Point]unreadWrite
	cycles   map[formula.Point]*cycle
}

// NewGate returns a gate for a site, which may be nil.
func NewGate(site *Site, env Env) *Gate {
	g := &Gate{
		env:      env,
		formulas: map[string]*formula.Formula{},
		busy:     map[formula.Point]chan struct{}{},
		unread:   map[formula.Point]unreadWrite{},
		cycles:   map[formula.Point]*cycle{},
	}
	g.Configure(site)
	return g
}

// Configure replaces the site, which may be nil. What is known of past writes stays.
func (g *Gate) Configure(site *Site) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.site.Store(site)
	clear(g.formulas)
	for at, c := range g.cycles {
		c.point = site.limited(at)
	}
	if site == nil {
		return
	}
	for _, p := range site.guarded {
		if p.point.Permissive.LimitsSwitching() {
			g.cycleOf(p.Point, p.point)
		}
	}
}

// write is one attempt to set a point.
type write struct {
	formula.Point
	point *drivers.Point
	value setting
	safe  bool
	unfit error // why the point could not take the value in any case
	// isRelease says that the point's value is withdrawn. What takes its place is not known, so value is Absent.
	isRelease bool
	// own stands for the point in its own condition once the write has begun, since it may not have been read since.
	own message.Value
}

func newWrite(device string, point *drivers.Point, value message.Value) *write {
	return &write{
		Point: formula.Point{Device: device, Name: point.Name},
		point: point,
		value: settingOf(point, value),
		unfit: unfitFor(point, value),
		safe:  point.Permissive != nil && IsSafe(point, value),
	}
}

// unfitFor returns nil, or an error that wraps drivers.ErrInvalidValue.
func unfitFor(point *drivers.Point, value message.Value) error {
	if point.ReadsAs == nil {
		return nil
	}
	_, _, err := point.ReadsAs(value)
	if err == nil || errors.Is(err, drivers.ErrInvalidValue) {
		return err
	}
	return fmt.Errorf("%w: %w", drivers.ErrInvalidValue, err)
}

// refuse returns the refusal of a write. If the value does not fit the point, it gives that reason instead.
// A mistyped stop would otherwise be reported as a forbidden start.
func (w *write) refuse(format string, args ...any) error {
	if w.unfit != nil {
		return w.unfit
	}
	return fmt.Errorf("%w: point %q %s", drivers.ErrNotPermitted, w.Name, fmt.Sprintf(format, args...))
}

// Check returns the error that Write would refuse with at this moment.
func (g *Gate) Check(device string, point *drivers.Point, value message.Value) error {
	if point.Permissive == nil && point.Releases == nil {
		return nil
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	if err := g.check(newWrite(device, point, value)); err != nil || point.Releases == nil {
		return err
	}
	return g.check(newRelease(device, point.Releases))
}

func (g *Gate) check(w *write) error {
	if w.isRelease {
		return g.checkRelease(w)
	}
	unmet := g.checkWhen(w)
	if unmet != nil && !w.safe {
		return unmet
	}
	if !w.point.Permissive.LimitsSwitching() {
		return nil
	}
	c := g.cycleOf(w.Point, w.point)
	g.observe(c)
	if !w.value.is(stopped(w.point)) {
		return c.mayStart(w, g.env.Now().Mono)
	}
	// Equipment that has lost the condition for running must not be kept running.
	if unmet != nil {
		return nil
	}
	if c.position != on && !g.unread[w.Point].isRelease {
		return nil
	}
	return c.mayStop(w, g.env.Now().Mono)
}

// sender sends a value, as described at Write.
type sender = func(recheck func() error) error

// Write calls send if the point's permissive allows the value, and notes what comes of it. send must
// call recheck, unless that is nil, just before the value goes out and before any later repeat of it.
// A refusal wraps drivers.ErrNotPermitted, or drivers.ErrInvalidValue if the point could not take the value either.
func (g *Gate) Write(ctx context.Context, device string, point *drivers.Point, value message.Value, send sender) error {
	if point.Releases != nil {
		send = g.releasing(ctx, newRelease(device, point.Releases), send)
	}
	// A variable's value is never behind a write to it, so there is nothing to note.
	if point.Permissive == nil && (point.Held || !g.site.Load().reads(point.Name)) {
		return send(nil)
	}
	return g.write(ctx, newWrite(device, point, value), send)
}

func (g *Gate) write(ctx context.Context, w *write, send sender) error {
	endTurn, err := g.takeTurn(ctx, w.Point)
	if err != nil {
		return err
	}
	defer endTurn()
	attempt, err := g.begin(w)
	if err != nil {
		return err
	}
	if attempt.starts {
		card, cancel := context.WithTimeout(ctx, maxCardWait)
		_ = g.env.Store.Sync(card)
		cancel()
	}
	err = send(func() error { return g.recheck(attempt) })
	return g.end(attempt, err)
}

// takeTurn waits until no other write to the point is under way.
func (g *Gate) takeTurn(ctx context.Context, at formula.Point) (end func(), _ error) {
	mine := make(chan struct{})
	for {
		g.mu.Lock()
		other, taken := g.busy[at]
		if !taken {
			g.busy[at] = mine
		}
		g.mu.Unlock()
		if !taken {
			break
		}
		select {
		case <-other:
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
	return func() {
		g.mu.Lock()
		defer g.mu.Unlock()
		delete(g.busy, at)
		close(mine)
	}, nil
}

// attempt is a write that has been let through, with what to go back to if it has no effect.
type attempt struct {
	*write
	refusal error // of the last recheck

	wasUnread    bool
	unreadBefore unreadWrite

	cycle         *cycle // nil unless the write switches a point with limits
	starts        bool
	stops         bool // a release may do both
	historyBefore history
}

// begin checks a write and notes it in one step, so that two which rule each other out cannot both pass.
func (g *Gate) begin(w *write) (*attempt, error) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if err := g.check(w); err != nil {
		return nil, err
	}
	a := &attempt{write: w}
	var maxAge time.Duration
	if w.point.Permissive != nil {
		maxAge = w.point.Permissive.MaxAge
	}
	w.own = g.input(w.Point, maxAge)
	g.beginUnread(a)
	if w.point.Permissive.LimitsSwitching() {
		g.beginSwitch(a)
	}
	return a, nil
}

func (g *Gate) recheck(a *attempt) error {
	if a.safe {
		return nil
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	a.refusal = g.checkWhen(a.write)
	return a.refusal
}

// end notes the outcome of a write, and returns it. A driver may have put a refusal in its own words.
func (g *Gate) end(a *attempt, err error) error {
	g.mu.Lock()
	defer g.mu.Unlock()
	mayHaveEffect := err == nil || errors.Is(err, drivers.ErrOutcomeUnknown)
	a.own = a.value.shown
	g.endUnread(a, mayHaveEffect)
	if a.cycle != nil {
		g.endSwitch(a, mayHaveEffect, err == nil)
	}
	if !mayHaveEffect && a.refusal != nil {
		return a.refusal
	}
	return err
}
