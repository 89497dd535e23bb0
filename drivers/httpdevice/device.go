package httpdevice

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"time"

	"tidegate/drivers"
	"tidegate/internal/hint"
	"tidegate/internal/link"
	"tidegate/internal/message"
)

const (
	maxRedirects = 3
	maxPause     = time.Hour // however long Retry-After asks for
)

type device struct {
	*spec
	feed     *drivers.Feed
	log      *slog.Logger
	trace    io.Writer
	releases []func()
	inbox    *inbox // nil without `push`

	server *server
	client *link.Poller

	// The server's turn guards these.
	pollRequest request
	credentials credentials
	pausedUntil time.Time
	pausedBy    error
}

func (s *spec) Open(host *drivers.Host, feed *drivers.Feed) drivers.Device {
	d := &device{spec: s, feed: feed, log: host.Log, trace: host.Trace}
	if s.URL.Host != "" {
		var releaseServer, releaseClient func()
		d.server, releaseServer = drivers.Share(host, serverKey(s.URL.Address()), newServer)
		d.client, releaseClient = drivers.Share(host, s.clientKey, s.newPoller)
		d.pollRequest = request{method: s.Method, url: &s.URL.URL, body: []byte(s.Body)}
		d.releases = append(d.releases, releaseServer, releaseClient)
	}
	if s.Push != nil {
		d.openInbox(host)
	}
	return d
}

func (d *device) Close() {
	for _, release := range d.releases {
		release()
	}
}

func (d *device) Run(ctx context.Context) {
	switch {
	case d.period > 0:
		d.feed.Poll(ctx, d.period, d.poll)
	case d.inbox != nil:
		d.watchPushes(ctx)
	default:
		d.feed.Heard()
		<-ctx.Done()
	}
}

func (d *device) poll(ctx context.Context) (*message.Message, error) {
	if d.inbox != nil {
		if err := d.inbox.listener.start(); err != nil {
			d.feed.Reject(err)
		}
	}
	m, err := d.Read(ctx)
	if m != nil {
		d.feed.Report(m, d.attributes)
	}
	return nil, err
}

func (d *device) Read(ctx context.Context) (*message.Message, error) {
	if !d.readable() {
		return nil, errors.New("the device has no points that can be read")
	}
	if d.period == 0 {
		return d.awaitPush(ctx, "")
	}
	if err := d.takeTurn(ctx); err != nil {
		return nil, err
	}
	defer d.endTurn()
	if time.Now().Before(d.pausedUntil) {
		return nil, d.pausedBy
	}
	answer, err := d.fetch(ctx)
	if pause := min(answer.RetryAfter(), maxPause); err != nil && pause > 0 {
		d.pausedUntil = time.Now().Add(pause)
		d.pausedBy = hint.With(fmt.Errorf("%w, and asked to be left alone for %v", err, pause), "a longer `poll` may help")
		return nil, d.pausedBy
	}
	if err != nil {
		return nil, err
	}
	if err := d.checkWhole(answer); err != nil {
		return nil, err
	}
	m, err := d.decode(answer.Body)
	if err != nil {
		return nil, err
	}
	for slot, v := range m.Values {
		if v.Kind() == message.Absent {
			m.Values[slot] = message.BadValue("it is not in the answer")
		}
	}
	return m, nil
}

// fetch makes a poll's request, and follows redirects that stay on the device.
func (d *device) fetch(ctx context.Context) (*link.Answer, error) {
	r := &d.pollRequest
	r.deadline = time.Now().Add(d.Timeout)
	for redirects := 0; ; redirects++ {
		answer, err := d.exchange(ctx, r)
		if answer == nil || answer.Code/100 != 3 || r.method != http.MethodGet || redirects == maxRedirects {
			return answer, err
		}
		location := answer.Header.Get("Location")
		next, parseErr := r.url.Parse(location)
		if location == "" || parseErr != nil {
			return answer, err
		}
		next, err = d.resolve(next.String())
		if err != nil {
			return nil, hint.With(fmt.Errorf("a redirect was refused: %w", err), "set `url` to where the values are")
		}
		r = &request{method: r.method, url: next, deadline: r.deadline}
	}
}
