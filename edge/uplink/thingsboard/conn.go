package thingsboard

import (
	"context"
	"encoding/json"
	"errors"
	"net"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"tidegate/edge/uplink"
	"tidegate/internal/link"
	"tidegate/internal/message"
	"tidegate/internal/mqttconn"
)

const (
	limitsID = "1"
	// packetOverhead is room for the topic and the MQTT header.
	packetOverhead = 64
	sendBytes      = 512 << 10
	inboxSize      = 1024
)

// conn is one connection.
type conn struct {
	*transport
	client  *mqttconn.Conn
	ctx     context.Context
	end     context.CancelCauseFunc
	workers sync.WaitGroup
	inbox   chan mqttconn.Incoming
	began   time.Time

	gotLimits, gotAttributes chan struct{}
	window                   window
	warnCrowded              sync.Once
	slowed                   sync.Map     // the paces that this connection has slowed
	anyChild                 atomic.Bool  // the server has connected one
	abandoned                atomic.Int64 // publications that the server will never answer
	payload                  []byte       // Send's
	packages                 packages
	chunks                   chunks

	mu       sync.Mutex
	children map[string]*child
	fetches  map[int32]fetch
	fetchID  int32
}

func newConn(t *transport) *conn {
	c := &conn{
		transport:     t,
		inbox:         make(chan mqttconn.Incoming, inboxSize),
		began:         time.Now(),
		gotLimits:     make(chan struct{}, 1),
		gotAttributes: make(chan struct{}, 1),
		children:      map[string]*child{},
		fetches:       map[int32]fetch{},
		packages:      packages{changed: make(chan struct{}, 1), fetched: make(chan struct{}, 1)},
		chunks:        chunks{answers: make(chan mqttconn.Incoming, 2)},
	}
	c.ctx, c.end = context.WithCancelCause(context.Background())
	return c
}

func (c *conn) start(client *mqttconn.Conn) {
	c.client = client
	c.workers.Go(func() {
		select {
		case <-client.Done():
			c.end(client.Err())
		case <-c.ctx.Done():
			if !errors.Is(c.Err(), net.ErrClosed) {
				client.Abort()
			}
		}
	})
	c.workers.Go(func() {
		for {
			select {
			case m := <-c.inbox:
				c.handle(m)
				m.Ack()
			case <-c.ctx.Done():
				return
			}
		}
	})
}

func (c *conn) Done() <-chan struct{} { return c.ctx.Done() }
func (c *conn) Err() error            { return context.Cause(c.ctx) }
func (c *conn) fail(err error)        { c.end(err) }

// Close disconnects every child too, as far as the server is concerned.
func (c *conn) Close() {
	c.end(net.ErrClosed)
	c.client.Close()
	c.workers.Wait()
	c.pending.expire(c)
}

// receive hangs up when it is swamped, which loses nothing: the server repeats
// unanswered RPCs, and shared attributes are fetched again.
func (c *conn) receive(m mqttconn.Incoming) {
	// The server may hang up right behind this notice, which would leave it unread in the inbox.
	if m.Topic == topicDisconnect {
		c.handle(m)
		m.Ack()
		return
	}
	select {
	case c.inbox <- m:
	default:
		c.fail(errors.New("the server sends faster than the gateway can take it"))
	}
}

func (c *conn) handle(m mqttconn.Incoming) {
	c.dashboard.received.Add(1)
	var err error
	switch id := m.Topic[strings.LastIndexByte(m.Topic, '/')+1:]; m.Topic {
	case topicRPC:
		err = c.childRPC(m)
	case topicOwnRequest + id:
		c.gatewayRPC(id, m)
	case topicAttributes:
		err = c.childUpdate(m.Payload)
	case topicAttributesAnswer:
		err = c.fetched("", m.Payload)
	case topicOwnAttributes:
		err = c.update("", m.Payload)
		c.packages.notice(m.Payload)
	case topicOwnAttributesAnswer + packagesID:
		err = c.packages.learn(m.Payload)
	case topicOwnAttributesAnswer + id:
		err = c.fetched(id, m.Payload)
		signal(c.gotAttributes)
	case topicOwnResponse + limitsID:
		err = c.learnLimits(m.Payload)
		signal(c.gotLimits)
	case topicDisconnect:
		err = c.dropped(m.Payload)
	default:
		if strings.HasPrefix(m.Topic, topicPackages) {
			c.chunks.take(m)
		}
	}
	if err != nil {
		c.env.Log.Warn("cannot read a message from ThingsBoard", "topic", m.Topic, "error", err)
	}
}

func signal(c chan<- struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}

// learnLimits ignores the error that a server before 3.8 may answer with.
func (c *conn) learnLimits(payload []byte) error {
	var l sessionLimits
	err := json.Unmarshal(payload, &l)
	if err == nil && l.Payload > 0 {
		c.setLimits(l)
	}
	return err
}

// publish waits for tokens and for room in the window. device chooses the budget.
func (c *conn) publish(device string, price cost, topic string, payload []byte, done func(error)) error {
	defer c.client.Flush()
	return c.queue(device, price, topic, payload, done)
}

