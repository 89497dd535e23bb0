package mqttconn

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"net"
	"net/url"
	"sync"
	"time"

	paho3 "github.com/eclipse/paho.mqtt.golang"
	"github.com/eclipse/paho.mqtt.golang/packets"
)

type client3 struct {
	conn        *Conn
	paho        paho3.Client
	unconfirmed chan unconfirmed3

	publishing sync.Mutex
	written    chan struct{} // receives when paho has written a publication
}

// wire3 keeps paho's pings and write deadlines, which cannot be turned off, from the wire.
type wire3 struct {
	*wire
	written chan<- struct{}
}

func (w wire3) Write(p []byte) (int, error) {
	kind := p[0] >> 4
	if kind == pingreqPacket {
		return len(p), nil
	}
	n, err := w.wire.Write(p)
	if kind == publishPacket {
		w.written <- struct{}{}
	}
	return n, err
}

func (wire3) SetWriteDeadline(time.Time) error { return nil }

type unconfirmed3 struct {
	token paho3.Token
	done  func(error)
}

// noStore replaces paho's store, which would hold a whole window of payloads that are never sent again.
type noStore struct{}

func (noStore) Open()                             {}
func (noStore) Put(string, packets.ControlPacket) {}
func (noStore) Get(string) packets.ControlPacket  { return nil }
func (noStore) All() []string                     { return nil }
func (noStore) Del(string)                        {}
func (noStore) Close()                            {}
func (noStore) Reset()                            {}

func connect3(ctx context.Context, c *Conn, o Options) error {
	written := make(chan struct{}, 1)
	open := func(*url.URL, paho3.ClientOptions) (net.Conn, error) { return wire3{c.wire, written}, nil }
	// With automatic reconnection or a kept session, paho reports success for
	// publications that were never acknowledged.
	options := paho3.NewClientOptions().SetAutoReconnect(false).SetCleanSession(true).SetProtocolVersion(4).
		AddBroker("tcp://broker").SetCustomOpenConnectionFn(open).
		SetClientID(o.ClientID).SetUsername(o.Username).SetPassword(string(o.Password)).
		SetKeepAlive(o.declaredKeepalive()).SetPingTimeout(math.MaxInt64).SetWriteTimeout(answerTimeout).
		SetLogger(slog.New(slog.DiscardHandler)).SetAutoAckDisabled(true).SetStore(noStore{}).
		SetConnectionLostHandler(func(_ paho3.Client, err error) { c.fail(err) }).
		SetDefaultPublishHandler(func(_ paho3.Client, m paho3.Message) {
			c.receive(Incoming{
				Topic:    m.Topic(),
				Payload:  m.Payload(),
				Retained: m.Retained(),
				Ack:      ack3(c, m.Qos(), m.MessageID()),
			})
		})
	if o.Will != nil {
		options.SetBinaryWill(o.Will.Topic, o.Will.Payload, 1, o.Will.Retain)
	}
	s := &client3{
		conn:        c,
		paho:        paho3.NewClient(options),
		unconfirmed: make(chan unconfirmed3, c.Limits.InFlight),
		written:     written,
	}
	if err := s.wait(ctx, s.paho.Connect()); err != nil {
		switch {
		case c.wire.firstLength.Load() != 0:
			return fmt.Errorf("%w: %w", errRefused, err)
		case ctx.Err() != nil:
			return fmt.Errorf("the broker did not answer: %w", ctx.Err())
		default:
			return fmt.Errorf("%w (%w)", errHungUp, err)
		}
	}
	c.client = s
	c.Version = "3.1.1"
	c.workers.Go(s.confirm)
	return nil
}

// ack3 stands in for paho's Ack, which would keep the payload in memory until it is called.
func ack3(c *Conn, qos byte, id uint16) func() {
	return func() {
		if qos == 0 {
			return
		}
		ack := packets.PubackPacket{FixedHeader: packets.FixedHeader{MessageType: packets.Puback}, MessageID: id}
		if err := ack.Write(c.wire); err != nil {
			c.fail(err)
		}
	}
}

func (s *client3) wait(ctx context.Context, token paho3.Token) error {
	select {
	case <-token.Done():
		return token.Error()
	case <-s.conn.Done():
		return s.conn.Err()
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (s *client3) confirm() {
	for {
		select {
		case p := <-s.unconfirmed:
			if err := s.wait(context.Background(), p.token); err != nil {
				s.conn.fail(err)
				return
			}
			p.done(nil)
		case <-s.conn.Done():
			return
		}
	}
}

func (s *client3) publish(p Publication, done func(error)) error {
	// One at a time, since paho gives up on a publication that has waited for its write timeout behind another.
	s.publishing.Lock()
	defer s.publishing.Unlock()
	if err := s.conn.Err(); err != nil {
		return err
	}
	// paho can block for its whole write timeout if the link drops during the call.
	queued := make(chan paho3.Token, 1)
	payload := bytes.Clone(p.Payload)
	go func() { queued <- s.paho.Publish(p.Topic, 1, p.Retain, payload) }()
	select {
	case token := <-queued:
		s.unconfirmed <- unconfirmed3{token, done}
	case <-s.conn.Done():
	}
	select {
	case <-s.written:
	case <-s.conn.Done():
	}
	return nil
}

func (s *client3) subscribe(ctx context.Context, filter string) error {
	token := s.paho.Subscribe(filter, 1, nil)
	if err := s.wait(ctx, token); err != nil {
		return err
	}
	if token.(*paho3.SubscribeToken).Result()[filter] >= 0x80 {
		return errors.New("the broker refused")
	}
	return nil
}

// flush has nothing to do, since this client writes each packet by itself.
func (*client3) flush() {}

func (*client3) together(send func()) { send() }

func (s *client3) disconnect() { s.paho.Disconnect(250) }
