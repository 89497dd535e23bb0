package link

import (
	"bufio"
	"bytes"
	"compress/gzip"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"math"
	"net"
	"net/http"
	"os"
	"strings"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"tidegate/internal/hint"
)

const (
	// watchAfter is how long a connection rests before a goroutine watches for the server to hang up.
	watchAfter = 2 * time.Second
	// peekLimit ends a look at what a socket holds, which may be only a message of TLS's own.
	peekLimit = 10 * time.Millisecond
)

// longAgo is a deadline that has passed.
var longAgo = time.Unix(1, 0)

var (
	errHungUp  = errors.New("the server hung up without an answer")
	errNotHTTP = errors.New("the answer is not valid HTTP")
	errGoesOn  = errors.New("the answer is longer than its Content-Length says, so a value in it may be cut short")
)

const headCutShort = "the server hung up in the middle of the answer's headers"

// keptConn is a Poller's connection. It rests between exchanges.
type keptConn struct {
	conn    net.Conn
	limited io.LimitedReader // bounds the headers
	in      *bufio.Reader

	wantsHeader bool // in every answer, which rules out the quick reading of a plainHead

	resting    bool
	watchTimer *time.Timer
	watchEnded chan struct{}
	wanted     atomic.Bool // the watch is being ended for a request
}

func newKeptConn(conn net.Conn) *keptConn {
	c := &keptConn{conn: conn, watchEnded: make(chan struct{}, 1)}
	c.limited.R = conn
	c.in = bufio.NewReader(&c.limited)
	return c
}

// exchange sends a request and reads its answer. reusable says that the connection stands at the end of that.
func (c *keptConn) exchange(request []byte, maxAnswer int) (_ *Answer, reusable bool, _ error) {
	c.limited.N = maxHeaderBytes
	_, err := c.conn.Write(request)
	if err == nil {
		_, err = c.in.Peek(1)
	}
	if isEOF(err) {
		return nil, false, errHungUp
	}
	if err != nil {
		return nil, false, fmt.Errorf("%w: %w", errHungUp, err)
	}
	if body, ok := c.takePlain(maxAnswer); ok {
		return &Answer{Code: http.StatusOK, Body: body, sized: true}, true, nil
	}
	response, err := c.readHead() //nolint:bodyclose // closing the body would read the rest of it, however long
	if err != nil {
		return nil, false, err
	}
	if hasSpaceBeforeColon(response.Header, "Transfer-Encoding") {
		// The sizes of its chunks would pass for values.
		return &Answer{Code: response.StatusCode, Header: response.Header}, false, errSpaceBeforeColon("Transfer-Encoding")
	}
	c.limited.N = math.MaxInt64
	body := response.Body
	if body != http.NoBody && strings.EqualFold(response.Header.Get("Content-Encoding"), "gzip") {
		response.Body, err = gzip.NewReader(body)
		if err != nil {
			return nil, false, bodyError(err)
		}
		response.Uncompressed = true
	}
	answer, err := readAnswer(response, maxAnswer)
	// An answer with such a length is read until the server hangs up, which some do.
	if errors.Is(err, os.ErrDeadlineExceeded) && hasSpaceBeforeColon(response.Header, "Content-Length") {
		err = errSpaceBeforeColon("Content-Length")
	}
	reusable = !response.Close && answer.Code >= 200 && len(answer.Body) <= maxAnswer && isAtEnd(body)
	return answer, reusable, err
}

// hasSpaceBeforeColon finds a header that the parser has kept under another name, and so not obeyed.
func hasSpaceBeforeColon(header http.Header, name string) bool {
	for key := range header {
		if strings.HasSuffix(key, " ") && strings.EqualFold(strings.TrimSpace(key), name) {
			return true
		}
	}
	return false
}

func errSpaceBeforeColon(name string) error {
	return fmt.Errorf("the answer's end cannot be found, since its header `%s` has a space before the colon", name)
}

