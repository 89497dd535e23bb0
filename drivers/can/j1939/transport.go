package j1939

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"maps"
	"time"
)

const (
	// The first byte of an announcement.
	requestToSend = 16
	broadcast     = 32
	abort         = 255

	packetBytes = 7
	maxSessions = 64

	// The longest waits for the next packet, T1 and T2 of J1939-21.
	broadcastWait = 750 * time.Millisecond
	addressedWait = 1250 * time.Millisecond
)

// Message is a whole message, of one frame or several.
type Message struct {
	Header
	Data []byte
}

// route is a sender and a receiver, who have one transfer at a time.
type route struct{ source, destination byte }

type session struct {
	Message
	size     int
	deadline time.Time
}

func (s *session) lost(why string) error {
	return fmt.Errorf("PGN %d from source %d was discarded: %s", s.PGN, s.Source, why)
}

// Assembler joins the packets of long messages. It only listens, so it follows
// broadcasts and transfers between other nodes.
type Assembler struct {
	Wanted   func(Header) bool
	sessions map[route]*session
}

// Reset forgets the messages in progress. Call it when frames may have been lost, or two messages could be spliced.
func (a *Assembler) Reset() { clear(a.sessions) }

// Take is given each Announcement and Packet. It returns the message that one completes, or why a message was given up.
func (a *Assembler) Take(h Header, data []byte, at time.Time) (*Message, error) {
	if h.PGN == Announcement {
		return nil, a.announce(h, data, at)
	}
	r := route{h.Source, h.Destination}
	s := a.sessions[r]
	if s == nil {
		return nil, nil
	}
	if err := s.add(data, at); err != nil {
		delete(a.sessions, r)
		return nil, err
	}
	if len(s.Data) < s.size {
		return nil, nil
	}
	delete(a.sessions, r)
	s.Data = s.Data[:s.size]
	return &s.Message, nil
}

func (a *Assembler) announce(h Header, data []byte, at time.Time) (err error) {
	r := route{h.Source, h.Destination}
	if len(data) < 8 {
		return a.end(r, "an announcement was too short")
	}
	h.PGN = PGN(binary.LittleEndian.Uint32(data[4:]) >> 8)
	switch data[0] {
	case abort:
		for _, r := range []route{r, {h.Destination, h.Source}} {
			if s := a.sessions[r]; s != nil && s.PGN == h.PGN {
				err = a.end(r, "the transfer was aborted")
			}
		}
		return err
	case broadcast, requestToSend:
		err = a.end(r, "its last packets did not come")
	default:
		return nil
	}
	if h.PGN.Addressed() {
		h.PGN &^= 0xFF
	}
	if !a.Wanted(h) {
		return err
	}
	s := &session{Message: Message{Header: h}, size: int(binary.LittleEndian.Uint16(data[1:]))}
	if s.size == 0 || (s.size+packetBytes-1)/packetBytes != int(data[3]) {
		return s.lost("its size does not match its number of packets")
	}
	if len(a.sessions) == maxSessions {
		maps.DeleteFunc(a.sessions, func(_ route, old *session) bool { return at.After(old.deadline) })
	}
	if len(a.sessions) == maxSessions {
		return s.lost("too many long messages are under way")
	}
	if a.sessions == nil {
		a.sessions = map[route]*session{}
	}
	s.extend(at)
	a.sessions[r] = s
	return err
}

func (a *Assembler) end(r route, why string) error {
	s := a.sessions[r]
	if s == nil {
		return nil
	}
	delete(a.sessions, r)
	return s.lost(why)
}

func (s *session) extend(at time.Time) {
	s.deadline = at.Add(addressedWait)
	if s.Destination == Everyone {
		s.deadline = at.Add(broadcastWait)
	}
}

func (s *session) add(packet []byte, at time.Time) error {
	have := len(s.Data) / packetBytes
	switch {
	case at.After(s.deadline):
		return s.lost("a packet came too late")
	case len(packet) == 0 || len(packet)-1 < min(packetBytes, s.size-len(s.Data)):
		return s.lost("a packet was too short")
	case have > 0 && int(packet[0]) == have && bytes.Equal(packet[1:], s.Data[len(s.Data)-packetBytes:]):
		return nil // CAN repeats a frame after an error in its last bit
	case int(packet[0]) != have+1:
		return s.lost(fmt.Sprintf("packet %d came in place of packet %d", packet[0], have+1))
	}
	s.Data = append(s.Data, packet[1:min(len(packet), 1+packetBytes)]...)
	s.extend(at)
	return nil
}
