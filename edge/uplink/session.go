package uplink

import (
	"context"
	"errors"
	"sync"
	"time"

	"tidegate/internal/link"
	"tidegate/internal/message"
)

const (
	ackTimeout = 30 * time.Second
	stopGrace  = time.Second
	// clockGrace is how long a backlog from before the clock was set waits for
	// that once there is a link, since the link usually brings the time.
	clockGrace = 30 * time.Second
	// budgetCheck is how often a lane that the data budget holds is looked at.
	budgetCheck = time.Second
)

var errNoAck = errors.New("the server has stopped acknowledging")

// session delivers over one connection.
type session struct {
	*Delivery
	conn  Conn
	ctx   context.Context
	fail  context.CancelCauseFunc
	room  chan struct{} // receives when a blocked sender may go on
	began time.Time

	// Only the sender's goroutine uses these.
	stopping     bool
	linger       linger
	sorters      [len(message.BufferLanes)]sorter
	clockUntil   time.Time
	hasBacklog   bool // normal messages have had to wait, and have not all gone since
	sendCount    int
	hungUp       bool // the server or the link ended it
	mayBeOurData bool // what was sent may be why it ended

	sendsMu        sync.Mutex // also guards Delivery.diagnosis
	lanes          [len(message.BufferLanes)]laneState
	window         window
	blocked        bool
	acks           int
	answeredAt     time.Time
	newestAnswered time.Time // when the latest Send to be answered had left
	wasRefused     bool
	askedToWait    time.Time // until when, by a Refusal
}

// linger gathers normal messages into large batches.
type linger struct {
	due     time.Time // of the next flush
	through uint64    // the flush under way ends here
	sent    uint64
}

func newSession(d *Delivery, conn Conn) *session {
	s := &session{
		Delivery: d,
		conn:     conn,
		room:     make(chan struct{}, 1),
		began:    time.Now(),
		window:   window{bytes: firstWindow},
	}
	s.ctx, s.fail = context.WithCancelCause(context.Background())
	for _, lane := range message.BufferLanes {
		d.cursor.Rewind(lane)
		s.lanes[lane].backoff = link.Backoff{Min: time.Second, Max: maxWaitRefused}
	}
	s.linger.through, s.hasBacklog = d.cursor.Pending(message.Normal)
	if !d.awaitedTime && time.Since(d.began) > clockGrace {
		s.clockUntil = time.Now().Add(clockGrace)
	}
	d.awaitedTime = true
	return s
}

func (s *session) run(stop context.Context) error {
	var watcher sync.WaitGroup
	watcher.Go(func() { s.watch(stop) })
	if err := s.sendStanding(); err != nil {
		s.hangUp(err)
	}
	timer := time.NewTimer(time.Hour)
	timer.Stop()
	stopping := stop.Done()
	for s.ctx.Err() == nil {
		sent, wake, err := s.sendNext()
		if err != nil {
			s.hangUp(err)
		}
		if sent || err != nil {
			continue
		}
		if s.stopping && s.allDelivered() {
			s.fail(stop.Err())
		}
		if !wake.IsZero() {
			timer.Reset(time.Until(wake))
		}
		select {
		case <-s.cursor.Ready():
		case <-s.room:
		case <-timer.C:
		case <-stopping:
			stopping = nil
			s.stopping = true
		case <-s.ctx.Done():
		}
	}
	watcher.Wait()
	s.catchingUp.Store(false)
	err := context.Cause(s.ctx)
	if ended, ok := errors.AsType[hangUp](err); ok {
		s.hungUp = true
		err = ended.error
	}
	s.diagnoseEnd()
	s.standing.connectionEnded(s.hungUp)
	return err
}

// hangUp is the end of a connection that was not our choice.
type hangUp struct{ error }

func (s *session) hangUp(err error) { s.fail(hangUp{err}) }

// watch ends the session when the connection does or goes quiet, and closes it.
func (s *session) watch(stop context.Context) {
	defer s.conn.Close()
	ticker := time.NewTicker(ackTimeout / 4)
	defer ticker.Stop()
	var grace <-chan time.Time
	stopping := stop.Done()
	for {
		select {
		case <-s.ctx.Done():
			return
		case <-s.conn.Done():
			s.hangUp(s.conn.Err())
			return
		case <-stopping:
			stopping = nil
			grace = time.After(stopGrace)
		case <-grace:
			s.fail(stop.Err())
		case <-ticker.C:
			if s.overdue() {
				s.fail(errNoAck)
			}
		}
	}
}

