package thingsboard

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"tidegate/edge/uplink"
	"tidegate/internal/link"
	"tidegate/internal/mqttconn"
)

const (
	topicConnect           = "v1/gateway/connect"
	topicDisconnect        = "v1/gateway/disconnect"
	topicTelemetry         = "v1/gateway/telemetry"
	topicAttributes        = "v1/gateway/attributes"
	topicAttributesRequest = "v1/gateway/attributes/request"
	topicAttributesAnswer  = "v1/gateway/attributes/response"
	topicRPC               = "v1/gateway/rpc"

	topicOwnTelemetry         = "v1/devices/me/telemetry"
	topicOwnAttributes        = "v1/devices/me/attributes"
	topicOwnAttributesRequest = "v1/devices/me/attributes/request/"
	topicOwnAttributesAnswer  = "v1/devices/me/attributes/response/"
	topicOwnRequest           = "v1/devices/me/rpc/request/"
	topicOwnResponse          = "v1/devices/me/rpc/response/"
)

// filters are the only ones that the server grants. It sends a child's traffic without them, but then chooses the QoS.
var filters = [...]string{
	topicAttributes, topicAttributesAnswer, topicRPC,
	topicOwnAttributes, topicOwnAttributesAnswer + "+", topicOwnResponse + "+", topicOwnRequest + "+",
}

// handshakeMessages is what a connection spends before it can know the limits.
const handshakeMessages = float64(len(filters) + 1)

// timing is how long things take. Tests shorten it.
type timing struct {
	answer     time.Duration // for a request that the server may never answer
	ack        time.Duration
	connect    time.Duration // for a child's connect, once the server has answered what came after it
	retry      time.Duration // before a child that the server will not have is first tried again
	tick       time.Duration // between looks at the children
	quiet      time.Duration // before a child needs a sign of life; the server drops it after 600 s
	message    time.Duration // between connects and requests, even with no strain, since a burst can lose a subscription
	redelivery time.Duration // for the server to repeat an RPC
}

var usualTiming = timing{
	answer:     3 * time.Second,
	ack:        45 * time.Second,
	connect:    3 * time.Second,
	retry:      time.Minute,
	tick:       5 * time.Second,
	quiet:      4 * time.Minute,
	message:    2500 * time.Microsecond,
	redelivery: 30 * time.Second,
}

// transport holds what outlasts a connection.
type transport struct {
	*spec
	env    uplink.Env
	timing timing

	gateway    budget
	devices    budget
	limits     atomic.Pointer[sessionLimits]
	unanswered atomic.Bool // the server has let the handshake's requests pass before

	packing sync.Mutex
	packer  *packer

	names        *names
	refusals     refusals
	provisioning provisioning
	shared       *sharedValues
	pending      *pendingCalls
	introduced   sync.Map // the devices whose connector the server has been told
	dashboard    dashboard

	latest   atomic.Pointer[conn]
	offering sync.Mutex
	offered  map[string]string // by kind, the name of the package that was last offered; nil until it is needed
}

func (s *spec) Open(env uplink.Env) uplink.Transport {
	t := &transport{spec: s, env: env, timing: usualTiming, packer: newPacker()}
	t.gateway.timing = &t.timing
	t.devices.timing = &t.timing
	t.names = loadNames(t.document("names"), s.naming)
	t.shared = loadShared(t.document("shared"))
	t.pending = loadPending(t.document("calls"))
	t.setLimits(sessionLimits{})
	return t
}

// setLimits combines the server's limits with those of the config.
func (t *transport) setLimits(l sessionLimits) {
	own := int(t.Limits.Payload)
	switch {
	case l.Payload <= 0 && own == 0:
		l.Payload = 65536
	case l.Payload <= 0, own > 0 && own < l.Payload:
		l.Payload = own
	}
	if l.InFlight <= 0 {
		l.InFlight = 100
	}
	t.gateway.set(l.Gateway, t.Limits.Gateway)
	t.devices.set(l.Devices, t.Limits.Devices)
	t.limits.Store(&l)
}

func (t *transport) budget(device string) *budget {
	if device == "" {
		return &t.gateway
	}
	return &t.devices
}

// Dial returns once the first children are connected, which shows that the server takes this for a gateway.
func (t *transport) Dial(ctx context.Context, url link.URL) (uplink.Conn, error) {
	c := newConn(t)
	options := t.options
	options.Meter = t.env.Meter
	options.Commands = true
	client, err := t.login(ctx, url, options, c.receive)
	if err != nil {
		return nil, err
	}
	c.start(client)
	defer context.AfterFunc(ctx, func() { c.fail(ctx.Err()) })()
	if err := c.handshake(); err != nil {
		c.fail(err)
		c.Close()
		return nil, c.Err()
	}
	c.workers.Go(c.tend)
	c.workers.Go(c.report)
	c.workers.Go(c.followPackages)
	t.latest.Store(c)
	return c, nil
}

func (c *conn) handshake() error {
	// They share one round trip, since alarms wait for the handshake.
	var subscribing errgroup.Group
	for _, filter := range filters {
		subscribing.Go(func() error {
			if err := c.gateway.spend(c.ctx, oneMessage); err != nil {
				return err
			}
			return c.client.Subscribe(c.ctx, filter)
		})
	}
	if err := subscribing.Wait(); err != nil {
		return err
	}
	c.ask("", topicOwnRequest+limitsID, []byte(`{"method":"getSessionLimits","params":{}}`))
	c.unanswered.Store(!c.await(c.gotLimits))
	// The answer follows any rename that was waiting, which must be known before a child connects.
	c.fetch("", "")
	c.await(c.gotAttributes)
	due := c.unconnected()
	if err := c.connect(due[:min(len(due), connectGroup)]); err != nil {
		return err
	}
	return c.drain(0)
}

// await waits for an answer that an old server may never give, and more briefly once one has not.
func (c *conn) await(answer <-chan struct{}) bool {
	patience := c.timing.answer
	if c.unanswered.Load() {
		patience /= 6
	}
	select {
	case <-answer:
		return true
	case <-time.After(patience):
	case <-c.ctx.Done():
	}
	return false
}

var errNoAck = errors.New("the server does not acknowledge; in ThingsBoard, the gateway's device must have \"Is gateway\" set, " +
	"and the tenant must have room for its devices")

// Reason codes of a PUBACK.
const (
	reasonMalformed     = 0x83
	reasonUnknownTopic  = 0x90
	reasonQuota         = 0x97
	reasonInvalidFormat = 0x99
)

// explainRefusal says whether sending the same again could help.
func explainRefusal(err error) error {
	r, ok := errors.AsType[*mqttconn.Refusal](err)
	if !ok {
		return err
	}
	reason := fmt.Sprintf("ThingsBoard refused: %s (0x%02X)", r.Reason, r.Code)
	if r.Code == reasonQuota {
		reason += "; a rate limit or the tenant's number of devices has been reached"
	}
	return &uplink.Refusal{
		Reason:    reason,
		Permanent: r.Code == reasonMalformed || r.Code == reasonUnknownTopic || r.Code == reasonInvalidFormat,
	}
}
