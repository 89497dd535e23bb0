//go:build !slim

package bacnet

import (
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"time"

	"tidegate/drivers"
	"tidegate/drivers/bacnet/wire"
	"tidegate/internal/hint"
	"tidegate/internal/link"
)

const (
	// mostSightings bounds what a search keeps.
	mostSightings = 10_000
	// registrationMargin is how much longer than its search the gateway stays a BBMD's foreign device.
	registrationMargin = time.Minute
	// twinWait is how long a search for one device goes on after its answer, in case another has the same instance.
	twinWait = 500 * time.Millisecond
)

// sighting is a device's I-Am.
type sighting struct {
	instance uint32
	address
}

// search is a Who-Is, and the answers so far. The station's lock guards found.
type search struct {
	low, high uint32
	network   uint16         // if set, the only one whose devices count
	only      netip.AddrPort // if set, the only device or router whose answers count
	bbmd      netip.AddrPort

	found   []sighting
	sighted chan struct{} // closed at the first answer
	results chan uint16   // from the BBMD
}

func (s *search) takeDevice(seen sighting) {
	switch {
	case seen.instance < s.low || seen.instance > s.high:
	case s.network != 0 && seen.Network != s.network:
	case s.only.IsValid() && seen.ip != s.only:
	case len(s.found) == mostSightings || slices.Contains(s.found, seen):
	default:
		if len(s.found) == 0 {
			close(s.sighted)
		}
		s.found = append(s.found, seen)
	}
}

func (s *search) takeResult(from netip.AddrPort, code uint16) {
	if from != s.bbmd {
		return
	}
	select {
	case s.results <- code:
	default:
	}
}

func (s *station) tellSearches(tell func(*search)) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, search := range s.searches {
		tell(search)
	}
}

// during has a search take answers while work runs.
func (s *station) during(active *search, work func() error) error {
	s.mu.Lock()
	s.searches = append(s.searches, active)
	s.mu.Unlock()
	err := work()
	s.mu.Lock()
	defer s.mu.Unlock()
	s.searches = slices.DeleteFunc(s.searches, func(other *search) bool { return other == active })
	return err
}

// errNobody is the error of a search that has no answer.
var errNobody = errors.New("no device answered Who-Is")

// whoIs lists the devices with an instance from low to high. It finds at least one, or fails.
func (c *client) whoIs(ctx context.Context, low, high uint32, wait time.Duration) ([]sighting, error) {
	s := &search{low: low, high: high, network: c.Network, sighted: make(chan struct{}), results: make(chan uint16, 1)}
	targets, err := c.whoIsTargets(ctx, s)
	if err != nil {
		return nil, err
	}
	var listenErr error
	if !s.bbmd.IsValid() {
		listenErr = c.station.hearBroadcasts(targets)
	}
	err = c.station.during(s, func() error {
		for range c.Retries + 1 {
			if err := c.askAll(ctx, s, targets, wait); !errors.Is(err, errNobody) {
				return err
			}
			c.progress()
		}
		return errNobody
	})
	if !errors.Is(err, errNobody) {
		return s.found, err
	}
	if low == high {
		err = fmt.Errorf("%w for device %d", err, low)
	}
	if listenErr != nil {
		return nil, fmt.Errorf("%w, and broadcasts cannot be heard: %w", err, listenErr)
	}
	return nil, hint.With(err, "check the instance; a device on another subnet needs its own address, or a BBMD's")
}

// whoIsTargets returns the addresses that a search's Who-Is goes to.
func (c *client) whoIsTargets(ctx context.Context, s *search) (targets []netip.AddrPort, err error) {
	if c.BBMD.Host != "" {
		s.bbmd, err = resolve(ctx, c.BBMD)
		return []netip.AddrPort{s.bbmd}, err
	}
	if c.URL.Host != "" {
		target, err := resolve(ctx, c.URL)
		if !isBroadcast(target.Addr()) {
			s.only = target
		}
		return []netip.AddrPort{target}, err
	}
	for _, subnet := range subnets() {
		if !subnet.Addr().IsLoopback() {
			targets = append(targets, netip.AddrPortFrom(broadcastOf(subnet), wire.Port))
		}
	}
	if targets == nil {
		return nil, hint.New("this machine has no network to look for BACnet devices on", "check its cable and its IPv4 address")
	}
	return targets, nil
}

