package rules

import (
	"errors"
	"time"
)

// The deadlines of a stop, from its beginning.
const (
	// After pauseGrace, scripts and costly expressions fail instead of running.
	pauseGrace = 2 * time.Second
	// After closeGrace, so do writes and requests, and messages are buffered without meeting any node.
	closeGrace = 3 * time.Second
)

var errNoTime = errors.New("not run: the gateway is stopping")

// BeginStop starts the deadlines of a stop. Messages may still be served until Close.
func (e *Engine) BeginStop() {
	e.stopping.Do(func() {
		e.deadlines = []*time.Timer{
			time.AfterFunc(pauseGrace, func() { e.cancelPauses(errNoTime) }),
			time.AfterFunc(closeGrace, func() {
				e.outOfTime.Store(true)
				e.cancel()
			}),
		}
	})
}

// Close emits every message that is waiting or that nodes are holding back. It waits a
// little for scripts, writes and requests. Serve must have returned for the last time.
func (e *Engine) Close() {
	e.BeginStop()
	e.inTurn(func(*worker) { e.closed = true })
	for more := true; more; {
		// Each node is flushed only when nothing more is on its way to it.
		e.waitFor(func() bool { return e.visits == 0 && e.backlog.lines == 0 })
		e.inTurn(func(w *worker) { w.flush(func(*Node) bool { return e.visits == 0 }) })
		e.waitFor(func() bool {
			more = len(e.timers.heap) > 0
			return e.openJobs == 0 && e.backlog.lines == 0
		})
	}
	e.inTurn((*worker).stopCoroutines)
	e.jobs.Wait()
	e.stopWake()
	for _, deadline := range e.deadlines {
		deadline.Stop()
	}
	e.cancelPauses(errNoTime)
	e.cancel()
	e.scripts.Close()
	if e.unprocessed > 0 {
		e.host.Log.Warn("the stop left no time for the rules, so messages were buffered as they came", "count", e.unprocessed)
	}
}

// waitFor returns once a condition holds between turns.
func (e *Engine) waitFor(done func() bool) {
	e.turn.Lock()
	defer e.turn.Unlock()
	for !done() {
		e.turnEnded.Wait()
	}
}
