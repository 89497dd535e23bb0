package rules

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"tidegate/internal/exact"
	"tidegate/internal/message"
)

type pointKey struct{ device, point string }

// pointLine is the writes to one point and its releases, from all nodes, and what came of the last.
type pointLine struct {
	waiting []*queuedOrder // the first is under way

	tried int64 // when the last write began

	// The last write that may have had an effect.
	sent      bool          // there has been one
	sentAt    int64         // when it ended
	written   message.Value // Absent if its outcome is unknown
	writtenTo string        // the point, or one that releases it
	renewed   int64         // the time of the message that caused the last one to succeed

	// The last write that failed.
	failure    error // nil once a write has succeeded
	failedAt   int64
	refused    message.Value // the value that it was to write
	refusedFor string        // the point, or one that releases it
	failures   int           // in a row

	standing *standingOrder
	renewer  *Node // the node whose timer is set to repeat the standing order, or nil
	renewDue int64 // when that timer is due
}

// record notes the outcome of a write.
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
func (l *pointLine) mayRepeat(target *DeviceState, freshFrom int64) bool {
	if errors.Is(l.failure, ErrOutcomeUnknown) && (target == nil || target.polledAt <= l.failedAt) {
		return false
	}
	if isNotPermitted(l.failure) {
		return true // asking costs no traffic on the bus
	}
	pauses := [...]int64{1, 1000, 2000, 4000, 10_000}
	return freshFrom-l.failedAt >= pauses[min(l.failures, len(pauses))-1]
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

// hasSetting reports whether the point holds the order's value. It goes by polled, or by written if that is Absent.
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
