package rules

import (
	"context"
	"errors"
	"iter"
	"slices"
	"time"

	"tidegate/internal/message"
	"tidegate/rules/formula"
)

// A script, or an expression that may be costly, is not run within a turn. Its node runs as a
// coroutine, which pauses in await while the work is done elsewhere and other devices go on.

const (
	// slowPause is the time from which a node counts as what holds its device back.
	slowPause = 10 * time.Millisecond
	// maxAtGate bounds the copies of devices' messages that wait at one gate.
	maxAtGate = 10_000
	// maxSpare bounds the coroutines that are kept for later visits.
	maxSpare = 256
)

// gate lets one message of a device at a time into a node that may pause.
type gate struct {
	busy    bool
	slow    bool // the last pause was long
	waiting []*visit
}

// visit is a flight's stay at such a node.
type visit struct {
	flight *flight
	gate   *gate
	ctx    context.Context

	runner *coroutine
	out    outcome
	idle   time.Duration // the part of its pauses in which no work was done for it

	// What the node had left with the worker when it paused.
	spawned []departure
	used    []*keptState
}

// coroutine runs the nodes of one visit after another, since a new one costs more than a small script.
type coroutine struct {
	// step runs the node of the worker's visit. It returns the work that it has paused for, or nil once it has returned.
	step  func() (work func(), _ bool)
	pause func(work func()) bool
	stop  func()
	// jobs leads to a goroutine of its own, which does the work that it pauses for.
	jobs chan func()
}

func (c *coroutine) end() {
	c.stop()
	close(c.jobs)
}

func (w *worker) takeCoroutine() *coroutine {
	if last := len(w.coroutines) - 1; last >= 0 {
		c := w.coroutines[last]
		w.coroutines = w.coroutines[:last]
		return c
	}
	c := &coroutine{jobs: make(chan func(), 1)}
	w.jobs.Go(func() {
		for job := range c.jobs {
			job()
		}
	})
	c.step, c.stop = iter.Pull(func(pause func(func()) bool) {
		c.pause = pause
		for more := true; more; more = pause(nil) {
			v := w.visit
			v.out = w.execute(v.flight, v.flight.node)
		}
	})
	return c
}

func (w *worker) returnCoroutine(c *coroutine) {
	if len(w.coroutines) < maxSpare {
		w.coroutines = append(w.coroutines, c)
	} else {
		c.end()
	}
}

// stopCoroutines ends those that are spare.
func (w *worker) stopCoroutines() {
	for _, c := range w.coroutines {
		c.end()
	}
	w.coroutines = nil
}

// mayPause reports whether f has to go through the gate of its node. A simulation waits in place.
func (w *worker) mayPause(f *flight) bool {
	in := f.node
	switch {
	case w.sim != nil:
		return false
	case in.scripted:
		return true
	case len(f.device.gates) > 0 && f.device.gates[in] != nil && f.device.gates[in].busy:
		return true
	}
	for _, expression := range in.formulas {
		if expression.Costly(f.Message) {
			return true
		}
	}
	return false
}

// enterGate has f run through its node once those before it have.
func (w *worker) enterGate(f *flight) {
	g := f.device.gate(f.node)
	if len(g.waiting) >= maxAtGate || f.line == nil && len(g.waiting) >= maxWaiting {
		f.hurry = errCrowded
		g = &gate{}
	}
	w.keepPlace(f)
	if f.ticket == nil {
		w.releaseChanges(f)
	}
	w.visits++
	f.node.waiting.Add(1)
	place := len(g.waiting)
	for f.Lane == message.High && place > 0 && g.waiting[place-1].flight.Lane != message.High {
		place--
	}
	g.waiting = slices.Insert(g.waiting, place, &visit{flight: f, gate: g, ctx: w.holdLine(f)})
	if !g.busy {
		w.serveGate(g)
	}
}

