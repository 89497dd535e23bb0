package httpdevice

import (
	"context"
	"net"
	"regexp"
	"sync"

	"tidegate/internal/link"
)

// pushConn keeps a copy of what the server reads, since net/http drops whatever follows a body.
// It carries one request, so the server's limits on that bound the copy.
type pushConn struct {
	net.Conn
	grown chan struct{} // holds a token once there is more to look at

	mu       sync.Mutex
	received []byte
}

func newPushConn(conn net.Conn) *pushConn {
	return &pushConn{Conn: conn, grown: make(chan struct{}, 1)}
}

// pushSocket accepts each connection as a pushConn.
type pushSocket struct{ net.Listener }

func (s pushSocket) Accept() (net.Conn, error) {
	conn, err := s.Listener.Accept()
	if err != nil {
		return nil, err
	}
	return newPushConn(conn), nil
}

// connKey finds the pushConn in a request's context.
type connKey struct{}

func withConn(ctx context.Context, conn net.Conn) context.Context {
	return context.WithValue(ctx, connKey{}, conn)
}

func (c *pushConn) Read(p []byte) (int, error) {
	n, err := c.Conn.Read(p)
	c.mu.Lock()
	c.received = append(c.received, p[:n]...)
	c.mu.Unlock()
	select {
	case c.grown <- struct{}{}:
	default:
	}
	return n, err
}

// goesOn reports whether a body of that length, which the server has read, is followed by more of its last value.
// The server reads on to see whether the device hangs up, and ends the request's ctx if so.
func (c *pushConn) goesOn(ctx context.Context, length int) bool {
	ctx, cancel := context.WithTimeout(ctx, link.LengthWait)
	defer cancel()
	for len(c.afterBody(length)) == 0 && ctx.Err() == nil {
		select {
		case <-c.grown:
		case <-ctx.Done():
		}
	}
	return link.ContinuesAWord(c.afterBody(length))
}

var endOfHead = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`\n\r?\n`) })

func (c *pushConn) afterBody(length int) []byte {
	c.mu.Lock()
	defer c.mu.Unlock()
	bodyStart := endOfHead().FindIndex(c.received)[1]
	return c.received[bodyStart+length:]
}
