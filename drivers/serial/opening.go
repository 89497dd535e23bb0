package serial

import (
	"bytes"
	"context"
	"errors"
	"slices"
	"time"

	"tidegate/drivers/serial/frame"
	"tidegate/internal/hint"
	"tidegate/internal/link"
)

// A port can open, and a connection begin or end, in the middle of a frame. Without a start mark or a
// checksum, nothing tells the part from a whole: 3.5 may be the end of 23.5. This file keeps such parts out.

const (
	// adapterLag allows for USB adapters, which hold bytes back for 16 ms.
	adapterLag = 50 * time.Millisecond
	// longestHandover is the most that a newly opened port waits for the reply to an earlier request.
	longestHandover = time.Second
)

// startQuiet is how long a line must be quiet for the sensor to have stopped sending.
func (s *spec) startQuiet() time.Duration {
	quiet := adapterLag + 4*s.CharTime()
	if s.framing.SilenceEnds {
		quiet = max(quiet, min(s.gap, time.Second))
	}
	return quiet
}

// doubtTime is how long after opening a stream's first bytes may still be the rest of a frame.
func (s *spec) doubtTime() time.Duration {
	switch {
	case s.WholeFrames, s.readsOnlyJSON():
		return 0
	case s.remote.caller != nil && s.datagramsAreFrames():
		return 0
	case s.remote.network != "":
		return max(s.gap, networkPatience)
	}
	return s.gap + adapterLag
}

// readsOnlyJSON reports whether a frame must be valid JSON to give a value, which a part of an object is not.
func (s *spec) readsOnlyJSON() bool {
	return s.Format == "json" && !slices.ContainsFunc(s.readers, func(r reader) bool { return r.JSON == nil })
}

// hangUpEndsFrame reports whether what came just before a hang-up can be scanned as if the line had paused.
func (s *spec) hangUpEndsFrame() bool {
	return s.WholeFrames || s.readsOnlyJSON() || s.Frame.Checksum != nil || !s.framing.SilenceEnds
}

// cutOff is the reject for a frame that may have been cut by the opening or closing of a port.
func (s *spec) cutOff(cause error) error {
	if s.remote.network == "" {
		return cause
	}
	return hint.With(cause,
		"if the device is not behind a converter, and so never connects in mid-frame, set `whole_frames: true`")
}

var errCutByHangUp = errors.New("the connection ended before the pause that ends a frame")

// firstFrame takes a frame that the scanner has rejected since its start may have been missed.
// It is no reading, but it may be the reply to a command that has been sent since the port opened.
func (d *stream) firstFrame(f frame.Frame) {
	if d.isEcho(f) || d.offerAsAnswer(f) {
		return
	}
	d.lastReject = d.cutOff(frame.ErrNoStart)
	// A sensor that keeps sending has lost no more than if the port had opened a moment later.
	if d.remote.caller != nil || d.offlineAfter == 0 {
		d.feed.Reject(d.lastReject)
	}
}

// discard drops what has come unasked, and notes when that was.
func (b *bus) discard() error {
	stray, err := b.wire.receive(b.buffer, time.Now())
	if err != nil {
		return err
	}
	if len(bytes.Trim(stray, "\r\n")) > 0 && time.Now().After(b.busyUntil) {
		b.busyUntil = time.Now()
	}
	return b.wire.Discard()
}

// awaitQuiet lets the rest of a frame pass before a request, whose reply it would otherwise be taken for.
// It returns false if the line is still busy after the device's timeout.
func (d *polled) awaitQuiet(ctx context.Context) (quiet bool, _ error) {
	b := d.bus
	limit := time.Now().Add(d.Timeout + d.startQuiet())
	for {
		if err := b.discard(); err != nil {
			b.Close()
			return false, err
		}
		left := time.Until(b.busyUntil.Add(d.startQuiet()))
		if left <= 0 || time.Now().After(limit) {
			return left <= 0, nil
		}
		if !link.Sleep(ctx, left) {
			return false, ctx.Err()
		}
	}
}
