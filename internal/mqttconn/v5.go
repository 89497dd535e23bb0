package mqttconn

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"strings"
	"sync"
	"time"

	"github.com/eclipse/paho.golang/packets"
	"github.com/eclipse/paho.golang/paho"
	paholog "github.com/eclipse/paho.golang/paho/log"
	"github.com/eclipse/paho.golang/paho/session"
)

// client5 is also paho's session, in place of the stock one, which would keep
// a copy of each publication and can only report an answer by blocking.
type client5 struct {
	conn *Conn
	out  *gatherer
	paho *paho.Client

	retainAsPublished bool
	willOnClose       bool

	mu      sync.Mutex
	lastID  uint16
	waiting map[uint16]func(*packets.ControlPacket)
}

func connect5(ctx context.Context, c *Conn, o Options) error {
	s := &client5{conn: c, out: &gatherer{wire: c.wire, fail: c.fail}, waiting: map[uint16]func(*packets.ControlPacket){}}
	s.retainAsPublished = !o.RetainedMeansStored
	c.wire.echoes.version5 = true
	s.willOnClose = o.WillOnClose
	s.paho = paho.NewClient(paho.ClientConfig{
		Conn:          s.out,
		Session:       s,
		PingHandler:   noPinger{},
		PacketTimeout: connectTimeout,
		OnClientError: c.fail,
		OnServerDisconnect: func(d *paho.Disconnect) {
			reason := reasonName(d.Packet().Reason())
			if d.ReasonCode == packets.DisconnectSessionTakenOver {
				reason += "; another client has the id " + o.ClientID + ", as a cloned gateway would"
			}
			c.fail(fmt.Errorf("the broker disconnected: %s", reason))
		},
		OnPublishReceived: []func(paho.PublishReceived) (bool, error){s.received},
	})
	connect := &paho.Connect{
		ClientID:     o.ClientID,
		CleanStart:   true,
		KeepAlive:    uint16(o.declaredKeepalive().Seconds()),
		Username:     o.Username,
		UsernameFlag: o.Username != "",
		Password:     []byte(o.Password),
		PasswordFlag: o.Password != "",
		Properties:   &paho.ConnectProperties{ReceiveMaximum: new(uint16(256)), RequestProblemInfo: true},
	}
	if o.Will != nil {
		connect.WillMessage = &paho.WillMessage{Topic: o.Will.Topic, Payload: o.Will.Payload, Retain: o.Will.Retain, QoS: 1}
	}
	ack, err := s.paho.Connect(ctx, connect)
	switch length := c.wire.firstLength.Load(); {
	case err != nil && length == 2, ack != nil && ack.ReasonCode == packets.ConnackUnsupportedProtocolVersion:
		return errNotVersion5
	case ack != nil && ack.ReasonCode == packets.ConnackRetainNotSupported:
		return errNoRetain
	case ack != nil && ack.ReasonCode == packets.ConnackQoSNotSupported:
		return errNoQoS1
	case err != nil && ack != nil:
		return fmt.Errorf("%w: %s", errRefused, reasonName((&packets.Connack{ReasonCode: ack.ReasonCode}).Reason()))
	case err != nil && length == 0 && ctx.Err() == nil:
		return errHungUp
	case err != nil:
		return err
	}
	c.client = s
	c.Version = "5"
	if p := ack.Properties; p != nil {
		c.Limits.NoRetain = !p.RetainAvailable
		if p.ServerKeepAlive != nil {
			c.Limits.Keepalive = time.Duration(*p.ServerKeepAlive) * time.Second
		}
		if p.ReceiveMaximum != nil {
			c.Limits.InFlight = min(c.Limits.InFlight, max(1, int(*p.ReceiveMaximum)))
		}
		if p.MaximumPacketSize != nil {
			c.Limits.PacketBytes = int(min(*p.MaximumPacketSize, maxLength))
		}
		if p.MaximumQoS != nil && *p.MaximumQoS == 0 {
			return errNoQoS1
		}
	}
	return nil
}

