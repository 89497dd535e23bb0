package link

import (
	"crypto/tls"
	"net"
	"sync/atomic"
	"syscall"
	"time"
)

const (
	// longRun is how many answers must be due for a rest to be worth it.
	longRun = 8
	// rest is the most that an incoming packet is held up.
	rest = 4 * time.Millisecond
)

// runReader reads the answers to a run of requests in bunches. A server
// sends each by itself, and waking for one costs more than the request did.
// It lies below TLS, where a short read shows that nothing more has come.
type runReader struct {
	*net.TCPConn
	due     atomic.Int32
	drained bool
}

// Due is where the user of conn counts the answers that it awaits in a run.
// It has an effect only on a connection that a Meter has dialled.
func Due(conn net.Conn) *atomic.Int32 {
	switch c := conn.(type) {
	case *tls.Conn:
		return Due(c.NetConn())
	case *meteredConn:
		return Due(c.Conn)
	case *runReader:
		return &c.due
	}
	return new(atomic.Int32)
}

func (r *runReader) Read(p []byte) (int, error) {
	if r.drained && r.due.Load() >= longRun {
		// Go's poller wakes for each arrival, even while nobody reads.
		r.wakeAt(4096)
		time.Sleep(rest)
		r.wakeAt(1)
	}
	n, err := r.TCPConn.Read(p)
	r.drained = n < len(p)
	return n, err
}

func (r *runReader) wakeAt(bytes int) {
	if socket, err := r.SyscallConn(); err == nil {
		_ = socket.Control(func(fd uintptr) { _ = syscall.SetsockoptInt(int(fd), syscall.SOL_SOCKET, syscall.SO_RCVLOWAT, bytes) })
	}
}