func (d *device) gate(in *instance) *gate {
	if d.gates == nil {
		d.gates = map[*instance]*gate{}
	}
	if d.gates[in] == nil {
		d.gates[in] = &gate{}
	}
	return d.gates[in]
}

// serveGate lets flights in until one pauses.
func (w *worker) serveGate(g *gate) {
	g.busy = true
	for len(g.waiting) > 0 {
		v := takeFirst(&g.waiting)
		v.runner = w.takeCoroutine()
		if paused := w.proceed(v); paused {
			return
		}
	}
	g.busy = false
}

// proceed runs v's node until it pauses. If it returns instead, the flight goes on its way.
func (w *worker) proceed(v *visit) (paused bool) {
	f := v.flight
	mark := len(w.spawned)
	w.spawned = append(w.spawned, v.spawned...)
	w.used = append(w.used, v.used...)
	w.current = f
	w.visit = v
	w.machine.Elsewhere = w.evaluateElsewhere
	work, _ := v.runner.step()
	w.machine.Elsewhere = nil
	w.visit = nil
	if work == nil {
		w.returnCoroutine(v.runner)
		w.endVisit(v, mark)
		return false
	}
	v.spawned = slices.Clone(w.spawned[mark:])
	w.spawned = slices.Delete(w.spawned, mark, len(w.spawned))
	v.used = slices.Clone(w.used)
	w.used = emptied(w.used)
	w.openJobs++
	v.runner.jobs <- func() {
		work()
		w.jobEnded(func(w *worker) {
			if paused := w.proceed(v); !paused {
				w.serveGate(v.gate)
			}
		})
	}
	return true
}

func (w *worker) endVisit(v *visit, spawnedFrom int) {
	f := v.flight
	in := f.node
	line := f.line
	in.waiting.Add(-1)
	w.carryChanges(f, spawnedFrom)
	w.runSpawned(spawnedFrom)
	w.resume(f, v.out)
	// A reload may have removed the rule while it was deciding to raise its alarm.
	if in.retired && (in.alarm != nil || in.leadsToAction) {
		w.forgetOrphans()
	}
	w.releaseLine(line)
	w.visits--
}

// await pauses the running node while work is done outside the turn. work must touch nothing of
// the engine's, and return soon once ctx has ended. It returns the time that it was busy for.
// An error says that work was not run, or did not finish.
func (w *worker) await(work func(ctx context.Context) (busy time.Duration)) error {
	v := w.visit
	if v == nil {
		work(w.pauseCtx)
		return nil
	}
	if hurry := v.flight.hurry; hurry != nil && (v.gate.slow || !errors.Is(hurry, errBehind)) {
		return hurry
	}
	if v.ctx.Err() != nil {
		return context.Cause(v.ctx)
	}
	var busy time.Duration
	var err error
	began := time.Now()
	v.runner.pause(func() { err = w.guarded(func() { busy = work(v.ctx) }) })
	took := time.Since(began)
	v.flight.paused = true
	v.gate.slow = took >= slowPause
	v.idle += max(took-busy, 0)
	return err
}

// urgent reports whether the work that f is about to pause for should not wait to be batched with other devices'.
func (w *worker) urgent(f *flight) bool {
	if w.visit == nil || f.paused || f.Lane == message.High {
		return true
	}
	return len(w.visit.gate.waiting) > 0 || f.line != nil && len(f.line.waiting) > 0
}

// evaluateElsewhere is Eval for a costly expression.
func (w *worker) evaluateElsewhere(expression *formula.Formula, scope formula.Scope) (message.Value, error) {
	metadata := scope.Metadata()
	scope.Metadata = func() map[string]string { return metadata }
	var result message.Value
	var failure error
	err := w.await(func(ctx context.Context) (busy time.Duration) {
		result, busy, failure = w.evaluators.Eval(ctx, expression, scope)
		return busy
	})
	if err != nil {
		return message.Value{}, err
	}
	return result, failure
}
