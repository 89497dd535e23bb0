package mqttconn

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"sync"
	"time"

	"tidegate/internal/link"
)

// MaxPayload is the largest incoming payload, in bytes.
const MaxPayload = 1 << 20

// Publication is a message to publish.
type Publication struct {
	Topic   string
	Payload []byte
	Retain  bool
	// More lets it wait to share a write with the next packet. The caller sends one, or calls Flush.
	More bool
}

// Incoming is a message from a subscription.
type Incoming struct {
	Topic    string
	Payload  []byte
	Retained bool
	TooLarge bool      // over MaxPayload; Payload is only its start
	Sent     time.Time // its arrival, less the time for which the link is known to have held it up
	Ack      func()    // must be called once, from any goroutine
}

// Limits are what the broker has said that it takes.
type Limits struct {
	PacketBytes int // 0 if it has not said
	InFlight    int
	NoRetain    bool
	Keepalive   time.Duration // 0 if it has not said
}

// Refusal is an MQTT 5 broker's answer to a publication that it did not take.
type Refusal struct {
	Code   byte
	Reason string
}

func (r *Refusal) Error() string {
	return fmt.Sprintf("the broker refused: %s (0x%02X)", r.Reason, r.Code)
}

// Permanent reports whether the publication itself is at fault: it is too large, or its payload is invalid.
func (r *Refusal) Permanent() bool { return r.Code == 0x95 || r.Code == 0x99 }

type client interface {
	publish(p Publication, done func(error)) error
	subscribe(ctx context.Context, filter string) error
	flush()
	together(send func())
	disconnect()
}

// Conn is safe for concurrent use.
type Conn struct {
	Version  string
	Limits   Limits
	Broker   string // the address that was reached
	Progress *link.Progress

	client client
	wire   *wire
	socket *net.TCPConn // beneath wire; nil if that is not over TCP
	handle func(Incoming)
	posted []byte        // Post's buffer
	slots  chan struct{} // holds one for each publication in flight
	ended  context.Context
	end    context.CancelCauseFunc

	workers sync.WaitGroup // each ends with the connection

	mu   sync.Mutex
	acks []*pendingAck
}

type pendingAck struct {
	send func()
	due  bool
}

func newConn(raw net.Conn, handle func(Incoming)) *Conn {
	c := &Conn{wire: newWire(raw), handle: handle, Limits: Limits{InFlight: 1024}}
	c.socket = link.Socket(raw)
	c.Progress = c.wire.progress
	c.Broker = brokerAddress(raw.RemoteAddr())
	c.ended, c.end = context.WithCancelCause(context.Background())
	c.wire.intake = newIntake(c.ended)
	return c
}

// Publish sends p, first waiting while too many are in flight, and does not
// keep its payload. done, which must not block, gets the broker's answer: nil
// or a *Refusal. It is not called if the connection ends first.
func (c *Conn) Publish(p Publication, done func(error)) error {
	select {
	case c.slots <- struct{}{}:
	default:
		c.Flush()
		select {
		case c.slots <- struct{}{}:
		case <-c.Done():
			return c.Err()
		}
	}
	if c.wire.closing.Load() {
		<-c.slots
		return net.ErrClosed
	}
	p.Retain = p.Retain && !c.Limits.NoRetain
	notePublication(c.Broker, p)
	err := c.client.publish(p, func(err error) {
		<-c.slots
		done(err)
	})
	if err != nil {
		c.fail(err)
	}
	return c.Err()
}

// Flush sends the publications that wait for more.
func (c *Conn) Flush() { c.client.flush() }

// Together lets the acknowledgements that send gives share a write. send must not wait for an answer.
func (c *Conn) Together(send func()) { c.client.together(send) }

// PublishWait publishes p and returns the broker's answer. If ctx ends first, it aborts
// the connection, since that is the only way to take p back from the kernel.
func (c *Conn) PublishWait(ctx context.Context, p Publication) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	c.dropUnsentAtClose(true)
	defer context.AfterFunc(ctx, c.Abort)()
	answer := make(chan error, 1)
	if c.Publish(p, func(err error) { answer <- err }) == nil {
		select {
		case err := <-answer:
			return err
		case <-c.Done():
		}
	}
	c.Abort() // so that p is gone before the caller hears that it has failed
	return cmp.Or(ctx.Err(), c.Err())
}

// dropUnsentAtClose holds for every way of closing, a crash included. Otherwise the
// kernel goes on sending what a closed socket holds, for as long as a minute or two.
func (c *Conn) dropUnsentAtClose(drop bool) {
	if c.socket == nil {
		return
	}
	linger := -1
	if drop {
		linger = 0
	}
	_ = c.socket.SetLinger(linger)
}

// Subscribe waits until the broker has accepted the filter, or the connection has ended.
func (c *Conn) Subscribe(ctx context.Context, filter string) error {
	ctx, cancel := context.WithTimeout(ctx, connectTimeout)
	defer cancel()
	defer context.AfterFunc(c.ended, cancel)()
	err := c.client.subscribe(ctx, filter)
	if errors.Is(err, context.Canceled) {
		err = cmp.Or(c.Err(), err)
	}
	if err != nil {
		return fmt.Errorf("subscribe to %s: %w", filter, err)
	}
	return nil
}

// Done is closed when the connection has ended.
func (c *Conn) Done() <-chan struct{} { return c.ended.Done() }

// Err says why the connection ended, or is nil.
func (c *Conn) Err() error { return context.Cause(c.ended) }

// Close says goodbye, so that the will is not sent, and hangs up. It must not be called from a callback of Publish.
func (c *Conn) Close() {
	c.wire.closing.Store(true)
	defer time.AfterFunc(time.Second, c.Abort).Stop()
	if len(c.slots) == 0 {
		c.dropUnsentAtClose(false)
	}
	c.client.disconnect()
	c.fail(net.ErrClosed)
	c.workers.Wait()
}

// Abort hangs up at once, which makes the broker send the will.
func (c *Conn) Abort() { c.abort(errors.New("connection dropped")) }

func (c *Conn) abort(reason error) {
	c.end(reason)
	if c.socket != nil {
		_ = c.socket.Close() // first, since TLS would wait to say goodbye
	}
	c.fail(reason)
}

func (c *Conn) fail(err error) {
	if errors.Is(err, io.EOF) {
		err = fmt.Errorf("the broker or the link closed the connection (%w)", io.EOF)
	}
	c.end(err)
	_ = c.wire.Close()
}

// receive hands m over. Acknowledgements go out in the order of arrival, as MQTT requires.
func (c *Conn) receive(m Incoming) {
	defer c.wire.intake.handled()
	ack := &pendingAck{send: m.Ack}
	c.mu.Lock()
	c.acks = append(c.acks, ack)
	c.mu.Unlock()
	m.TooLarge = len(m.Payload) > MaxPayload
	m.Sent = c.wire.lag.take()
	m.Ack = func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		ack.due = true
		for len(c.acks) > 0 && c.acks[0].due {
			c.acks[0].send()
			c.acks = c.acks[1:]
		}
	}
	if c.handle == nil {
		m.Ack()
		return
	}
	c.handle(m)
}
