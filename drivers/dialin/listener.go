package dialin

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"sync"
	"time"

	"tidegate/internal/link"
)

const (
	// maxRegistering is how many connections may be waiting to say who they are.
	maxRegistering = 256
	// registerWithin is how long a converter has to send its id.
	registerWithin = 10 * time.Second
	// idSettles is how long the rest of a longer id is waited for.
	idSettles = 200 * time.Millisecond
)

// listener owns one port, for all the stations on it.
type listener struct {
	at      endpoint
	stop    context.CancelFunc
	running sync.WaitGroup

	mu         sync.Mutex
	stations   []*Station // the newest first, since a reload opens a device before it closes the old one
	failure    error      // why the port is not open
	turnedAway string     // the last connection that was no station's
}

func listen(at endpoint) *listener {
	ctx, stop := context.WithCancel(context.Background())
	l := &listener{at: at, stop: stop}
	l.running.Go(func() {
		backoff := link.Backoff{Min: 100 * time.Millisecond, Max: 4 * time.Second}
		for ctx.Err() == nil {
			if at.network == "udp" {
				l.setFailure(l.serveUDP(ctx))
			} else {
				l.setFailure(l.serveTCP(ctx))
			}
			backoff.Wait(ctx)
		}
	})
	return l
}

func (l *listener) Close() {
	l.stop()
	l.running.Wait()
}

func (l *listener) setFailure(err error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.failure = err
}

func (l *listener) turnAway(peer netip.Addr, why string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.turnedAway = fmt.Sprintf("%v, which %s", peer.Unmap(), why)
}

// admitting returns the stations that allow a peer.
func (l *listener) admitting(peer netip.Addr) []*Station {
	l.mu.Lock()
	stations := slices.Clone(l.stations)
	l.mu.Unlock()
	stations = slices.DeleteFunc(stations, func(s *Station) bool { return !s.admits(peer) })
	if len(stations) == 0 {
		l.turnAway(peer, "is not in `from`")
	}
	return stations
}

func (l *listener) serveTCP(ctx context.Context) error {
	port, err := new(net.ListenConfig).Listen(ctx, "tcp", l.at.address)
	if err != nil {
		return err
	}
	defer port.Close()
	defer context.AfterFunc(ctx, func() { _ = port.Close() })()
	l.setFailure(nil)
	registering := make(chan struct{}, maxRegistering)
	for {
		conn, err := port.(*net.TCPListener).AcceptTCP()
		if err != nil {
			return err
		}
		// Whether it is closed or the process is killed, the socket must not go on delivering a write.
		_ = conn.SetLinger(0)
		peer := conn.RemoteAddr().(*net.TCPAddr).AddrPort().Addr()
		stations := l.admitting(peer)
		switch {
		case len(stations) == 0:
			_ = conn.Close()
		case len(stations[0].id) == 0:
			stations[0].arrive(conn)
		case len(registering) == maxRegistering:
			l.turnAway(peer, "came while too many others had yet to send an id")
			_ = conn.Close()
		default:
			registering <- struct{}{}
			l.running.Go(func() {
				l.register(ctx, conn, peer, stations)
				<-registering
			})
		}
	}
}

// register hands conn to the station whose id it sends, or closes it.
func (l *listener) register(ctx context.Context, conn *net.TCPConn, peer netip.Addr, stations []*Station) {
	stopWatching := context.AfterFunc(ctx, func() { _ = conn.Close() })
	got := readRegistration(conn, stations)
	stopWatching()
	i := slices.IndexFunc(stations, func(s *Station) bool { return len(s.id) > 0 && bytes.Equal(got, s.id) })
	if i < 0 {
		i = slices.IndexFunc(stations, func(s *Station) bool { return len(s.id) > 0 && s.registeredBy(got) })
	}
	switch {
	case i >= 0:
		_ = conn.SetReadDeadline(time.Time{})
		stations[i].arrive(conn)
		return
	case len(got) == 0:
		l.turnAway(peer, "sent no id")
	default:
		l.turnAway(peer, fmt.Sprintf("sent the id %+.128q", got))
	}
	_ = conn.Close()
}

// readRegistration returns what comes first. It waits longer while that is only the start of an id.
func readRegistration(conn net.Conn, stations []*Station) []byte {
	buffer := make([]byte, 4*maxPacket)
	size := 0
	unfinished := func(s *Station) bool { return size < len(s.id) && bytes.HasPrefix(s.id, buffer[:size]) }
	finished := func(s *Station) bool { return bytes.Equal(s.id, buffer[:size]) }
	settling := false
	_ = conn.SetReadDeadline(time.Now().Add(registerWithin))
	for size < len(buffer) {
		n, err := conn.Read(buffer[size:])
		size += n
		if err != nil {
			break
		}
		if !settling && (slices.ContainsFunc(stations, finished) || !slices.ContainsFunc(stations, unfinished)) {
			settling = true
			_ = conn.SetReadDeadline(time.Now().Add(idSettles))
		}
	}
	return buffer[:size]
}

func (l *listener) serveUDP(ctx context.Context) error {
	opened, err := new(net.ListenConfig).ListenPacket(ctx, "udp", l.at.address)
	if err != nil {
		return err
	}
	port := opened.(*net.UDPConn)
	defer port.Close()
	defer context.AfterFunc(ctx, func() { _ = port.Close() })()
	l.setFailure(nil)
	buffer := make([]byte, 1<<16)
	for {
		n, peer, err := port.ReadFromUDPAddrPort(buffer)
		if err != nil {
			return err
		}
		if stations := l.admitting(peer.Addr()); len(stations) > 0 && n > 0 {
			stations[0].receive(port, peer, bytes.Clone(buffer[:n]))
		}
	}
}

// ErrAbsent says that the equipment is not connected.
var ErrAbsent = errors.New("has not dialed in")
