//go:build !slim

package bacnet

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/netip"
	"slices"
	"sync"
	"syscall"

	"tidegate/drivers"
	"tidegate/drivers/bacnet/wire"
	"tidegate/internal/hint"
)

// address is where a device is: at an IP address, or behind the router there.
type address struct {
	ip netip.AddrPort
	wire.Remote
}

func (a address) String() string {
	if a.Network == 0 {
		return a.ip.String()
	}
	return fmt.Sprintf("%v network %d mac %v", a.ip, a.Network, mac(a.MAC))
}

// socket is the part of a net.UDPConn that a station uses.
type socket interface {
	ReadFromUDPAddrPort([]byte) (int, netip.AddrPort, error)
	WriteToUDPAddrPort([]byte, netip.AddrPort) (int, error)
	Close() error
}

// localPort is the port that a station sends from, or 0 for any. Devices with the same one share the station.
type localPort uint16

// station is the gateway's place on the network. It sends from one socket, and hands what arrives to whoever waits for it.
//
// Devices announce themselves by broadcast, to BACnet's own port. A station hears that on sockets that are bound
// to broadcast addresses, so it takes nothing away from another BACnet program, or from a scan beside the daemon.
type station struct {
	port      localPort
	trace     io.Writer
	listen    func(netip.AddrPort) (socket, error)
	receivers sync.WaitGroup

	mu          sync.Mutex
	closed      bool
	sockets     map[netip.AddrPort]socket
	peers       map[address]*peer
	trunks      map[address]*trunk
	searches    []*search
	subscribers map[uint32]func(address, wire.Change) // by process id
	lastProcess uint32
}

func newStation(port localPort, trace io.Writer) *station {
	return &station{
		port:        port,
		trace:       trace,
		listen:      listenUDP,
		sockets:     map[netip.AddrPort]socket{},
		peers:       map[address]*peer{},
		trunks:      map[address]*trunk{},
		subscribers: map[uint32]func(address, wire.Change){},
	}
}

// listenUDP lets others bind a broadcast address too, but not the one that replies come to, since only one would get them.
func listenUDP(local netip.AddrPort) (socket, error) {
	var config net.ListenConfig
	if !local.Addr().IsUnspecified() {
		config.Control = func(_, _ string, raw syscall.RawConn) error {
			var failed error
			err := raw.Control(func(fd uintptr) {
				failed = syscall.SetsockoptInt(int(fd), syscall.SOL_SOCKET, syscall.SO_REUSEADDR, 1)
			})
			return cmp.Or(err, failed)
		}
	}
	opened, err := config.ListenPacket(context.Background(), "udp4", local.String())
	if errors.Is(err, syscall.EADDRINUSE) {
		return nil, hint.New(fmt.Sprintf("UDP port %d is in use", local.Port()),
			"another BACnet program has it, or the daemon with `local_port`")
	} else if err != nil {
		return nil, err
	}
	conn := opened.(*net.UDPConn)
	_ = conn.SetReadBuffer(1 << 20) // for a site's replies at once; the kernel may grant less
	return conn, nil
}

// open returns the socket at a local address, which it opens if need be and then keeps.
func (s *station) open(local netip.AddrPort) (socket, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closed {
		return nil, net.ErrClosed
	}
	if opened := s.sockets[local]; opened != nil {
		return opened, nil
	}
	opened, err := s.listen(local)
	if err != nil {
		return nil, err
	}
	s.sockets[local] = opened
	s.receivers.Go(func() { s.receive(local, opened) })
	return opened, nil
}

func (s *station) Close() {
	s.mu.Lock()
	s.closed = true
	for _, opened := range s.sockets {
		_ = opened.Close()
	}
	s.mu.Unlock()
	s.receivers.Wait()
}

func (s *station) sender() (socket, error) {
	return s.open(netip.AddrPortFrom(netip.IPv4Unspecified(), uint16(s.port)))
}

