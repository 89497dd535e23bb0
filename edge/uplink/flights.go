package uplink

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"tidegate/internal/link"
	"tidegate/internal/message"
)

// flight is one Send that awaits its answer.
type flight struct {
	Sent
	lane      message.Lane
	last      uint64           // the lane is delivered up to here by this flight and those before it
	passes    int              // messages between their last and this
	reach     uint64           // its last message, which is beyond last if it has overtaken others
	only      *message.Message // if it has just one
	at        time.Time        // when Send returned
	delivered int64            // by the window, at that time
	probed    bool

	sent, answered bool
	void           bool // it follows a refused one, and will be sent again
	refusal        error
}

// laneState is one lane's part of a session.
type laneState struct {
	flights []*flight // oldest first
	bytes   int
	sorter  sorter // the sender's own

	rewind   bool // once the void flights have been answered
	refusing bool // one Send at a time, and not before retryAt
	retryAt  time.Time
	backoff  link.Backoff
}

// allowance is what the next Send of a lane may hold.
type allowance struct {
	bytes    int // 0 if nothing may go
	messages int // 0 for any number
	suspect  *flight
	proven   int
	careful  bool
}

// allowance also returns when a lane that the server refuses may be tried again.
func (s *session) allowance(lane message.Lane, limits Limits, pending bool) (a allowance, until time.Time) {
	s.flightMu.Lock()
	defer s.flightMu.Unlock()
	l := &s.lanes[lane]
	t := &s.trouble
	if l.rewind && len(l.flights) == 0 {
		s.cursor.Rewind(lane)
		l.rewind = false
		l.sorter = sorter{}
		s.linger.sent = 0
		_, pending = s.cursor.Pending(lane)
	}
	if !pending {
		if len(l.flights) == 0 {
			t.passed(lane, t.through[lane]) // the cap may have taken what was being watched
		}
		return a, until
	}
	if l.refusing && time.Now().Before(l.retryAt) {
		return a, l.retryAt
	}
	bytes := t.limit(max(1, min(limits.Bytes, s.window.bytes/3)))
	if limits.ByteRate > 0 {
		bytes = max(1, min(bytes, int(min(limits.ByteRate/4, maxWindow))))
	}
	// A lane's window counts only the lanes that go before it, and each of those has a place that it cannot take.
	count := s.inFlight()
	load := 0
	places := limits.InFlight
	for _, other := range message.BufferLanes {
		if other >= lane {
			load += s.lanes[other].bytes
		}
		if other > lane {
			places--
		}
	}
	if count > 0 && (t.careful() || count >= places || load > 0 && load+bytes > s.window.bytes) || len(l.flights) > 0 && (l.rewind || l.refusing) {
		s.blocked = true
		return a, until
	}
	a = allowance{bytes: bytes, proven: t.proven, careful: t.careful() || l.refusing}
	if t.through[lane] != 0 {
		a.messages = t.messages
	}
	if t.suspect != nil && t.suspect.lane == lane {
		a.suspect = t.suspect
	}
	return a, until
}

func (s *session) launch(f *flight) {
	s.flightMu.Lock()
	defer s.flightMu.Unlock()
	s.lanes[f.lane].flights = append(s.lanes[f.lane].flights, f)
	f.void = s.lanes[f.lane].rewind
	s.awaitAnswer()
}

// launched fills f in once Send has returned. It carried batch, and moved the cursor over passed.
func (s *session) launched(f *flight, batch, passed []*message.Message, sent Sent, err error) {
	s.flightMu.Lock()
	defer s.flightMu.Unlock()
	f.Sent = sent
	f.at = time.Now()
	f.delivered = s.window.delivered
	f.sent = true
	f.last = passed[len(passed)-1].Seq
	f.passes = len(passed)
	f.reach = batch[len(batch)-1].Seq
	if len(batch) == 1 {
		f.only = batch[0]
	}
	s.lanes[f.lane].bytes += sent.Bytes
	if err != nil {
		f.void = true
		f.answered = false
	}
	s.advance(f.lane)
}

func (s *session) answer(f *flight, refusal error) {
	s.flightMu.Lock()
	defer s.flightMu.Unlock()
	f.answered = true
	f.refusal = refusal
	s.answeredAt = time.Now()
	s.wasRefused = s.wasRefused || refusal != nil
	if f.at.After(s.newestAnswered) {
		s.newestAnswered = f.at
	}
	s.advance(f.lane)
}

