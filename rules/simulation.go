package rules

import (
	"time"

	"tidegate/internal/clock"
	"tidegate/internal/message"
)

// Simulation runs a program on a clock that only Advance moves. Writes and
// requests take no time, and everything happens on the caller's goroutine.
type Simulation struct {
	*Engine
	now   clock.Stamp
	ended []func(*worker) // jobs that have yet to take their turn
}

// Simulate starts a simulation at a time. peers takes the place of the network.
func Simulate(p *Program, host Host, start time.Time, peers Peers) *Simulation {
	host.Peers = peers
	s := &Simulation{now: clock.Stamp{Unix: start.UnixMilli(), Mono: 1, Boot: 1}}
	s.Engine = newEngine(p, host, s)
	return s
}

// Successor starts the next process at the same moment. Unless s was closed first, that
// is a crash. After a reboot, the monotonic clock starts again.
func (s *Simulation) Successor(p *Program, host Host, reboot bool) *Simulation {
	host.Peers = s.host.Peers
	next := &Simulation{now: s.now}
	if reboot {
		next.now.Mono = 1
		next.now.Boot++
	}
	next.Engine = newEngine(p, host, next)
	next.runEndedJobs()
	return next
}

// Now is the simulated time.
func (s *Simulation) Now() clock.Stamp { return s.now }

// StepClock puts the wall clock forward or back, with no time passing.
func (s *Simulation) StepClock(by time.Duration) { s.now.Unix += by.Milliseconds() }

// TrustClock says whether the wall clock counts as set from now on.
func (s *Simulation) TrustClock(trusted bool) { s.now.Unsynced = !trusted }

func (s *Simulation) runEndedJobs() {
	for len(s.ended) > 0 {
		s.inTurn(takeFirst(&s.ended))
	}
}

// Feed runs a message, stamped now.
func (s *Simulation) Feed(m *message.Message) {
	m.Stamp = s.now
	s.Process([]*message.Message{m})
	s.runEndedJobs()
}

// Advance moves the clock on to a time in Unix milliseconds, and runs each timer as it falls due.
func (s *Simulation) Advance(to int64) {
	for len(s.timers.heap) > 0 && s.timers.heap[0].due-s.now.Mono <= to-s.now.Unix {
		s.now = s.now.Shifted(max(0, s.timers.heap[0].due-s.now.Mono))
		s.inTurn((*worker).fireDue)
		s.runEndedJobs()
	}
	s.now = s.now.Shifted(max(0, to-s.now.Unix))
}

// Ask runs a request, and calls answer when the rules have answered it.
func (s *Simulation) Ask(r Request, answer func(message.Value, error)) {
	s.ask(r, FreshFor, answer)
	s.runEndedJobs()
}

// Close is a clean stop.
func (s *Simulation) Close() {
	s.closed = true
	for {
		s.inTurn(func(w *worker) { w.flush(func(*Node) bool { return true }) })
		s.runEndedJobs()
		if len(s.timers.heap) == 0 {
			break
		}
	}
	s.Engine.Close()
}
