//go:build !slim

package bacnet

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"tidegate/drivers/bacnet/wire"
	"tidegate/internal/hint"
	"tidegate/internal/link"
)

// client makes requests with one device's settings. It is safe for concurrent use.
type client struct {
	*access
	station  *station
	progress func()      // called while a long poll is getting on
	reject   func(error) // called for each reply that cannot be used
}

// route is a device that has been found, and what has been learnt of it.
type route struct {
	address
	peer    *peer
	device  wire.Object // its instance is wire.AnyInstance if the settings name none
	maxAPDU int
	isProbe bool // the device has been silent, so it is asked once and holds up no other

	batch   atomic.Int32 // the most points in a request, or 0 if properties must be read one by one
	settled atomic.Bool  // a whole poll has worked with that batch, so a silence is no sign that it is too large
}

// request is a confirmed request.
type request struct {
	service byte
	body    []byte
	// accept takes the body of an answer, or says why that is no answer to this request. It is nil if a simple ack is due.
	accept func(body []byte) error
	// permit, if set, is asked just before the request goes out.
	permit func() error
}

// silence is a request's timeout.
type silence struct {
	from   address
	waited time.Duration
}

func (s silence) Error() string { return fmt.Sprintf("no reply from %v within %v", s.from, s.waited) }

// Hint implements hint.Hinter.
func (s silence) Hint() string {
	if s.from.Network != 0 {
		return "check `network` and `mac`, and the device's power and wiring; a slow network needs a longer `timeout`"
	}
	return "check the address and the device's power; one that answers only to BACnet's own port needs `local_port: 47808`"
}

func isSilence(err error) bool { return errors.As(err, new(silence)) }

func isRefusal(err error) bool { return errors.As(err, new(wire.Refusal)) }

// call makes a request that does no harm if it is repeated.
func (c *client) call(ctx context.Context, to *route, r request) error {
	for tries := 0; ; tries++ {
		err := c.exchange(ctx, to, r)
		refusal, byRouter := errors.AsType[wire.RouterRefusal](err)
		isBusy := byRouter && refusal.Reason == wire.RouterBusy
		if byRouter && refusal.Reason == wire.NoRoute {
			return hint.With(err, "check `network`")
		}
		if tries == c.Retries || to.isProbe || !isBusy && !isSilence(err) {
			return err
		}
		if isBusy && !link.Sleep(ctx, c.Timeout) {
			return ctx.Err()
		}
	}
}

// forWrite is the key that marks the context of a write, and of the read before it.
type forWrite struct{}

// exchange sends a request once. A repeat gets a new id, so that segments of two answers are never joined.
func (c *client) exchange(ctx context.Context, to *route, r request) error {
	defer c.progress()
	p := to.peer
	if p.trunk != nil && !to.isProbe && ctx.Value(forWrite{}) == nil {
		if err := p.trunk.queue.TakeWithProgress(ctx, c.progress); err != nil {
			return err
		}
		defer p.trunk.queue.Release()
	}
	if err := p.turn.TakeWithProgress(ctx, c.progress); err != nil {
		return err
	}
	defer p.turn.Release()
	answered := false
	if p.trunk != nil {
		trunkTurn := p.trunk.turn
		if to.isProbe {
			trunkTurn = p.trunk.probes
		}
		if err := trunkTurn.TakeWithProgress(ctx, c.progress); err != nil {
			return err
		}
		defer trunkTurn.Release()
		defer func() { p.trunk.use.Count(answered) }()
		if !to.isProbe {
			p.trunk.use.Begin()
			defer p.trunk.use.End()
		}
	}
	if _, err := c.station.sender(); err != nil {
		return err
	}
	t := transaction{client: c, request: r, to: to.address, id: p.nextID()}
	replies := make(chan reply, 4)
	c.station.await(p, t.id, replies)
	defer c.station.await(p, t.id, nil)
	err := t.run(ctx, replies)
	answered = err == nil || isRefusal(err)
	if !answered {
		p.giveUp(t.id)
	}
	return err
}

// transaction is one request, and what has come of its answer.
type transaction struct {
	*client
	request
	to address
	id byte

	segments int
	joined   []byte
}

func (t *transaction) run(ctx context.Context, replies <-chan reply) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	if t.permit != nil {
		if err := t.permit(); err != nil {
			return err
		}
	}
	if err := t.station.send(t.to, wire.APDU{Type: wire.Confirmed, ID: t.id, Service: t.service, Body: t.body}); err != nil {
		return unsent{err}
	}
	timer := time.NewTimer(t.Timeout)
	defer timer.Stop()
	for {
		select {
		case r := <-replies:
			before := t.segments
			if done, err := t.take(r); done {
				return err
			}
			if t.segments > before {
				t.progress()
				timer.Reset(t.Timeout)
			}
		case <-timer.C:
			t.abandon()
			return silence{from: t.to, waited: t.Timeout}
		case <-ctx.Done():
			t.abandon()
			return ctx.Err()
		}
	}
}

// unsent is the kernel's refusal to send a request.
type unsent struct{ error }

func (u unsent) Unwrap() error { return u.error }

var errOtherAnswer = errors.New("it does not answer what was asked")

// take reports whether a reply ends the transaction, and with what error.
func (t *transaction) take(r reply) (done bool, err error) {
	switch {
	case r.err != nil:
		return true, r.err
	case r.Type == wire.SegmentAck:
		return false, nil
	case r.Type != wire.Reject && r.Type != wire.Abort && r.Service != t.service:
		err = errOtherAnswer
	case r.Type == wire.Error, r.Type == wire.Reject, r.Type == wire.Abort:
		var refusal wire.Refusal
		refusal, err = r.Refusal()
		if err == nil {
			return true, refusal
		}
	case (r.Type == wire.SimpleAck) != (t.accept == nil):
		err = errOtherAnswer
	case r.Type == wire.SimpleAck:
	case !r.Segmented:
		err = t.accept(r.Body)
	case t.segments == wire.MaxSegments:
		t.abandon()
		return true, wire.ErrCannotSegment
	case !t.takeSegment(r.APDU):
		return false, nil
	default:
		err = t.accept(t.joined)
	}
	if err != nil {
		t.reject(fmt.Errorf("a reply was dropped: %w", err))
	}
	return err == nil, nil
}

// takeSegment acknowledges each segment by itself, with a window of 1, and reports whether the answer is whole.
func (t *transaction) takeSegment(a wire.APDU) (whole bool) {
	isNext := int(a.Sequence) == t.segments
	if isNext {
		t.segments++
		t.joined = append(t.joined, a.Body...)
	}
	if t.segments > 0 {
		last := byte(t.segments - 1)
		ack := wire.APDU{Type: wire.SegmentAck, ID: t.id, Sequence: last, Window: 1, Negative: a.Sequence > last}
		_ = t.station.send(t.to, ack) // the device will send the segment again
	}
	return isNext && !a.More
}

// abandon frees a device that is in the middle of its answer.
func (t *transaction) abandon() {
	if t.segments > 0 {
		_ = t.station.send(t.to, wire.APDU{Type: wire.Abort, ID: t.id}) // its own timeout does so too
	}
}
