package gpio

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"tidegate/drivers"
)

// user is a point of an open device, as its line knows it.
type user struct {
	*point
	device  string
	listen  func(edge)   // must not block
	retired *atomic.Bool // its device has stopped running, so another may take the line
}

// line is one GPIO line. It outlives a reload, and so do its level and a pulse in progress.
type line struct {
	kernel kernel
	at     address
	host   *drivers.Host
	user   atomic.Pointer[user] // changed under mu

	mu       sync.Mutex
	handle   handle // nil until it is taken, and after a failure
	level    bool   // that an output is driven to
	pulseEnd *time.Timer
}

// claim makes u the line's user. An output that is set up the same way keeps its level.
func (l *line) claim(u *user) error {
	old := l.user.Load()
	switch {
	case old == u:
		return nil
	case old != nil && !old.retired.Load():
		return fmt.Errorf("it is also the line of point %q of %q", old.Name, old.device)
	case old != nil && old.mode() != u.mode():
		l.release()
	}
	l.user.Store(u)
	if l.handle != nil && u.Pulse > 0 && l.pulseEnd == nil && l.level != u.Invert {
		return l.drive(false)
	}
	return nil
}

// take requests the line, with first as the value of an output.
func (l *line) take(first bool) (err error) {
	if l.takeOver() {
		return nil
	}
	u := l.user.Load()
	m := u.mode()
	listen := func(e edge) { l.user.Load().listen(e) }
	l.level = first != u.Invert
	l.handle, err = l.kernel.request(l.at, m, l.level, listen)
	if errors.Is(err, errNoEdges) && u.role == input {
		m.edges = ""
		m.debounce = 0
		l.handle, err = l.kernel.request(l.at, m, false, listen)
		if err == nil {
			l.host.Log.Warn("the line has no interrupt, so it is read only at each poll, without debounce", "line", u.Line)
		}
	}
	return err
}

// read returns u's value, and takes the line if that is still to do.
func (l *line) read(u *user) (bool, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	err := l.claim(u)
	if err == nil && l.handle == nil {
		err = l.take(u.Initial)
	}
	if err != nil {
		return false, err
	}
	value, err := l.handle.get()
	if u.role == output {
		// Not every chip can read an output back. A failure must not let go of a relay either.
		value = l.level != u.Invert
		if !errors.Is(err, errGone) {
			return value, nil
		}
	}
	if errors.Is(err, errGone) {
		l.release()
	}
	return value, err
}

// write drives an output, and starts or restarts its pulse.
func (l *line) write(ctx context.Context, u *user, value bool) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if err := l.claim(u); err != nil {
		return err
	}
	if err := drivers.Expired(ctx); err != nil {
		return err
	}
	if l.handle == nil {
		if err := l.take(value); err != nil {
			return err
		}
	}
	err := l.drive(value)
	if err == nil {
		l.stopPulse()
	}
	// After a failure the line may be on all the same.
	if value && u.Pulse > 0 {
		l.endPulseAfter(u.Pulse)
	}
	return err
}

func (l *line) drive(value bool) error {
	u := l.user.Load()
	if err := l.handle.set(value != u.Invert); err != nil {
		return fmt.Errorf("%w: %w", drivers.ErrOutcomeUnknown, err)
	}
	l.level = value != u.Invert
	u.listen(edge{value: value, at: l.kernel.now(), count: 1})
	return nil
}

// pulseRetry paces attempts to end a pulse on a chip that fails, such as an expander on a noisy bus.
const pulseRetry = 100 * time.Millisecond

func (l *line) endPulseAfter(d time.Duration) {
	l.stopPulse()
	var timer *time.Timer
	timer = time.AfterFunc(d, func() {
		l.mu.Lock()
		defer l.mu.Unlock()
		if l.pulseEnd != timer {
			return
		}
		l.pulseEnd = nil
		if l.drive(false) != nil {
			l.endPulseAfter(pulseRetry)
		}
	})
	l.pulseEnd = timer
}

func (l *line) stopPulse() {
	if l.pulseEnd != nil {
		l.pulseEnd.Stop()
		l.pulseEnd = nil
	}
}

// release puts an output in its safe state and releases the line.
func (l *line) release() {
	l.stopPulse()
	if l.handle == nil {
		return
	}
	if u := l.user.Load(); u.role == output {
		if err := l.handle.set(u.Safe != u.Invert); err != nil {
			l.host.Log.Error("cannot put an output in its safe state", "device", u.device, "point", u.Name, "error", err)
		}
	}
	l.handle.close()
	l.handle = nil
}

func (l *line) Close() {
	l.mu.Lock()
	defer l.mu.Unlock()
	if !l.handOver() {
		l.release()
	}
}
