package serial

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"tidegate/drivers"
	"tidegate/drivers/payload"
	"tidegate/drivers/serial/frame"
	"tidegate/drivers/serialport"
	"tidegate/internal/message"
)

// polled is a sensor that must be asked.
type polled struct {
	*parser
	feed      *drivers.Feed
	bus       *bus
	connector *connector
	release   func()
	prepared  port // the port on which its setup was sent; guarded by the bus
}

func (s *spec) openPolled(host *drivers.Host, feed *drivers.Feed) *polled {
	key := busKey{path: s.Port, line: s.Line}
	b, release := drivers.Share(host, key, func() *bus {
		return &bus{busKey: key, trace: host.Trace, turn: drivers.NewTurn(), buffer: make([]byte, s.remote.bufferSize())}
	})
	return &polled{
		parser:    s.newParser(feed.Reject, host.Sources(feed.Name())),
		feed:      feed,
		bus:       b,
		connector: s.newConnector(host, feed),
		release:   release,
	}
}

func (d *polled) Close() {
	d.release()
	d.connector.release()
}

func (d *polled) Run(ctx context.Context) {
	d.feed.Poll(ctx, d.poll, func(ctx context.Context) (*message.Message, error) {
		if d.writeOnly() {
			return nil, d.checkPort(ctx)
		}
		m, err := d.Read(ctx)
		if err == nil {
			d.feed.Report(m, d.attributes)
		}
		return nil, err
	})
}

// checkPort stands in for a poll of a device that is only written: it is online while its port works.
func (d *polled) checkPort(ctx context.Context) error {
	if err := d.bus.take(ctx, d.connector); err != nil {
		return err
	}
	defer d.bus.turn.Release()
	if err := d.bus.wire.Discard(); err != nil {
		d.bus.Close()
		return err
	}
	d.feed.Heard()
	return nil
}

// mostUnanswered is how many requests are tried before a sensor that has answered none is taken to be away.
const mostUnanswered = 2

// Read marks the points of an unanswered request as bad, and fails if none is answered.
func (d *polled) Read(ctx context.Context) (*message.Message, error) {
	if d.writeOnly() {
		return nil, errors.New("the device has no points that can be read")
	}
	var row payload.Row
	var failure error
	answered := false
	for i, q := range d.queries {
		got, err := d.query(ctx, q)
		d.feed.Progress()
		failure = cmp.Or(failure, err)
		answered = answered || err == nil
		away := !answered && (i+1 == mostUnanswered || i+1 == len(d.queries))
		if away || err != nil && ctx.Err() != nil {
			return nil, failure
		}
		d.merge(&row, got)
		for _, slot := range q.slots {
			if name := d.schema.Names[slot]; got.Get(name).Kind() == message.Absent {
				row.Add(name, message.BadValue(cmp.Or(err, errNotInReply).Error()))
			}
		}
	}
	return d.message(d.feed, row), nil
}

var errNotInReply = errors.New("not in the reply")

// query gathers frames until it has all of q's points, or the time is up.
func (d *polled) query(ctx context.Context, q query) (row payload.Row, _ error) {
	err := d.exchange(ctx, q.request, func(f frame.Frame) (bool, error) {
		var got payload.Row
		if err := d.read(f, q.slots, &got); err != nil {
			return false, err
		}
		d.merge(&row, got)
		return len(row.Names) >= max(len(q.slots), 1), nil
	})
	if len(row.Names) > 0 {
		return row, nil
	}
	if failed, ok := errors.AsType[unanswered](err); ok {
		err = failed.error
	}
	return row, err
}

func (d *polled) Write(ctx context.Context, point string, value message.Value) error {
	_, err := d.Ask(ctx, point, value)
	return err
}

func (d *polled) Ask(ctx context.Context, point string, value message.Value) (message.Value, error) {
	c := d.commands[point]
	data, err := c.Render(value)
	if err != nil {
		return message.Value{}, err
	}
	if c.reply.Regexp() == nil {
		return message.Value{}, d.exchange(ctx, data, nil)
	}
	var got outcome
	err = d.exchange(ctx, data, func(f frame.Frame) (isReply bool, _ error) {
		got, isReply = c.outcomeOf(f)
		if !isReply {
			return false, fmt.Errorf("%.40q does not fit `reply`", f.Body)
		}
		return true, nil
	})
	if _, sent := errors.AsType[unanswered](err); sent {
		return message.Value{}, fmt.Errorf("%w: %w", drivers.ErrOutcomeUnknown, err)
	}
	return got.answer, cmp.Or(err, got.err)
}

