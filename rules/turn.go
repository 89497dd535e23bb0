package rules

import (
	"context"
	"runtime"
	"slices"

	"tidegate/internal/message"
)

const (
	// A turn starts no new work after turnTime milliseconds, or after turnSize rounds of it.
	turnTime = 2
	turnSize = 256
)

// Serve takes one short turn, in which it runs messages from next until that returns nil.
// It reports whether next may have more. One goroutine calls it.
//
// A message is asked for only when it can be run at once, so next decides which goes first.
func (e *Engine) Serve(next func() *message.Message) (more bool) {
	if len(e.running.Load().nodes) == 0 && e.tracers.Load() == nil && e.idle.Load() {
		return e.serveWithoutRules(next)
	}
	e.takeTurn(func(w *worker) { more = w.serve(next) })
	return more
}

// serveWithoutRules takes a turn only for attributes, which are remembered.
func (e *Engine) serveWithoutRules(next func() *message.Message) (more bool) {
	for len(e.batch) < turnSize {
		m := next()
		if m == nil {
			break
		}
		e.batch = append(e.batch, m)
	}
	if slices.ContainsFunc(e.batch, isAttributes) {
		e.inTurn(func(w *worker) {
			for _, m := range e.batch {
				w.admit(m)
			}
		})
	} else if len(e.batch) > 0 {
		e.host.Emit(e.batch)
	}
	more = len(e.batch) == turnSize
	e.batch = emptied(e.batch)
	return more
}

// Process serves the messages of a batch.
func (e *Engine) Process(batch []*message.Message) {
	next := func() *message.Message {
		if len(batch) == 0 {
			return nil
		}
		m := batch[0]
		batch = batch[1:]
		return m
	}
	for len(batch) > 0 {
		e.Serve(next)
	}
}

// inTurn takes a turn for work, and goes on with whatever else is due.
func (e *Engine) inTurn(work func(*worker)) {
	e.takeTurn(func(w *worker) {
		work(w)
		w.finishWork()
		w.serve(nil)
	})
}

// catchUp takes a turn for whatever is due.
func (e *Engine) catchUp() { e.inTurn(func(*worker) {}) }

// takeTurn runs work alone, and emits what comes of it.
func (e *Engine) takeTurn(work func(*worker)) {
	e.waitingForTurn.Add(1)
	e.turn.Lock()
	defer e.turn.Unlock()
	e.waitingForTurn.Add(-1)
	e.now = e.clock()
	w := e.worker
	work(w)
	if len(w.out) > 0 {
		e.host.Emit(w.out)
		w.out = emptied(w.out)
	}
	e.idle.Store(e.openJobs == 0 && e.backlog.lines == 0)
	e.setWake()
	e.turnEnded.Broadcast()
}

// serve takes one piece from each kind of work in rotation, so that no kind holds up another.
// It reports whether it stopped before all was done. next may be nil.
func (w *worker) serve(next func() *message.Message) (more bool) {
	began := w.now.Mono
	for range turnSize {
		worked := next != nil && w.admitNext(next)
		if w.sim == nil {
			worked = w.endJob() || worked
			worked = w.fireNext() || worked
			worked = w.serveBacklog() || worked
		}
		if !worked {
			return false
		}
		w.now = w.clock()
		// A turn that takes no messages gives way at once, since one of the high lane may be waiting.
		if w.now.Mono-began >= turnTime || next == nil && w.waitingForTurn.Load() > 0 {
			break
		}
	}
	return true
}

func (w *worker) admitNext(next func() *message.Message) bool {
	m := next()
	if m == nil {
		return false
	}
	if max(m.Stamp.Mono, m.Received) > w.now.Mono {
		w.now = w.clock()
	}
	w.admit(m)
	return true
}

// finishWork does what a piece of work has left for its end.
func (w *worker) finishWork() {
	w.finishMoves()
	w.carryChanges(nil, 0)
}

// startJob runs work outside the turn, and then what it returns within one.
func (e *Engine) startJob(work func(context.Context) (then func(*worker))) {
	if e.sim != nil {
		e.sim.ended = append(e.sim.ended, work(e.ctx))
		return
	}
	e.openJobs++
	e.jobs.Go(func() { e.jobEnded(work(e.ctx)) })
}

// jobEnded has what follows one of the open jobs run within a turn.
func (e *Engine) jobEnded(then func(*worker)) {
	e.endedMu.Lock()
	e.ended = append(e.ended, then)
	first := len(e.ended) == 1
	e.endedMu.Unlock()
	// Otherwise a turn is on its way already.
	if first {
		// Jobs that have ended together then share one turn, and their messages one write to the buffer.
		// docs/performance.md gives what that saves.
		runtime.Gosched()
		e.catchUp()
	}
}

// endJob runs what follows the job that ended first, if any has.
func (w *worker) endJob() bool {
	if w.openJobs == 0 {
		return false
	}
	var then func(*worker)
	w.endedMu.Lock()
	if len(w.ended) > 0 {
		then = takeFirst(&w.ended)
	}
	w.endedMu.Unlock()
	if then == nil {
		return false
	}
	w.openJobs--
	then(w)
	w.finishWork()
	return true
}

func (e *Engine) hasEndedJobs() bool {
	e.endedMu.Lock()
	defer e.endedMu.Unlock()
	return len(e.ended) > 0
}

// takeFirst removes the first item of a list, and lets go of what that refers to.
func takeFirst[T any](list *[]T) T {
	first := (*list)[0]
	clear((*list)[:1])
	*list = (*list)[1:]
	return first
}

func emptied[T any](s []T) []T {
	clear(s)
	return s[:0]
}
