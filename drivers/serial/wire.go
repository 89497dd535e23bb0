package serial

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"tidegate/drivers"
	"tidegate/drivers/serial/frame"
	"tidegate/internal/hint"
)

// port is a serialport.Port, a serialport.Drain, a socket or a datagramPort.
type port interface {
	io.ReadWriteCloser
	syscall.Conn
	SetReadDeadline(time.Time) error
	SetWriteDeadline(time.Time) error
	Discard() error
	Unsent() int
	DropUnsent() error
}

// wire is an open port, with its trace.
type wire struct {
	port
	trace    io.Writer
	charTime time.Duration
	patience time.Duration // how long a network may take to deliver
}

func (w wire) traceBytes(direction string, b []byte) {
	if w.trace != nil && len(b) > 0 {
		drivers.Tracef(w.trace, "%s % X  %+q", direction, b, b)
	}
}

// receive waits for bytes. It returns none only if the line really was quiet
// until the deadline, and not because this process was held up.
func (w wire) receive(buffer []byte, deadline time.Time) ([]byte, error) {
	for {
		_ = w.SetReadDeadline(deadline)
		n, err := w.Read(buffer)
		if !errors.Is(err, os.ErrDeadlineExceeded) {
			w.traceBytes("<", buffer[:n])
			return buffer[:n], err
		}
		if !w.waiting() {
			return nil, nil
		}
		deadline = time.Now().Add(time.Second)
	}
}

func (w wire) waiting() bool {
	n := 0
	if raw, err := w.SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) { n, _ = unix.IoctlGetInt(int(fd), unix.TIOCINQ) })
	}
	return n > 0
}

// send returns the time by which b will have left. It begins only if b can leave whole before
// ctx's deadline, and takes back what a stalled port still holds by then.
func (w wire) send(ctx context.Context, b []byte) (time.Time, error) {
	if err := drivers.Expired(ctx); err != nil {
		return time.Time{}, err
	}
	takes := time.Duration(len(b)) * w.charTime
	sentBy := time.Now().Add(takes)
	limit := sentBy.Add(max(stalledAfter, w.patience))
	if deadline, ok := ctx.Deadline(); ok && deadline.Before(limit) {
		limit = deadline
	}
	if limit.Before(sentBy) {
		return time.Time{}, fmt.Errorf("sending would take %v: %w", takes.Round(time.Millisecond), context.DeadlineExceeded)
	}
	_ = w.SetWriteDeadline(limit)
	n, err := w.Write(b)
	if err == nil {
		err = w.awaitSent(limit)
	}
	if err != nil && n > 0 {
		_ = w.DropUnsent()
		err = fmt.Errorf("%w: %w", drivers.ErrOutcomeUnknown, err)
	}
	w.traceBytes(">", b[:n])
	if w.patience > 0 {
		sentBy = time.Now().Add(takes) // only now has the converter got it
	}
	return sentBy, err
}

// stalledAfter is how much longer than the line's speed explains a port may take to send.
const stalledAfter = time.Second

var errStalled = hint.New("the port did not send in time", "the adapter may have hung, or the network be down")

// awaitSent goes on if a context is cancelled, since a command that is cut short may read as another.
func (w wire) awaitSent(limit time.Time) error {
	for unsent := w.Unsent(); unsent > 0; unsent = w.Unsent() {
		left := time.Until(limit)
		if left <= 0 {
			return errStalled
		}
		// A USB adapter counts whole buffers, so the number is only an upper bound.
		time.Sleep(min(left, time.Duration(unsent)*w.charTime, 10*time.Millisecond))
	}
	return nil
}

// echo drops the copy of what was sent from what is received.
type echo struct {
	sent    []byte
	matched int
}

// strip returns data without the echo. Bytes that only began like it are given back.
func (e *echo) strip(data []byte) []byte {
	if e.matched == len(e.sent) {
		return data
	}
	data = append(bytes.Clone(e.sent[:e.matched]), data...)
	if before, after, found := bytes.Cut(data, e.sent); found {
		e.matched = len(e.sent)
		return append(before, after...)
	}
	e.matched = min(len(e.sent)-1, len(data))
	for !bytes.HasSuffix(data, e.sent[:e.matched]) {
		e.matched--
	}
	return data[:len(data)-e.matched]
}

// repeats reports whether f is only what was sent. Without `echo`, that is still never taken for an answer.
func repeats(f frame.Frame, sent []byte) bool {
	return len(sent) > 0 && bytes.Equal(bytes.Trim(f.Raw, "\r\n"), bytes.Trim(sent, "\r\n"))
}

// silenceError describes a wait that brought no valid frame.
func (s *spec) silenceError(waited time.Duration, received int, lastReject error) error {
	switch {
	case received == 0:
		return hint.With(fmt.Errorf("nothing received on %s for %v", s.Port, waited),
			"check the wiring and the sensor's power")
	case lastReject == nil:
		lastReject = frame.ErrTooLong
	}
	return hint.Withf(fmt.Errorf("%d bytes received on %s in %v, but no valid frame (%w)", received, s.Port, waited, lastReject),
		"check the framing, and that the sensor uses %v", s.Line)
}
