package mqtt

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"sync"

	"tidegate/edge/catalog"
	"tidegate/edge/uplink"
	"tidegate/edge/uplink/shape"
	"tidegate/internal/conf"
	"tidegate/internal/inert"
	"tidegate/internal/link"
	"tidegate/internal/message"
	"tidegate/internal/mqttconn"
)

const (
	maxTopicBytes = 1024
	// AWS hangs up on a topic that is longer or deeper than this.
	awsTopicBytes   = 256
	awsTopicSlashes = 7
)

func (s *spec) parseShape(n conf.Node, site *uplink.Site) {
	s.shape = shape.Parse(n, s.Shape, shape.Protocol{
		AddressKey:      "topic",
		Readings:        s.Topics.Telemetry,
		Events:          s.Topics.Events,
		EventsByDefault: true,
		Check: func(at conf.Node, topic string) {
			checkTopic(at, topic, false)
			if err := s.checkShapedTopic([]byte(topic)); err != nil {
				at.Errorf("%v", err)
			}
		},
		Escape: func(value string) (string, error) { return inert.Percent(value, "/+#$%"), nil },
	}, site)
}

// checkShapedTopic keeps what a device sends from choosing a topic that means something else, or that ends the connection.
func (s *spec) checkShapedTopic(filled []byte) error {
	topic := string(filled)
	// The levels that name one of AWS's own rules do not count towards its limits.
	onAWS := s.Preset == "aws" && !bytes.HasPrefix(filled, []byte("$aws/rules/"))
	switch {
	case len(topic) > maxTopicBytes:
		return fmt.Errorf("the topic is longer than %d bytes", maxTopicBytes)
	case onAWS && (len(topic) > awsTopicBytes || bytes.Count(filled, []byte("/")) > awsTopicSlashes):
		return fmt.Errorf("AWS takes a topic of at most %d bytes and %d slashes", awsTopicBytes, awsTopicSlashes)
	case s.Topics.Request != off && mqttconn.Matches(s.Topics.Request, topic):
		return errors.New("the topic is one that commands come by")
	case s.Topics.Status != off && topic == s.Topics.Status:
		return errors.New("the topic is that of the gateway's status")
	}
	return nil
}

func (s *spec) Sample(devices []*catalog.Entry) []string {
	if s.shape == nil {
		return nil
	}
	return s.shape.Sample(devices)
}

// shapedConn is a connection whose Sends may each be several publications.
type shapedConn struct {
	*conn
	packer *shape.Packer
	pacer  link.Pacer
	places chan struct{} // holds one for each publication in flight
}

func (c *conn) shaped() *shapedConn {
	packer := c.shape.NewPacker(c.env.Catalog)
	packer.CheckAddress = c.checkShapedTopic
	return &shapedConn{conn: c, packer: packer, places: make(chan struct{}, c.Limits().InFlight)}
}

func (c *shapedConn) Limits() uplink.Limits {
	limits := c.conn.Limits()
	limits.Separate = true
	// Batches are filled before their topics are known.
	if packet := c.Conn.Limits.PacketBytes; packet > 0 {
		limits.Bytes = min(limits.Bytes, max(packet-maxTopicBytes-packetOverhead, packet/2))
	}
	return limits
}

func (c *shapedConn) Send(ctx context.Context, batch []*message.Message, maxBytes int, done func(error)) (uplink.Sent, error) {
	parts, sent, err := c.packer.Pack(batch, maxBytes)
	if err == nil {
		err = c.checkSizes(parts)
	}
	if err != nil || len(parts) == 0 {
		done(err)
		return sent, nil
	}
	if sent.Bytes > link.LargeBytes {
		<-c.greeted // on a slow link the subscription would time out behind it
	}
	answers := &answers{awaited: len(parts), done: done}
	for i, part := range parts {
		if !c.takePlace(ctx) {
			return sent, errors.Join(c.Err(), ctx.Err())
		}
		more := i < len(parts)-1 && c.MaxRate == 0
		publication := mqttconn.Publication{Topic: part.Address, Payload: part.Body, Retain: part.Retain, More: more}
		err := c.Publish(publication, func(err error) {
			<-c.places
			if err == nil {
				c.tookShaped.Store(true)
			}
			answers.add(classify(err, part.Address))
		})
		if err != nil {
			return sent, err
		}
	}
	return sent, nil
}

// takePlace waits until the limits on rate and on publications in flight allow one more.
func (c *shapedConn) takePlace(ctx context.Context) bool {
	if !c.pacer.Wait(ctx, c.MaxRate, nil) {
		return false
	}
	if len(c.places) == cap(c.places) {
		c.Flush()
	}
	select {
	case c.places <- struct{}{}:
		return true
	case <-c.Done():
	case <-ctx.Done():
	}
	return false
}

func (c *shapedConn) checkSizes(parts []shape.Part) error {
	packet := c.Conn.Limits.PacketBytes
	for _, part := range parts {
		overSetting := c.MaxMessageSize > 0 && len(part.Body) > int(c.MaxMessageSize)
		if overSetting || packet > 0 && len(part.Address)+len(part.Body)+packetOverhead > packet {
			return &uplink.Refusal{Reason: "once shaped, it is larger than the broker takes", Permanent: true}
		}
	}
	return nil
}

// Probe repeats the status, since anything on a shaped topic would be taken for data. A broker that has taken
// no shaped publication may hang up on all of them for its access rules, which is no reason to set any aside.
func (c *shapedConn) Probe(ctx context.Context, _ *message.Message, size int) error {
	if c.Topics.Status == off || !c.tookShaped.Load() {
		return &uplink.Refusal{Reason: "there is no topic to test the broker on"}
	}
	probe := c.presence(true)
	probe.Retain = false
	probe.Payload = append(probe.Payload, bytes.Repeat([]byte{' '}, max(0, min(size, c.maxPayload)-len(probe.Payload)))...)
	if !c.pacer.Wait(ctx, c.MaxRate, nil) {
		return ctx.Err()
	}
	return classify(c.PublishWait(ctx, probe), probe.Topic)
}

// answers makes one answer of those to several publications.
type answers struct {
	mu      sync.Mutex
	awaited int
	refusal error
	done    func(error)
}

// add prefers a refusal that may pass, so that nothing is set aside while a part of it could still be delivered.
func (a *answers) add(err error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	refusal, _ := errors.AsType[*uplink.Refusal](err)
	if a.refusal == nil || refusal != nil && !refusal.Permanent {
		a.refusal = err
	}
	a.awaited--
	if a.awaited == 0 {
		a.done(a.refusal)
	}
}
