package link

import (
	"bytes"
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"tidegate/internal/hint"
	"tidegate/internal/secret"
)

const (
	defaultMaxAnswer = 1 << 20
	maxHeaderBytes   = 64 << 10
	// handshakeLimit frees the place of a connection whose request has given up.
	handshakeLimit = time.Minute
	idleLimit      = time.Minute
)

// HTTPOptions are the settings of an HTTP client. Each may be left out.
type HTTPOptions struct {
	// Meter counts the bytes on the wire, TLS included.
	Meter *Meter
	// TLS comes from TLS.Config. Without it the system's certificates are trusted.
	TLS *tls.Config
	// MaxAnswer bounds the body that Do reads, after decompression. The default is 1 MiB.
	MaxAnswer int
	// MaxConns bounds the connections to each host. Further requests wait. The default is 1.
	// Until a connection has been used again, the one on probation is not counted.
	MaxConns int
	// Transport takes the place of the network, in a rehearsal or a test.
	Transport http.RoundTripper
}

// HTTP is a client that follows no redirect, and whose errors hold no URL and no secret.
// The caller's context is the only limit on a request's time. It is safe for concurrent use.
//
// Do gives each request a connection of its own if the server is seen to answer twice, so a client is for one server.
type HTTP struct {
	client    http.Client // keeps its connections
	single    http.Client // uses each once
	reuse     *reuse
	options   HTTPOptions
	maxAnswer int

	selfEnding atomic.Bool   // the last answer to DoForValue showed its own end
	places     chan struct{} // bounds the connections that DoForValue makes itself
}

// NewHTTP returns a client, which connects at its first request.
func NewHTTP(o HTTPOptions) *HTTP { return newHTTP(o, cmp.Or(o.Meter, new(Meter)).Dial) }

type dialFunc func(ctx context.Context, address string) (net.Conn, error)

func newHTTP(o HTTPOptions, dial dialFunc) *HTTP {
	o.MaxConns = cmp.Or(o.MaxConns, 1)
	c := &HTTP{
		reuse:     new(reuse),
		options:   o,
		maxAnswer: cmp.Or(o.MaxAnswer, defaultMaxAnswer),
		places:    make(chan struct{}, o.MaxConns),
	}
	if o.Transport != nil {
		c.client = newClient(o.Transport)
		c.single = c.client
		c.reuse.proven.Store(true)
		return c
	}
	c.client = newClient(newTransport(o, dial))
	single := newTransport(o, dial)
	single.DisableKeepAlives = true
	c.single = newClient(single)
	return c
}

func newClient(transport http.RoundTripper) http.Client {
	return http.Client{
		Transport:     transport,
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}
}

func newTransport(o HTTPOptions, dial dialFunc) *http.Transport {
	return &http.Transport{
		Proxy: http.ProxyFromEnvironment,
		DialContext: func(ctx context.Context, _, address string) (net.Conn, error) {
			conn, err := dial(ctx, address)
			if err != nil {
				return nil, err
			}
			return newWatchedConn(conn), nil
		},
		TLSClientConfig:        o.TLS,
		TLSHandshakeTimeout:    handshakeLimit,
		IdleConnTimeout:        idleLimit,
		MaxConnsPerHost:        o.MaxConns,
		MaxResponseHeaderBytes: maxHeaderBytes,
	}
}

// NewRequest returns a request that can be given to Do or Open any number of times. body may be nil.
func NewRequest(method, target string, body []byte) (*http.Request, error) {
	request, err := http.NewRequest(method, target, bytes.NewReader(body))
	return request, withoutSecrets(err)
}

// Answer is what a server said to a request.
type Answer struct {
	Code   int
	Header http.Header // a poll may leave it out of a 200
	Body   []byte      // may repeat a secret; pass it through secret.Hide before showing it
	// EndedByClose says that only the end of the connection marked the end of the body, so it may have been cut short.
	EndedByClose bool

	sized bool // the body ended at the length that the head gave
}

// Do sends a request and reads its answer. It returns an error unless the status is 2xx
// and the body is whole and within the limit. The Answer is nil only if no status arrived.
func (c *HTTP) Do(ctx context.Context, request *http.Request) (*Answer, error) {
	switch {
	case c.reuse.unruly.Load() || asksToClose(request.Header):
		return c.do(ctx, &c.single, request)
	case c.reuse.proven.Load():
		return c.do(ctx, &c.client, request)
	case c.reuse.mu.TryLock():
		defer c.reuse.mu.Unlock()
		return c.doOnProbation(ctx, request)
	default:
		return c.do(ctx, &c.single, request) // rather than wait for the one on probation
	}
}

