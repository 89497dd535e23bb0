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

// awaitPermit has an order that a permissive has refused tried again, for as long as its message is the latest of its
// source, or for its Wait. With no Wait, a chain that takes the failure up has decided what happens next.
func (w *worker) awaitPermit(line *pointLine, o *queuedOrder) {
	msg := o.msg
	if o.renewal != nil || msg.request != nil || msg.Schema.Type == RequestType || line.renewing != nil {
		return
	}
	if o.Wait == 0 && msg.node.Links(Failure) {
		return
	}
	s := w.standingOrder(o)
	s.period = permitRetry
	s.once = true
	if o.Wait != 0 {
		s.until = msg.FreshFrom + o.Wait.Milliseconds()
		s.reading = 0
		if _, active := w.alarms.get(s.source.name, s.alarm); !active {
			s.alarm = "" // the message tells that it has cleared
		}
	}
	line.renewing = s
	w.renewAt(line, s.node, w.now.Mono+permitRetry.Milliseconds())
}
