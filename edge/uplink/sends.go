package uplink

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"tidegate/internal/link"
	"tidegate/internal/message"
)

// pendingSend is one Send that awaits its answer.
type pendingSend struct {
	Sent
	lane       message.Lane
	ackThrough uint64           // the lane is delivered up to this Seq once this Send and those before it are
	ackCount   int              // how many messages that adds to those before it
	lastSeq    uint64           // of its last message, which is beyond ackThrough if it has overtaken others
	only       *message.Message // if it has just one
	sentAt     time.Time        // when Send returned
	delivered  int64            // the window's count at that time
	probed     bool             // probes got through just before it

	returned bool // Send has returned, which may be after the answer
	answered bool
	obsolete bool // it follows a refused one, and will be sent again whatever its answer
	refusal  error
}

// laneState is one lane's part of a session.
type laneState struct {
	sends []*pendingSend // oldest first
	bytes int

	rewind   bool // start again from the last acknowledgement, once the obsolete Sends have been answered
	setAside int  // messages in a row that the server would never take
	refusing bool // one Send at a time, and not before retryAt
	retryAt  time.Time
	backoff  link.Backoff
}

// beginSend lists p before Send is called, since the answer may come before that returns.
func (s *session) beginSend(p *pendingSend) {
	s.sendsMu.Lock()
	defer s.sendsMu.Unlock()
	s.lanes[p.lane].sends = append(s.lanes[p.lane].sends, p)
	p.obsolete = s.lanes[p.lane].rewind
	s.awaitAnswer()
}

// sendReturned fills p in once Send has returned. It carried batch, and moved the cursor over passed.
func (s *session) sendReturned(p *pendingSend, batch, passed []*message.Message, sent Sent, err error) {
	s.sendsMu.Lock()
	defer s.sendsMu.Unlock()
	p.Sent = sent
	p.sentAt = time.Now()
	p.delivered = s.window.delivered
	p.returned = true
	p.ackThrough = passed[len(passed)-1].Seq
	p.ackCount = len(passed)
	p.lastSeq = batch[len(batch)-1].Seq
	if len(batch) == 1 {
		p.only = batch[0]
	}
	s.lanes[p.lane].bytes += sent.Bytes
	if err != nil {
		p.obsolete = true
		p.answered = false
	}
	s.advance(p.lane)
}

func (s *session) answer(p *pendingSend, refusal error) {
	s.sendsMu.Lock()
	defer s.sendsMu.Unlock()
	p.answered = true
	p.refusal = refusal
	s.answeredAt = time.Now()
	s.wasRefused = s.wasRefused || refusal != nil
	if r, ok := errors.AsType[*Refusal](refusal); ok && r.After > 0 {
		s.askedToWait = s.answeredAt.Add(r.After)
	}
	if p.sentAt.After(s.newestAnswered) {
		s.newestAnswered = p.sentAt
	}
	s.advance(p.lane)
}

