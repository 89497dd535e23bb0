package serial

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"slices"
	"sync"
	"time"

	"tidegate/drivers"
	"tidegate/drivers/payload"
	"tidegate/drivers/serial/frame"
	"tidegate/drivers/serialport"
	"tidegate/internal/clock"
	"tidegate/internal/link"
	"tidegate/internal/message"
)

// stream is a sensor that sends by itself. From its first use until Close, one
// goroutine drains the port, so that values are current whenever they are wanted.
type stream struct {
	*parser
	feed      *drivers.Feed
	trace     io.Writer
	connector *connector
	start     func()
	stop      context.CancelFunc
	reading   sync.WaitGroup

	turn           drivers.Turn // held for a write
	lateReplyUntil time.Time    // until when the answer to the last write may still come

	mu        sync.Mutex
	wire      wire          // its port is nil while closed
	failure   error         // why it is closed or silent
	changed   chan struct{} // closed and replaced when the two above change
	running   bool
	pending   payload.Row // the latest values that have not been reported
	pendingAt clock.Stamp
	arrived   chan struct{} // receives when pending gets its first value
	watchers  []*watcher
	echo      echo
	sent      []byte // the last command, until its copy has come

	// What has happened since the last valid frame. Only the reading goroutine changes these.
	validAt          time.Time
	received         int
	lastReject       error
	closedForSilence bool // the port worked, and was closed only to try it afresh
	rejectsToIgnore  int  // rejects to come that are the rest of the frame in which the port was opened
	startInDoubt     bool // the first bytes came so soon that they may be such a rest
}

// watcher is a Read or Write that waits for frames. It is called under the stream's lock.
type watcher struct {
	answers func(frame.Frame) bool
	values  func(payload.Row)
}

func (s *spec) openStream(host *drivers.Host, feed *drivers.Feed) *stream {
	d := &stream{
		parser:    s.newParser(feed.Reject, host.Sources(feed.Name())),
		feed:      feed,
		trace:     host.Trace,
		connector: s.newConnector(host, feed),
		turn:      drivers.NewTurn(),
		changed:   make(chan struct{}),
		arrived:   make(chan struct{}, 1),
	}
	var ctx context.Context
	ctx, d.stop = context.WithCancel(context.Background())
	d.start = sync.OnceFunc(func() {
		d.reading.Go(func() {
			if s.remote.network != "" {
				d.keepConnected(ctx)
				return
			}
			serialport.Keep(ctx, s.Port, s.Line, func(p *serialport.Port) error { return d.listen(ctx, p) }, d.fail)
		})
	})
	return d
}

func (d *stream) Close() {
	d.stop()
	d.reading.Wait()
	d.connector.release()
}

func (d *stream) locked(f func()) {
	d.mu.Lock()
	defer d.mu.Unlock()
	f()
}

// Run reports the latest values once a period. The first go out as soon as a reading can be whole.
func (d *stream) Run(ctx context.Context) {
	d.locked(func() {
		d.running = true
		if d.offlineAfter == 0 && d.wire.port != nil {
			d.feed.Heard()
		}
	})
	defer d.locked(func() {
		d.flush()
		d.running = false
	})
	d.start()
	for {
		select {
		case <-d.arrived:
		case <-ctx.Done():
			return
		}
		if !link.Sleep(ctx, min(d.poll, d.gatherTime())) {
			return
		}
		d.reportWhileBusy(ctx)
	}
}

// reportWhileBusy reports at once and then each period, until a period brings no values.
func (d *stream) reportWhileBusy(ctx context.Context) {
	ticker := time.NewTicker(d.poll)
	defer ticker.Stop()
	for ctx.Err() == nil {
		var reported bool
		d.locked(func() { reported = d.flush() })
		if !reported {
			return
		}
		select {
		case <-ticker.C:
		case <-ctx.Done():
		}
	}
}

// gatherTime is how long the frames of one reading may take to come.
func (s *spec) gatherTime() time.Duration {
	if s.scattered || s.Format == "vedirect" || len(s.readers) > 1 {
		return time.Second
	}
	return 0
}

// flush reports the pending values, if there are any.
func (d *stream) flush() bool {
	select {
	case <-d.arrived:
	default:
	}
	if len(d.pending.Names) == 0 {
		return false
	}
	m := d.message(d.feed, d.pending)
	m.Stamp = d.pendingAt
	d.pending = payload.Row{}
	d.feed.Report(m, d.attributes)
	return true
}

func (d *stream) fail(err error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.failure = err
	if d.running {
		d.flush()
		d.feed.Failed(err)
	}
	d.signalChange()
}

func (d *stream) signalChange() {
	close(d.changed)
	d.changed = make(chan struct{})
}