// reasonName cuts paho's description of a reason code down to its name.
func reasonName(description string) string {
	name, _, _ := strings.Cut(description, " - ")
	return cmp.Or(name, "a reason outside the standard")
}

func (s *client5) await(answer func(*packets.ControlPacket)) uint16 {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.lastID++
	for s.lastID == 0 || s.waiting[s.lastID] != nil {
		s.lastID++
	}
	s.waiting[s.lastID] = answer
	return s.lastID
}

func (s *client5) publish(p Publication, done func(error)) error {
	id := s.await(func(answer *packets.ControlPacket) {
		switch ack, ok := answer.Content.(*packets.Puback); {
		case !ok:
			s.conn.fail(fmt.Errorf("the broker answered a publication with %s", answer.PacketType()))
		case ack.ReasonCode >= 0x80:
			done(&Refusal{
				ack.ReasonCode,
				reasonName(cmp.Or(ack.Reason(), (&packets.Disconnect{ReasonCode: ack.ReasonCode}).Reason())),
			})
		default:
			done(nil)
		}
	})
	out := io.Writer(s.out)
	if p.More {
		out = holder{s.out}
	}
	_, err := (&packets.Publish{PacketID: id, Topic: p.Topic, Payload: p.Payload, Retain: p.Retain, QoS: 1}).WriteTo(out)
	return err
}

func (s *client5) flush() { s.out.flush() }

func (s *client5) together(send func()) { s.out.together(send) }

func (s *client5) subscribe(ctx context.Context, filter string) error {
	// Keeping the retain flag lets a retained command be told from a live one even while connected.
	options := paho.SubscribeOptions{Topic: filter, QoS: 1, RetainAsPublished: s.retainAsPublished}
	_, err := s.paho.Subscribe(ctx, &paho.Subscribe{Subscriptions: []paho.SubscribeOptions{options}})
	return err
}

func (s *client5) disconnect() {
	goodbye := &packets.Disconnect{}
	if s.willOnClose {
		goodbye.ReasonCode = packets.DisconnectDisconnectWithWillMessage
	}
	_, _ = goodbye.WriteTo(s.out)
}

func (s *client5) received(r paho.PublishReceived) (bool, error) {
	p := r.Packet
	// Ack may be kept for long, and must not keep the payload with it.
	qos := p.QoS
	id := p.PacketID
	s.conn.receive(Incoming{Topic: p.Topic, Payload: p.Payload, Retained: p.Retain, Ack: func() {
		if qos > 0 {
			_, _ = (&packets.Puback{PacketID: id}).WriteTo(s.out)
		}
	}})
	return true, nil
}

func (s *client5) AddToSession(_ context.Context, p session.Packet) (<-chan packets.ControlPacket, error) {
	answer := make(chan packets.ControlPacket, 1)
	p.SetIdentifier(s.await(func(p *packets.ControlPacket) { answer <- *p }))
	return answer, nil
}

func (s *client5) PacketReceived(p *packets.ControlPacket, incoming chan<- *packets.Publish) error {
	if publish, ok := p.Content.(*packets.Publish); ok {
		incoming <- publish
		return nil
	}
	s.mu.Lock()
	answer := s.waiting[p.PacketID()]
	delete(s.waiting, p.PacketID())
	s.mu.Unlock()
	if answer != nil {
		answer(p)
	}
	return nil
}

func (*client5) ConAckReceived(io.Writer, *packets.Connect, *packets.Connack) error { return nil }
func (*client5) ConnectionLost(*packets.Disconnect) error                           { return nil }
func (*client5) PacketNotSent(uint16, <-chan packets.ControlPacket)                 {}
func (*client5) Ack(*packets.Publish) error                                         { return nil }
func (*client5) Close() error                                                       { return nil }
func (*client5) SetErrorLogger(paholog.Logger)                                      {}
func (*client5) SetDebugLogger(paholog.Logger)                                      {}
