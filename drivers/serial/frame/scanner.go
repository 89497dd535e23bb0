// Package frame cuts a stream of bytes into frames. The result does not depend
// on how the bytes are split over reads, the buffer is bounded, and damage
// costs only the frames that it touches.
package frame

import (
	"bytes"
	"errors"
	"fmt"
)

// Frame is valid until the call that delivered it returns.
type Frame struct {
	Raw  []byte // all of it
	Body []byte // the part of Raw between its marks, without the checksum
}

// Why bytes are rejected.
var (
	ErrNoise      = errors.New("bytes that are not part of a valid frame")
	ErrIncomplete = errors.New("a frame was cut short")
	ErrChecksum   = errors.New("bad checksum")
	ErrNoStart    = errors.New("the start of a frame may have been missed")
	ErrTooLong    = errors.New("a frame did not end")
)

// Cut looks at the start of b, and returns how many bytes it is done with: a
// frame, a reject, or neither. It returns 0 to wait for more, which will not
// come if idle is set.
type Cut func(b []byte, idle bool) (n int, f Frame, err error)

// Framing is a way to find frames.
type Framing struct {
	Cut Cut
	Max int // the length of the longest frame
	// Recovery says how to get back in step once the place in the stream has been lost.
	Recovery Recovery
	// SilenceEnds says that a pause is a boundary between frames.
	SilenceEnds bool
}

// Recovery is a way to find the start of a frame.
type Recovery uint8

// The ways, from best to worst.
const (
	Anywhere     Recovery = iota // a start mark or checksum tells a frame from a part of one
	AfterEnd                     // the first frame is dropped, since "3.5" may be the end of "23.5"
	AfterSilence                 // everything is dropped until the line pauses
)

// Scanner finds the frames of one stream.
type Scanner struct {
	Framing
	emit      func(Frame, error)
	buffer    []byte
	outOfStep bool // the next byte may not be the first of a frame
	damaged   bool // a reject has been reported since the last frame
}

// NewScanner returns a scanner that passes each frame, or reason for a reject, to emit.
// With midStream, it does not take the first byte for the start of a frame.
// ErrNoStart comes with what was found, and other errors with no frame.
func NewScanner(f Framing, midStream bool, emit func(Frame, error)) *Scanner {
	return &Scanner{Framing: f, emit: emit, outOfStep: midStream && f.Recovery != Anywhere}
}

// Feed takes the next bytes.
func (s *Scanner) Feed(data []byte) {
	s.buffer = append(s.buffer, data...)
	s.scan(false)
}

// Idle says that the line has paused for longer than it does within a frame.
func (s *Scanner) Idle() {
	s.scan(true)
	s.outOfStep = s.outOfStep && !s.SilenceEnds
}

// Pending reports whether a frame has begun and not ended.
func (s *Scanner) Pending() bool { return !blank(s.buffer) }

func (s *Scanner) scan(idle bool) {
	rest := s.buffer
	for len(rest) > 0 {
		window := rest[:min(len(rest), s.Max+1)]
		n, f, err := s.Cut(window, idle && len(window) == len(rest))
		if len(f.Raw) > s.Max {
			n = 0
			f = Frame{}
		}
		switch {
		case n == 0 && len(window) <= s.Max:
			s.buffer = append(s.buffer[:0], rest...)
			return
		case n == 0:
			n = s.overflow(window)
		default:
			s.take(f, err, rest[:n])
		}
		rest = rest[n:]
	}
	s.buffer = s.buffer[:0]
}

// overflow drops what has gone on for too long, and returns how much that is.
func (s *Scanner) overflow(window []byte) int {
	if !s.damaged {
		s.reject(Frame{}, fmt.Errorf("%w within %d bytes", ErrTooLong, s.Max))
	}
	if s.Recovery == Anywhere {
		return 1
	}
	s.outOfStep = true
	return (len(window) + 1) / 2 // the rest may hold the start of an end mark
}

func (s *Scanner) take(f Frame, err error, taken []byte) {
	incomplete := errors.Is(err, ErrIncomplete)
	wasOutOfStep := s.outOfStep
	if incomplete && blank(taken) && s.Recovery != Anywhere {
		return
	}
	if s.Recovery == AfterEnd {
		s.outOfStep = incomplete
	} else if s.Recovery == AfterSilence && err != nil {
		s.outOfStep = true
	}
	if wasOutOfStep && f.Raw != nil {
		err = ErrNoStart
	}
	switch {
	case err == nil && f.Raw != nil:
		s.damaged = false
		s.emit(f, nil)
	case err == nil, s.damaged && (errors.Is(err, ErrNoise) || errors.Is(err, ErrNoStart)):
	default:
		s.reject(f, err)
	}
}

func (s *Scanner) reject(f Frame, err error) {
	s.damaged = true
	s.emit(f, err)
}

func blank(b []byte) bool { return len(bytes.Trim(b, " \t\r\n\x00")) == 0 }

// Seek is the start of a Cut for frames that begin with a mark: it passes over
// what lies before the first. found says that b starts with the mark.
func Seek(b, mark []byte, idle bool) (n int, found bool, _ error) {
	n = bytes.Index(b, mark)
	if n == 0 {
		return 0, true, nil
	}
	if n < 0 {
		// The end of b is kept if it may be the beginning of a mark.
		n = max(0, len(b)-len(mark)+1)
		for n < len(b) && (idle || !bytes.HasPrefix(mark, b[n:])) {
			n++
		}
	}
	if blank(b[:n]) {
		return n, false, nil
	}
	return n, false, ErrNoise
}
