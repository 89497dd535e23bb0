package rules

import (
	"fmt"
	"runtime/debug"
	"slices"
	"time"

	"tidegate/internal/message"
	"tidegate/internal/secret"
	"tidegate/internal/state"
	"tidegate/rules/formula"
)

// step is what a kind of node does. It is immutable: its state is with the device or the instance.
type step interface {
	run(*worker, *flight) outcome
}

// outcome is how a message leaves a node.
type outcome struct {
	relation  string
	otherwise fate  // if the relation leads nowhere
	err       error // set if the node failed
}

type fate uint8

const (
	carryOn    fate = iota
	restrained      // it carries on, but drives no action
	drop
	held     // the node has taken the flight, and will resume or end it
	called   // it goes to the node's inner target
	returned // it goes back to its caller, which leaves by the relation
)

var (
	passed = outcome{relation: success}
	taken  = outcome{otherwise: held}
)

// failed is a failure after which the message carries on, or passed if err is nil.
func failed(err error) outcome {
	if err == nil {
		return passed
	}
	return outcome{failure, carryOn, err}
}

// halted is a failure after which the message drives no action.
func halted(err error) outcome { return outcome{failure, restrained, err} }

// worker is the engine as seen from within a turn.
type worker struct {
	*Engine
	out     []*message.Message
	spawned []departure // flights that the running node has made
	moved   []move
	used    []*keptState // by the running node
	codec   state.Codec

	machine     formula.Machine
	visit       *visit       // that of the running node, if it may pause
	coroutines  []*coroutine // spare ones
	plans       plans
	slots       []int // scratch
	current     *flight
	currentMeta func() map[string]string
}

type departure struct {
	flight  *flight
	outcome outcome
}

// move is a flight on its way to another device.
type move struct {
	flight *flight
	to     string
}

var started = time.Now()

// originate starts a flight at a node, with a message of the node's own making.
func (w *worker) originate(in *instance, d *device, m *message.Message) *flight {
	f := &flight{Message: m, device: d, node: in, at: w.readAt(m), received: w.receivedAt(m), born: w.now.Mono, directed: true}
	w.beginTrace(f)
	return f
}

// walk takes f from a node to its end, or to a node that holds it.
func (w *worker) walk(f *flight, in *instance) {
	for going := true; going; {
		switch {
		case in == nil && f.callers != nil:
			f.node = f.callers.node
			f.callers = f.callers.outer
			in, going = w.leave(f, passed)
		case in == nil || in == bufferInstance || in == dropInstance && f.spared():
			w.finish(f)
			return
		case in == dropInstance:
			w.discard(f)
			return
		case !in.sees(f):
			in = in.then
		case f.steps == maxSteps:
			f.node = in
			w.abandon(f, errSteps)
			return
		case f.restraint.skips(in.node):
			f.node = in
			f.steps++
			in, going = w.onward(f)
		default:
			f.node = in
			f.steps++
			if w.mayPause(f) {
				w.enterGate(f)
				return
			}
			mark := len(w.spawned)
			out := w.execute(f, in)
			w.carryChanges(f, mark)
			w.runSpawned(mark)
			in, going = w.leave(f, out)
		}
	}
}

func (w *worker) execute(f *flight, in *instance) (out outcome) {
	f.heldAt = 0
	began := time.Since(started)
	if err := w.guarded(func() { out = in.step.run(w, f) }); err != nil {
		out = halted(err)
	}
	took := time.Since(started) - began
	if w.visit != nil {
		took -= w.visit.idle
	}
	in.messages.Add(1)
	in.nanoseconds.Add(int64(took))
	if f.trace != nil {
		f.trace.took = took
	}
	return out
}

// guarded turns a panic into an error.
func (e *Engine) guarded(work func()) (err error) {
	defer func() {
		if p := recover(); p != nil {
			err = panicError{p, debug.Stack()}
		}
	}()
	work()
	return nil
}

type panicError struct {
	value any
	stack []byte
}

func (e panicError) Error() string { return fmt.Sprint("internal error: ", e.value) }

// spawn has a new flight leave its node once the running node has returned.
func (w *worker) spawn(f *flight, out outcome) { w.spawned = append(w.spawned, departure{f, out}) }

func (w *worker) runSpawned(from int) {
	if len(w.spawned) == from {
		return
	}
	for i := from; i < len(w.spawned); i++ {
		w.resume(w.spawned[i].flight, w.spawned[i].outcome)
	}
	w.spawned = slices.Delete(w.spawned, from, len(w.spawned))
}

