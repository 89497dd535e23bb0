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

	// step runs the node until it pauses, which gives the work to wait for, or returns.
	step  func() (work func(), paused bool)
	pause func(work func()) bool
	out   outcome
	idle  time.Duration // the part of its pauses in which no work was done for it

	// What the node had left with the worker when it paused.
	spawned []departure
	used    []*keptState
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
		// The coroutine always runs to its end, so it needs no stopping.
		v.step, _ = iter.Pull(func(pause func(func()) bool) {
			v.pause = pause
			v.out = w.execute(v.flight, v.flight.node)
		})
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
	work, paused := v.step()
	w.machine.Elsewhere = nil
	w.visit = nil
	if !paused {
		w.endVisit(v, mark)
		return false
	}
	v.spawned = slices.Clone(w.spawned[mark:])
	w.spawned = slices.Delete(w.spawned, mark, len(w.spawned))
	v.used = slices.Clone(w.used)
	w.used = emptied(w.used)
	w.launch(func(context.Context) func(*worker) {
		work()
		return func(w *worker) {
			if paused := w.proceed(v); !paused {
				w.serveGate(v.gate)
			}
		}
	})
	return true
}

func (w *worker) endVisit(v *visit, spawnedFrom int) {
	f := v.flight
	in, line := f.node, f.line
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
	v.pause(func() { err = w.guarded(func() { busy = work(v.ctx) }) })
	took := time.Since(began)
	v.gate.slow = took >= slowPause
	v.idle += max(took-busy, 0)
	return err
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
