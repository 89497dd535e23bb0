//go:build !slim

package bacnet

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"tidegate/drivers"
	"tidegate/drivers/bacnet/wire"
	"tidegate/drivers/drivertest"
	"tidegate/internal/message"
	sim "tidegate/sim/bacnetsim"
)

// site is a network in memory, on which time is simulated. Nothing of it reaches a real socket.
type site struct {
	t       *testing.T
	host    *drivers.Host
	station *station

	mu      sync.Mutex
	sockets map[netip.AddrPort]*memorySocket
}

type datagram struct {
	from netip.AddrPort
	data []byte
}

type memorySocket struct {
	site    *site
	address netip.AddrPort
	inbox   chan datagram
	closed  chan struct{}
	close   func()
}

func (m *memorySocket) ReadFromUDPAddrPort(buffer []byte) (int, netip.AddrPort, error) {
	select {
	case d := <-m.inbox:
		return copy(buffer, d.data), d.from, nil
	case <-m.closed:
		return 0, netip.AddrPort{}, net.ErrClosed
	}
}

func (m *memorySocket) WriteToUDPAddrPort(data []byte, to netip.AddrPort) (int, error) {
	m.site.mu.Lock()
	defer m.site.mu.Unlock()
	if other := m.site.sockets[to]; other != nil {
		select {
		case other.inbox <- datagram{from: m.address, data: slices.Clone(data)}:
		default:
		}
	}
	return len(data), nil
}

func (m *memorySocket) Close() error {
	m.close()
	return nil
}

func (s *site) socket(address netip.AddrPort) *memorySocket {
	m := &memorySocket{site: s, address: address, inbox: make(chan datagram, 1000), closed: make(chan struct{})}
	m.close = sync.OnceFunc(func() { close(m.closed) })
	s.mu.Lock()
	defer s.mu.Unlock()
	s.sockets[address] = m
	return m
}

func gatewayAddress() netip.AddrPort { return netip.MustParseAddrPort("192.0.2.200:40000") }

func onSite(t *testing.T, test func(*testing.T, *site)) {
	synctest.Test(t, func(t *testing.T) {
		s := &site{t: t, host: drivertest.Host(t), sockets: map[netip.AddrPort]*memorySocket{}}
		s.station = newStation(0, nil)
		s.station.listen = func(local netip.AddrPort) (socket, error) {
			if local.Addr().IsUnspecified() {
				local = gatewayAddress()
			}
			return s.socket(local), nil
		}
		_, release := drivers.Share(s.host, localPort(0), func() *station { return s.station })
		t.Cleanup(release)
		test(t, s)
	})
}

// node starts a node at 192.0.2.last.
func (s *site) node(last int) *sim.Node {
	address := netip.MustParseAddrPort(fmt.Sprintf("192.0.2.%d:47808", last))
	n := sim.Serve(s.socket(address), address)
	s.t.Cleanup(n.Close)
	return n
}

// here is the settings of device 1 at node 1.
const here = "url: 'udp://192.0.2.1', device: 1"

func (s *site) open(settings, points string, more ...string) *drivertest.Device {
	s.t.Helper()
	entry := fmt.Sprintf("bacnet: {%s}\npoints: {%s}\n%s", settings, points, strings.Join(more, "\n"))
	return drivertest.Open(s.t, drivertest.Parse(s.t, Driver, entry), s.host)
}

func behind(network uint16, mac byte) wire.Remote {
	return wire.Remote{Network: network, MAC: string([]byte{mac})}
}

// addInputs gives a device n inputs, each of which holds its number, and returns their points.
func addInputs(d *sim.Device, n int) (points string) {
	for i := range n {
		d.Set(fmt.Sprint("analog-input:", i), sim.Real(float32(i)))
	}
	return drivertest.Points(n, func(i int) string { return fmt.Sprintf("object: 'analog-input:%d'", i) })
}

func wantInputs(t *testing.T, d *drivertest.Device, n int) {
	t.Helper()
	m, err := d.Read(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	for i := range n {
		if !m.Values[i].Equal(message.IntValue(int64(i))) {
			t.Fatalf("p%d is %v", i, m.Values[i])
		}
	}
}

func wantEqual[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s: got %v, want %v", what, got, want)
	}
}

func wantIn(t *testing.T, got string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(got, part) {
			t.Errorf("no %q in:\n%s", part, got)
		}
	}
}

func wantError(t *testing.T, got, want error) {
	t.Helper()
	if !errors.Is(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

// pass lets time go by, and all that is due happen.
func pass(d time.Duration) {
	time.Sleep(d)
	synctest.Wait()
}

func apduOf(datagram []byte) wire.APDU {
	f, _ := wire.ParseFrame(datagram)
	a, _ := wire.ParseAPDU(f.Body)
	return a
}

func delay(by time.Duration) sim.Tamper {
	return func(datagram []byte, send func([]byte)) {
		time.AfterFunc(by, func() { send(datagram) })
	}
}
