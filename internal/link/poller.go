package link

import (
	"bytes"
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"net/http"
	"net/url"
	"os"
	"strings"
	"sync"
	"time"
)

// probation is how long a server must be silent before and after the first request on a connection that is used again.
const probation = 100 * time.Millisecond

// Poller asks one server on the site for the same things again and again, over a connection that it keeps.
// It answers as HTTP does, and uses no proxy. It is safe for concurrent use, and makes one poll at a time.
//
// Nothing in HTTP ties an answer to its request, so whatever a server sends unasked can pass for the next
// answer. A server that has ever done so gets a connection for each request.
//
// The caller's goroutine does all the work. Go's own transport passes each request
// among three, which for a small answer is over a quarter of the gateway's CPU.
type Poller struct {
	server    URL
	tls       *tls.Config
	maxAnswer int

	interrupter interrupter

	mu       sync.Mutex
	kept     *keptConn // nil if there is none
	answered time.Time // when it last did so on kept
	proven   bool      // it has passed its probation
	measured bool      // it has once been seen to stop at the length that it gave
	unruly   bool      // it has sent something unasked
}

// NewPoller returns a poller, which connects at its first request. maxAnswer bounds a body, after decompression.
func NewPoller(server URL, config *tls.Config, maxAnswer int) *Poller {
	return &Poller{server: server, tls: config, maxAnswer: maxAnswer}
}

// Poll is a request as it goes on the wire.
type Poll struct {
	text   []byte
	hangUp bool // it tells the server that the connection is not used again
	once   bool // it is never sent again
}

// NewPoll returns a request that can be given to a Poller any number of times. It asks for a compressed answer, as HTTP does.
func NewPoll(method string, target *url.URL, header http.Header, body []byte) (Poll, error) {
	once := method != http.MethodGet
	text, err := encodeRequest(method, target, header, body, once)
	return Poll{text: text, hangUp: once || asksToClose(header), once: once}, err
}

func asksToClose(header http.Header) bool {
	return strings.EqualFold(header.Get("Connection"), "close")
}

// encodeRequest returns a request as it goes on the wire. last tells the server that no other follows on its connection.
func encodeRequest(method string, target *url.URL, header http.Header, body []byte, last bool) ([]byte, error) {
	request, err := NewRequest(method, target.String(), body)
	if err != nil {
		return nil, err
	}
	request.Header = header.Clone()
	if header.Get("Accept-Encoding") == "" && header.Get("Range") == "" {
		request.Header.Set("Accept-Encoding", "gzip")
	}
	request.Close = last
	var text bytes.Buffer
	err = request.Write(&text)
	return text.Bytes(), withoutSecrets(err)
}

// Do is HTTP.Do for the poller's server, with a deadline besides that of ctx. A GET must switch nothing,
// since it is sent again if the kept connection dies without an answer. Any other request has a connection of its own.
func (p *Poller) Do(ctx context.Context, deadline time.Time, request Poll) (*Answer, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if !request.once && p.resume(ctx, deadline) {
		answer, err := p.ask(ctx, deadline, request)
		switch {
		case errors.Is(err, errNotHTTP), answer != nil && answer.Code == http.StatusRequestTimeout:
			p.unruly = true // that was on its way before the request arrived
		case !p.proven && p.kept != nil:
			p.endProbation(ctx, deadline)
		}
		if !p.unruly && !errors.Is(err, errHungUp) {
			return answer, err
		}
	}
	if err := p.connect(ctx, deadline); err != nil {
		return nil, withoutSecrets(err)
	}
	return p.ask(ctx, deadline, request)
}

// resume reports whether there is a kept connection that can be used.
func (p *Poller) resume(ctx context.Context, deadline time.Time) (usable bool) {
	if p.kept == nil {
		return false
	}
	if !p.proven {
		Sleep(ctx, min(probation-time.Since(p.answered), time.Until(deadline)/4))
	}
	usable, p.unruly = p.kept.resume()
	return usable
}

// endProbation listens after the first answer on a connection that was used again. If
// more follows, that may be the real answer, and the one before it a late copy.
func (p *Poller) endProbation(ctx context.Context, deadline time.Time) {
	if p.resume(ctx, deadline) {
		p.kept.rest()
	} else {
		p.hangUp()
	}
	p.proven = ctx.Err() == nil // or else the listening was cut short
}

func (p *Poller) connect(ctx context.Context, deadline time.Time) error {
	p.hangUp()
	ctx, cancel := context.WithDeadline(ctx, deadline)
	defer cancel()
	conn, err := new(Meter).DialURL(ctx, p.server, p.tls)
	if err != nil {
		return err
	}
	p.kept = newKeptConn(conn)
	return nil
}

// ask keeps the connection only if the whole answer has been read from it.
func (p *Poller) ask(ctx context.Context, deadline time.Time, request Poll) (*Answer, error) {
	kept := p.kept
	_ = kept.conn.SetDeadline(deadline) // if it is closed, the exchange says so
	p.interrupter.begin(ctx, kept)
	answer, reusable, err := kept.exchange(request.text, p.maxAnswer)
	p.interrupter.end()
	p.answered = time.Now()
	if err == nil && answer.mayGoOn() {
		err = p.checkLength(deadline)
	}
	if reusable && ctx.Err() == nil && !p.unruly && !request.hangUp {
		kept.rest()
	} else {
		p.hangUp()
	}
	return answer, exchangeError(ctx, err)
}

// exchangeError is the error of an exchange as the caller gets it. An interruption looks like a missed deadline until then.
func exchangeError(ctx context.Context, err error) error {
	if errors.Is(err, os.ErrDeadlineExceeded) {
		return cmp.Or(ctx.Err(), context.DeadlineExceeded)
	}
	return withoutSecrets(err)
}

// checkLength fails if the answer goes on. It waits for that only the first time, and with an unruly server.
func (p *Poller) checkLength(deadline time.Time) error {
	var wait time.Duration
	if !p.measured || p.unruly {
		wait = min(LengthWait, time.Until(deadline)/4)
	}
	if p.kept.goesOn(wait) {
		p.unruly = true
		return errGoesOn
	}
	p.measured = true
	return nil
}

// Unruly reports whether the server has ever sent something unasked.
func (p *Poller) Unruly() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.unruly
}

// Close hangs up. The next request connects again.
func (p *Poller) Close() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.hangUp()
	p.interrupter.forget()
}

func (p *Poller) hangUp() {
	if p.kept != nil {
		p.kept.close()
		p.kept = nil
	}
}
