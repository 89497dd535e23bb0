package uplink

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"tidegate/buffer"
	"tidegate/internal/clock"
	"tidegate/internal/hint"
	"tidegate/internal/link"
)

const (
	// stable is how long a connection must last to end an outage.
	stable = 10 * time.Second
	// The first address is tried again this often while a fallback is in use.
	minReturn = time.Minute
	maxReturn = 30 * time.Minute
	// streak is how many connections in a row must end alike to show a pattern.
	streak = 3
	// logPeriod is the least time between log lines about a link that keeps coming and going.
	logPeriod = 5 * time.Minute
)

var errReturning = errors.New("returning to an earlier address")

// Delivery keeps one uplink connected and moves its cursor.
type Delivery struct {
	env       Env
	urls      []link.URL
	transport Transport
	cursor    *buffer.Cursor
	traffic   *traffic
	began     time.Time
	now       func() clock.Stamp

	// These pass from one session to the next.
	diagnosis   diagnosis
	nextSend    time.Time // by the rate limits
	returnAfter time.Duration
	awaitedTime bool
	brief       int // connections in a row that the server soon ended for no known reason
	standing    standing
	sending     atomic.Bool // a Send has not returned
	catchingUp  atomic.Bool

	mu          sync.Mutex
	status      Status
	progress    *link.Progress // of the connection; nil without one
	interrupted bool           // a connection has ended since Unanswered
	logged      int            // lines since loggedAt
	loggedAt    time.Time
}

// New returns a delivery that has not yet connected.
func New(spec Spec, env Env, cursor *buffer.Cursor) *Delivery {
	env.Meter = &link.Meter{Bill: env.Bill}
	route := spec.Route()
	return &Delivery{
		env:         env,
		urls:        append([]link.URL{route.URL}, route.Fallback...),
		transport:   spec.Open(env),
		cursor:      cursor,
		traffic:     loadTraffic(env),
		began:       time.Now(),
		now:         clock.Now,
		returnAfter: minReturn,
		status:      Status{URL: route.URL.Redacted(), Since: time.Now()},
	}
}

// Run delivers until ctx ends. It then gives a connected server a moment to take what is left.
func (d *Delivery) Run(ctx context.Context) {
	var counting sync.WaitGroup
	counting.Go(func() { d.traffic.run(ctx, d.now) })
	defer func() { d.traffic.save(d.now()) }()
	defer counting.Wait()

	backoff := link.Backoff{Min: 500 * time.Millisecond}
	first := 0     // the address to try first
	fruitless := 0 // connections in a row on which nothing was taken
	for {
		received := d.env.Meter.Received.Load()
		conn, index, err := d.dial(ctx, first)
		if err == nil {
			s := newSession(d, conn)
			err = d.serve(ctx, s, index)
			if time.Since(s.began) > stable && (s.acks > 0 || s.sendCount == 0) {
				backoff.Reset()
			}
			// A server that connects but takes nothing is as good as away.
			fruitless++
			if s.acks > 0 || s.sendCount == 0 {
				first = 0
				fruitless = 0
			} else if fruitless >= streak {
				first = index + 1
				fruitless = 0
			}
			if index == 0 && s.acks > 0 {
				d.returnAfter = minReturn
			}
		}
		if ctx.Err() != nil {
			return
		}
		d.down(err)
		backoff.Max = longestWait(err, d.env.Meter.Received.Load() > received)
		if errors.Is(err, errReturning) {
			first = 0
			d.returnAfter = min(2*d.returnAfter, maxReturn)
		} else if !backoff.Wait(ctx) {
			return
		}
	}
}

// dial tries each address once, beginning with the one at first.
func (d *Delivery) dial(ctx context.Context, first int) (Conn, int, error) {
	var reasons []string
	var causes []error
	for i := range d.urls {
		index := (first + i) % len(d.urls)
		conn, err := d.transport.Dial(ctx, d.urls[index])
		if err == nil {
			return conn, index, nil
		}
		err = d.explain(err, d.urls[index])
		if len(d.urls) == 1 || ctx.Err() != nil {
			return nil, 0, err
		}
		reasons = append(reasons, fmt.Sprintf("%s: %v", d.urls[index].Redacted(), err))
		causes = append(causes, err)
	}
	return nil, 0, hint.Reword(strings.Join(reasons, "; "), causes...)
}

// explain names the clock where it may be the cause, and keeps the URL's query out of the text.
func (d *Delivery) explain(err error, url link.URL) error {
	text := err.Error()
	if url.RawQuery != "" {
		text = strings.ReplaceAll(text, url.RawQuery, "...")
	}
	if hint.IsOutOfDate(err) {
		if d.now().Unsynced {
			text += "; the gateway's clock is not set, which is the likely cause"
		} else {
			text += "; check the gateway's clock"
		}
	}
	return hint.Reword(text, err)
}

// serve runs a session on the address at index, and ends it if an earlier address is back.
func (d *Delivery) serve(ctx context.Context, s *session, index int) error {
	d.up(d.urls[index], s.conn)
	if index > 0 {
		var looking sync.WaitGroup
		defer looking.Wait()
		looking.Go(func() { d.watchEarlier(s, d.urls[:index]) })
	}
	err := s.run(ctx)
	d.brief++
	if time.Since(s.began) > stable || !s.hungUp || s.mayBeOurData {
		d.brief = 0
	}
	if d.brief >= streak {
		return fmt.Errorf("%w; connections keep ending within seconds, "+
			"as they do when a cloned gateway has the same name or client id", err)
	}
	return err
}

func (d *Delivery) watchEarlier(s *session, earlier []link.URL) {
	for link.Sleep(s.ctx, d.returnAfter) {
		for _, url := range earlier {
			if conn, err := d.transport.Dial(s.ctx, url); err == nil {
				s.fail(errReturning)
				conn.Close()
				return
			}
		}
	}
}