// unanswered is a failure after the request has gone out.
type unanswered struct{ error }

// exchange sends data, and passes frames to take until that has enough. With a nil take it waits for none.
func (d *polled) exchange(ctx context.Context, data []byte, take func(frame.Frame) (enough bool, _ error)) error {
	b := d.bus
	if err := b.take(ctx, d.connector); err != nil {
		return err
	}
	defer b.turn.Release()
	if len(d.setup) > 0 && d.prepared != b.wire.port {
		if err := d.send(ctx, d.setup); err != nil {
			return fmt.Errorf("setup: %s", err.Error()) // whatever became of it, data was not sent
		}
		d.prepared = b.wire.port
	}
	if take == nil {
		return d.send(ctx, data)
	}
	if err := b.awaitLateReply(ctx); err != nil {
		return err
	}
	quiet, err := d.awaitQuiet(ctx)
	if err != nil {
		return err
	}
	if err := d.send(ctx, data); err != nil {
		return err
	}
	if err := d.await(ctx, data, !quiet, take); err != nil {
		d.prepared = nil
		b.lateReplyUntil = time.Now().Add(d.Timeout)
		if time.Since(b.heard) > serialport.HungAfter {
			b.Close()
		}
		return unanswered{err}
	}
	b.lateReplyUntil = time.Time{}
	b.answered = true
	return nil
}

// send gives the sensor until the bus's lateReplyUntil to answer.
func (d *polled) send(ctx context.Context, data []byte) error {
	b := d.bus
	if err := b.awaitLateReply(ctx); err != nil {
		return err
	}
	b.answered = false
	var sentBy time.Time
	err := b.wire.Discard()
	if err == nil {
		sentBy, err = b.wire.send(ctx, data)
	}
	heldBack := errors.Is(err, context.DeadlineExceeded) || errors.Is(err, drivers.ErrNotPermitted)
	if err != nil && ctx.Err() == nil && !heldBack {
		b.Close()
	}
	b.lateReplyUntil = sentBy.Add(d.Timeout)
	return err
}

// await reads the reply to sent. With midStream, the line was busy when that went out.
func (d *polled) await(ctx context.Context, sent []byte, midStream bool, take func(frame.Frame) (bool, error)) error {
	var lastReject error
	var copied echo
	if d.Echo {
		copied.sent = sent
	}
	b := d.bus
	deadline := b.lateReplyUntil
	done := false
	received := 0
	pending := false
	scanner := frame.NewScanner(d.framing, midStream, func(f frame.Frame, err error) {
		if done || !d.Echo && repeats(f, sent) {
			return
		}
		if err == nil {
			done, err = take(f)
		}
		if err != nil {
			lastReject = err
			d.feed.Reject(err)
		}
	})
	for !done && ctx.Err() == nil {
		// A frame that came just in time still gets the pause that ends it.
		awaitingPause := pending && d.framing.SilenceEnds
		if overdue := time.Since(deadline); overdue >= 0 && (!awaitingPause || overdue >= d.gap) {
			break
		}
		// Short waits notice the end of ctx.
		until := time.Now().Add(min(time.Until(deadline), 100*time.Millisecond))
		if awaitingPause {
			until = b.heard.Add(d.gap)
		}
		data, err := b.wire.receive(b.buffer, until)
		if err != nil {
			b.Close()
			return err
		}
		if len(data) > 0 {
			b.heard = time.Now()
			data = copied.strip(data)
			received += len(data)
			pending = true
			scanner.Feed(data)
			if d.datagramsAreFrames() {
				pending = false
				scanner.Idle()
			}
		} else if awaitingPause {
			pending = false
			scanner.Idle()
		}
	}
	// A false start may be holding back a good frame. Where a pause ends a frame, this is not one.
	if !done && !d.framing.SilenceEnds {
		scanner.Idle()
	}
	if done {
		return nil
	}
	return cmp.Or(ctx.Err(), d.silenceError(d.Timeout, received, lastReject))
}
