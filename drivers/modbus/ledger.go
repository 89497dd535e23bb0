package modbus

import (
	"errors"
	"slices"
	"time"

	"tidegate/drivers/modbus/wire"
)

// A reply is waited for, so that it is not taken for another, for this many
// timeouts and at least this long.
const (
	owedTimeouts = 10
	minOwed      = 10 * time.Second
)

// ledger makes up for the transaction id that RTU and ASCII lack. It lists the
// requests whose replies may still come. A unit answers in order, so a reply
// answers the oldest request that it fits, and shows that those before it will
// never be answered. No request is sent while a confusable one is owed.
type ledger struct {
	owed  []owedReply
	delay map[uint8]time.Duration // how long each unit last took to answer
	odd   map[uint8]*oddReply     // of each unit that has given no valid reply since
	echo  echoState
	stray []byte // the first of the bytes that made no sense since the last request
}

// owedReply is a request that has been sent and not answered.
type owedReply struct {
	request
	sent, expires time.Time
}

// echoState is whether what is sent comes back.
type echoState uint8

const (
	echoUnknown echoState = iota
	echoAbsent
	echoPresent // never revised while the link is open, since noise can hide an echo
)

func (l *ledger) owe(r *request, sent time.Time, timeout time.Duration) {
	expires := sent.Add(max(owedTimeouts*timeout, minOwed))
	l.owed = append(l.owed, owedReply{request: *r, sent: sent, expires: expires})
}

// owes reports whether a reply that could pass for r's may still come.
func (l *ledger) owes(r *request) bool {
	now := time.Now()
	l.owed = slices.DeleteFunc(l.owed, func(d owedReply) bool { return now.After(d.expires) })
	return slices.ContainsFunc(l.owed, func(d owedReply) bool { return d.confusable(r) })
}

func (l *ledger) owesUnit(unit uint8) bool {
	return slices.ContainsFunc(l.owed, func(d owedReply) bool { return d.unit == unit })
}

// awaited returns the latest request whose reply is owed and may begin as b does, or nil.
func (l *ledger) awaited(b []byte) *request {
	for i := range slices.Backward(l.owed) {
		if l.owed[i].mayBegin(b) {
			return &l.owed[i].request
		}
	}
	return nil
}

// noteDelay records how long a reply took, unless a converter made it up.
func (l *ledger) noteDelay(body []byte, delay time.Duration) {
	if _, err := payload(body); errors.Is(err, wire.NoPath) || errors.Is(err, wire.NoTarget) {
		return
	}
	if l.delay == nil {
		l.delay = map[uint8]time.Duration{}
	}
	l.delay[body[0]] = delay
}

// recordReply strikes off the request that a reply answers, and reports whether there was one.
// A copy of a mirrored write may be its echo, so it counts only if the caller has confirmed it.
func (l *ledger) recordReply(body []byte, confirmed bool) bool {
	answered := slices.IndexFunc(l.owed, func(d owedReply) bool { return d.answeredBy(body) })
	if answered < 0 {
		return false
	}
	if l.owed[answered].mirrored() && !confirmed {
		return true
	}
	l.noteDelay(body, time.Since(l.owed[answered].sent))
	kept := l.owed[:0]
	for i, d := range l.owed {
		if d.unit == body[0] {
			if i <= answered {
				continue
			}
			// The unit is working through a backlog, and may yet come to this one.
			if soonest := time.Now().Add(minOwed); d.expires.Before(soonest) {
				d.expires = soonest
			}
		}
		kept = append(kept, d)
	}
	l.owed = kept
	return true
}
