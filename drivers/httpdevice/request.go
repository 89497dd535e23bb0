package httpdevice

import (
	"bytes"
	"context"
	"errors"
	"net/http"
	"net/url"
	"strings"
	"time"

	"tidegate/drivers"
	"tidegate/internal/conf"
	"tidegate/internal/hint"
	"tidegate/internal/link"
)

// request is a poll, a write or a login.
type request struct {
	method  string
	url     *url.URL
	body    []byte
	isWrite bool
	isLogin bool
	// usesAnswer says that a write takes a value or a confirmation from the body of its answer.
	usesAnswer bool

	deadline time.Time // for its answer, after any login and redirect
	sent     bool      // a write may have reached the device

	// A poll is kept as it last went out, with the login that it had then.
	poll              *link.Poll
	pollAuthorization string
}

// clientKey is what devices must agree on to share a kept connection.
type clientKey struct {
	address string
	secure  bool
	tls     conf.Digest
	maxKiB  int
}

func (s *spec) newPoller() *link.Poller { return link.NewPoller(s.URL, s.tlsConfig, s.MaxKiB<<10) }

var errOtherServer = errors.New("it leads away from the scheme, host and port of the device's `url`")

// resolve makes a URL of a path, and keeps the device's login from going anywhere else.
func (s *spec) resolve(path string) (*url.URL, error) {
	target, err := s.URL.Parse(path)
	if err != nil || strings.Contains(path, " ") {
		return nil, errors.New("it is not a valid path; write a space as %20 and a percent sign as %25")
	}
	if target.Scheme != s.URL.Scheme || target.User != nil || (&link.URL{URL: *target}).Address() != s.URL.Address() {
		return nil, errOtherServer
	}
	return target, nil
}

func (s *spec) checkPath(n conf.Node, path string) {
	if s.URL.Host == "" {
		n.Errorf("this needs the device to have a `url`")
	} else if _, err := s.resolve(path); err != nil {
		n.Errorf("%v", err)
	}
}

// headerOf returns the headers that r goes out with.
func (s *spec) headerOf(r *request, authorization string) http.Header {
	header := s.header.Clone()
	if len(r.body) > 0 && header.Get("Content-Type") == "" {
		header.Set("Content-Type", contentType(r.body))
	}
	if authorization != "" {
		header.Set("Authorization", authorization)
	}
	return header
}

// send makes one request. The caller has the server's turn.
func (d *device) send(ctx context.Context, r *request, authorization string) (answer *link.Answer, err error) {
	d.traceRequest(r)
	if r.isWrite {
		answer, err = d.sendWrite(ctx, r, authorization)
	} else {
		answer, err = d.sendPoll(ctx, r, authorization)
	}
	d.traceAnswer(r, answer)
	if err == nil {
		return answer, nil
	}
	if errors.Is(err, context.DeadlineExceeded) {
		text := "no whole answer in time: " + err.Error()
		err = hint.Restate(strings.TrimSuffix(text, ": "+context.DeadlineExceeded.Error()), err)
	}
	return answer, withFingerprint(plainly(err))
}

// plainly replaces Go's words for a context that has ended.
func plainly(err error) error {
	text := strings.ReplaceAll(err.Error(), context.Canceled.Error(), "interrupted by a stop, a reload or the caller")
	text = strings.ReplaceAll(text, context.DeadlineExceeded.Error(), "the time ran out")
	return hint.Restate(text, err)
}

// sendPoll sends a poll or a login.
func (d *device) sendPoll(ctx context.Context, r *request, authorization string) (*link.Answer, error) {
	if r.poll == nil || r.pollAuthorization != authorization {
		poll, err := link.NewPoll(r.method, r.url, d.headerOf(r, authorization), r.body)
		if err != nil {
			return nil, err
		}
		r.poll = &poll
		r.pollAuthorization = authorization
	}
	d.server.keepOnly(d.client)
	if !d.server.warned && d.client.Unruly() {
		d.server.warned = true
		d.feed.Log().Warn("the server has sent something unasked, so each poll now has a connection of its own")
	}
	return d.client.Do(ctx, r.deadline, *r.poll)
}

// sendWrite checks the write's deadline and terms again once there is a connection.
func (d *device) sendWrite(ctx context.Context, r *request, authorization string) (*link.Answer, error) {
	d.server.keepOnly(nil)
	ctx, cancel := context.WithDeadline(ctx, r.deadline)
	defer cancel()
	return d.client.Write(ctx, link.Write{
		Method:     r.method,
		URL:        r.url,
		Header:     d.headerOf(r, authorization),
		Body:       r.body,
		UsesAnswer: r.usesAnswer,
		Ready: func() error {
			err := drivers.Expired(ctx)
			r.sent = err == nil
			return err
		},
	})
}

func contentType(body []byte) string {
	switch {
	case startsAsJSON(body):
		return "application/json"
	case bytes.HasPrefix(body, []byte("<")):
		return "application/xml"
	case bytes.Contains(body, []byte("=")):
		return formType
	}
	return "text/plain"
}

// traceRequest leaves out what may hold a password: headers, the query and the body.
func (d *device) traceRequest(r *request) {
	if d.trace != nil {
		drivers.Tracef(d.trace, "> %s %s", r.method, (&link.URL{URL: *r.url}).Redacted())
	}
}

func (d *device) traceAnswer(r *request, answer *link.Answer) {
	switch {
	case d.trace == nil || answer == nil:
	case r.isLogin:
		drivers.Tracef(d.trace, "< %d", answer.Code)
	default:
		drivers.Tracef(d.trace, "< %d %+.1000q", answer.Code, hidden(answer.Body))
	}
}
