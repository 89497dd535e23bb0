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
	"sync"
	"time"
)

// Poller asks one server on the site for the same things again and again, over a connection that it keeps.
// It answers as HTTP does, and uses no proxy. It is safe for concurrent use, and makes one request at a time.
//
// The caller's goroutine does all the work. Go's own transport passes each request
// among three, which for a small answer costs more than everything else in the gateway.
type Poller struct {
	server    URL
	tls       *tls.Config
	maxAnswer int

	mu   sync.Mutex
	kept *keptConn // nil if there is none
}

// NewPoller returns a poller, which connects at its first request. maxAnswer bounds a body, after decompression.
func NewPoller(server URL, config *tls.Config, maxAnswer int) *Poller {
	return &Poller{server: server, tls: config, maxAnswer: maxAnswer}
}

// Get is a GET request as it goes on the wire.
type Get []byte

// NewGet returns a request that can be given to a Poller any number of times. It asks for a compressed answer, as HTTP does.
func NewGet(target *url.URL, header http.Header) (Get, error) {
	header = header.Clone()
	if header.Get("Accept-Encoding") == "" && header.Get("Range") == "" {
		header.Set("Accept-Encoding", "gzip")
	}
	var text bytes.Buffer
	err := (&http.Request{Method: http.MethodGet, URL: target, Header: header}).Write(&text)
	return text.Bytes(), withoutSecrets(err)
}

// Do is HTTP.Do for the poller's server, with a deadline besides that of ctx. The request must
// switch nothing, since it is sent again if the kept connection dies without an answer.
func (p *Poller) Do(ctx context.Context, deadline time.Time, request Get) (*Answer, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.kept != nil && p.kept.resume() {
		answer, err := p.ask(ctx, deadline, request)
		if !errors.Is(err, errHungUp) {
			return answer, err
		}
	}
	if err := p.connect(ctx, deadline); err != nil {
		return nil, withoutSecrets(err)
	}
	return p.ask(ctx, deadline, request)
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
func (p *Poller) ask(ctx context.Context, deadline time.Time, request Get) (*Answer, error) {
	kept := p.kept
	_ = kept.conn.SetDeadline(deadline) // if it is closed, the exchange says so
	stop := context.AfterFunc(ctx, kept.interrupt)
	answer, reusable, err := kept.exchange(request, p.maxAnswer)
	interrupted := !stop()
	if reusable && !interrupted {
		kept.rest()
	} else {
		p.hangUp()
	}
	if errors.Is(err, os.ErrDeadlineExceeded) {
		return answer, cmp.Or(ctx.Err(), context.DeadlineExceeded)
	}
	return answer, withoutSecrets(err)
}

// Close hangs up. The next request connects again.
func (p *Poller) Close() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.hangUp()
}

func (p *Poller) hangUp() {
	if p.kept != nil {
		p.kept.close()
		p.kept = nil
	}
}