// branch sends a side copy of f along a relation, with more metadata, if that relation leads anywhere.
func (w *worker) branch(f *flight, relation string, metadata ...string) {
	if f.node.links[relation] == nil {
		return
	}
	if !f.room(1) {
		w.count(f.node, f.Device, errCopies)
		return
	}
	c := f.sideCopy()
	// An alarm makes a decision of its own, so its interlocks do not depend on an earlier write.
	if f.node.alarm != nil && c.restraint == afterFailedWrite {
		c.restraint = unrestrained
		c.excused = 0
	}
	if len(metadata) > 0 {
		c.setMeta(metadata...)
	}
	w.spawn(c, outcome{relation: relation})
}

// resume has f leave the node that it is at.
func (w *worker) resume(f *flight, out outcome) {
	if next, going := w.leave(f, out); going {
		w.walk(f, next)
	}
}

// leave returns the node that f goes to next, unless f has ended or is held.
func (w *worker) leave(f *flight, out outcome) (next *instance, going bool) {
	in := f.node
	if out.otherwise == held {
		if f.ticket == nil {
			w.releaseChanges(f)
		}
		f.heldAt = w.now.Mono
		f.hurry = nil
		return nil, false
	}
	if f.trace != nil {
		f.trace.step(f, out)
	}
	switch out.otherwise {
	case called:
		f.callers = &caller{in, f.callers}
		return w.fanOut(f, in.links[inner])
	case returned:
		if f.callers == nil {
			return nil, true
		}
		f.node = f.callers.node
		f.callers = f.callers.outer
		return w.leave(f, outcome{relation: out.relation})
	}
	targets := in.links[out.relation]
	if out.err != nil {
		w.count(in, f.Device, out.err)
		if targets != nil {
			f.setMeta("error", secret.Hide(out.err.Error()))
		} else {
			f.request.fail(in, out.err)
		}
		if targets == nil && out.otherwise == carryOn {
			targets = in.links[success]
		}
	}
	switch {
	case targets != nil:
		return w.fanOut(f, targets)
	case out.otherwise == carryOn:
		return in.then, true
	}
	if in.guards {
		f.request.fail(in, errTurnedAway)
	}
	if out.otherwise == drop {
		return dropInstance, true
	}
	return w.restrain(f)
}

// fanOut runs a copy of f through each target but the last, which it returns.
func (w *worker) fanOut(f *flight, targets []*instance) (next *instance, going bool) {
	last := len(targets) - 1
	f.directed = true
	for _, target := range targets[:last] {
		if !f.room(1) {
			w.abandon(f, errCopies)
			return nil, false
		}
		w.walk(f.copy(), target)
	}
	return targets[last], true
}

// abandon fails a flight that is past a limit, and follows no relation.
func (w *worker) abandon(f *flight, err error) {
	w.count(f.node, f.Device, err)
	f.request.fail(f.node, err)
	if f.trace != nil {
		f.trace.step(f, halted(err))
	}
	w.finish(f)
}

// count records a node's failure.
func (e *Engine) count(in *instance, device string, err error) {
	failures := in.failures.Add(1)
	reason := fmt.Sprintf("%.500s", secret.Hide(err.Error()))
	in.lastError.Store(&reason)
	if until := in.quietUntil.Load(); e.now.Mono >= until && in.quietUntil.CompareAndSwap(until, e.now.Mono+time.Minute.Milliseconds()) {
		details := []any{"node", in.id, "device", device, "error", reason, "failures", failures}
		if p, ok := err.(panicError); ok { //nolint:errorlint // never wrapped
			details = append(details, "stack", string(p.stack))
		}
		e.host.Log.Warn("a rule failed", details...)
	}
}

// moveTo has f leave its node as another device's message, once the running piece of work is done.
func (w *worker) moveTo(f *flight, device string) outcome {
	w.giveUpPlace(f)
	w.moved = append(w.moved, move{f, device})
	return taken
}

func (w *worker) arrive() {
	for len(w.moved) > 0 {
		m := w.moved[0]
		w.moved = w.moved[1:]
		if w.devices[m.to] == nil && len(w.devices) >= len(w.running.Load().roots)+maxUndeclared {
			w.resume(m.flight, halted(fmt.Errorf("rules have named the limit of %d devices", maxUndeclared)))
			continue
		}
		m.flight.meta()
		m.flight.device = w.device(m.to)
		m.flight.Device = m.to
		w.resume(m.flight, passed)
	}
	w.moved = nil
}
