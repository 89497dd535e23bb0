package uplink

import (
	"context"
	"errors"
	"io"
	"log/slog"
	"os"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"tidegate/buffer"
	"tidegate/edge/selection"
	"tidegate/internal/clock"
	"tidegate/internal/link"
	"tidegate/internal/message"
	"tidegate/internal/state"
)

// transmission is one Send or probe as a server sees it.
type transmission struct {
	host     string
	messages []*message.Message
	bytes    int
	at       time.Time
}

// Verdicts of a server other than an answer.
var (
	errHangUp  = errors.New("hang up")
	errSilence = errors.New("say nothing")
)

// world is a gateway's buffer and delivery, a link, and the servers beyond it, in fake time.
type world struct {
	*Delivery
	t      *testing.T
	buffer *buffer.Buffer
	dir    string
	made   int64
	stop   func()

	// These are set before start.
	hosts  []string
	alarms []Alarm
	holds  func(message.Lane) bool
	spare  func(message.Lane) int64
	only   selection.Only
	limits Limits
	rate   float64 // bytes a second
	trip   time.Duration
	stall  time.Duration            // in each Send
	judge  func(transmission) error // called under mu
	reach  func(host string) error  // called under mu

	mu       sync.Mutex
	accepted []transmission
	dials    []time.Time
	unsynced bool
}

func inWorld(t *testing.T, test func(*world)) {
	dir, err := os.MkdirTemp("/dev/shm", "tidegate-test-")
	if err != nil {
		dir = t.TempDir()
	}
	defer os.RemoveAll(dir)
	t.Setenv("RUNTIME_DIRECTORY", dir)
	synctest.Test(t, func(t *testing.T) {
		b, err := buffer.Open(dir, buffer.Defaults, []string{"cloud"}, slog.New(slog.DiscardHandler))
		if err != nil {
			t.Fatal(err)
		}
		ctx, cancel := context.WithCancel(context.Background())
		go b.Run(ctx)
		w := &world{
			t:      t,
			buffer: b,
			dir:    dir,
			hosts:  []string{"main"},
			limits: Limits{Bytes: 120_000, InFlight: 1000},
			rate:   1e7,
			trip:   100 * time.Millisecond,
			judge:  func(transmission) error { return nil },
			reach:  func(string) error { return nil },
			stop:   func() {},
		}
		defer func() {
			w.stop()
			cancel()
			synctest.Wait()
			_ = b.Close()
		}()
		test(w)
	})
}

func (w *world) start() {
	w.Delivery = New(w, Env{
		Name:  "cloud",
		Log:   slog.New(slog.DiscardHandler),
		State: state.Dir(w.dir),
		Store: w.buffer.Records(),
	}, w.buffer.Cursor("cloud"))
	w.env.Alarms = func() []Alarm { return w.alarms }
	w.env.Holds = w.holds
	w.env.Spare = w.spare
	w.env.Only = w.only
	w.now = func() clock.Stamp {
		w.mu.Lock()
		defer w.mu.Unlock()
		return clock.Stamp{Unix: time.Now().UnixMilli(), Unsynced: w.unsynced}
	}
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() { w.Run(ctx) })
	w.stop = func() {
		cancel()
		running.Wait()
	}
	synctest.Wait()
}

// set changes the world while it runs.
func (w *world) set(change func()) {
	w.mu.Lock()
	defer w.mu.Unlock()
	change()
}

func (w *world) pass(d time.Duration) {
	time.Sleep(d)
	synctest.Wait()
}

// add appends numbered messages that each take that many bytes on the link.
func (w *world) add(lane message.Lane, count int, bytes int64) {
	var batch []*message.Message
	for range count {
		w.made++
		batch = append(batch, message.NewEvent(
			message.Telemetry,
			"meter",
			lane,
			message.IntField("n", w.made),
			message.IntField("bytes", bytes),
		))
	}
	w.buffer.Append(batch)
}

func (t transmission) has(n int64) bool {
	return slices.ContainsFunc(t.messages, func(m *message.Message) bool { return m.Get("n").Int() == n })
}

// log is what the servers have accepted, without probes.
func (w *world) log() []transmission {
	w.mu.Lock()
	defer w.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(w.accepted), func(t transmission) bool { return t.messages == nil })
}

