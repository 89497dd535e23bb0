package rules

import (
	"time"

	"tidegate/internal/message"
)

// standingOrder is a write that is repeated: one with `renew`, or one that waits for a permissive. It stands only
// while the message that caused it is the latest from its source, so it ends when that source falls silent.
type standingOrder struct {
	node   *Node
	source *DeviceState
	order  Order
	period time.Duration
	once   bool   // it waits for a permissive, and ends with the first try that gets past that
	until  int64  // when the source's next message is overdue
	alarm  string // the type of the alarm that sent the message, if any
	// reading is when the message was read, if the next reading of source takes its place, and otherwise 0.
	reading int64
}

// setRenewal makes o the line's standing order if it is to be renewed, and ends the one before in any case.
func (w *worker) setRenewal(line *pointLine, o *queuedOrder) {
	msg := o.msg
	line.standing = nil
	if o.Renew == 0 || msg.Schema.Type == RequestType {
		return
	}
	line.standing = w.newStandingOrder(o)
	w.renewAt(line, msg.node, max(line.renewed+o.Renew.Milliseconds(), w.now.Mono+1))
}

// newStandingOrder returns o as an order that stands until the next message of its source is due.
func (w *worker) newStandingOrder(o *queuedOrder) *standingOrder {
	msg := o.msg
	s := &standingOrder{
		period: o.Renew,
		node:   msg.node,
		source: msg.device,
		order:  o.Order,
		alarm:  msg.metadata["alarm"],
		until:  msg.FreshFrom + msg.NextIn,
	}
	if msg.NextIn == 0 {
		declared, _ := w.running.Load().Device(msg.device.name)
		s.until = msg.FreshFrom + declared.Poll.Milliseconds()*3/2
		s.reading = msg.ReceivedAt
	}
	return s
}

// stillWanted reports whether the rule, the reading and any alarm that caused the order all still stand.
func (s *standingOrder) stillWanted(w *worker) bool {
	if s.node.retired || s.source.gone || w.now.Mono > s.until {
		return false
	}
	if s.reading != 0 && max(s.source.polledAt, s.source.lastOffline) > s.reading {
		return false
	}
	_, active := w.alarms.get(s.source.name, s.alarm)
	return s.alarm == "" || active
}

// renewAt has the line's standing order looked at by a time. Only the timer that was set last counts.
func (w *worker) renewAt(line *pointLine, node *Node, due int64) {
	if line.renewer == node && line.renewDue <= due {
		return
	}
	line.renewer = node
	line.renewDue = due
	w.at(due, node, func(early bool) {
		if line.renewer != node || line.renewDue != due {
			return
		}
		line.renewer = nil
		if s := line.standing; !early && s != nil && s.stillWanted(w) {
			w.renew(line, s)
		}
	})
}

// renew repeats a standing order if that is due, and sets the timer for the next time.
func (w *worker) renew(line *pointLine, s *standingOrder) {
	period := s.period.Milliseconds()
	if last := max(line.renewed, line.tried); w.now.Mono < last+period {
		w.renewAt(line, s.node, last+period)
		return
	}
	w.renewAt(line, s.node, w.now.Mono+period)
	if len(line.waiting) > 0 {
		return
	}
	empty := &message.Message{Schema: message.NewSchema(message.Telemetry), Device: s.source.name, Stamp: w.now}
	msg := w.newMessage(s.node, s.source, empty)
	msg.Side = true
	o := &queuedOrder{Order: s.order, msg: msg, deadline: w.now.Mono + s.order.Timeout.Milliseconds(), renewal: s}
	if out, skipped := w.skipWrite(line, o); skipped {
		w.endOrder(o, out)
		return
	}
	w.enqueue(line, o)
}

// endOrder lets an order's message go on. A renewal is no message of the chain, and ends here.
func (w *worker) endOrder(o *queuedOrder, out Outcome) {
	if o.renewal == nil {
		w.continueLater(o.msg, out)
		return
	}
	stillWaiting := o.renewal.once && isNotPermitted(out.err)
	line := w.points[o.key()]
	if o.renewal.once && !stillWaiting && line != nil && line.standing == o.renewal {
		line.standing = nil
	}
	if out.err != nil && !stillWaiting {
		w.countFailure(o.msg.node, o.msg.Device, out.err)
	}
	w.finish(o.msg)
}
