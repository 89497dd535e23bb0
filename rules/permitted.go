package rules

import (
	"errors"
	"time"
)

// permitRetry is the time between tries of a write that a permissive has refused.
const permitRetry = time.Second

type notPermitted struct{ error }

func (e notPermitted) Unwrap() error { return e.error }

// NotPermitted marks an error of Host.Write as the refusal of a permissive. Nothing was sent, and a later try may work.
func NotPermitted(err error) error { return notPermitted{err} }

func isNotPermitted(err error) bool {
	_, ok := errors.AsType[notPermitted](err)
	return ok
}

// awaitPermit keeps trying an order that a permissive has refused: for its Wait, or else until its source sends
// the next message. An order with no Wait is not tried again if its node links `failure`, since that chain deals with it.
func (w *worker) awaitPermit(line *pointLine, o *queuedOrder) {
	msg := o.msg
	if o.renewal != nil || msg.request != nil || msg.Schema.Type == RequestType || line.standing != nil {
		return
	}
	if o.Wait == 0 && msg.node.Links(Failure) {
		return
	}
	s := w.newStandingOrder(o)
	s.period = permitRetry
	s.once = true
	if o.Wait != 0 {
		s.until = msg.FreshFrom + o.Wait.Milliseconds()
		s.reading = 0
		if _, active := w.alarms.get(s.source.name, s.alarm); !active {
			s.alarm = "" // the message tells that it has cleared
		}
	}
	line.standing = s
	w.renewAt(line, s.node, w.now.Mono+permitRetry.Milliseconds())
}
