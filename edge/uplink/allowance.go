package uplink

import (
	"time"

	"tidegate/internal/message"
)

// allowance is what the next Send of a lane may hold.
type allowance struct {
	bytes      int // 0 if nothing may go
	messages   int // 0 for any number
	oneAtATime bool

	// These size the probes, if the Send begins with the suspect.
	suspect         *pendingSend
	largestAccepted int
}

// allowance works out what a lane may send now. If the server has refused the lane, until is when to try again.
func (s *session) allowance(lane message.Lane, limits Limits, pending bool) (a allowance, until time.Time) {
	s.sendsMu.Lock()
	defer s.sendsMu.Unlock()
	l := &s.lanes[lane]
	diagnosis := &s.diagnosis
	if l.rewind && len(l.sends) == 0 {
		s.cursor.Rewind(lane)
		l.rewind = false
		s.sorters[lane] = sorter{}
		s.linger.sent = 0
		_, pending = s.cursor.Pending(lane)
	}
	if !pending {
		if len(l.sends) == 0 {
			// The cap may have taken the messages that were being isolated.
			diagnosis.delivered(lane, diagnosis.isolateThrough[lane])
		}
		return a, until
	}
	if time.Now().Before(s.askedToWait) {
		return a, s.askedToWait
	}
	if l.refusing && time.Now().Before(l.retryAt) {
		return a, l.retryAt
	}
	bytes := diagnosis.limit(max(1, min(limits.Bytes, s.window.bytes/3)))
	if limits.Fill {
		bytes = diagnosis.limit(limits.Bytes)
	}
	if limits.ByteRate > 0 {
		bytes = max(1, min(bytes, int(min(limits.ByteRate/4, maxWindow))))
	}
	// Near the data budget Sends get smaller. A quarter leaves room for one in flight, and for headers and echoes.
	share := s.env.SpareBytes(lane) / 4
	bytes = max(1, min(bytes, share))
	laneMustWait := len(l.sends) > 0 && (l.rewind || l.refusing || l.bytes >= share)
	if laneMustWait || !s.hasRoom(lane, bytes, limits) {
		s.blocked = true
		return a, until
	}
	a = allowance{bytes: bytes, largestAccepted: diagnosis.largestAccepted, oneAtATime: diagnosis.isolating() || l.refusing}
	if diagnosis.isolateThrough[lane] != 0 {
		a.messages = diagnosis.maxMessages
	}
	if diagnosis.suspect != nil && diagnosis.suspect.lane == lane {
		a.suspect = diagnosis.suspect
	}
	return a, until
}

// hasRoom reports whether a Send of that size fits beside those that await an answer.
// A lane's bytes count only with those of the lanes that go before it, and it leaves a place free for each of those.
func (s *session) hasRoom(lane message.Lane, bytes int, limits Limits) bool {
	count := s.inFlight()
	if count == 0 {
		return true
	}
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
	if s.diagnosis.isolating() || count >= places {
		return false
	}
	return load == 0 || load+bytes <= s.window.bytes
}
