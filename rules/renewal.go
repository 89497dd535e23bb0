package rules

import (
	"time"

	"tidegate/internal/message"
)

// standingOrder is a write with `renew`, which is repeated for as long as the message
// behind it is the latest word of its source. A command therefore lapses when its source dies.
type standingOrder struct {
	node   *instance
	source *device
	key    pointKey
	value  message.Value
	until  int64  // when the source's next message is overdue
	alarm  string // the type of the alarm that sent the message, if any
	// reading is when the message was read, if the next reading of source takes its place, and otherwise 0.
	reading int64
}

// stand makes o the line's standing order if it is to be renewed, and ends the one before in any case.
func (w *worker) stand(line *pointLine, o *order) {
	f := o.flight
	line.standing = nil
	if o.Renew == 0 || f.Schema.Type == rpcType {
		return
	}
	s := &standingOrder{node: f.node, source: f.device, key: o.key, value: o.value, alarm: f.metadata["alarm"], until: f.born + f.repeats}
	if f.repeats == 0 {
		declared, _ := w.running.Load().Device(f.device.name)
		s.until = f.born + declared.Poll.Milliseconds()*3/2
		s.reading = f.received
	}
	line.standing = s
	w.renewAt(line, s.node, max(line.renewed+o.Renew.Milliseconds(), w.now.Mono+1))
}

// holds reports whether the order is still wanted.
func (s *standingOrder) holds(w *worker) bool {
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
func (w *worker) renewAt(line *pointLine, in *instance, due int64) {
	if line.renewer == in && line.renewDue <= due {
		return
	}
	line.renewer = in
	line.renewDue = due
	w.at(due, in, func(w *worker, early bool) {
		if line.renewer != in || line.renewDue != due {
			return
		}
		line.renewer = nil
		if s := line.standing; !early && s != nil && s.holds(w) {
			w.renew(line, s)
		}
	})
}

// renew repeats a standing order if that is due, and sets the timer for the next time.
func (w *worker) renew(line *pointLine, s *standingOrder) {
	n := s.node.step.(*writeNode)
	period := n.Renew.Milliseconds()
	if last := max(line.renewed, line.tried); w.now.Mono < last+period {
		w.renewAt(line, s.node, last+period)
		return
	}
	w.renewAt(line, s.node, w.now.Mono+period)
	if len(line.waiting) > 0 {
		return
	}
	f := w.silence(s.node, s.source)
	f.side = true
	o := &order{writeNode: n, flight: f, key: s.key, value: s.value, deadline: w.now.Mono + n.Timeout.Milliseconds(), renewal: true}
	if out, settled := w.settle(line, o); settled {
		w.conclude(o, out)
		return
	}
	w.enqueue(line, o)
}

// conclude lets an order's message go on. A renewal is no message of the chain, and ends here.
func (w *worker) conclude(o *order, out outcome) {
	if !o.renewal {
		w.spawn(o.flight, out)
		return
	}
	if out.err != nil {
		w.count(o.flight.node, o.flight.Device, out.err)
	}
	w.finish(o.flight)
}

// shortestRenewal is the least `renew` of the program's writes, or 0 if none has one.
func (p *Program) shortestRenewal() (shortest time.Duration) {
	for _, n := range p.nodes {
		if write, ok := n.step.(*writeNode); ok && write.Renew > 0 && (shortest == 0 || write.Renew < shortest) {
			shortest = write.Renew
		}
	}
	return shortest
}