func (s *station) sendFrame(to netip.AddrPort, f wire.Frame) error {
	sender, err := s.sender()
	if err != nil {
		return err
	}
	datagram := f.Bytes()
	s.show(to, ">", datagram)
	_, err = sender.WriteToUDPAddrPort(datagram, to)
	return err
}

func (s *station) send(to address, a wire.APDU) error {
	f := wire.Frame{Function: wire.Unicast, To: to.Remote, ExpectsReply: a.Type == wire.Confirmed, Body: a.Bytes()}
	return s.sendFrame(to.ip, f)
}

// receive runs until the socket is closed or fails. The next use then opens another.
func (s *station) receive(local netip.AddrPort, from socket) {
	buffer := make([]byte, 2048)
	for {
		n, sender, err := from.ReadFromUDPAddrPort(buffer)
		if err != nil {
			break
		}
		s.show(sender, "<", buffer[:n])
		s.dispatch(sender, slices.Clone(buffer[:n]))
	}
	_ = from.Close()
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.sockets, local)
}

// dispatch drops what is malformed, since there is no telling whom that is for. It does not wait.
func (s *station) dispatch(sender netip.AddrPort, datagram []byte) {
	f, err := wire.ParseFrame(datagram)
	if err != nil || f.To.Network != 0 && f.To.Network != wire.AllNetworks {
		return
	}
	from := address{ip: cmp.Or(f.Origin, sender), Remote: f.From}
	if f.Function == wire.LinkResult {
		s.tellSearches(func(search *search) { search.takeResult(sender, f.Number) })
		return
	}
	if refusal, ok := f.RouterRefusal(); ok {
		s.failRequests(sender, refusal)
	}
	a, err := wire.ParseAPDU(f.Body)
	if err != nil || f.ForRouters {
		return
	}
	switch {
	case a.Type == wire.Unconfirmed && a.Service == wire.IAm:
		if instance, err := wire.ParseIAm(a.Body); err == nil {
			s.tellSearches(func(search *search) { search.takeDevice(sighting{instance: instance, address: from}) })
		}
	case a.Type == wire.Unconfirmed && a.Service == wire.Notification:
		s.notify(from, a.Body)
	case a.Type == wire.Confirmed && f.Function == wire.Unicast:
		s.answer(from, a)
	case a.Type != wire.Unconfirmed && a.Type != wire.Confirmed:
		s.deliver(from, a)
	}
}

// answer serves a request from a device that the gateway talks to. Only notifications are taken.
func (s *station) answer(from address, request wire.APDU) {
	s.mu.Lock()
	known := s.peers[from] != nil
	s.mu.Unlock()
	if !known {
		return
	}
	reply := wire.APDU{Type: wire.Reject, ID: request.ID, Reason: byte(wire.ErrUnrecognizedService.Code)}
	if request.Service == wire.ConfirmedNotification && !request.Segmented {
		s.notify(from, request.Body)
		reply = wire.APDU{Type: wire.SimpleAck, ID: request.ID, Service: request.Service}
	}
	_ = s.send(from, reply) // the device will ask again
}

func (s *station) notify(from address, body []byte) {
	change, err := wire.ParseChange(body)
	if err != nil {
		return
	}
	s.mu.Lock()
	subscriber := s.subscribers[change.Process]
	s.mu.Unlock()
	if subscriber != nil {
		subscriber(from, change)
	}
}

// addSubscriber returns a new process id, whose notifications go to take until remove is called. take must not block.
func (s *station) addSubscriber(take func(address, wire.Change)) (process uint32, remove func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.lastProcess++
	process = s.lastProcess
	s.subscribers[process] = take
	return process, func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		delete(s.subscribers, process)
	}
}

func (s *station) show(other netip.AddrPort, direction string, datagram []byte) {
	if s.trace != nil {
		drivers.Tracef(s.trace, "%v %s % X  (%s)", other, direction, datagram, wire.Describe(datagram))
	}
}
