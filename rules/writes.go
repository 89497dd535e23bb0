package rules

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"tidegate/internal/conf"
	"tidegate/internal/message"
)

// maxWaiting bounds the messages in one line of writes.
const maxWaiting = 100

var (
	errCrowded = fmt.Errorf("the limit of %d messages are waiting already", maxWaiting)
	// ErrExpired fails a message whose turn has not come in time.
	ErrExpired = errors.New("the message waited past its timeout")
	errRetired = errors.New("a reload has changed or removed the node")
)

// Order asks for a write.
type Order struct {
	Device string
	Point  string
	Value  message.Value
	// Timeout is how long after the reading anything may be sent.
	Timeout time.Duration
	// Renew, if set, has the value written again this often, for as long as the message is the latest of its source.
	Renew time.Duration
	// Wait, if set, is how long a write that a permissive refuses is tried again.
	Wait time.Duration
	// Always has the value written even if the point is known to hold it.
	Always bool
	// AnyPoint says that Point came from a template, and may not exist.
	AnyPoint bool
	Retry    Retry

	commands string // as in Write
}

// queuedOrder is an Order that waits for its turn or is under way.
type queuedOrder struct {
	Order
	msg      *Message
	deadline int64
	renewal  *standingOrder // set if a timer asks for it, and no message of the chain
}

func (o *Order) key() pointKey { return pointKey{o.Device, cmp.Or(o.commands, o.Point)} }

// WriteFunc is the outcome of a message that sets a point, through the gateway's command path. The writes of all nodes
// to one point keep their order. A message that is stale or was not converted writes nothing. Nor does one whose
// order could not be completed, for which invalid gives the reason.
type WriteFunc func(msg *Message, wanted Order, invalid error) Outcome

// Write declares what is fixed of the node's orders, and so leaves out Device for the message's own, Point
// for a template and Value for an expression. Mistakes are recorded at the keys `device` and `point` of at.
func (b *Builder) Write(at conf.Node, fixed Order) WriteFunc {
	if fixed.Device != "" {
		b.knownDevice(at.Get("device"), fixed.Device)
	}
	b.write = &writeTarget{at: at.Get("point"), device: fixed.Device, point: fixed.Point, value: fixed.Value, always: fixed.Always}
	b.writes = true
	if shortest := b.c.site.ShortestRenewal; fixed.Renew > 0 && (shortest == 0 || fixed.Renew < shortest) {
		b.c.site.ShortestRenewal = fixed.Renew
	}
	return (*Message).write
}

func (msg *Message) write(wanted Order, invalid error) Outcome {
	if invalid != nil {
		return msg.declineWrite(wanted, invalid)
	}
	w := msg.node.worker
	wanted.commands = w.running.Load().commands[pointKey{wanted.Device, wanted.Point}]
	line := w.points[wanted.key()]
	if line == nil {
		line = &pointLine{}
	}
	if err := msg.mayWrite(line); err != nil {
		return msg.declineWrite(wanted, err)
	}
	o := &queuedOrder{Order: wanted, msg: msg, deadline: msg.FreshFrom + wanted.Timeout.Milliseconds()}
	if msg.request != nil {
		o.deadline = min(o.deadline, msg.request.deadline)
	}
	w.setRenewal(line, o)
	if len(line.waiting) == 0 {
		if out, skipped := w.skipWrite(line, o); skipped {
			return out
		}
	}
	w.keepPlace(msg)
	w.enqueue(line, o)
	return Held
}

func (msg *Message) mayWrite(line *pointLine) error {
	if err := msg.Stale(); err != nil {
		return err
	}
	switch {
	case msg.Unconverted:
		return ErrUnconverted
	case msg.node.retired:
		return errRetired
	case len(line.waiting) >= maxWaiting:
		return errCrowded
	default:
		return nil
	}
}

// declineWrite is the outcome of a write that never reaches the command path, and so has no
// audit from there. It sends one itself, at most once a minute for a node and device.
func (msg *Message) declineWrite(o Order, err error) Outcome {
	d := msg.device
	now := msg.node.Now().Mono
	if now < d.auditQuietUntil[msg.node] {
		return Restricted(err)
	}
	if d.auditQuietUntil == nil {
		d.auditQuietUntil = map[*Node]int64{}
	}
	d.auditQuietUntil[msg.node] = now + time.Minute.Milliseconds()
	msg.node.worker.report("audit", o.Device,
		message.TextField("caller", "rule:"+msg.node.id),
		message.TextField("method", "write"),
		message.TextField("point", fmt.Sprintf("%.200s", o.Point)),
		message.TextField("result", "not_attempted"),
		message.TextField("message", fmt.Sprintf("%.500s", err)))
	return Restricted(err)
}

// enqueue puts an order in its point's line, and starts it if it is the first.
func (w *worker) enqueue(line *pointLine, o *queuedOrder) {
	o.msg.node.waiting.Add(1)
	w.points[o.key()] = line
	line.waiting = append(line.waiting, o)
	if len(line.waiting) == 1 {
		w.startWrite(line, o)
	}
}

// startWrite starts the write that is first in its line.
func (w *worker) startWrite(line *pointLine, o *queuedOrder) {
	e := w.Engine
	writer := o.msg.node
	id := writer.id
	deadline := time.Now().Add(time.Duration(o.deadline-e.clock().Mono) * time.Millisecond)
	line.tried = w.now.Mono
	e.startJob(func(ctx context.Context) func(*worker) {
		ctx, cancel := context.WithDeadline(ctx, deadline)
		defer cancel()
		err := writer.Retry(ctx, o.Retry, func() (bool, error) {
			err := e.host.Write(ctx, id, o.Device, o.Point, o.Value)
			return errors.Is(err, ErrUnreachable), err
		})
		return func(w *worker) { w.writeEnded(line, o, err) }
	})
}

// writeEnded ends the write that was under way, and serves the line until the next one is.
func (w *worker) writeEnded(line *pointLine, o *queuedOrder, err error) {
	out := Passed
	line.record(o, err, w.now.Mono)
	if err != nil {
		out = Restricted(err)
	}
	for skipped := true; skipped; {
		if isNotPermitted(out.err) && len(line.waiting) == 1 {
			w.awaitPermit(line, o)
		}
		o.msg.node.waiting.Add(-1)
		w.endOrder(o, out)
		line.waiting = line.waiting[1:]
		if len(line.waiting) == 0 {
			line.waiting = nil
			break
		}
		o = line.waiting[0]
		out, skipped = w.skipWrite(line, o)
		if !skipped {
			w.startWrite(line, o)
		}
	}
	if o.AnyPoint && !line.sent && line.waiting == nil && !isNotPermitted(line.failure) {
		line.standing = nil
		delete(w.points, o.key()) // a template may name any number of points that do not exist
	}
	w.runLeaving(0)
}
