package link

import (
	"context"
	"crypto/tls"
	"errors"
	"net"
	"net/http"
	"net/http/httptrace"
	"sync"
	"sync/atomic"
	"time"
)

var errAnsweredTwice = errors.New("the server sent two answers, so it is not known which is for this request")

// reuse is what a client has learned of whether its server can be trusted with a kept connection.
//
// Go's transport drops a connection on which something comes between requests. But a second copy of
// an answer that comes after the next request has gone out passes for the answer to that. So the
// first connection that is used again has the same probation as a Poller's.
type reuse struct {
	proven atomic.Bool // a connection has passed its probation
	unruly atomic.Bool // one has failed it

	mu       sync.Mutex // held for a request on probation
	kept     net.Conn   // what the last such request left open, or nil
	answered time.Time  // when it did
}

// doOnProbation is Do until the server has passed or failed. The caller holds reuse.mu.
func (c *HTTP) doOnProbation(ctx context.Context, request *http.Request) (*Answer, error) {
	r := c.reuse
	if r.proven.Load() { // since the caller looked
		return c.do(ctx, &c.client, request)
	}
	if r.kept != nil && time.Since(r.answered) < probation {
		r.listen(ctx)
	}
	if r.unruly.Load() {
		return c.do(ctx, &c.single, request)
	}
	var used httptrace.GotConnInfo
	var isKept atomic.Bool
	answer, err := c.do(httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{
		GotConn:     func(info httptrace.GotConnInfo) { used = info },
		PutIdleConn: func(err error) { isKept.Store(err == nil) },
	}), &c.client, request)
	r.kept = nil
	if answer == nil || !isKept.Load() {
		return answer, err
	}
	r.kept = used.Conn
	r.answered = time.Now()
	if !used.Reused {
		return answer, err
	}
	// If more follows, that may be the real answer, and this one a late copy.
	silent := r.listen(ctx)
	switch {
	case r.unruly.Load() && mayRepeat(request):
		return c.do(ctx, &c.single, request)
	case r.unruly.Load():
		return nil, errAnsweredTwice
	case ctx.Err() != nil:
		return nil, withoutSecrets(ctx.Err())
	}
	r.proven.Store(silent)
	return answer, err
}

// listen waits out the probation that follows an answer, and reports whether the connection has lasted.
func (r *reuse) listen(ctx context.Context) (silent bool) {
	wait := probation - time.Since(r.answered)
	if deadline, ok := ctx.Deadline(); ok {
		wait = min(wait, time.Until(deadline)/4)
	}
	select {
	case <-time.After(wait):
		return true
	case <-ctx.Done():
	case <-watchedBeneath(r.kept).closed:
		// Both a watchedConn and TLS repeat the error with which the server ended the connection.
		// If there is none, the transport has dropped it because something came.
		_, err := r.kept.Read(make([]byte, 1))
		r.unruly.Store(err == nil || errors.Is(err, net.ErrClosed))
	}
	return false
}

// mayRepeat reports whether the transport, too, would send the request again if its connection died.
func mayRepeat(request *http.Request) bool {
	_, hasKey := request.Header["Idempotency-Key"]
	return request.Method == http.MethodGet || hasKey
}

// watchedConn shows when the transport closes a connection, and whether the server had ended it.
type watchedConn struct {
	net.Conn
	closed    chan struct{}
	closeOnce sync.Once
	failure   atomic.Pointer[error] // what ended it first, which later reads give
}

func newWatchedConn(conn net.Conn) *watchedConn {
	return &watchedConn{Conn: conn, closed: make(chan struct{})}
}

// watchedBeneath takes a connection of the transport, which may have put TLS on it.
func watchedBeneath(conn net.Conn) *watchedConn {
	if secure, ok := conn.(*tls.Conn); ok {
		return watchedBeneath(secure.NetConn())
	}
	return conn.(*watchedConn)
}

func (c *watchedConn) Read(p []byte) (int, error) {
	if failure := c.failure.Load(); failure != nil {
		return 0, *failure
	}
	n, err := c.Conn.Read(p)
	if err != nil {
		c.failure.CompareAndSwap(nil, new(err))
	}
	return n, err
}

func (c *watchedConn) Close() error {
	c.failure.CompareAndSwap(nil, new(net.ErrClosed))
	err := c.Conn.Close()
	c.closeOnce.Do(func() { close(c.closed) })
	return err
}
