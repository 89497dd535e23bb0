//go:build !slim

package can

import (
	"bytes"
	"context"
	"fmt"
	"time"

	"tidegate/drivers"
	"tidegate/internal/hint"
	"tidegate/internal/message"
)

const (
	echoWait = 2 * time.Second
	// queuedFor is how long a frame with no echo holds other writes back. If it is
	// still being repeated after that, the controller is error-passive.
	queuedFor = 30 * time.Second
)

// sentFrame is one that the kernel has taken. Its echo comes once another node has acknowledged it.
type sentFrame struct {
	frame
	echoed chan struct{}
}

// Write refuses whenever its frame might wait in the controller, from where it would leave at some later time.
func (d *device) Write(ctx context.Context, point string, value message.Value) error {
	slot, _ := d.schema.Slot(point)
	out, err := d.fields[slot].encode(value)
	if err != nil {
		return drivers.InvalidValue(err)
	}
	d.await(ctx, func(now time.Time) bool { return !d.listens || d.isHeard(now) })
	b := d.bus
	if err := b.turn.Take(ctx); err != nil {
		return err
	}
	defer b.turn.Release()
	if err := b.askState(); err != nil {
		return err
	}
	sent, err := d.send(ctx, out)
	if err != nil {
		return err
	}
	if b.trace != nil {
		drivers.Tracef(b.trace, "> %s %v", b.name, &out)
	}
	select {
	case <-sent.echoed:
		return nil
	case <-ctx.Done():
	case <-time.After(echoWait):
	}
	return hint.Withf(fmt.Errorf("%w: no node has acknowledged the frame, and it may yet be sent", drivers.ErrOutcomeUnknown),
		"take %s down and up to discard it; %s", b.name, checkBus)
}

func (d *device) send(ctx context.Context, out frame) (*sentFrame, error) {
	b := d.bus
	b.mu.Lock()
	defer b.mu.Unlock()
	if err := b.refusal(out); err != nil {
		return nil, err
	}
	if d.listens && !d.isHeard(time.Now()) {
		return nil, fmt.Errorf("nothing is sent to a silent device: %w", d.errSilent())
	}
	if err := drivers.Expired(ctx); err != nil {
		return nil, err
	}
	if err := b.port.send(&out); err != nil {
		return nil, fmt.Errorf("%s did not take the frame: %w", b.name, err)
	}
	out.at = time.Now()
	b.sent = &sentFrame{frame: out, echoed: make(chan struct{})}
	return b.sent, nil
}

// refusal says why the bus cannot send a frame now. The caller holds b.mu.
func (b *bus) refusal(out frame) error {
	if err := b.unusable(); err != nil {
		return err
	}
	switch c := b.controller; {
	case c.state >= passive:
		return c.fault()
	case c.listenOnly:
		return hint.New(b.name+" is listen-only", "bring it up with `listen-only off`")
	case out.fd && !c.fd:
		return hint.New(b.name+" is not set up for CAN FD", "bring it up with `fd on` and a `dbitrate`")
	case b.sent != nil && time.Since(b.sent.at) < queuedFor:
		return hint.New("an earlier frame has not left "+b.name, checkBus)
	}
	return nil
}

// confirm takes the echo of a frame. It is never a reading, since it says nothing of the device.
func (b *bus) confirm(echo *frame) {
	if b.sent != nil && b.sent.id == echo.id && bytes.Equal(b.sent.payload(), echo.payload()) {
		close(b.sent.echoed)
		b.sent = nil
	}
}