// handle takes a frame, under the lock. An error makes it a reject.
func (d *stream) handle(f frame.Frame) error {
	if d.isEcho(f) {
		return nil
	}
	answered := d.offerAsAnswer(f)
	var row payload.Row
	if err := d.read(f, nil, &row); err != nil {
		if answered {
			return nil
		}
		return err
	}
	for _, w := range d.watchers {
		if w.values != nil && len(row.Names) > 0 {
			w.values(row)
		}
	}
	d.failure = nil
	switch {
	case !d.running:
	case len(row.Names) == 0:
		d.feed.Heard()
	case d.latest:
		d.merge(&d.pending, row)
		d.pendingAt = clock.Now()
		select {
		case d.arrived <- struct{}{}:
		default:
		}
	default:
		d.feed.Report(d.message(d.feed, row), d.attributes)
	}
	return nil
}

// isEcho reports whether f is the copy of the last command, which it then no longer expects.
func (d *stream) isEcho(f frame.Frame) bool {
	if d.Echo || !repeats(f, d.sent) {
		return false
	}
	d.sent = nil
	return true
}

// offerAsAnswer reports whether a write has taken f for its reply.
func (d *stream) offerAsAnswer(f frame.Frame) bool {
	return slices.ContainsFunc(d.watchers, func(w *watcher) bool { return w.answers != nil && w.answers(f) })
}

func (d *stream) watch(w *watcher) (stop func()) {
	d.locked(func() { d.watchers = append(d.watchers, w) })
	return func() {
		d.locked(func() { d.watchers = slices.DeleteFunc(d.watchers, func(other *watcher) bool { return other == w }) })
	}
}

// awaitOpen waits for the port's first opening, but not for one that has failed.
func (d *stream) awaitOpen(ctx context.Context) (wire, <-chan struct{}, error) {
	d.start()
	for {
		d.mu.Lock()
		w := d.wire
		failure := d.failure
		changed := d.changed
		d.mu.Unlock()
		if w.port != nil {
			return w, changed, nil
		}
		if failure != nil {
			return w, nil, failure
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return w, nil, ctx.Err()
		}
	}
}

// Read waits for the next frame with values, and then briefly for any that complete it.
func (d *stream) Read(ctx context.Context) (*message.Message, error) {
	var row payload.Row
	some, someFound := context.WithCancel(ctx)
	defer someFound()
	all, allFound := context.WithCancel(ctx)
	defer allFound()
	began := time.Now()
	stop := d.watch(&watcher{values: func(got payload.Row) {
		d.merge(&row, got)
		someFound()
		if d.schema != nil && len(row.Names) == len(d.readers) {
			allFound()
		}
	}})
	_, changed, err := d.awaitOpen(ctx)
	if err == nil {
		select {
		case <-some.Done():
			link.Sleep(all, d.gatherTime())
		case <-changed:
		}
	}
	stop()
	if len(row.Names) > 0 {
		return d.message(d.feed, row), nil
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	return nil, cmp.Or(d.failure, d.silenceError(time.Since(began).Round(time.Second), d.received, d.lastReject))
}

func (d *stream) Write(ctx context.Context, point string, value message.Value) error {
	_, err := d.Ask(ctx, point, value)
	return err
}

func (d *stream) Ask(ctx context.Context, point string, value message.Value) (message.Value, error) {
	c := d.commands[point]
	data, err := c.Render(value)
	if err != nil {
		return message.Value{}, err
	}
	if err := d.turn.Take(ctx); err != nil {
		return message.Value{}, err
	}
	defer d.turn.Release()
	if c.reply.Regexp() != nil && !link.Sleep(ctx, time.Until(d.lateReplyUntil)) {
		return message.Value{}, ctx.Err()
	}
	w, _, err := d.awaitOpen(ctx)
	if err != nil {
		return message.Value{}, err
	}
	first := make(chan outcome, 1)
	waiting := true
	stopWatching := d.watch(&watcher{answers: func(f frame.Frame) bool {
		got, isReply := c.outcomeOf(f)
		if isReply && waiting {
			first <- got
			waiting = false
		}
		return isReply
	}})
	defer stopWatching()
	sentBy, err := d.send(ctx, w, data)
	d.lateReplyUntil = sentBy.Add(d.Timeout)
	if err != nil || c.reply.Regexp() == nil {
		return message.Value{}, err
	}
	select {
	case got := <-first:
		d.lateReplyUntil = time.Time{}
		return got.answer, got.err
	case <-time.After(time.Until(d.lateReplyUntil)):
	case <-ctx.Done():
	}
	d.lateReplyUntil = d.lateReplyUntil.Add(d.Timeout)
	return message.Value{}, fmt.Errorf("%w: no frame that fits `reply` came in time", drivers.ErrOutcomeUnknown)
}

func (d *stream) send(ctx context.Context, w wire, data []byte) (time.Time, error) {
	d.locked(func() {
		d.sent = data
		if d.Echo {
			d.echo = echo{sent: data}
		}
	})
	return w.send(ctx, data)
}
