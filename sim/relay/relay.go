// Package relay is a TCP link on loopback that can be cut, stalled, delayed or slowed, for the demo and tests.
package relay

import (
	"bytes"
	"io"
	"net"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

// Relay forwards connections to one address.
type Relay struct {
	listener net.Listener
	target   string
	delay    atomic.Int64
	rate     atomic.Int64
	flowing  sync.RWMutex // locked during a stall

	mu    sync.Mutex
	cut   bool
	conns map[net.Conn]bool
}

// Start listens on a free loopback port.
func Start(target string) (*Relay, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	r := &Relay{listener: listener, target: target, conns: map[net.Conn]bool{}}
	go func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			go r.forward(conn)
		}
	}()
	return r, nil
}

// Address is the host:port to connect to.
func (r *Relay) Address() string { return r.listener.Addr().String() }

// Connections is the number that are open.
func (r *Relay) Connections() int {
	r.mu.Lock()
	defer r.mu.Unlock()
	return len(r.conns)
}

// Cut drops all connections and turns new ones away, or else restores the link.
func (r *Relay) Cut(cut bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.cut = cut
	if cut {
		for conn := range r.conns {
			_ = conn.Close()
		}
	}
}

// Delay holds what later connections carry for d in each direction.
func (r *Relay) Delay(d time.Duration) { r.delay.Store(int64(d)) }

// Throttle has later connections carry that many bytes a second in each direction, or any number if it is 0.
// Like a modem with a deep buffer, the relay takes the bytes at once and lets them out slowly.
func (r *Relay) Throttle(bytesPerSecond int) { r.rate.Store(int64(bytesPerSecond)) }

// Stall holds everything back, with the connections left open, until resume is called.
func (r *Relay) Stall() (resume func()) {
	r.flowing.Lock()
	return r.flowing.Unlock
}

// gate is a writer that waits out a stall.
type gate struct {
	io.Writer
	flowing *sync.RWMutex
}

func (g gate) Write(p []byte) (int, error) {
	g.flowing.RLock()
	g.flowing.RUnlock() //nolint:staticcheck // it only waits
	return g.Writer.Write(p)
}

// Close cuts the link for good.
func (r *Relay) Close() {
	_ = r.listener.Close()
	r.Cut(true)
}

func (r *Relay) forward(client net.Conn) {
	defer client.Close()
	r.mu.Lock()
	cut := r.cut
	r.conns[client] = true
	r.mu.Unlock()
	defer func() {
		r.mu.Lock()
		defer r.mu.Unlock()
		delete(r.conns, client)
	}()
	if cut {
		return
	}
	server, err := net.Dial("tcp", r.target)
	if err != nil {
		return
	}
	defer server.Close()
	go func() {
		r.carry(gate{client, &r.flowing}, server)
		_ = client.Close()
	}()
	r.carry(gate{server, &r.flowing}, client)
}

func (r *Relay) carry(to io.Writer, from net.Conn) {
	delay := time.Duration(r.delay.Load())
	rate := r.rate.Load()
	if delay == 0 && rate == 0 {
		_, _ = io.Copy(to, from)
		return
	}
	type piece struct {
		data []byte
		due  time.Time
	}
	pieces := make(chan piece, 4096)
	go func() {
		defer close(pieces)
		buf := make([]byte, 64<<10)
		for {
			n, err := from.Read(buf)
			if err != nil {
				return
			}
			pieces <- piece{bytes.Clone(buf[:n]), time.Now().Add(delay)}
		}
	}()
	for p := range pieces {
		time.Sleep(time.Until(p.due))
		if rate == 0 {
			_, _ = to.Write(p.data)
			continue
		}
		for packet := range slices.Chunk(p.data, 1400) {
			time.Sleep(time.Duration(len(packet)) * time.Second / time.Duration(rate))
			if _, err := to.Write(packet); err != nil {
				break
			}
		}
	}
}
