package http

import (
	"context"
	"errors"
	"net"
	"net/url"
	"sync"
	"time"

	"tidegate/edge/uplink"
	"tidegate/edge/uplink/influx"
	"tidegate/edge/uplink/shape"
	"tidegate/internal/link"
	"tidegate/internal/message"
)

const (
	connectTimeout = 20 * time.Second
	// anyNumber is more messages than a batch holds.
	anyNumber = 1 << 20
	// refusalsToTest is how many refusals in a row make the next tries a single message, to spare the data plan.
	refusalsToTest = 3
	// requestBytes is a generous figure for what a request and its answer cost, beside the body.
	requestBytes = 2000
)

// packer turns messages into requests, as shape.Packer describes.
type packer func(ctx context.Context, batch []*message.Message, maxBytes int) ([]shape.Part, uplink.Sent, error)

type transport struct {
	*spec
	env  uplink.Env
	pack packer
	// checks is by lane. Only the holder of a connection's idle token uses it.
	checks [len(message.BufferLanes)]refusalCheck
}

func (s *spec) Open(env uplink.Env) uplink.Transport {
	t := &transport{spec: s, env: env, pack: packRecords}
	switch {
	case s.shape != nil:
		shaper := s.shape.NewPacker(env.Catalog)
		t.pack = func(_ context.Context, batch []*message.Message, maxBytes int) ([]shape.Part, uplink.Sent, error) {
			shaper.MaxParts = max(1, env.SpareBytes(batch[0].Lane)/requestBytes)
			return shaper.Pack(batch, maxBytes)
		}
	case s.isInflux():
		encoder := influx.NewEncoder(s.Settings, env)
		encoder.KeepLineBreaks = influx.TakesLineBreaks(s.URL.URL)
		t.pack = packLines(encoder)
	}
	for lane := range t.checks {
		t.checks[lane].refusals = refusalsBelieved
	}
	return t
}

func packLines(encoder *influx.Encoder) packer {
	return func(ctx context.Context, batch []*message.Message, maxBytes int) ([]shape.Part, uplink.Sent, error) {
		body, sent, err := encoder.Encode(ctx, batch, maxBytes)
		if len(body) == 0 {
			return nil, sent, err
		}
		return []shape.Part{{Body: body, Text: true}}, sent, nil
	}
}

func packRecords(_ context.Context, batch []*message.Message, maxBytes int) ([]shape.Part, uplink.Sent, error) {
	body, count := message.AppendArray(nil, batch, maxBytes)
	return []shape.Part{{Body: body}}, uplink.Sent{Messages: count, Bytes: len(body)}, nil
}

// Dial only finds out whether the server can be reached. Any request could have an effect there, so it makes none.
func (t *transport) Dial(ctx context.Context, server link.URL) (uplink.Conn, error) {
	ctx, cancel := context.WithTimeout(ctx, connectTimeout)
	defer cancel()
	if err := t.env.Meter.Reach(ctx, server, t.tls); err != nil {
		return nil, err
	}
	c := &conn{
		transport:   t,
		server:      server.URL,
		client:      link.NewHTTP(link.HTTPOptions{Meter: t.env.Meter, TLS: t.tls}),
		progress:    link.NewProgress(nil),
		idle:        make(chan struct{}, 1),
		maxMessages: anyNumber,
	}
	if t.isInflux() {
		c.server = influx.WriteURL(server.URL)
	}
	c.idle <- struct{}{}
	c.ctx, c.end = context.WithCancelCause(context.Background())
	return c, nil
}

// conn is a spell in which the server answers, over however many TCP connections.
// Requests go one at a time, so that they take effect in order.
type conn struct {
	*transport
	server   url.URL
	client   *link.HTTP
	progress *link.Progress
	ctx      context.Context
	end      context.CancelCauseFunc
	working  sync.WaitGroup
	closeMu  sync.Mutex // keeps working from growing once Close has begun

	// idle holds a token while no Send is under way. Only its holder uses the packer and the fields below.
	idle        chan struct{}
	compression compression
	pacer       link.Pacer
	reason      reason
	refusals    int // in a row, that named no time to come back
	// maxMessages falls to 1 after a bad message and doubles from there. Otherwise each
	// message in a row of bad ones would cost a whole batch, and the halving of it.
	maxMessages int
}

func (c *conn) Limits() uplink.Limits {
	return uplink.Limits{
		Bytes:    int(c.MaxMessageSize),
		InFlight: 1,
		Fill:     true,
		Linger:   c.Linger,
		SendRate: c.MaxRate,
		Separate: c.shape != nil,
	}
}

func (c *conn) Send(ctx context.Context, batch []*message.Message, maxBytes int, done func(error)) (uplink.Sent, error) {
	select {
	case <-c.idle:
	case <-c.ctx.Done():
		return uplink.Sent{}, c.Err()
	}
	batch = batch[:min(len(batch), c.maxMessages)]
	if c.refusals >= refusalsToTest {
		batch = batch[:1]
	}
	parts, sent, err := c.pack(ctx, batch, maxBytes)
	if len(parts) == 0 {
		c.idle <- struct{}{}
		done(err)
		return sent, nil
	}
	c.closeMu.Lock()
	defer c.closeMu.Unlock()
	if c.Err() != nil {
		return sent, c.Err()
	}
	began := time.Now()
	last := batch[sent.Messages-1]
	c.working.Go(func() {
		err := c.postAll(parts, began)
		c.checkRefusal(err, last, sent, began)
		c.finish(err, sent, done)
		c.idle <- struct{}{}
	})
	return sent, nil
}

func (c *conn) postAll(parts []shape.Part, began time.Time) error {
	for _, part := range parts {
		if !c.pacer.Wait(c.ctx, c.MaxRate, func() { c.progress.Answered(began) }) {
			return c.Err()
		}
		if err := c.post(part, began); err != nil {
			return err
		}
	}
	return nil
}

// finish passes on the outcome of a Send. With no answer, the connection is over.
func (c *conn) finish(err error, sent uplink.Sent, done func(error)) {
	refusal, refused := errors.AsType[*uplink.Refusal](err)
	switch {
	case err == nil:
		c.maxMessages = min(2*c.maxMessages, anyNumber)
		c.refusals = 0
	case !refused:
		c.end(err)
		return
	case refusal.Permanent && sent.Messages == 1:
		c.maxMessages = 1
	case !refusal.Permanent && refusal.After == 0:
		c.refusals++
	}
	done(err)
	// Only a new connection can go to a fallback.
	if _, failing := errors.AsType[serverFailure](err); failing && refusal.After == 0 && len(c.Fallback) > 0 {
		c.end(err)
	}
}

func (c *conn) Progress() *link.Progress { return c.progress }
func (c *conn) Done() <-chan struct{}    { return c.ctx.Done() }
func (c *conn) Err() error               { return context.Cause(c.ctx) }

func (c *conn) Close() {
	c.closeMu.Lock()
	c.end(net.ErrClosed)
	c.closeMu.Unlock()
	c.working.Wait()
	c.client.Close()
}
