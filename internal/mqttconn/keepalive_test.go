package mqttconn

import (
	"bufio"
	"context"
	"encoding/binary"
	"errors"
	"io"
	"net"
	"sync"
	"testing"
	"testing/synctest"
	"time"
)

// slowBroker is the far end of a link that takes 8,000 bytes a second. It answers pings and publications.
type slowBroker struct {
	net.Conn
	version string
	frozen  chan struct{} // closed to make it answer nothing more
}

func (b *slowBroker) Read(p []byte) (int, error) {
	n, err := b.Conn.Read(p[:min(len(p), 1000)])
	time.Sleep(time.Duration(n) * time.Second / 8000)
	return n, err
}

func (b *slowBroker) serve() {
	in := bufio.NewReader(b)
	for {
		kind, _ := in.ReadByte()
		length, err := binary.ReadUvarint(in)
		if err != nil {
			return
		}
		body := make([]byte, length)
		if _, err := io.ReadFull(in, body); err != nil {
			return
		}
		select {
		case <-b.frozen:
		default:
			b.answer(kind>>4, body)
		}
	}
}

func (b *slowBroker) answer(kind byte, body []byte) {
	const connectPacket = 1
	switch {
	case kind == connectPacket && b.version == "5":
		_, _ = b.Write([]byte{0x20, 3, 0, 0, 0})
	case kind == connectPacket:
		_, _ = b.Write([]byte{0x20, 2, 0, 0})
	case kind == pingreqPacket:
		_, _ = b.Write([]byte{pingrespPacket << 4, 0})
	case kind == publishPacket:
		id := body[2+binary.BigEndian.Uint16(body):]
		_, _ = b.Write([]byte{pubackPacket << 4, 2, id[0], id[1]})
	}
}

func onASlowLink(t *testing.T, o Options, test func(*testing.T, *Conn, *slowBroker)) {
	for version, connect := range map[string]connector{"5": connect5, "3.1.1": connect3} {
		t.Run(version, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				near, far := net.Pipe()
				broker := &slowBroker{Conn: far, version: version, frozen: make(chan struct{})}
				var serving sync.WaitGroup
				serving.Go(broker.serve)
				defer serving.Wait()
				o.ClientID = "test"
				c, err := login(context.Background(), near, o, connect)
				if err != nil {
					t.Fatal(err)
				}
				defer c.Abort()
				test(t, c, broker)
			})
		})
	}
}

func TestALargePublicationOutlastsTheKeepalive(t *testing.T) {
	onASlowLink(t, Options{Settings: Settings{Keepalive: 5 * time.Second}}, func(t *testing.T, c *Conn, _ *slowBroker) {
		for _, size := range []int{400_000, 10} {
			if err := c.PublishWait(t.Context(), Publication{Topic: "t", Payload: make([]byte, size)}); err != nil {
				t.Fatalf("%d bytes: %v", size, err)
			}
		}
	})
}

func TestASilentBrokerIsNoticed(t *testing.T) {
	onASlowLink(t, Options{Settings: Settings{Keepalive: time.Minute}}, func(t *testing.T, c *Conn, broker *slowBroker) {
		time.Sleep(time.Hour)
		if c.Err() != nil {
			t.Fatal(c.Err())
		}
		close(broker.frozen)
		time.Sleep(100 * time.Second)
		if !errors.Is(c.Err(), errSilent) {
			t.Errorf("after a keepalive and its time-out: %v", c.Err())
		}
	})
}

func TestAStallShowsInACommandsAgeWhateverTheKeepalive(t *testing.T) {
	arrived := make(chan time.Duration, 1)
	handle := func(m Incoming) { arrived <- time.Since(m.Sent) }
	o := Options{Settings: Settings{Keepalive: 18 * time.Hour}, Commands: true, Handle: handle}
	onASlowLink(t, o, func(t *testing.T, _ *Conn, broker *slowBroker) {
		close(broker.frozen)
		time.Sleep(75 * time.Second)
		_, _ = broker.Write([]byte{publishPacket << 4, 5, 0, 1, 't', 0, 'x'})
		synctest.Wait()
		if age := <-arrived; age < 10*time.Second {
			t.Errorf("a command that was held for 75 s passes for %v old", age)
		}
	})
}

func TestASubscriptionEndsWithItsConnection(t *testing.T) {
	onASlowLink(t, Options{Settings: Settings{Keepalive: time.Minute}}, func(t *testing.T, c *Conn, _ *slowBroker) {
		ended := make(chan error, 1)
		go func() { ended <- c.Subscribe(t.Context(), "never/answered") }()
		time.Sleep(time.Second)
		c.Close()
		synctest.Wait()
		select {
		case err := <-ended:
			if err == nil {
				t.Error("it succeeded with no answer")
			}
		default:
			t.Error("it still waits")
		}
	})
}