// advance deals with the unbroken run of flights that have been answered.
func (s *session) advance(lane message.Lane) {
	l := &s.lanes[lane]
	for len(l.flights) > 0 && l.flights[0].sent && l.flights[0].answered {
		f := l.flights[0]
		l.flights = slices.Delete(l.flights, 0, 1)
		l.bytes = l.bytes - f.Bytes
		s.gotAnswer(s.answeredAt, s.inFlight() > 0)
		switch {
		case f.void:
		case f.refusal == nil:
			s.accept(f)
		case !permanent(f.refusal):
			s.refused(f.refusal)
			s.retry(l)
			l.refusing, l.retryAt = true, time.Now().Add(l.backoff.Next())
		case f.only != nil:
			s.setAside(f, f.refusal.Error())
		default:
			s.trouble.halve(f)
			s.retry(l)
		}
		if s.blocked || l.rewind {
			s.blocked = false
			select {
			case s.room <- struct{}{}:
			default:
			}
		}
	}
}

func permanent(err error) bool {
	refusal, ok := errors.AsType[*Refusal](err)
	return ok && refusal.Permanent
}

func (s *session) accept(f *flight) {
	l := &s.lanes[f.lane]
	s.cursor.Ack(f.lane, f.last)
	s.window.acknowledge(f.Bytes, f.delivered, s.answeredAt.Sub(f.at))
	s.trouble.proven = max(s.trouble.proven, f.Bytes)
	s.trouble.passed(f.lane, f.last)
	s.acks++
	if l.refusing {
		l.refusing = false
		l.backoff.Reset()
		if !slices.ContainsFunc(s.lanes[:], func(other laneState) bool { return other.refusing }) {
			s.relented()
		}
	}
	s.acknowledged(f.passes, s.answeredAt)
}

// retry has the lane sent again from its cursor.
func (s *session) retry(l *laneState) {
	l.rewind = true
	for _, f := range l.flights {
		f.void = true
	}
}

func (s *session) setAside(f *flight, reason string) {
	s.cursor.SetAside(f.only, reason)
	s.cursor.Ack(f.lane, f.last)
	s.trouble.blame(f)
}

// probeFailed clears the suspect, since the trouble is not its own. It returns what ends the connection.
func (s *session) probeFailed(lane message.Lane, err error) error {
	s.flightMu.Lock()
	defer s.flightMu.Unlock()
	s.sends++
	s.suspicious = true
	s.trouble.evidence = 0
	if _, ok := errors.AsType[*Refusal](err); ok {
		s.trouble.suspect = nil
		return nil
	}
	return fmt.Errorf("%w; even an empty message of the %s lane does not get through, so check the link and the server's access rules", err, lane)
}

// settled reports whether everything has been delivered, and otherwise asks for word of the next answer.
func (s *session) settled() bool {
	s.flightMu.Lock()
	defer s.flightMu.Unlock()
	s.blocked = true
	return !slices.ContainsFunc(message.BufferLanes[:], func(lane message.Lane) bool {
		_, pending := s.cursor.Pending(lane)
		return pending || len(s.lanes[lane].flights) > 0 || s.lanes[lane].rewind
	})
}

// overdue reports whether an answer is missing. A link that is slow but moves gets as long as it needs.
func (s *session) overdue() bool {
	s.flightMu.Lock()
	defer s.flightMu.Unlock()
	for i := range s.lanes {
		flights := s.lanes[i].flights
		if len(flights) == 0 || !flights[0].sent {
			continue
		}
		since := flights[0].at
		if s.newestAnswered.After(since) && time.Since(since) > 4*ackTimeout {
			return true // the server has passed over this one
		}
		if s.answeredAt.After(since) {
			since = s.answeredAt
		}
		if s.conn.Progress().Overdue(since, ackTimeout) {
			return true
		}
	}
	return false
}

// inFlight is how many Sends await an answer.
func (s *session) inFlight() (count int) {
	for i := range s.lanes {
		count += len(s.lanes[i].flights)
	}
	return count
}

// review learns from what was in flight when the connection ended. Answers that come later are ignored.
func (s *session) review() {
	s.flightMu.Lock()
	defer s.flightMu.Unlock()
	var unanswered []*flight
	for i := range s.lanes {
		for _, f := range s.lanes[i].flights {
			if !f.answered {
				unanswered = append(unanswered, f)
			} else if permanent(f.refusal) {
				s.trouble.watch(f)
			}
		}
		s.lanes[i].flights = nil
	}
	s.suspicious = s.suspicious || s.wasRefused
	if !s.hungUp || s.wasRefused || len(unanswered) == 0 {
		s.trouble.evidence = 0
		return
	}
	var guilty *flight
	s.suspicious, guilty = s.trouble.hungUp(unanswered, s.acks > 0)
	if guilty != nil {
		s.setAside(guilty, "the server hangs up on this message and takes others")
	}
}