// takePlain takes an answer that has a plainHead, if the whole of it has arrived.
func (c *keptConn) takePlain(maxAnswer int) (body []byte, ok bool) {
	arrived, _ := c.in.Peek(c.in.Buffered())
	headLength, bodyLength, ok := plainHead(arrived)
	end := headLength + bodyLength
	if !ok || c.wantsHeader || bodyLength > maxAnswer || end > len(arrived) {
		return nil, false
	}
	body = bytes.Clone(arrived[headLength:end])
	_, _ = c.in.Discard(end)
	return body, true
}

func isAtEnd(body io.Reader) bool {
	n, err := body.Read(make([]byte, 1))
	return n == 0 && errors.Is(err, io.EOF)
}

// readHead passes over interim answers, such as 103 Early Hints.
func (c *keptConn) readHead() (*http.Response, error) {
	for {
		response, err := http.ReadResponse(c.in, nil)
		switch {
		case err != nil && c.limited.N == 0:
			return nil, fmt.Errorf("the answer's headers are over the limit of %d bytes", maxHeaderBytes)
		case isEOF(err):
			return nil, hint.Restate(headCutShort, errNotHTTP)
		case err != nil:
			return nil, fmt.Errorf("%w: %w", errNotHTTP, err)
		case response.StatusCode/100 != 1 || response.StatusCode == http.StatusSwitchingProtocols:
			return response, nil
		}
	}
}

// goesOn reports whether what follows an answer, within the wait, looks like more of its body. Blanks and another answer do not.
func (c *keptConn) goesOn(wait time.Duration) bool {
	if wait > 0 {
		_ = c.conn.SetDeadline(time.Now().Add(wait))
		_, _ = c.in.Peek(1)
	}
	const answerStart = "HTTP/"
	more, _ := c.in.Peek(min(c.in.Buffered(), len(answerStart)))
	return ContinuesAWord(more) && !strings.HasPrefix(answerStart, string(more))
}

// interrupt makes reads and writes fail at once. It may be called at any time.
func (c *keptConn) interrupt() { _ = c.conn.SetDeadline(longAgo) }

// rest begins the wait for the next exchange.
func (c *keptConn) rest() {
	c.resting = true
	if c.watchTimer == nil {
		c.watchTimer = time.AfterFunc(watchAfter, c.watch)
	} else {
		c.watchTimer.Reset(watchAfter)
	}
}

// watch hangs up when the server does, or after idleLimit, since a small server has few connections to give.
func (c *keptConn) watch() {
	_ = c.conn.SetDeadline(time.Now().Add(idleLimit))
	if !c.wanted.Load() { // or else that may have undone the interruption
		_, _ = c.in.Peek(1)
	}
	if !c.wanted.Load() {
		_ = c.conn.Close()
	}
	c.watchEnded <- struct{}{}
}

// endRest returns once nothing watches the connection.
func (c *keptConn) endRest() {
	if c.resting && !c.watchTimer.Stop() {
		c.wanted.Store(true)
		c.interrupt()
		<-c.watchEnded
		c.wanted.Store(false)
	}
	c.resting = false
}

// resume ends a rest. The connection is usable unless it is closed, or the server has sent something unasked.
func (c *keptConn) resume() (usable, unasked bool) {
	c.endRest()
	_, secure := c.conn.(*tls.Conn)
	switch {
	case !isSilent(Socket(c.conn)):
		_ = c.conn.SetDeadline(time.Now().Add(peekLimit))
	case secure:
		c.interrupt() // TLS has a buffer of its own, which a read still gives from after its deadline
	default:
		return c.in.Buffered() == 0, c.in.Buffered() > 0
	}
	_, err := c.in.Peek(1)
	return errors.Is(err, os.ErrDeadlineExceeded), err == nil
}

// isSilent reports whether a socket is open at both ends and has nothing to read.
func isSilent(socket *net.TCPConn) (silent bool) {
	raw, err := socket.SyscallConn()
	if err != nil {
		return false
	}
	_ = raw.Control(func(fd uintptr) {
		ready, err := unix.Poll([]unix.PollFd{{Fd: int32(fd), Events: unix.POLLIN}}, 0)
		silent = ready == 0 && err == nil
	})
	return silent
}

func (c *keptConn) close() {
	c.endRest()
	_ = c.conn.Close()
}
