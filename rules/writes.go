package rules

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"tidegate/internal/conf"
	"tidegate/internal/exact"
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

type pointKey struct{ device, point string }

// pointLine is the writes to one point and its releases, from all nodes, and what came of the last.
type pointLine struct {
	waiting []*queuedOrder // the first is under way

	written    message.Value // Absent if the outcome is unknown
	writtenTo  string        // the point, or one that releases it
	sent       bool
	sentAt     int64 // when the last write that may have had an effect ended
	renewed    int64 // the time of the message behind it
	refused    message.Value
	refusedFor string // as writtenTo
	failure    error  // of the last try, which was to write refused
	failedAt   int64
	failures   int   // in a row
	tried      int64 // when the last write began

	renewing *renewedOrder
	renewer  *Node // whose timer is set for that, if any, and
	renewDue int64 // for when
}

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
	renewal  *renewedOrder // set if a timer asks for it, and no message of the chain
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
	b.write = &writeTarget{at: at.Get("point"), device: fixed.Device, point: fixed.Point, value: fixed.Value}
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

// skipWrite returns the outcome of an order that is not to be sent.
func (w *worker) skipWrite(line *pointLine, o *queuedOrder) (_ Outcome, skipped bool) {
	msg := o.msg
	target := w.devices[o.Device]
	now := w.clock().Mono
	renew := o.Renew > 0 && (!line.sent || Elapsed(line.renewed, msg.FreshFrom, o.Renew))
	justFailed := line.failure != nil && line.refusedFor == o.Point && sameSetting(line.refused, o.Value)
	switch {
	case o.Always:
	case !renew && w.alreadySet(line, o, target):
		return Passed, true
	case msg.request == nil && justFailed && !line.mayRepeat(target, msg.FreshFrom):
		return Restricted(fmt.Errorf("not tried again yet: %w", line.failure)), true
	}
	if now >= o.deadline {
		return msg.declineWrite(o.Order, ErrExpired), true
	}
	return Outcome{}, false
}

// alreadySet reports whether a point is known to be as the order would leave it.
func (w *worker) alreadySet(line *pointLine, o *queuedOrder, target *DeviceState) bool {
	written, polled := line.known(target, o.Point)
	if held := w.heldValue(o.Device, o.Point); !isAbsent(held) {
		polled = held
	}
	// The reading may be another writer's value, which that can change at any time.
	if o.commands == o.Point && !w.hasSetting(o, written, message.Value{}) {
		return false
	}
	return w.hasSetting(o, written, polled)
}

// hasSetting goes by polled, or by written if that is Absent.
// A point that rounds, or names its numbers, never reads as what was written.
func (w *worker) hasSetting(o *queuedOrder, written, polled message.Value) bool {
	current := cmp.Or(polled, written)
	if !current.Good() || sameSetting(current, o.Value) {
		return current.Good()
	}
	declared, _ := w.running.Load().Device(o.Device)
	point := declared.write(o.Point)
	scale := message.Value{}
	if point.ScaledBy != "" && w.host.Scale != nil {
		scale = w.host.Scale(o.Device, point.ScaledBy)
	}
	read, err := point.ReadsAs(o.Value, scale)
	if err == nil && !polled.Good() {
		current, err = point.ReadsAs(written, scale)
	}
	// A name that several numbers have does not say which of them the point holds.
	names := declared.Enums[o.Point]
	i := slices.Index(names, read.Text())
	if i >= 0 && slices.Contains(names[i+1:], read.Text()) && !sameSetting(written, o.Value) {
		return false
	}
	return err == nil && sameSetting(current, read)
}

// known returns the last value written to the point, and what it has been polled as since. Either may be Absent.
func (l *pointLine) known(target *DeviceState, point string) (written, polled message.Value) {
	if l.writtenTo == point {
		written = l.written
	}
	if target == nil {
		return written, polled
	}
	// A device that has been away may have restarted.
	if l.sentAt <= target.lastOffline {
		written = message.Value{}
	}
	s := target.polled.Get(point)
	afterWrite := !l.sent || s.At > l.sentAt
	if s.Value.Good() && !s.Clipped && afterWrite && s.At > target.lastOffline {
		polled = s.Value
	}
	return written, polled
}

// mayRepeat reports whether a message from the given time may try what has just failed.
func (l *pointLine) mayRepeat(target *DeviceState, born int64) bool {
	if errors.Is(l.failure, ErrOutcomeUnknown) && (target == nil || target.polledAt <= l.failedAt) {
		return false
	}
	if isNotPermitted(l.failure) {
		return true // asking costs no traffic on the bus
	}
	pauses := [...]int64{1, 1000, 2000, 4000, 10_000}
	return born-l.failedAt >= pauses[min(l.failures, len(pauses))-1]
}

// sameSetting reports whether a point that reads as current holds value.
func sameSetting(current, value message.Value) bool {
	switch {
	case current.Kind() == message.Float32 && value.IsNumber():
		return float32(current.Float()) == float32(value.Float())
	case current.Kind() == message.Bool && value.IsNumber():
		current = message.IntValue(current.Int())
	case current.IsNumber() && value.Kind() == message.Bool:
		value = message.IntValue(value.Int())
	}
	return exact.Same(current, value)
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
		line.renewing = nil
		delete(w.points, o.key()) // a template may name any number of points that do not exist
	}
	w.runLeaving(0)
}

func (l *pointLine) record(o *queuedOrder, err error, now int64) {
	l.failure = err
	if err == nil {
		l.written = o.Value
		l.writtenTo = o.Point
		l.sent = true
		l.sentAt = now
		l.renewed = o.msg.FreshFrom
		l.failures = 0
		return
	}
	l.refused = o.Value
	l.refusedFor = o.Point
	l.failedAt = now
	if isNotPermitted(err) {
		return
	}
	l.failures++
	if errors.Is(err, ErrOutcomeUnknown) {
		l.written = message.Value{}
		l.sent = true
		l.sentAt = now
	}
}
