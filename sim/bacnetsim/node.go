// Package bacnetsim simulates BACnet/IP devices, a router with devices behind it, and a BBMD.
package bacnetsim

import (
	"net"
	"net/netip"
	"slices"
	"sync"

	"tidegate/drivers/bacnet/wire"
)

// Conn is the part of a net.UDPConn that a node uses.
type Conn interface {
	ReadFromUDPAddrPort([]byte) (int, netip.AddrPort, error)
	WriteToUDPAddrPort([]byte, netip.AddrPort) (int, error)
	Close() error
}

// Node is one UDP address, with the device that is there and those that it routes to. It is safe for concurrent use.
type Node struct {
	Address netip.AddrPort

	conn    Conn
	serving sync.WaitGroup

	mu          sync.Mutex
	devices     []*Device
	broadcastTo netip.AddrPort
	neighbours  []*Node // set in a BBMD
	tamper      Tamper
}

// Tamper stands between a node and the network. It may call send at any time, and any number of times. It must not use the node.
type Tamper func(datagram []byte, send func([]byte))

// Listen starts a node at host:port. Port 0 is any free one.
func Listen(address string) (*Node, error) {
	conn, err := net.ListenPacket("udp4", address)
	if err != nil {
		return nil, err
	}
	return Serve(conn.(*net.UDPConn), netip.MustParseAddrPort(conn.LocalAddr().String())), nil
}

// Serve starts a node on a socket that has the address.
func Serve(conn Conn, address netip.AddrPort) *Node {
	n := &Node{Address: address, conn: conn}
	n.serving.Go(func() {
		buffer := make([]byte, 2048)
		for {
			length, from, err := conn.ReadFromUDPAddrPort(buffer)
			if err != nil {
				return
			}
			if f, err := wire.ParseFrame(slices.Clone(buffer[:length])); err == nil {
				n.handle(from, f)
			}
		}
	})
	return n
}

// Close stops the node.
func (n *Node) Close() {
	_ = n.conn.Close()
	n.serving.Wait()
}

// URL is the node's address as a config has it.
func (n *Node) URL() string { return "udp://" + n.Address.String() }

// SetTamper passes all that the node sends through tamper, or through nothing if that is nil.
func (n *Node) SetTamper(tamper Tamper) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.tamper = tamper
}

// BroadcastTo has devices send their I-Am to a broadcast address, and not to whoever asked.
func (n *Node) BroadcastTo(address netip.AddrPort) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.broadcastTo = address
}

// BecomeBBMD has the node take foreign devices, and forward to them the I-Am of other nodes.
func (n *Node) BecomeBBMD(neighbours ...*Node) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.neighbours = neighbours
}

func (n *Node) send(to netip.AddrPort, f wire.Frame) {
	send := func(datagram []byte) { _, _ = n.conn.WriteToUDPAddrPort(datagram, to) }
	if n.tamper != nil {
		n.tamper(f.Bytes(), send)
	} else {
		send(f.Bytes())
	}
}

func (n *Node) handle(from netip.AddrPort, f wire.Frame) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if f.Function == wire.RegisterForeign {
		const refused = 0x30
		result := wire.Frame{Function: wire.LinkResult}
		if n.neighbours == nil {
			result.Number = refused
		}
		n.send(from, result)
		return
	}
	a, err := wire.ParseAPDU(f.Body)
	if err != nil {
		return
	}
	if a.Type == wire.Unconfirmed && a.Service == wire.WhoIs {
		n.whoIs(from, f, a.Body)
		return
	}
	if i := slices.IndexFunc(n.devices, func(d *Device) bool { return d.Remote == f.To }); i >= 0 {
		n.devices[i].handle(from, a, len(f.Body))
	} else if f.To.Network != 0 && !slices.ContainsFunc(n.devices, func(d *Device) bool { return d.Network == f.To.Network }) {
		n.send(from, wire.RouterRefusal{Network: f.To.Network, Reason: wire.NoRoute}.Frame())
	}
}

func (n *Node) whoIs(from netip.AddrPort, f wire.Frame, body []byte) {
	if f.Function == wire.Distribute {
		for _, other := range n.neighbours {
			other.mu.Lock()
			for _, iAm := range other.announcements(f.To.Network, body) {
				iAm.Function = wire.Forwarded
				iAm.Origin = other.Address
				n.send(from, iAm)
			}
			other.mu.Unlock()
		}
		return
	}
	for _, iAm := range n.announcements(f.To.Network, body) {
		if n.broadcastTo.IsValid() {
			iAm.Function = wire.Broadcast
			iAm.To.Network = wire.AllNetworks
			n.send(n.broadcastTo, iAm)
		} else {
			n.send(from, iAm)
		}
	}
}

// announcements returns the I-Am of each device that a Who-Is for a network reaches and means.
func (n *Node) announcements(network uint16, whoIs []byte) (frames []wire.Frame) {
	low := uint32(0)
	high := uint32(wire.AnyInstance)
	if r := wire.NewReader(whoIs); r.More() {
		low = r.Number(wire.Context + 0)
		high = r.Number(wire.Context + 1)
	}
	for _, d := range n.devices {
		if d.Instance < low || d.Instance > high || network != wire.AllNetworks && network != d.Network {
			continue
		}
		d.searches++
		if !d.silent {
			frames = append(frames, d.iAm())
		}
	}
	return frames
}
