package link

import (
	"bufio"
	"cmp"
	"compress/gzip"
	"context"
	"errors"
	"io"
	"math"
	"net"
	"net/http"
	"sync"
	"syscall"
	"time"
)

// inlineTransport makes plain GETs to one server in the caller's goroutine, on a kept connection.
// http.Transport hands each request to two more goroutines, which is a third of the cost of a small poll.
type inlineTransport struct {
	meter *Meter

	mu   sync.Mutex
	idle *inlineConn
}

type inlineConn struct {
	net.Conn
	limit  io.LimitedReader // bounds the headers
	in     *bufio.Reader
	out    *bufio.Writer
	expiry *time.Timer // closes it when it has been idle for long
}

func (t *inlineTransport) RoundTrip(request *http.Request) (*http.Response, error) {
	ctx := request.Context()
	if kept := t.swap(nil); kept != nil {
		if kept.expiry.Stop() && kept.isQuiet() {
			response, err := t.exchange(kept, request)
			// The server may have hung up just as the request went out.
			if err == nil || ctx.Err() != nil || kept.limit.N != maxHeaderBytes {
				return response, err
			}
		}
		_ = kept.Close()
	}
	conn, err := t.meter.Dial(ctx, (&URL{*request.URL}).Address())
	if err != nil {
		return nil, err
	}
	c := &inlineConn{Conn: conn, limit: io.LimitedReader{R: conn}, out: bufio.NewWriter(conn)}
	c.in = bufio.NewReader(&c.limit)
	c.expiry = time.AfterFunc(math.MaxInt64, func() { _ = conn.Close() })
	c.expiry.Stop()
	return t.exchange(c, request)
}

func (t *inlineTransport) swap(c *inlineConn) *inlineConn {
	t.mu.Lock()
	defer t.mu.Unlock()
	old := t.idle
	t.idle = c
	return old
}

// keep makes c, which may be nil, the idle connection.
func (t *inlineTransport) keep(c *inlineConn) {
	if old := t.swap(c); old != nil {
		old.expiry.Stop()
		_ = old.Close()
	}
}

func (t *inlineTransport) CloseIdleConnections() { t.keep(nil) }

// isQuiet reports whether the server has neither hung up nor sent something unasked, which would pass for the next answer.
func (c *inlineConn) isQuiet() (quiet bool) {
	raw, err := Socket(c.Conn).SyscallConn()
	if err != nil || c.in.Buffered() > 0 {
		return false
	}
	_ = raw.Control(func(fd uintptr) {
		var one [1]byte
		_, err := syscall.Read(int(fd), one[:])
		quiet = errors.Is(err, syscall.EAGAIN)
	})
	return quiet
}

func (t *inlineTransport) exchange(c *inlineConn, request *http.Request) (*http.Response, error) {
	ctx := request.Context()
	stop := context.AfterFunc(ctx, func() { _ = c.Close() })
	response, err := c.ask(request)
	if err != nil {
		stop()
		_ = c.Close()
		return nil, cmp.Or(ctx.Err(), err)
	}
	body := &inlineBody{from: response.Body, ctx: ctx}
	body.release = func() {
		if stop() && body.ended && !response.Close {
			c.expiry.Reset(idleLimit)
			t.keep(c)
		} else {
			_ = c.Close()
		}
	}
	response.Body = body
	// Some firmware holds only the compressed form, and sends that unasked.
	if response.Header.Get("Content-Encoding") == "gzip" {
		response.Uncompressed = true
		body.from, err = gzip.NewReader(body.from)
	}
	if err != nil {
		body.release()
		return nil, cmp.Or(ctx.Err(), err)
	}
	return response, nil
}

func (c *inlineConn) ask(request *http.Request) (*http.Response, error) {
	c.limit.N = maxHeaderBytes
	if err := errors.Join(request.Write(c.out), c.out.Flush()); err != nil {
		return nil, err
	}
	for {
		response, err := http.ReadResponse(c.in, request)
		if err != nil {
			return nil, err
		}
		if response.StatusCode/100 != 1 {
			c.limit.N = math.MaxInt64
			return response, nil
		}
	}
}

type inlineBody struct {
	from    io.Reader
	ctx     context.Context
	ended   bool
	release func()
}

func (b *inlineBody) Read(p []byte) (int, error) {
	n, err := b.from.Read(p)
	b.ended = errors.Is(err, io.EOF)
	if err != nil && !b.ended {
		err = cmp.Or(b.ctx.Err(), err)
	}
	return n, err
}

func (b *inlineBody) Close() error {
	if b.release != nil {
		b.release()
		b.release = nil
	}
	return nil
}
