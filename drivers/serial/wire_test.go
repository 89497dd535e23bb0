package serial

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"tidegate/drivers"
)

// slowPort holds what is written to it until sendsAt.
type slowPort struct {
	port
	sendsAt   time.Time
	held      []byte
	droppedAt time.Time
}

func (p *slowPort) SetWriteDeadline(time.Time) error { return nil }

func (p *slowPort) Write(b []byte) (int, error) {
	p.held = append(p.held, b...)
	return len(b), nil
}

func (p *slowPort) Unsent() int {
	if time.Now().Before(p.sendsAt) {
		return len(p.held)
	}
	return 0
}

func (p *slowPort) DropUnsent() error {
	p.held = nil
	p.droppedAt = time.Now()
	return nil
}

func TestNothingStaysInThePortPastItsDeadline(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		send := func(stall, charTime time.Duration) (*slowPort, time.Time, error) {
			ctx, cancel := context.WithTimeout(t.Context(), 500*time.Millisecond)
			defer cancel()
			deadline, _ := ctx.Deadline()
			p := &slowPort{sendsAt: time.Now().Add(stall)}
			_, err := wire{port: p, charTime: charTime}.send(ctx, []byte("START\r"))
			return p, deadline, err
		}
		if p, _, err := send(100*time.Millisecond, time.Millisecond); err != nil || string(p.held) != "START\r" {
			t.Errorf("a short stall: sent %q, with %v", p.held, err)
		}
		p, deadline, err := send(time.Minute, time.Millisecond)
		if !errors.Is(err, drivers.ErrOutcomeUnknown) || p.held != nil || p.droppedAt.After(deadline) {
			t.Errorf("a long stall: %q is still held, with %v", p.held, err)
		}
		p, _, err = send(0, 200*time.Millisecond)
		if !errors.Is(err, context.DeadlineExceeded) || errors.Is(err, drivers.ErrOutcomeUnknown) || p.held != nil {
			t.Errorf("a line too slow for the deadline: sent %q, with %v", p.held, err)
		}
	})
}
