package modbusserver

import (
	"bytes"
	"slices"
	"time"

	"tidegate/drivers/modbus/wire"
)

const (
	// longestPause is the quiet that surely ends a frame. It outlasts the batching of a USB adapter.
	longestPause = 50 * time.Millisecond
	// strayBytes is how many bytes a line can make up as it turns round.
	strayBytes = 2
	maxFrame   = wire.MaxBody + wire.CRCSize
)

type echoState uint8

const (
	echoUnknown echoState = iota
	echoPresent
	echoAbsent
)

// splitter finds the requests for the server among all that is heard on a line.
//
// USB adapters do not keep the pauses between frames, so frames are found by length and CRC. Other units' frames are
// passed over whole. After damage, it starts again only where the port began a new piece, and not at any byte,
// so that data inside a frame is not taken for a request.
type splitter struct {
	ours   func(unit uint8) bool
	in     []byte
	pieces []int // where in `in` the later pieces begin

	// asked is the unit and function of a request to another unit, whose reply may be next. It is nil otherwise.
	asked []byte

	echo     echoState
	lastSent []byte    // nil once its echo has come or cannot
	sentBy   time.Time // when it had left the port

	garbled int64
}

func newSplitter(ours func(unit uint8) bool, echo *bool) splitter {
	s := splitter{ours: ours}
	if echo != nil && *echo {
		s.echo = echoPresent
	} else if echo != nil {
		s.echo = echoAbsent
	}
	return s
}

// add takes a piece that has arrived.
func (s *splitter) add(piece []byte, at time.Time) {
	if len(s.in) > 0 {
		s.pieces = append(s.pieces, len(s.in))
	} else if s.echo == echoUnknown && at.Sub(s.sentBy) > longestPause {
		s.lastSent = nil // too late for an echo, so the same bytes are the same write again
	}
	s.in = append(s.in, piece...)
}

// sent notes a reply, which will have left the port by the given time.
func (s *splitter) sent(frame []byte, by time.Time) {
	s.drop(len(s.in))
	if s.echo != echoAbsent {
		s.lastSent = frame
		s.sentBy = by
	}
}

func (s *splitter) midFrame() bool { return len(s.in) > 0 }

// masterMovedOn reports whether more than noise has followed the last request.
func (s *splitter) masterMovedOn() bool { return len(s.in) > strayBytes }

// takeGarbled returns how often bytes made no sense since it was last called.
func (s *splitter) takeGarbled() int64 {
	n := s.garbled
	s.garbled = 0
	return n
}

// next returns the body of the next request that is for the server or a broadcast, or nil.
// quiet says that no more bytes belong to those that have come.
func (s *splitter) next(quiet bool) []byte {
	for len(s.in) > 0 {
		if s.lastSent != nil && bytes.HasPrefix(s.in, s.lastSent) {
			s.dropEcho()
			continue
		}
		if bytes.HasPrefix(s.lastSent, s.in) && !quiet {
			return nil
		}
		body, size, isRequest := s.cut(quiet)
		if size == 0 {
			return nil
		}
		if body == nil {
			s.dropDamage()
			continue
		}
		if s.lastSent != nil && s.echo == echoUnknown {
			s.echo = echoAbsent
		}
		s.lastSent = nil
		s.asked = nil
		body = bytes.Clone(body)
		s.drop(size)
		switch {
		case !isRequest:
		case body[0] == wire.BroadcastUnit || s.ours(body[0]):
			return body
		default:
			s.asked = body[:2]
		}
	}
	return nil
}

// dropEcho drops a copy of the last reply. A confirmation of function 5 or 6 is a copy
// of its request too, so that proves nothing, but it must not be carried out again.
func (s *splitter) dropEcho() {
	if function := s.lastSent[1]; function != wire.WriteCoil && function != wire.WriteRegister {
		s.echo = echoPresent
	}
	s.drop(len(s.lastSent))
	s.lastSent = nil
}

// cut finds the frame at the start of the input. size is 0 if more bytes are needed, and body is nil if those there are damaged.
func (s *splitter) cut(quiet bool) (body []byte, size int, isRequest bool) {
	request, requestSize := wire.CutRTURequest(s.in)
	incomplete := requestSize == 0
	if unit := s.in[0]; unit != wire.BroadcastUnit && !s.ours(unit) {
		reply, replySize := wire.CutRTUReply(s.in)
		// The start of either can have a valid CRC as the other, so what was asked decides.
		expected := s.asked != nil && bytes.HasPrefix(s.in, s.asked)
		if expected && replySize == 0 && !quiet {
			return nil, 0, false
		}
		if reply != nil && (expected || request == nil) {
			return reply, replySize, false
		}
		incomplete = incomplete || replySize == 0
	}
	switch {
	case request != nil:
		return request, requestSize, true
	case incomplete && !quiet && len(s.in) <= maxFrame:
		return nil, 0, false
	case quiet && len(s.in) >= wire.ShortestRequest+wire.CRCSize && len(s.in) <= maxFrame:
		// Only the quiet shows where a function that the server does not know ends.
		body, size = wire.CutRTU(s.in, len(s.in)-wire.CRCSize)
		return body, size, body != nil && wire.UnknownFunction(body)
	}
	return nil, 1, false
}

// dropDamage drops a stray byte, or else the first piece.
func (s *splitter) dropDamage() {
	switch {
	case s.in[0] == 0x00 || s.in[0] == 0xFF:
		s.drop(1)
	case len(s.pieces) > 0:
		s.garbled++
		s.drop(s.pieces[0])
	default:
		s.garbled++
		s.drop(len(s.in))
	}
}

// drop drops the first bytes.
func (s *splitter) drop(size int) {
	s.in = slices.Delete(s.in, 0, size)
	s.pieces = slices.DeleteFunc(s.pieces, func(at int) bool { return at <= size })
	for i := range s.pieces {
		s.pieces[i] -= size
	}
}
