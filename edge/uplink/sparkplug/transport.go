package sparkplug

import (
	"context"
	"errors"
	"fmt"
	"hash/maphash"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"

	"tidegate/edge/uplink"
	"tidegate/internal/clock"
	"tidegate/internal/hint"
	"tidegate/internal/link"
	"tidegate/internal/message"
	"tidegate/internal/mqttconn"
	"tidegate/internal/state"
)

// hostPatience is how long a broker has to show the primary host's STATE, if there are others to try.
const hostPatience = 5 * time.Second

var errConnected = errors.New("an edge node uses one broker at a time")

type transport struct {
	*spec
	env uplink.Env

	connected atomic.Bool
	hostLeft  atomic.Pointer[string] // the address at which the primary host has just gone offline
	sessions  sessions
	loaded    sync.Once
}

// sessions counts attempts to log in. It is stored, so that a late will from before a restart cannot end the next session.
type sessions struct{ next int }

func (s *sessions) Fields(c *state.Codec) { c.Int(&s.next) }

func (t *transport) nextBdSeq(ctx context.Context) int64 {
	key := state.Key{Owner: "sparkplug", Name: t.Group}
	t.loaded.Do(func() { t.env.Store.Load(key, &t.sessions) })
	bdSeq := t.sessions.next
	t.sessions.next = (bdSeq + 1) % 256
	ctx, cancel := context.WithTimeout(ctx, 2*time.Second)
	defer cancel()
	_ = t.env.Store.Save(ctx, key, &t.sessions) // the store reports its own failures, and delivery must go on
	return int64(bdSeq)
}

func (t *transport) death(bdSeq int64) mqttconn.Publication {
	now := clock.Now().Unix
	metric := entry{name: bdSeqMetric, unix: now, datatype: int64Type, value: message.IntValue(bdSeq)}
	payload := appendNumber(nil, payloadTimestamp, uint64(now))
	return mqttconn.Publication{Topic: t.topic("NDEATH"), Payload: metric.appendTo(payload)}
}

func (t *transport) Dial(ctx context.Context, url link.URL) (_ uplink.Conn, err error) {
	if t.connected.Load() {
		return nil, errConnected
	}
	if left := t.hostLeft.Swap(nil); left != nil && *left == url.String() && len(t.Fallback) > 0 {
		return nil, t.hostAway()
	}
	c := &conn{
		transport: t,
		address:   url.String(),
		gate:      newGate(t.PrimaryHost != ""),
		echoes:    &echoes{seed: maphash.MakeSeed()},
		node:      newNode(t.spec, t.env),
		dialled:   make(chan struct{}),
		warnings:  rate.Sometimes{First: 5, Interval: 5 * time.Minute},
	}
	options := t.options
	options.Meter = t.env.Meter
	options.Handle = c.handle
	options.Echoes = c
	options.Commands = true
	options.WillOnClose = true
	options.NextWill = func() mqttconn.Publication {
		c.node.bdSeq = t.nextBdSeq(ctx)
		return t.death(c.node.bdSeq)
	}
	c.mqtt, err = mqttconn.Dial(ctx, url, options)
	close(c.dialled)
	if err != nil {
		return nil, err
	}
	if err := c.prepare(ctx); err != nil {
		c.mqtt.Close()
		return nil, err
	}
	if packet := c.mqtt.Limits.PacketBytes; packet > 0 {
		c.node.maxPacket = min(c.node.maxPacket, packet)
	}
	t.connected.Store(true)
	c.workers.Go(c.announce)
	if t.echoes() {
		c.workers.Go(c.watchEchoes)
	}
	return c, nil
}

const hostAdvice = "start the host, and check that `primary_host` is its id and that the broker lets the gateway read that topic"

func (t *transport) hostAway() error { return hint.New(t.hostAwayReason(), hostAdvice) }

func (t *transport) hostAwayReason() string {
	return fmt.Sprintf("the primary host %q is not online, by its message on %s", t.PrimaryHost, t.stateTopic())
}

// prepare subscribes. With other brokers to try, it also makes sure that the primary host is at this one.
func (c *conn) prepare(ctx context.Context) error {
	// No two filters overlap, since a broker may then deliver a command twice.
	filters := []string{c.topic("NCMD"), c.topic("DCMD") + "/#"}
	if c.PrimaryHost != "" {
		filters = append(filters, c.stateTopic())
	}
	if c.spec.echoes() {
		filters = append(filters, c.topic("NBIRTH"), c.topic("NDATA"))
		filters = append(filters, c.topic("DBIRTH")+"/+", c.topic("DDATA")+"/+", c.topic("DDEATH")+"/+")
	}
	failures := make([]error, len(filters))
	var subscribing sync.WaitGroup
	for i, filter := range filters {
		subscribing.Go(func() { failures[i] = c.mqtt.Subscribe(ctx, filter) })
	}
	subscribing.Wait()
	for i, err := range failures {
		switch {
		case err == nil:
		case c.mqtt.Err() != nil || ctx.Err() != nil:
			return err
		case filters[i] == c.topic("DCMD")+"/#":
			c.warn("commands cannot be received", "reason", err)
		default:
			return fmt.Errorf("%w; the broker's access rules must let the gateway read that topic", err)
		}
	}
	if len(c.Fallback) == 0 {
		return nil
	}
	return c.awaitHost(ctx)
}

func (c *conn) awaitHost(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, hostPatience)
	defer cancel()
	for {
		s := c.gate.state()
		if s.hostOnline {
			return nil
		}
		if s.hostHeard {
			return c.hostAway()
		}
		select {
		case <-c.gate.changed:
		case <-ctx.Done():
			return c.hostAway()
		}
	}
}
