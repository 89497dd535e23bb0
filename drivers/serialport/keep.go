package serialport

import (
	"context"
	"time"

	"tidegate/internal/link"
)

// HungAfter is how long a port may stay silent when asked before it is opened again, since an adapter can hang while open.
const HungAfter = 30 * time.Second

// Backoff paces attempts to open a port that is away. With its jitter, none waits over 5 s.
func Backoff() link.Backoff { return link.Backoff{Min: 100 * time.Millisecond, Max: 4 * time.Second} }

// Keep holds a port open for use until ctx ends, which closes the port under
// it. When the port cannot be opened, or use returns, it tells failed, pauses
// and opens the port again. So use should return on any error, and when the
// port has been silent for too long, since an adapter can hang while open.
func Keep(ctx context.Context, path string, line Line, use func(*Port) error, failed func(error)) {
	backoff := Backoff()
	for ctx.Err() == nil {
		began := time.Now()
		if err := session(ctx, path, line, use); err != nil && ctx.Err() == nil {
			failed(err)
		}
		if time.Since(began) > backoff.Max {
			backoff.Reset()
		}
		backoff.Wait(ctx)
	}
}

func session(ctx context.Context, path string, line Line, use func(*Port) error) error {
	port, err := Open(path, line)
	if err != nil {
		return err
	}
	closed := make(chan struct{})
	ctx, cancel := context.WithCancel(ctx)
	context.AfterFunc(ctx, func() {
		_ = port.Close()
		close(closed)
	})
	err = use(port)
	cancel()
	<-closed // the lock is free before anyone opens the port again
	return err
}
