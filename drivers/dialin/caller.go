// Package dialin waits for equipment that connects to the gateway, and hands each connection to the device that it belongs to.
//
// A connection from an address that no device allows is closed unread. One that must
// register is handed over only if what it sent is a whole id, never the start of another.
package dialin

import (
	"bytes"
	"context"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strings"

	"tidegate/drivers"
	"tidegate/drivers/payload"
	"tidegate/internal/conf"
	"tidegate/internal/hint"
	"tidegate/internal/order"
)

// maxPacket is the size of the longest id or heartbeat.
const maxPacket = 128

// Peers is the `dial_in` section of equipment that is known by its address.
type Peers struct {
	From []string `yaml:"from" doc:"The addresses or networks that it may connect from, such as 192.0.2.0/24. The default is this machine."`
}

// Settings is the `dial_in` section of a converter, which may also be known by its id.
type Settings struct {
	Peers
	ID        payload.Bytes `yaml:"id" doc:"The registration packet that it sends when it connects."`
	Heartbeat payload.Bytes `yaml:"heartbeat" doc:"The packet that it sends to keep the connection open."`
}

// Caller is one piece of equipment that dials in. It is immutable.
type Caller struct {
	at        endpoint
	from      []netip.Prefix
	id        []byte
	heartbeat []byte
	device    string
}

// endpoint is where the gateway listens.
type endpoint struct{ network, address string }

// Caller checks the settings of a device that listens at address, and records problems in d.
func (s Settings) Caller(d *drivers.Declaration, network, address string) *Caller {
	n := d.Settings.Get("dial_in")
	c := &Caller{at: endpoint{network, address}, id: s.ID, heartbeat: s.Heartbeat, device: d.Name}
	own, err := netip.ParseAddrPort(address)
	if err != nil {
		n.Errorf("with `dial_in` the URL is where the gateway listens: one of its IP addresses, or 0.0.0.0 for all, and a port")
		return c
	}
	c.from = s.networks(n.Get("from"))
	if len(s.From) == 0 && !own.Addr().IsLoopback() {
		n.Errorf("other machines can reach %s, so list those that may connect in `from`, such as [192.0.2.0/24]", address)
	}
	if len(s.ID) > maxPacket || len(s.Heartbeat) > maxPacket {
		n.Errorf("`id` and `heartbeat` may have at most %d bytes", maxPacket)
	}
	others, _ := d.Memos[c.at].([]*Caller)
	if i := slices.IndexFunc(others, c.confusable); i >= 0 {
		n.Errorf("a connection to %s could be this device's or that of `%s`; give each its own `id`, `from` or port, "+
			"or if they share a converter give both the same `dial_in`", address, others[i].device)
	} else if !slices.ContainsFunc(others, func(other *Caller) bool { return other.key() == c.key() }) {
		d.Memos[c.at] = append(others, c)
	}
	return c
}

func (p Peers) networks(n conf.Node) (networks []netip.Prefix) {
	if len(p.From) == 0 {
		return []netip.Prefix{netip.MustParsePrefix("127.0.0.0/8"), netip.MustParsePrefix("::1/128")}
	}
	for _, text := range p.From {
		network, err := netip.ParsePrefix(text)
		if address, notAddress := netip.ParseAddr(text); notAddress == nil {
			network, err = address.Unmap().Prefix(address.Unmap().BitLen())
		}
		if err != nil {
			n.Errorf("%.60q is neither an IP address nor a network such as 192.0.2.0/24", text)
			continue
		}
		networks = append(networks, network.Masked())
	}
	order.Sort(networks, netip.Prefix.Compare)
	return networks
}

// callerKey is equal for callers whose settings are.
type callerKey string

func (c *Caller) key() callerKey {
	return callerKey(fmt.Sprintf("%v %v %x %x", c.at, c.from, c.id, c.heartbeat))
}

// confusable reports whether c and other differ, and yet one connection could be either's.
func (c *Caller) confusable(other *Caller) bool {
	if c.key() == other.key() {
		return false
	}
	if len(c.id) > 0 && len(other.id) > 0 {
		return bytes.Equal(c.id, other.id)
	}
	return slices.ContainsFunc(c.from, func(p netip.Prefix) bool { return slices.ContainsFunc(other.from, p.Overlaps) })
}

// Name tells c from the others that dial the same port.
func (c *Caller) Name() string {
	if len(c.id) > 0 {
		return fmt.Sprintf("%+q", c.id)
	}
	var names []string
	for _, network := range c.from {
		names = append(names, network.String())
	}
	return strings.Join(names, ", ")
}

func (c *Caller) admits(peer netip.Addr) bool {
	peer = peer.Unmap().WithZone("")
	return slices.ContainsFunc(c.from, func(network netip.Prefix) bool { return network.Contains(peer) })
}

// Chatter looks for a heartbeat or the id, which some converters repeat, at the start of b.
// It returns the length of a whole one, or else whether b may be the start of one.
func (c *Caller) Chatter(b []byte) (size int, partial bool) {
	for _, packet := range [...][]byte{c.id, c.heartbeat} {
		if bytes.HasPrefix(b, packet) {
			size = max(size, len(packet))
		} else if bytes.HasPrefix(packet, b) {
			partial = true
		}
	}
	return size, partial && size == 0
}

// registeredBy reports whether b is c's id, with nothing after it but line ends and chatter.
func (c *Caller) registeredBy(b []byte) bool {
	rest, found := bytes.CutPrefix(b, c.id)
	for found && len(rest) > 0 {
		size, _ := c.Chatter(rest)
		if size == 0 && (rest[0] == '\r' || rest[0] == '\n') {
			size = 1
		}
		found = size > 0
		rest = rest[size:]
	}
	return found
}

// Needs has `tidegate doctor` check that the address to listen on is this machine's.
func (c *Caller) Needs() drivers.Needs {
	run := func(ctx context.Context) (string, error) {
		host, _, _ := net.SplitHostPort(c.at.address)
		probe, err := new(net.ListenConfig).ListenPacket(ctx, "udp", net.JoinHostPort(host, "0"))
		if err != nil {
			return "", hint.With(err, "listen on one of this machine's addresses, or on 0.0.0.0")
		}
		return "the address is this machine's", probe.Close()
	}
	return drivers.Needs{Checks: []drivers.Check{{Subject: "dial-in port " + c.at.address, Run: run}}}
}
