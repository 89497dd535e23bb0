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

// Status is an uplink's health.
type Status struct {
	URL       string // the one in use, without its query
	Connected bool
	Since     time.Time // of the last change of Connected
	LastError string
	Err       error // the one behind LastError, for its hint
	Refusing  bool  // it is connected, and a lane is held up by a refusal, which LastError gives
	// Unanswered is since when messages have been sent with no answer, on this connection or those before it.
	// It is zero if none wait.
	Unanswered time.Time
	// Slow says that a large message or a rate limit accounts for Unanswered.
	Slow bool
	// Flapping says that the connections before this one each ended within seconds, and that this one has yet to last.
	Flapping bool
	Linger   time.Duration // for which normal messages are held back on purpose
	LastAck  time.Time
	Connects int64
	Messages int64 // acknowledged

	BytesSent     int64 // since the uplink started
	BytesReceived int64
	SentToday     int64 // bytes since midnight UTC, across restarts
	ReceivedToday int64
	TodayPartial  bool // a power cut has taken some of that count
}

// Taking reports whether the server is connected, and is not refusing messages.
func (s Status) Taking() bool { return s.Connected && !s.Refusing }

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

// Status returns the uplink's health.
func (d *Delivery) Status() Status {
	d.mu.Lock()
	s := d.status
	s.Flapping = s.Flapping && time.Since(s.Since) < stable
	if d.progress != nil && !d.interrupted {
		large, _ := d.progress.Carrying()
		s.Slow = large > 0 || d.sending.Load()
	}
	d.mu.Unlock()
	s.BytesSent = d.env.Meter.Sent.Load()
	s.BytesReceived = d.env.Meter.Received.Load()
	today := d.traffic.update(d.now())
	s.SentToday = today.Sent
	s.ReceivedToday = today.Received
	s.TodayPartial = today.partial
	return s
}

// CatchingUp reports whether the uplink is connected, and is sending normal messages that had to wait.
func (d *Delivery) CatchingUp() bool { return d.catchingUp.Load() }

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

// mayLog allows a few lines in each period, so that a flapping link does not fill the log.
func (d *Delivery) mayLog() bool {
	if time.Since(d.loggedAt) > logPeriod {
		d.logged = 0
		d.loggedAt = time.Now()
	}
	d.logged++
	return d.logged <= 12
}

func (d *Delivery) up(url link.URL, conn Conn) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.progress = conn.Progress()
	d.status.Flapping = d.brief >= streak
	d.status.Linger = conn.Limits().Linger
	d.status.URL = url.Redacted()
	d.status.Connected = true
	d.status.Refusing = false
	d.status.Since = time.Now()
	d.status.Connects++
	if d.mayLog() {
		d.env.Log.Info("uplink is connected", "url", d.status.URL, "connects", d.status.Connects)
	}
}

func (d *Delivery) down(err error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.progress = nil
	d.interrupted = !d.status.Unanswered.IsZero()
	if d.status.Refusing {
		// Some servers hang up after a refusal, which is then the better clue.
		err = hint.With(fmt.Errorf("%w, after a refusal: %s", err, d.status.LastError), "check the server's access rules and quotas")
	}
	if d.status.Connected || d.status.LastError == "" {
		if d.mayLog() {
			d.env.Log.Warn("uplink is down; messages wait in the buffer", "reason", err)
		}
		d.status.Connected = false
		d.status.Refusing = false
		d.status.Since = time.Now()
	}
	d.status.LastError = err.Error()
	d.status.Err = err
}

// refused records a refusal that leaves the connection up.
func (d *Delivery) refused(err error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.status.LastError != err.Error() && d.mayLog() {
		d.env.Log.Warn("the server refuses messages; they wait in the buffer", "reason", err)
	}
	d.status.LastError = err.Error()
	d.status.Err = err
	d.status.Refusing = d.status.Connected
}

// refusalsEnded records that no lane is refused any longer.
func (d *Delivery) refusalsEnded() {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.status.Refusing = false
}

// awaitAnswer records that a message is about to be sent.
func (d *Delivery) awaitAnswer() {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.status.Unanswered.IsZero() {
		d.status.Unanswered = time.Now()
	}
}

// gotAnswer records an answer of any kind, and whether more are awaited.
func (d *Delivery) gotAnswer(at time.Time, more bool) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.interrupted = false
	d.status.Unanswered = time.Time{}
	if more {
		d.status.Unanswered = at
	}
}

func (d *Delivery) acknowledged(messages int, at time.Time) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.status.Messages += int64(messages)
	d.status.LastAck = at
}
