package serial

import (
	"context"
	"io"
	"time"

	"tidegate/drivers"
	"tidegate/drivers/serialport"
	"tidegate/internal/link"
)

// bus is a port on which sensors speak only when asked, one at a time.
type bus struct {
	busKey
	trace io.Writer
	turn  drivers.Turn // held for an exchange; it guards the rest

	wire           wire
	buffer         []byte
	heard          time.Time // when the port was opened, or last gave bytes
	lateReplyUntil time.Time // until when a reply that was given up on may still come
	busyUntil      time.Time // when bytes last came unasked, or until when they may on a newly opened port
	answered       bool      // the last thing sent was a request, and its reply has come
}

type busKey struct {
	path string
	line serialport.Line
}

// take waits for the turn and opens the port if need be. If it succeeds, the caller releases the turn.
func (b *bus) take(ctx context.Context, c *connector) error {
	if err := b.turn.Take(ctx); err != nil {
		return err
	}
	if b.wire.port != nil && c.remote.network != "" && b.discard() != nil {
		b.Close() // many converters hang up on an idle connection
	}
	if b.wire.port != nil {
		return nil
	}
	opened, err := b.open(ctx, c)
	if err != nil {
		b.turn.Release()
		return err
	}
	b.wire = opened
	b.heard = time.Now()
	b.busyUntil = b.heard
	if !b.answered && !c.WholeFrames {
		// The reply to a request from before a restart, a reload or a lost connection may be on its way.
		b.busyUntil = b.heard.Add(min(c.Timeout, longestHandover))
	}
	return nil
}

func (b *bus) open(ctx context.Context, c *connector) (wire, error) {
	if c.remote.network != "" {
		return c.connect(ctx)
	}
	opened, err := serialport.Open(b.path, b.line)
	if err != nil {
		return wire{}, err
	}
	return wire{port: opened, trace: b.trace, charTime: b.line.CharTime()}, nil
}

func (b *bus) Close() {
	if b.wire.port != nil {
		_ = b.wire.Close()
		b.wire.port = nil
	}
}

// awaitLateReply lets any late reply pass, which would otherwise be taken for the answer to the next request.
func (b *bus) awaitLateReply(ctx context.Context) error {
	// What follows the last frame, such as the LF after a CR, may still be on its way.
	quiet := b.heard.Add(4*b.wire.charTime + 2*time.Millisecond)
	if !link.Sleep(ctx, max(time.Until(b.lateReplyUntil), time.Until(quiet))) {
		return ctx.Err()
	}
	return nil
}
