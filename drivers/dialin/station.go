package dialin

import (
	"context"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"tidegate/drivers"
	"tidegate/internal/hint"
)

const (
	// maxWaiting is how many connections or datagrams a station holds until they are taken.
	maxWaiting = 64
	// startGrace is how long equipment is given to notice that the port has opened.
	// It ends before a command's deadline, so that `tidegate read` can say what is wrong.
	startGrace = 8 * time.Second
)

// Station receives what one Caller sends to the gateway.
type Station struct {
	*Caller
	listener  *listener
	opened    time.Time
	conns     chan *net.TCPConn
	datagrams chan []byte
	dropped   atomic.Int64

	mu     sync.Mutex
	closed bool
	latest *net.TCPConn
	port   *net.UDPConn   // that the last datagram came to
	sender netip.AddrPort // of the last datagram
}

// Open listens for c until release is called. Devices with the same settings get the same station.
func (c *Caller) Open(host *drivers.Host) (_ *Station, release func()) {
	l, releasePort := drivers.Share(host, c.at, func() *listener { return listen(c.at) })
	s, releaseStation := drivers.Share(host, c.key(), func() *Station {
		s := &Station{
			Caller:    c,
			listener:  l,
			opened:    time.Now(),
			conns:     make(chan *net.TCPConn, maxWaiting),
			datagrams: make(chan []byte, maxWaiting),
		}
		l.mu.Lock()
		defer l.mu.Unlock()
		l.stations = slices.Insert(l.stations, 0, s)
		return s
	})
	return s, func() {
		releaseStation()
		releasePort()
	}
}

// Close hangs up. It is called when the last device has released the station.
func (s *Station) Close() {
	l := s.listener
	l.mu.Lock()
	l.stations = slices.DeleteFunc(l.stations, func(other *Station) bool { return other == s })
	l.mu.Unlock()

	s.mu.Lock()
	defer s.mu.Unlock()
	s.closed = true
	for conn := s.waiting(); conn != nil; conn = s.waiting() {
		_ = conn.Close()
	}
	if s.latest != nil {
		_ = s.latest.Close()
	}
}

// arrive makes conn the equipment's connection. One that dials again has lost the one before,
// so that one's reader gets what has already come, and then its end.
func (s *Station) arrive(conn *net.TCPConn) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closed {
		_ = conn.Close()
		return
	}
	if s.latest != nil {
		_ = s.latest.CloseRead()
	}
	s.latest = conn
	if len(s.conns) == maxWaiting {
		if oldest := s.waiting(); oldest != nil {
			_ = oldest.Close()
			s.dropped.Add(1)
		}
	}
	s.conns <- conn
}

// waiting takes the oldest connection, if there is one.
func (s *Station) waiting() *net.TCPConn {
	select {
	case conn := <-s.conns:
		return conn
	default:
		return nil
	}
}

// Next takes the oldest connection that has not been taken, and waits for one if need be.
func (s *Station) Next(ctx context.Context, wait time.Duration) (*net.TCPConn, error) {
	ctx, cancel := context.WithTimeout(ctx, max(wait, time.Until(s.opened.Add(startGrace))))
	defer cancel()
	for {
		select {
		case conn := <-s.conns:
			return conn, nil
		case <-ctx.Done():
			return nil, s.Absence()
		case <-time.After(time.Second):
			if err := s.PortError(); err != nil {
				return nil, err
			}
		}
	}
}

// Newest is Next for equipment that only answers, whose earlier connections hold nothing of use.
func (s *Station) Newest(ctx context.Context, wait time.Duration) (*net.TCPConn, error) {
	conn, err := s.Next(ctx, wait)
	if err != nil {
		return nil, err
	}
	for newer := s.waiting(); newer != nil; newer = s.waiting() {
		_ = conn.Close()
		conn = newer
	}
	return conn, nil
}

// PortError says why the port is not open, or is nil.
func (s *Station) PortError() error {
	s.listener.mu.Lock()
	defer s.listener.mu.Unlock()
	if s.listener.failure == nil {
		return nil
	}
	return drivers.LinkFault(hint.With(s.listener.failure,
		"the address must be this machine's, and the port free of other programs, such as a running gateway"))
}

// Absence explains why nothing has come from the equipment.
func (s *Station) Absence() error {
	if err := s.PortError(); err != nil {
		return err
	}
	s.listener.mu.Lock()
	defer s.listener.mu.Unlock()
	err := fmt.Errorf("%s %w to %s", s.Name(), ErrAbsent, s.at.address)
	if s.listener.turnedAway != "" {
		return hint.Withf(err, "the last to be turned away was %s", s.listener.turnedAway)
	}
	return hint.With(err, "check the server address and port that it is set to, and the firewall")
}

func (s *Station) receive(port *net.UDPConn, sender netip.AddrPort, data []byte) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.port = port
	s.sender = sender
	select {
	case s.datagrams <- data:
	default:
		s.dropped.Add(1)
	}
}

// Datagrams gives what the equipment sends over UDP.
func (s *Station) Datagrams() <-chan []byte { return s.datagrams }

// Dropped is how many datagrams or connections found no room since the last call.
func (s *Station) Dropped() int64 { return s.dropped.Swap(0) }

// Write sends a datagram to where the last one came from.
func (s *Station) Write(b []byte) (int, error) {
	s.mu.Lock()
	port := s.port
	sender := s.sender
	s.mu.Unlock()
	if port == nil {
		return 0, s.Absence()
	}
	return port.WriteToUDPAddrPort(b, sender)
}
