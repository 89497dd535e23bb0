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

// visit is a message's stay at such a node.
type visit struct {
	msg  *Message
	gate *gate
	ctx  context.Context

	runner *coroutine
	out    Outcome
	idle   time.Duration // the part of its pauses in which no work was done for it

	// What the node had left with the worker when it paused.
	leaving []leavingMessage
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
		for {
			v := w.visit
			v.out = w.execute(v.msg, v.msg.node)
			if !pause(nil) {
				return
			}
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

// mayPause reports whether msg has to go through the gate of its node. A simulation waits in place.
func (w *worker) mayPause(msg *Message) bool {
	node := msg.node
	switch {
	case w.sim != nil:
		return false
	case node.scripted:
		return true
	case len(msg.device.gates) > 0 && msg.device.gates[node] != nil && msg.device.gates[node].busy:
		return true
	}
	for _, expression := range node.formulas {
		if expression.Costly(msg.Message) {
			return true
		}
	}
	return false
}

// enterGate has msg run through its node once those before it have.
func (w *worker) enterGate(msg *Message) {
	g := msg.device.gate(msg.node)
	if len(g.waiting) >= maxAtGate || msg.line == nil && len(g.waiting) >= maxWaiting {
		msg.skipSlow = errCrowded
		g = &gate{}
	}
	w.keepPlace(msg)
	if msg.reservation == nil {
		w.releaseChanges(msg)
	}
	w.visits++
	msg.node.waiting.Add(1)
	place := len(g.waiting)
	for msg.Lane == message.High && place > 0 && g.waiting[place-1].msg.Lane != message.High {
		place--
	}
	g.waiting = slices.Insert(g.waiting, place, &visit{msg: msg, gate: g, ctx: w.holdLine(msg)})
	if !g.busy {
		w.serveGate(g)
	}
}

func (d *DeviceState) gate(node *Node) *gate {
	if d.gates == nil {
		d.gates = map[*Node]*gate{}
	}
	if d.gates[node] == nil {
		d.gates[node] = &gate{}
	}
	return d.gates[node]
}

// serveGate lets messages in until one pauses.
func (w *worker) serveGate(g *gate) {
	g.busy = true
	for len(g.waiting) > 0 {
		v := takeFirst(&g.waiting)
		v.runner = w.takeCoroutine()
		paused := w.proceed(v)
		if paused {
			return
		}
	}
	g.busy = false
}

// proceed runs v's node until it pauses. If it returns instead, the message goes on its way.
func (w *worker) proceed(v *visit) (paused bool) {
	msg := v.msg
	mark := len(w.leaving)
	w.leaving = append(w.leaving, v.leaving...)
	w.used = append(w.used, v.used...)
	w.current = msg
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
	v.leaving = slices.Clone(w.leaving[mark:])
	w.leaving = slices.Delete(w.leaving, mark, len(w.leaving))
	v.used = slices.Clone(w.used)
	w.used = emptied(w.used)
	w.openJobs++
	v.runner.jobs <- func() {
		work()
		w.jobEnded(func(w *worker) {
			paused := w.proceed(v)
			if !paused {
				w.serveGate(v.gate)
			}
		})
	}
	return true
}

func (w *worker) endVisit(v *visit, leavingFrom int) {
	msg := v.msg
	node := msg.node
	line := msg.line
	node.waiting.Add(-1)
	w.carryChanges(msg, leavingFrom)
	w.runLeaving(leavingFrom)
	w.resume(msg, v.out)
	// A reload may have removed the rule while it was deciding to raise its alarm.
	if node.retired && (node.alarm != nil || node.leadsToAction) {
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
	if skipSlow := v.msg.skipSlow; skipSlow != nil && (v.gate.slow || !errors.Is(skipSlow, errBehind)) {
		return skipSlow
	}
	if v.ctx.Err() != nil {
		return context.Cause(v.ctx)
	}
	var busy time.Duration
	var err error
	began := time.Now()
	v.runner.pause(func() { err = w.catchPanic(func() { busy = work(v.ctx) }) })
	took := time.Since(began)
	v.msg.paused = true
	v.gate.slow = took >= slowPause
	v.idle += max(took-busy, 0)
	return err
}

// urgent reports whether the work that msg is about to pause for should not wait to be batched with other devices'.
func (w *worker) urgent(msg *Message) bool {
	if w.visit == nil || msg.paused || msg.Lane == message.High {
		return true
	}
	return len(w.visit.gate.waiting) > 0 || msg.line != nil && len(msg.line.waiting) > 0
}

// evaluateElsewhere is Eval for a costly expression.
func (w *worker) evaluateElsewhere(expression *formula.Formula, scope formula.Scope) (message.Value, error) {
	metadata := scope.Metadata()
	scope.Metadata = func() map[string]string { return metadata }
	scope.Now = new(w.now)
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