// arrival is when message n first came.
func (w *world) arrival(n int64) transmission {
	w.t.Helper()
	log := w.log()
	i := slices.IndexFunc(log, func(t transmission) bool { return t.has(n) })
	if i < 0 {
		w.t.Fatalf("message %d has not arrived; %+v", n, w.Status())
	}
	return log[i]
}

// wantAllBut checks that everything has been delivered, except those that must be aside.
func (w *world) wantAllBut(aside ...int64) {
	w.t.Helper()
	got := map[int64]bool{}
	for _, t := range w.log() {
		for _, m := range t.messages {
			got[m.Get("n").Int()] = true
		}
	}
	for n := int64(1); n <= w.made; n++ {
		if got[n] == slices.Contains(aside, n) {
			w.t.Fatalf("message %d: arrived is %v; %+v", n, got[n], w.Status())
		}
	}
	if stats := w.buffer.Stats(); stats.SetAside != int64(len(aside)) || stats.Messages != 0 {
		w.t.Fatalf("%+v", stats)
	}
}

func (w *world) Route() Route {
	urls := make([]link.URL, len(w.hosts))
	for i, host := range w.hosts {
		_ = urls[i].UnmarshalText([]byte("test://" + host + "?token=hunter2"))
	}
	return Route{urls[0], urls[1:]}
}

func (w *world) Open(env Env) Transport { return dialer{w, env} }

type dialer struct {
	*world
	env Env
}

func (d dialer) Dial(_ context.Context, url link.URL) (Conn, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.dials = append(d.dials, time.Now())
	if err := d.reach(url.Host); err != nil {
		return nil, err
	}
	c := &fakeConn{dialer: d, host: url.Host, queue: make(chan packet, 1<<14), progress: link.NewProgress(nil)}
	c.ended, c.end = context.WithCancel(context.Background())
	go c.serve()
	return c, nil
}

type packet struct {
	transmission
	done func(error)
}

// fakeConn queues without limit, as a modem does, and passes packets on at the link's rate.
type fakeConn struct {
	dialer
	host     string
	queue    chan packet
	ended    context.Context
	end      func()
	progress *link.Progress
}

func (c *fakeConn) serve() {
	for {
		var p packet
		select {
		case p = <-c.queue:
		case <-c.Done():
			return
		}
		if !link.Sleep(c.ended, time.Duration(float64(p.bytes)/c.rate*float64(time.Second))) {
			return
		}
		c.mu.Lock()
		p.at = time.Now().Add(c.trip / 2)
		verdict := c.judge(p.transmission)
		if verdict == nil {
			c.accepted = append(c.accepted, p.transmission)
		}
		c.mu.Unlock()
		switch {
		case errors.Is(verdict, errHangUp):
			c.end()
		case !errors.Is(verdict, errSilence):
			go func() {
				if link.Sleep(c.ended, c.trip) {
					p.done(verdict)
				}
			}()
		}
	}
}

func (c *fakeConn) Send(ctx context.Context, batch []*message.Message, maxBytes int, done func(error)) (Sent, error) {
	if c.stall > 0 && !link.Sleep(ctx, c.stall) {
		return Sent{}, ctx.Err()
	}
	t := transmission{host: c.host}
	for _, m := range batch {
		bytes := max(100, int(m.Get("bytes").Int()))
		if t.bytes > 0 && t.bytes+bytes > maxBytes {
			break
		}
		t.messages = append(t.messages, m)
		t.bytes += bytes
	}
	c.env.Meter.Sent.Add(int64(t.bytes))
	sent := time.Now()
	c.progress.Sending(t.bytes, sent)
	c.queue <- packet{t, func(err error) {
		c.progress.Answered(sent)
		done(err)
	}}
	return Sent{Messages: len(t.messages), Bytes: t.bytes}, nil
}

func (c *fakeConn) Probe(ctx context.Context, _ *message.Message, bytes int) error {
	answer := make(chan error, 1)
	c.queue <- packet{transmission{host: c.host, bytes: bytes}, func(err error) { answer <- err }}
	select {
	case err := <-answer:
		return err
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (c *fakeConn) Progress() *link.Progress { return c.progress }
func (c *fakeConn) Limits() Limits           { return c.limits }
func (c *fakeConn) Done() <-chan struct{}    { return c.ended.Done() }
func (c *fakeConn) Err() error               { return io.EOF }
func (c *fakeConn) Close()                   { c.end() }
