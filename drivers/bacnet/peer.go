//go:build !slim

package bacnet

import (
	"math/rand/v2"
	"net/netip"
	"slices"

	"tidegate/drivers"
	"tidegate/drivers/bacnet/wire"
)

// peer is an address that requests go to, one at a time.
type peer struct {
	turn  drivers.Turn // it guards lastID and unanswered
	trunk *trunk       // nil unless the peer is behind a router

	lastID     byte
	unanswered []byte // the latest ids whose replies may still come, oldest first

	// The station's lock guards these.
	awaited byte
	replies chan reply // nil between requests
}

// reply is an APDU, or a router's refusal.
type reply struct {
	wire.APDU
	err error
}

// mostUnanswered leaves half of the ids to take turns.
const mostUnanswered = 128

// nextID skips the ids of unanswered requests. A poll asks the same each time, so nothing else would tell a late reply apart.
func (p *peer) nextID() byte {
	p.lastID++
	for slices.Contains(p.unanswered, p.lastID) {
		p.lastID++
	}
	return p.lastID
}

func (p *peer) giveUp(id byte) {
	if len(p.unanswered) == mostUnanswered {
		p.unanswered = slices.Delete(p.unanswered, 0, 1)
	}
	p.unanswered = append(p.unanswered, id)
}

// offer drops a reply if too many are waiting, as the network might have.
func (p *peer) offer(r reply) {
	select {
	case p.replies <- r:
	default:
	}
}

// trunk is a network behind a router. That is usually MS/TP, which is slow, and whose routers have little room for requests.
type trunk struct {
	turn   drivers.Turn
	queue  drivers.Turn // taken before turn by all but writes, which so wait for one request and not for one of each device
	probes drivers.Turn // for devices that have fallen silent, so that the others do not wait for their timeouts

	use drivers.BusMeter // probes take none of its time
}

func (s *station) peerAt(at address) *peer {
	s.mu.Lock()
	defer s.mu.Unlock()
	if p := s.peers[at]; p != nil {
		return p
	}
	// With a fixed port, a reply to the program's last run must not find its id in use again.
	p := &peer{turn: drivers.NewTurn(), lastID: byte(rand.Uint32())}
	s.peers[at] = p
	if at.Network != 0 {
		at.MAC = ""
		if s.trunks[at] == nil {
			s.trunks[at] = &trunk{turn: drivers.NewTurn(), queue: drivers.NewTurn(), probes: drivers.NewTurn()}
		}
		p.trunk = s.trunks[at]
	}
	return p
}

// await has the replies with an id sent to a channel, or no replies if that is nil.
func (s *station) await(p *peer, id byte, replies chan reply) {
	s.mu.Lock()
	defer s.mu.Unlock()
	p.awaited = id
	p.replies = replies
}

func (s *station) deliver(from address, a wire.APDU) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if p := s.peers[from]; p != nil && p.awaited == a.ID {
		p.offer(reply{APDU: a})
	}
}

// failRequests ends all requests to the network that a router has refused, since it does not say which one it means.
func (s *station) failRequests(router netip.AddrPort, refusal wire.RouterRefusal) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for at, p := range s.peers {
		if p.trunk != nil && at.ip == router && at.Network == refusal.Network {
			p.offer(reply{err: refusal})
		}
	}
}