// queue is publish for a caller that has more, and flushes the client after the last.
func (c *conn) queue(device string, price cost, topic string, payload []byte, done func(error)) error {
	if budget := c.budget(device); budget.try(price) > 0 {
		c.client.Flush()
		if err := budget.spend(c.ctx, price); err != nil {
			return err
		}
	}
	// A full window is left to half empty, so that publications go on in runs and not one for each answer.
	limit := max(1, c.limits.Load().InFlight*4/5)
	for !c.window.enter(limit) {
		if err := c.drain(limit / 2); err != nil {
			c.fail(err)
			return err
		}
	}
	c.dashboard.sent.Add(1)
	return c.client.Publish(mqttconn.Publication{Topic: topic, Payload: payload, More: true}, func(err error) {
		if r, ok := errors.AsType[*mqttconn.Refusal](err); ok && r.Code == reasonQuota {
			c.overLimit(device, price)
		} else if err == nil {
			c.budget(device).accepted(price)
		}
		done(explainRefusal(err))
		c.window.leave()
	})
}

// overLimit slows down publications like the refused one, once for all that a connection had in flight.
func (c *conn) overLimit(device string, price cost) {
	budget := c.budget(device)
	if _, already := c.slowed.LoadOrStore(budget.strainFor(price), true); !already {
		budget.refused(price)
	}
}

// ask publishes a request whose loss does no harm.
func (c *conn) ask(device, topic string, payload []byte) {
	_ = c.publish(device, oneMessage, topic, payload, func(error) {})
}

// drain waits until at most so many publications are unanswered.
func (c *conn) drain(to int) error {
	c.client.Flush()
	return c.window.await(c.ctx, to, c.timing.ack, c.Progress())
}

func (c *conn) Progress() *link.Progress { return c.client.Progress }

func (c *conn) Limits() uplink.Limits {
	return uplink.Limits{Bytes: sendBytes, InFlight: c.limits.Load().InFlight, SizeKnown: !c.unanswered.Load()}
}

func (c *conn) bounds(bytes int) bounds {
	return bounds{bytes, c.limits.Load().Payload - packetOverhead - c.names.room(), c.devices.maxPoints(), c.gateway.maxPoints()}
}

// Send makes one publication for each device in the run, so that a backlog takes few of the server's tokens.
func (c *conn) Send(ctx context.Context, batch []*message.Message, maxBytes int, done func(error)) (uplink.Sent, error) {
	defer context.AfterFunc(ctx, func() { c.fail(context.Cause(ctx)) })()
	sendable := c.refusals.sendable(batch)
	if len(sendable) == 0 {
		done(&uplink.Refusal{Reason: c.refusals.explain(batch[0].Device).Error(), Permanent: true})
		return uplink.Sent{Messages: 1}, nil
	}
	c.packing.Lock()
	defer c.packing.Unlock()
	count, err := c.packer.pack(sendable, c.bounds(maxBytes))
	sent := uplink.Sent{Messages: count}
	if c.packer.times.crowded {
		c.packer.times.crowded = false
		c.warnCrowded.Do(func() {
			c.env.Log.Warn("a device has over 1,000 readings a second, and ThingsBoard keeps only one for each millisecond")
		})
	}
	if err != nil {
		done(&uplink.Refusal{Reason: err.Error(), Permanent: true})
		return sent, nil
	}
	// Data that came first would create a child with the wrong profile, or go unanswered.
	if err := c.connect(slices.DeleteFunc(c.packer.devices(), c.refusals.isFinal)); err != nil {
		return sent, err
	}
	names, err := c.parcelNames()
	if err != nil {
		done(&uplink.Refusal{Reason: err.Error()})
		return sent, nil
	}
	defer c.client.Flush()
	answer := gather(len(c.packer.parcels)+1, done)
	for i := range c.packer.parcels {
		p := &c.packer.parcels[i]
		if err := c.post(p, names[i], answer); err != nil {
			return sent, err
		}
		sent.Bytes += len(c.payload)
	}
	for device, online := range c.packer.presence {
		if !online {
			c.disconnect(device)
		}
	}
	c.dashboard.pulled.Add(int64(count))
	answer(nil)
	return sent, c.Err()
}

// parcelNames returns the server's name for the device of each parcel. An error says why one is not connected.
func (c *conn) parcelNames() ([]string, error) {
	names := make([]string, len(c.packer.parcels))
	for i, p := range c.packer.parcels {
		if p.device == "" {
			continue
		}
		names[i] = c.touch(p.device)
		if names[i] == "" {
			return nil, c.refusals.explain(p.device)
		}
	}
	return names, nil
}

// post queues a parcel, which it builds in c.payload.
func (c *conn) post(p *parcel, name string, done func(error)) error {
	c.payload = p.appendPayload(c.payload[:0], name)
	c.dashboard.count(p)
	return c.queue(p.device, dataCost(p.points), p.topic(), c.payload, done)
}

// gather calls done once: at the first of n answers that is a refusal, or after the last.
func gather(n int, done func(error)) func(error) {
	var left atomic.Int64
	left.Store(int64(n))
	return func(err error) {
		if err != nil && left.Swap(-1) > 0 || err == nil && left.Add(-1) == 0 {
			done(err)
		}
	}
}