// sendNext sends one batch, high lane first, if one may go. Otherwise wake, if set, is when to try again.
func (s *session) sendNext() (sent bool, wake time.Time, _ error) {
	limits := s.conn.Limits()
	now := time.Now()
	if now.Before(s.nextSend) {
		return false, s.nextSend, nil
	}
	for _, lane := range message.BufferLanes {
		newest, pending := s.cursor.Pending(lane)
		overBudget := pending && s.env.Holds != nil && s.env.Holds(lane)
		if lane == message.Normal {
			s.hasBacklog = pending && (s.hasBacklog || overBudget)
			s.catchingUp.Store(s.hasBacklog && !overBudget)
		}
		allowed, until := s.allowance(lane, limits, pending)
		if overBudget {
			until = now.Add(budgetCheck)
		}
		if pending && lane == message.Normal && until.IsZero() {
			until = s.held(limits, newest, now)
		}
		if until.After(now) && (wake.IsZero() || until.Before(wake)) {
			wake = until
		}
		if allowed.bytes == 0 || until.After(now) {
			continue
		}
		peek := s.cursor.Peek
		if limits.Linger > 0 {
			peek = s.cursor.Gather
		}
		batch, err := peek(lane)
		if err != nil {
			s.fail(err)
			return false, wake, err
		}
		if len(batch) > 0 {
			return true, wake, s.send(batch, allowed, limits)
		}
		if _, pending := s.cursor.Pending(lane); pending {
			return true, wake, nil // it passed over messages for other uplinks
		}
		if lane == message.Normal {
			s.linger = linger{through: s.linger.through, sent: newest}
		}
	}
	return false, wake, nil
}

// held returns the time until which pending normal messages wait, if they do.
func (s *session) held(limits Limits, newest uint64, now time.Time) (until time.Time) {
	if s.stopping {
		return time.Time{}
	}
	if now.Before(s.clockUntil) && s.now().Unsynced {
		return now.Add(time.Second)
	}
	l := &s.linger
	if limits.Linger == 0 || l.sent < l.through {
		return time.Time{}
	}
	if l.due.IsZero() {
		l.due = now.Add(limits.Linger)
	}
	if now.Before(l.due) {
		return l.due
	}
	l.through = newest
	l.due = now.Add(limits.Linger)
	return time.Time{}
}

// send sends the first message of view, and those that can go with it.
func (s *session) send(view []*message.Message, allowed allowance, limits Limits) error {
	pending := &pendingSend{lane: view[0].Lane}
	batch := view
	sorter := &s.sorters[pending.lane]
	if limits.Separate {
		batch = sorter.pick(view, !allowed.oneAtATime)
	}
	if allowed.messages > 0 {
		batch = batch[:min(len(batch), allowed.messages)]
	}
	if p, ok := s.conn.(Prober); ok && allowed.suspect != nil && allowed.suspect.lastSeq == batch[0].Seq {
		if err := probe(s.ctx, p, batch[0], allowed.suspect.Bytes, allowed.largestAccepted); err != nil {
			return s.probeFailed(pending.lane, err)
		}
		batch = batch[:1]
		pending.probed = true
	}
	s.beginSend(pending)
	began := time.Now()
	s.sending.Store(true)
	sent, err := s.sendTaken(batch, allowed.bytes, func(err error) { s.answer(pending, err) })
	s.sending.Store(false)
	s.sendCount++
	if err != nil && sent.Messages == 0 {
		// The connection broke under the batch, whose extent is then not known.
		s.sendReturned(pending, batch, batch[:1], Sent{Messages: len(batch), Bytes: allowed.bytes}, err)
		return err
	}
	batch = batch[:sent.Messages]
	passed := batch
	if limits.Separate {
		passed = view[:sorter.pass(view, batch[len(batch)-1])]
	}
	s.cursor.Advance(pending.lane, len(passed))
	s.sendReturned(pending, batch, passed, sent, err)
	s.pace(began, sent, limits)
	if pending.lane == message.Normal && limits.Linger > 0 {
		s.linger.sent = max(s.linger.sent, passed[len(passed)-1].Seq)
		if _, more := s.cursor.Pending(pending.lane); !more {
			s.linger.due = time.Time{}
		}
	}
	return err
}

// pace sets when the rate limits allow the next Send.
func (s *session) pace(began time.Time, sent Sent, limits Limits) {
	var seconds float64
	if limits.SendRate > 0 {
		seconds = 1 / limits.SendRate
	}
	if limits.ByteRate > 0 {
		seconds = max(seconds, float64(sent.Bytes)/limits.ByteRate)
	}
	s.nextSend = began.Add(time.Duration(seconds * float64(time.Second)))
}
