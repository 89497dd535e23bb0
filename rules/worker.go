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

// worker is the engine as seen from within a turn.
type worker struct {
	*Engine
	out     []*message.Message
	leaving []leavingMessage // messages that the running node has made
	moved   []move
	used    []*keptState // by the running node
	codec   state.Codec

	machine     formula.Machine
	visit       *visit       // that of the running node, if it may pause
	coroutines  []*coroutine // spare ones
	plans       plans
	current     *Message
	currentMeta func() map[string]string
}

type leavingMessage struct {
	msg     *Message
	outcome Outcome
}

// move is a message on its way to another device.
type move struct {
	msg *Message
	to  string
}

// started is what nodes are timed from. time.Since reads only the monotonic clock, and so costs less than time.Now.
var started = time.Now()

// newMessage starts a message at a node, with a message of the node's own making.
func (w *worker) newMessage(node *Node, d *DeviceState, m *message.Message) *Message {
	msg := &Message{
		Message:    m,
		device:     d,
		node:       node,
		ReadAt:     w.readAt(m),
		ReceivedAt: w.receivedAt(m),
		FreshFrom:  w.now.Mono,
		Directed:   true,
	}
	if node.isSource {
		node.messages.Add(1)
	}
	w.beginTrace(msg)
	return msg
}

// walk takes msg from a node to its end, or to a node that holds it.
func (w *worker) walk(msg *Message, node *Node) {
	for going := true; going; {
		switch {
		case node == nil && msg.callers != nil:
			msg.node = msg.callers.node
			msg.callers = msg.callers.outer
			node, going = w.leave(msg, Passed)
		case node == nil || node == bufferInstance || node == dropInstance && msg.exemptFromDrop():
			w.finish(msg)
			return
		case node == dropInstance:
			w.discard(msg)
			return
		case !node.sees(msg):
			node = node.then
		case msg.steps == maxSteps:
			msg.node = node
			w.abandon(msg, errSteps)
			return
		case msg.restriction.skips(node.compiledNode):
			msg.node = node
			msg.steps++
			node, going = w.onward(msg)
		default:
			msg.node = node
			msg.steps++
			if w.mayPause(msg) {
				w.enterGate(msg)
				return
			}
			mark := len(w.leaving)
			out := w.execute(msg, node)
			w.carryChanges(msg, mark)
			w.runLeaving(mark)
			node, going = w.leave(msg, out)
		}
	}
}

func (w *worker) execute(msg *Message, node *Node) (out Outcome) {
	msg.heldAt = 0
	began := time.Since(started)
	if err := w.catchPanic(func() { out = node.step.Run(node, msg) }); err != nil {
		out = Restricted(err)
	}
	took := time.Since(started) - began
	if w.visit != nil {
		took -= w.visit.idle
	}
	node.messages.Add(1)
	node.nanoseconds.Add(int64(took))
	if msg.trace != nil {
		msg.trace.took = took
	}
	return out
}

// catchPanic turns a panic into an error.
func (e *Engine) catchPanic(work func()) (err error) {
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

// continueLater has a new message leave its node once the running node has returned.
func (w *worker) continueLater(msg *Message, out Outcome) {
	w.leaving = append(w.leaving, leavingMessage{msg, out})
}

func (w *worker) runLeaving(from int) {
	if len(w.leaving) == from {
		return
	}
	for i := from; i < len(w.leaving); i++ {
		w.resume(w.leaving[i].msg, w.leaving[i].outcome)
	}
	w.leaving = slices.Delete(w.leaving, from, len(w.leaving))
}

// resume has msg leave the node that it is at.
func (w *worker) resume(msg *Message, out Outcome) {
	if next, going := w.leave(msg, out); going {
		w.walk(msg, next)
	}
}

// leave returns the node that msg goes to next, unless msg has ended or is held.
func (w *worker) leave(msg *Message, out Outcome) (next *Node, going bool) {
	node := msg.node
	if out.otherwise == held {
		if msg.reservation == nil {
			w.releaseChanges(msg)
		}
		msg.heldAt = w.now.Mono
		msg.skipSlow = nil
		return nil, false
	}
	if msg.trace != nil {
		msg.trace.step(msg, out)
	}
	switch out.otherwise {
	case called:
		msg.callers = &caller{node, msg.callers}
		node.taken.add(Inner)
		return w.fanOut(msg, node.links[Inner])
	case returned:
		if msg.callers == nil {
			return nil, true
		}
		msg.node = msg.callers.node
		msg.callers = msg.callers.outer
		return w.leave(msg, Outcome{relation: out.relation})
	}
	relation := out.relation
	targets := node.links[relation]
	if out.err != nil {
		w.countFailure(node, msg.Device, out.err)
		if targets != nil {
			msg.SetMetadata("error", secret.Hide(out.err.Error()))
		} else {
			msg.request.fail(node, out.err)
		}
		if targets == nil && out.otherwise == goOn {
			relation = Success
			targets = node.links[Success]
		}
	}
	switch {
	case targets != nil:
		node.taken.add(relation)
		return w.fanOut(msg, targets)
	case out.otherwise == goOn:
		return node.then, true
	}
	if node.guards {
		msg.request.fail(node, errTurnedAway)
	}
	if out.otherwise == drop {
		return dropInstance, true
	}
	return w.restrict(msg)
}

// fanOut runs a copy of msg through each target but the last, which it returns.
func (w *worker) fanOut(msg *Message, targets []*Node) (next *Node, going bool) {
	last := len(targets) - 1
	msg.Directed = true
	for _, target := range targets[:last] {
		if msg.roomFor(1) != nil {
			w.abandon(msg, errCopies)
			return nil, false
		}
		w.walk(msg.clone(), target)
	}
	return targets[last], true
}

// abandon fails a message that is past a limit, and follows no relation.
func (w *worker) abandon(msg *Message, err error) {
	w.countFailure(msg.node, msg.Device, err)
	msg.request.fail(msg.node, err)
	if msg.trace != nil {
		msg.trace.step(msg, Restricted(err))
	}
	w.finish(msg)
}

// countFailure records a node's failure.
func (e *Engine) countFailure(node *Node, device string, err error) {
	failures := node.failures.Add(1)
	reason := fmt.Sprintf("%.500s", secret.Hide(err.Error()))
	node.lastError.Store(&reason)
	until := node.quietUntil.Load()
	if e.now.Mono >= until && node.quietUntil.CompareAndSwap(until, e.now.Mono+time.Minute.Milliseconds()) {
		details := []any{"node", node.id, "device", device, "error", reason, "failures", failures}
		if p, ok := err.(panicError); ok { //nolint:errorlint // never wrapped
			details = append(details, "stack", string(p.stack))
		}
		e.host.Log.Warn("a rule failed", details...)
	}
}

// finishMoves lets the messages that have been given to another device go on.
func (w *worker) finishMoves() {
	for len(w.moved) > 0 {
		m := w.moved[0]
		w.moved = w.moved[1:]
		if w.devices[m.to] == nil && len(w.devices) >= len(w.running.Load().roots)+maxUndeclared {
			w.resume(m.msg, Restricted(fmt.Errorf("rules have named the limit of %d devices", maxUndeclared)))
			continue
		}
		m.msg.Metadata() // made now, so that it names the device that the message came from
		m.msg.device = w.device(m.to)
		m.msg.Device = m.to
		w.resume(m.msg, Passed)
	}
	w.moved = nil
}