func (c *HTTP) do(ctx context.Context, client *http.Client, request *http.Request) (*Answer, error) {
	response, err := open(ctx, client, request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	return readAnswer(response, c.maxAnswer)
}

func readAnswer(response *http.Response, maxAnswer int) (*Answer, error) {
	body, err := io.ReadAll(io.LimitReader(response.Body, int64(maxAnswer)+1))
	answer := &Answer{Code: response.StatusCode, Header: response.Header, Body: body}
	answer.EndedByClose = response.ContentLength < 0 && len(response.TransferEncoding) == 0 && !response.Uncompressed
	answer.sized = response.ContentLength > 0 && !response.Uncompressed
	if answer.Code/100 != 2 {
		return answer, fmt.Errorf("the server answered %d %s", answer.Code, http.StatusText(answer.Code))
	}
	if len(body) > maxAnswer {
		return answer, fmt.Errorf("the answer is over the limit of %d bytes", maxAnswer)
	}
	return answer, withoutSecrets(bodyError(err))
}

// isEOF reports whether err says no more than that the peer hung up.
func isEOF(err error) bool { return errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) }

// bodyError puts an error from reading a body in plain words.
func bodyError(err error) error {
	if isEOF(err) {
		return hint.Restate("the answer was cut short", err)
	}
	return err
}

// Open sends a request and returns the response, whatever its status, with the body unread.
// It is for a body too large to hold in memory. The caller bounds the body and closes it.
func (c *HTTP) Open(ctx context.Context, request *http.Request) (*http.Response, error) {
	return open(ctx, &c.client, request)
}

func open(ctx context.Context, client *http.Client, request *http.Request) (*http.Response, error) {
	request = request.WithContext(ctx)
	if request.GetBody != nil {
		body, err := request.GetBody()
		if err != nil {
			return nil, err
		}
		request.Body = body
	}
	response, err := client.Do(request)
	if errors.Is(err, io.EOF) {
		return nil, errHungUp
	}
	if errors.Is(err, io.ErrUnexpectedEOF) {
		return nil, errors.New(headCutShort)
	}
	return response, withoutSecrets(err)
}

// Close hangs up the connections that are kept between requests.
func (c *HTTP) Close() { c.client.CloseIdleConnections() }

// TryLater reports whether the same request may succeed later. That is so if a is nil.
func (a *Answer) TryLater() bool {
	return a == nil || a.Code >= 500 || a.Code == http.StatusRequestTimeout || a.Code == http.StatusTooManyRequests
}

// RetryAfter is how long the server has asked its client to wait, or 0. A date is
// taken against the server's own clock where the answer has that, since ours may be wrong.
func (a *Answer) RetryAfter() time.Duration {
	if a == nil {
		return 0
	}
	text := a.Header.Get("Retry-After")
	if text == "" {
		return 0
	}
	if seconds, err := strconv.ParseUint(text, 10, 32); err == nil {
		return time.Duration(seconds) * time.Second
	}
	until, err := http.ParseTime(text)
	if err != nil {
		return 0
	}
	now, err := http.ParseTime(a.Header.Get("Date"))
	if err != nil {
		now = time.Now()
	}
	return max(0, until.Sub(now))
}

// Reach opens a connection to an HTTP server, or to the proxy on the way there, and closes it again. It sends no request.
func (m *Meter) Reach(ctx context.Context, u URL, config *tls.Config) error {
	proxy, err := http.ProxyFromEnvironment(&http.Request{URL: &u.URL})
	if err != nil {
		return withoutSecrets(err)
	}
	var conn net.Conn
	if proxy == nil {
		conn, err = m.DialURL(ctx, u, config)
	} else {
		conn, err = m.Dial(ctx, (&URL{*proxy}).Address())
	}
	if err == nil {
		_ = conn.Close()
	}
	return err
}

// Escape makes text safe in both a path and a query.
func Escape(text string) string {
	if strings.Trim(text, ".") == "" {
		return strings.ReplaceAll(text, ".", "%2E")
	}
	return strings.ReplaceAll(url.QueryEscape(text), "+", "%20")
}

// withoutSecrets drops the URL, whose path or query can hold a token, and hides known secrets in the rest.
func withoutSecrets(err error) error {
	if err == nil {
		return nil
	}
	if withURL, ok := errors.AsType[*url.Error](err); ok {
		err = withURL.Err
	}
	return hiddenError{err}
}

type hiddenError struct{ cause error }

func (e hiddenError) Error() string { return secret.Hide(e.cause.Error()) }
func (e hiddenError) Unwrap() error { return e.cause }