// askAll sends one Who-Is to each target, and waits for the answers.
func (c *client) askAll(ctx context.Context, s *search, targets []netip.AddrPort, wait time.Duration) error {
	whoIs := wire.APDU{Type: wire.Unconfirmed, Service: wire.WhoIs, Body: wire.WhoIsRequest(s.low, s.high)}
	f := wire.Frame{Function: wire.Broadcast, To: wire.Remote{Network: cmp.Or(s.network, wire.AllNetworks)}, Body: whoIs.Bytes()}
	if s.only.IsValid() {
		f.Function = wire.Unicast
	}
	if s.bbmd.IsValid() {
		f.Function = wire.Distribute
		if err := c.register(ctx, s, wait); err != nil {
			return err
		}
	}
	var failures []error
	for _, target := range targets {
		if err := c.station.sendFrame(target, f); err != nil {
			failures = append(failures, err)
		}
	}
	if len(failures) == len(targets) {
		return failures[0]
	}
	ends := time.Now().Add(wait)
	select {
	case <-s.sighted:
	case <-time.After(wait):
		return errNobody
	case <-ctx.Done():
		return ctx.Err()
	}
	rest := time.Until(ends)
	if s.low == s.high {
		rest = min(wait, twinWait)
	}
	link.Sleep(ctx, rest)
	return ctx.Err()
}

// register makes the gateway a foreign device for one search. Nothing else needs broadcasts, so there is
// no registration to renew, or to lose when the BBMD restarts.
func (c *client) register(ctx context.Context, s *search, wait time.Duration) error {
	f := wire.Frame{Function: wire.RegisterForeign, Number: uint16((wait + registrationMargin).Seconds())}
	for range c.Retries + 1 {
		if err := c.station.sendFrame(s.bbmd, f); err != nil {
			return err
		}
		select {
		case code := <-s.results:
			if code != 0 {
				return hint.New(fmt.Sprintf("the BBMD at %v refused the gateway, with code %#x", s.bbmd, code),
					"have it accept foreign devices, and check that its table of them has room")
			}
			return nil
		case <-time.After(c.Timeout):
			c.progress()
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return hint.New(fmt.Sprintf("no reply from the BBMD at %v", s.bbmd), "check `bbmd`")
}

// hearBroadcasts listens for broadcasts on the networks that the targets are in.
func (s *station) hearBroadcasts(targets []netip.AddrPort) (err error) {
	local := subnets()
	for _, target := range targets {
		if target.Port() == uint16(s.port) {
			continue // the socket that sends gets them
		}
		var addresses []netip.Addr
		if !target.Addr().IsLoopback() {
			addresses = append(addresses, everyone())
		}
		for _, subnet := range local {
			if subnet.Contains(target.Addr()) || target.Addr() == everyone() {
				addresses = append(addresses, broadcastOf(subnet))
			}
		}
		for _, ip := range addresses {
			_, failed := s.open(netip.AddrPortFrom(ip, target.Port()))
			err = cmp.Or(err, failed)
		}
	}
	return err
}

func everyone() netip.Addr { return netip.AddrFrom4([4]byte{255, 255, 255, 255}) }

// subnets lists this machine's IPv4 networks that carry broadcasts. If the kernel will not tell, there are none.
func subnets() (found []netip.Prefix) {
	interfaces, _ := net.Interfaces()
	for _, i := range interfaces {
		if i.Flags&net.FlagUp == 0 || i.Flags&(net.FlagBroadcast|net.FlagLoopback) == 0 {
			continue
		}
		addresses, _ := i.Addrs()
		for _, a := range addresses {
			subnet, err := netip.ParsePrefix(a.String())
			if err == nil && subnet.Addr().Is4() && subnet.Bits() < 31 {
				found = append(found, subnet)
			}
		}
	}
	return found
}

func broadcastOf(subnet netip.Prefix) netip.Addr {
	ip := subnet.Addr().As4()
	hostBits := ^uint32(0) >> subnet.Bits()
	binary.BigEndian.PutUint32(ip[:], binary.BigEndian.Uint32(ip[:])|hostBits)
	return netip.AddrFrom4(ip)
}

func isBroadcast(ip netip.Addr) bool {
	return ip == everyone() || slices.ContainsFunc(subnets(), func(subnet netip.Prefix) bool { return broadcastOf(subnet) == ip })
}

// resolve takes a URL that checkURL has passed.
func resolve(ctx context.Context, url link.URL) (netip.AddrPort, error) {
	port, _ := drivers.PortOf(url, wire.Port)
	if ip, err := netip.ParseAddr(url.Hostname()); err == nil {
		return netip.AddrPortFrom(ip, port), nil
	}
	ips, err := net.DefaultResolver.LookupNetIP(ctx, "ip4", url.Hostname())
	if err != nil {
		return netip.AddrPort{}, err
	}
	return netip.AddrPortFrom(ips[0].Unmap(), port), nil
}