// advance deals with the unbroken run of Sends that have been answered.
func (s *session) advance(lane message.Lane) {
	l := &s.lanes[lane]
	for len(l.sends) > 0 && l.sends[0].returned && l.sends[0].answered {
		p := l.sends[0]
		l.sends = slices.Delete(l.sends, 0, 1)
		l.bytes -= p.Bytes
		s.gotAnswer(s.answeredAt, s.inFlight() > 0)
		switch {
		case p.obsolete:
		case p.LeftOut:
			s.passOver(p)
		case p.refusal == nil:
			s.accept(p)
		case !permanent(p.refusal):
			s.refused(p.refusal)
			s.retry(l)
			l.pause()
		case p.only != nil:
			s.setAside(p, p.refusal.Error())
			l.setAside++
			if doubtful(p.refusal) {
				l.pause()
			}
			if l.refused() {
				s.refused(p.refusal)
			}
		default:
			s.diagnosis.halve(p)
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

func doubtful(err error) bool {
	refusal, ok := errors.AsType[*Refusal](err)
	return ok && refusal.Doubtful
}

// pause makes the lane wait, longer each time.
func (l *laneState) pause() {
	l.refusing = true
	l.retryAt = time.Now().Add(l.backoff.Next())
}

func (l *laneState) resume() {
	l.setAside = 0
	if l.refusing {
		l.refusing = false
		l.backoff.Reset()
	}
}

// resumeEmptied ends the refusal of lanes whose messages were all set aside, since none is left to show its end.
func (s *session) resumeEmptied() {
	for _, lane := range message.BufferLanes {
		l := &s.lanes[lane]
		if l.setAside == 0 || l.rewind || len(l.sends) > 0 {
			continue
		}
		if _, pending := s.cursor.Pending(lane); !pending {
			l.resume()
		}
	}
}

func (s *session) accept(p *pendingSend) {
	s.cursor.Ack(p.lane, p.ackThrough)
	s.window.acknowledge(p.Bytes, p.delivered, s.answeredAt.Sub(p.sentAt))
	s.diagnosis.largestAccepted = max(s.diagnosis.largestAccepted, p.Bytes)
	s.diagnosis.delivered(p.lane, p.ackThrough)
	s.acks++
	wasRefused := s.anyRefusing()
	s.lanes[p.lane].resume()
	s.resumeEmptied()
	if wasRefused && !s.anyRefusing() {
		s.refusalsEnded()
	}
	s.acknowledged(p.ackCount, s.answeredAt)
}

// passOver moves the cursor over messages that were left out, which shows nothing of the server or the link.
func (s *session) passOver(p *pendingSend) {
	s.cursor.Ack(p.lane, p.ackThrough)
	s.diagnosis.delivered(p.lane, p.ackThrough)
	// Once the server has taken something, keeping up with the buffer is all that can be asked of the uplink.
	if s.acks > 0 && !s.anyRefusing() {
		s.acknowledged(p.ackCount, s.answeredAt)
	}
}

func (s *session) anyRefusing() bool {
	return slices.ContainsFunc(s.lanes[:], laneState.refused)
}

// refused reports whether the server is taking nothing of the lane.
func (l laneState) refused() bool { return l.refusing || l.setAside >= streak }

// retry has the lane sent again from its cursor.
func (s *session) retry(l *laneState) {
	l.rewind = true
	for _, p := range l.sends {
		p.obsolete = true
	}
}

func (s *session) setAside(p *pendingSend, reason string) {
	s.cursor.SetAside(p.only, reason)
	s.cursor.Ack(p.lane, p.ackThrough)
	s.diagnosis.foundBadMessage(p)
}

// probeFailed takes a failure that shows that the suspect is not the cause. It returns what ends the connection.
func (s *session) probeFailed(lane message.Lane, err error) error {
	s.sendsMu.Lock()
	defer s.sendsMu.Unlock()
	s.sendCount++
	s.mayBeOurData = true
	s.diagnosis.suspectHangUps = 0
	if _, ok := errors.AsType[*Refusal](err); ok {
		s.diagnosis.suspect = nil
		return nil
	}
	return fmt.Errorf("%w; even an empty message of the %s lane does not get through, "+
		"so check the link and the server's access rules", err, lane)
}

// allDelivered reports whether everything has been delivered, and has the next answer wake the sender.
func (s *session) allDelivered() bool {
	s.sendsMu.Lock()
	defer s.sendsMu.Unlock()
	s.blocked = true
	return !slices.ContainsFunc(message.BufferLanes[:], func(lane message.Lane) bool {
		_, pending := s.cursor.Pending(lane)
		return pending || len(s.lanes[lane].sends) > 0 || s.lanes[lane].rewind
	})
}

// overdue reports whether an answer is missing. A link that is slow but moves gets as long as it needs.
func (s *session) overdue() bool {
	s.sendsMu.Lock()
	defer s.sendsMu.Unlock()
	for i := range s.lanes {
		sends := s.lanes[i].sends
		if len(sends) == 0 || !sends[0].returned {
			continue
		}
		since := sends[0].sentAt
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
		count += len(s.lanes[i].sends)
	}
	return count
}

// diagnoseEnd learns from what was in flight when the connection ended. Answers that come later are ignored.
func (s *session) diagnoseEnd() {
	s.sendsMu.Lock()
	defer s.sendsMu.Unlock()
	var unanswered []*pendingSend
	for i := range s.lanes {
		for _, p := range s.lanes[i].sends {
			if !p.answered {
				unanswered = append(unanswered, p)
			} else if permanent(p.refusal) {
				s.diagnosis.isolate(p)
			}
		}
		s.lanes[i].sends = nil
	}
	s.mayBeOurData = s.mayBeOurData || s.wasRefused
	if len(unanswered) > 0 && s.conn.Limits().SizeKnown {
		s.mayBeOurData = s.mayBeOurData || s.acks == 0
		return
	}
	if !s.hungUp || s.wasRefused || len(unanswered) == 0 {
		s.diagnosis.suspectHangUps = 0
		return
	}
	mayBeCause, bad := s.diagnosis.hungUp(unanswered, s.acks > 0)
	s.mayBeOurData = mayBeCause
	if bad != nil {
		s.setAside(bad, "the server hangs up on this message and takes others")
	}
}
