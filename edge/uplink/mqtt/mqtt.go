// Package mqtt is the uplink to any MQTT broker: arrays of JSON records, or a shape, at QoS 1.
package mqtt

import (
	"bytes"
	"cmp"
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"sync"
	"sync/atomic"
	"time"

	"tidegate/edge/command"
	"tidegate/edge/uplink"
	"tidegate/edge/uplink/homeassistant"
	"tidegate/internal/link"
	"tidegate/internal/message"
	"tidegate/internal/mqttconn"
	"tidegate/internal/version"
)

// packetOverhead is the most that a publication adds to its topic and payload.
const packetOverhead = 10

func (s *spec) Route() uplink.Route { return s.settings.Route }

func (s *spec) Open(env uplink.Env) uplink.Transport {
	return &transport{spec: s, env: env, announcer: homeassistant.New(s.discovery, env)}
}

type transport struct {
	*spec
	env    uplink.Env
	warned sync.Once

	announcer *homeassistant.Announcer // may be nil

	tookShaped atomic.Bool // the broker has acknowledged a shaped publication
}

func (t *transport) presence(online bool) mqttconn.Publication {
	payload, _ := json.Marshal(struct {
		Online  bool   `json:"online"`
		Version string `json:"version"`
	}{online, version.Version})
	return mqttconn.Publication{Topic: t.Topics.Status, Payload: payload, Retain: *t.Retain}
}

func (t *transport) Dial(ctx context.Context, url link.URL) (_ uplink.Conn, err error) {
	c := &conn{transport: t, connected: make(chan struct{}), greeted: make(chan struct{}), maxPayload: math.MaxInt32}
	options := t.options
	options.Meter = t.env.Meter
	options.Handle = c.handle
	options.Commands = t.Topics.Request != off && !t.RequireExpires
	if t.Topics.Status != off {
		options.Will = new(t.presence(false))
	}
	if t.Preset == "azure" {
		options.Username = cmp.Or(options.Username, url.Hostname()+"/"+options.ClientID+"/?api-version=2021-04-12")
	}
	options.TLSConfig = t.tlsFor(url)
	if t.key != nil {
		options.Password = sasToken(url.Hostname(), options.ClientID, t.key, time.Now().Add(tokenLifetime))
	}
	c.Conn, err = mqttconn.Dial(ctx, url, options)
	close(c.connected)
	if err != nil {
		return nil, err
	}
	if t.MaxMessageSize > 0 {
		c.maxPayload = int(t.MaxMessageSize)
	}
	if packet := c.Conn.Limits.PacketBytes; packet > 0 {
		c.maxPayload = min(c.maxPayload, packet-max(len(t.Topics.Telemetry), len(t.Topics.Events))-packetOverhead)
	}
	go c.greet()
	if t.shape != nil {
		return c.shaped(), nil
	}
	return c, nil
}

// tlsFor adds the protocol name that AWS needs on port 443.
func (s *spec) tlsFor(url link.URL) *tls.Config {
	if s.Preset != "aws" || url.Scheme != "mqtts" || url.Port() != "443" || s.TLS.ALPN != nil {
		return s.options.TLSConfig
	}
	config := s.options.TLSConfig.Clone()
	config.NextProtos = []string{awsProtocol}
	return config
}

type conn struct {
	*mqttconn.Conn
	*transport
	connected  chan struct{} // closed once Conn is set
	greeted    chan struct{} // closed once greet has returned
	announcing sync.WaitGroup
	maxPayload int
	payload    []byte

	mu      sync.Mutex // orders the two statuses
	closing bool
}

// greet subscribes and then says so. A broker may allow telemetry and nothing else, so neither holds delivery up.
func (c *conn) greet() {
	defer close(c.greeted)
	if c.Topics.Request != off {
		if err := c.Subscribe(context.Background(), c.Topics.Request); err != nil && c.Err() == nil {
			c.warned.Do(func() { c.env.Log.Warn("commands cannot be received", "reason", err) })
		}
	}
	if c.announcer != nil {
		c.announcing.Go(func() { c.announcer.Run(c.Conn, c.sayOnline) })
		return
	}
	c.sayOnline()
}

func (c *conn) sayOnline() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.Topics.Status != off && !c.closing {
		_ = c.Publish(c.presence(true), func(error) {})
	}
}

func (c *conn) Limits() uplink.Limits {
	return uplink.Limits{
		Bytes: min(cmp.Or(int(c.MaxMessageSize), batchBytes), c.maxPayload),
		// Two places are left for the answers to commands.
		InFlight: max(1, min(c.Conn.Limits.InFlight-2, cmp.Or(c.MaxInFlight, math.MaxInt32))),
		Linger:   c.Linger,
		SendRate: c.MaxRate,
		ByteRate: float64(c.MaxBandwidth),
		Separate: c.Topics.Telemetry != c.Topics.Events,
	}
}

func (c *conn) Progress() *link.Progress { return c.Conn.Progress }

func (c *conn) topic(m *message.Message) string {
	if m.Schema.Type == message.Telemetry {
		return c.Topics.Telemetry
	}
	return c.Topics.Events
}

func (c *conn) Send(_ context.Context, batch []*message.Message, maxBytes int, done func(error)) (uplink.Sent, error) {
	topic := c.topic(batch[0])
	payload, count := message.AppendArray(c.payload[:0], batch, maxBytes)
	c.payload = payload
	if len(payload) > c.maxPayload {
		done(&uplink.Refusal{
			Reason:    fmt.Sprintf("it is larger than the %d bytes that the broker takes", c.maxPayload),
			Permanent: true,
		})
		return uplink.Sent{Messages: 1}, nil
	}
	if len(payload) > link.LargeBytes {
		<-c.greeted // on a slow link the subscription would time out behind it
	}
	err := c.Publish(mqttconn.Publication{Topic: topic, Payload: payload}, func(err error) { done(classify(err, topic)) })
	return uplink.Sent{Messages: count, Bytes: len(payload)}, err
}

// classify turns the broker's refusal into the uplink's.
func classify(err error, topic string) error {
	if refusal, ok := errors.AsType[*mqttconn.Refusal](err); ok {
		return &uplink.Refusal{Reason: fmt.Sprintf("%v, on topic %s", refusal, topic), Permanent: refusal.Permanent()}
	}
	return err
}

// Probe publishes an array with no records in it.
func (c *conn) Probe(ctx context.Context, m *message.Message, size int) error {
	payload := append(bytes.Repeat([]byte{' '}, max(0, min(size, c.maxPayload)-2)), "[]"...)
	if c.MaxRate > 0 && !link.Sleep(ctx, min(time.Duration(float64(time.Second)/c.MaxRate), time.Second)) {
		return ctx.Err()
	}
	return classify(c.PublishWait(ctx, mqttconn.Publication{Topic: c.topic(m), Payload: payload}), c.topic(m))
}

func (c *conn) handle(m mqttconn.Incoming) {
	defer m.Ack()
	if c.announcer != nil && c.announcer.Handle(m) {
		return
	}
	// An empty message is someone clearing a retained command.
	if len(m.Payload) == 0 || c.Topics.Request == off || !mqttconn.Matches(c.Topics.Request, m.Topic) {
		return
	}
	request := command.Parse(m.Payload)
	request.Retained = m.Retained
	request.Sent = m.Sent
	if c.RequireExpires && request.Expires == 0 && request.Invalid == nil {
		request.Invalid = command.Errorf(command.BadRequest, "this uplink has `require_expires`, so a command needs `expires`")
	}
	c.env.Submit(request, c.reply)
}

func (c *conn) reply(response command.Response) {
	<-c.connected
	if c.Conn == nil {
		return
	}
	limit := cmp.Or(int(c.MaxMessageSize), math.MaxInt32)
	if packet := c.Conn.Limits.PacketBytes; packet > 0 {
		limit = min(limit, packet-len(c.Topics.Response)-packetOverhead)
	}
	_ = c.Publish(mqttconn.Publication{Topic: c.Topics.Response, Payload: response.Within(limit)}, func(error) {})
}

// Close leaves the status offline, by the will if the broker does not confirm it.
func (c *conn) Close() {
	ctx, cancel := context.WithTimeout(context.Background(), time.Second)
	defer cancel()
	defer context.AfterFunc(ctx, c.Abort)()
	c.mu.Lock()
	c.closing = true
	c.mu.Unlock()
	if c.Topics.Status == off || c.PublishWait(ctx, c.presence(false)) == nil {
		c.Conn.Close()
	}
	c.Abort()
	<-c.greeted
	c.announcing.Wait()
}
