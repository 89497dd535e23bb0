package frame

import (
	"bytes"
	"encoding/hex"
	"fmt"

	"tidegate/drivers/checksum"
)

// Rules describe frames by their marks, length and checksum. With no end and
// no length, a frame ends at a pause.
type Rules struct {
	Start, End  []byte
	Lines       bool // frames end at CR or LF
	Length      int
	Declared    *Declared
	SilenceEnds bool
	Checksum    *Checksum
	Max         int
}

// Declared is a length that the frame gives itself.
type Declared struct {
	End    int                    // of the field
	Length func(frame []byte) int // of the whole frame
}

// Checksum is where a frame's checksum lies, and what it covers.
type Checksum struct {
	checksum.Algorithm
	From     int  // the first byte covered
	Skip     int  // bytes just before the checksum that are not covered
	Hex      bool // it is written in hex digits
	AfterEnd bool // it follows the end mark, and covers it
}

func (c *Checksum) size() int {
	switch {
	case c == nil:
		return 0
	case c.Hex:
		return 2 * c.Size
	}
	return c.Size
}

// Seal appends the checksum of the frame so far.
func (c *Checksum) Seal(b []byte) []byte {
	from := min(c.From, len(b))
	to := max(from, len(b)-c.Skip)
	sum := c.Append(nil, b[from:to])
	if c.Hex {
		return fmt.Appendf(b, "%X", sum)
	}
	return append(b, sum...)
}

// matches checks the checksum at the end of b.
func (c *Checksum) matches(b []byte) bool {
	var computed, decoded [4]byte
	at := len(b) - c.size()
	if at-c.Skip <= c.From {
		return false
	}
	given := b[at:]
	if c.Hex {
		n, _ := hex.Decode(decoded[:], given)
		given = decoded[:n]
	}
	return bytes.Equal(given, c.Append(computed[:0], b[c.From:at-c.Skip]))
}

// Framing returns the framing that follows r.
func (r Rules) Framing() Framing {
	f := Framing{Cut: r.cut, Max: r.Max, SilenceEnds: r.SilenceEnds}
	switch {
	case len(r.Start) > 0 || r.Checksum != nil && (r.sized() || r.delimited()):
		f.Recovery = Anywhere
	case r.delimited() && !r.sized():
		f.Recovery = AfterEnd
	default:
		f.Recovery = AfterSilence
	}
	return f
}

func (r *Rules) sized() bool     { return r.Length > 0 || r.Declared != nil }
func (r *Rules) delimited() bool { return r.Lines || len(r.End) > 0 }

func (r *Rules) cut(b []byte, idle bool) (int, Frame, error) {
	if len(r.Start) > 0 {
		if n, found, err := Seek(b, r.Start, idle); !found {
			return n, Frame{}, err
		}
	}
	switch {
	case r.sized():
		return r.cutSized(b, idle)
	case r.delimited():
		return r.cutDelimited(b, idle)
	case idle:
		return r.verify(b, 0)
	}
	return 0, Frame{}, nil
}

// fail rejects b. Where a frame could begin inside it, only one byte is given up.
func (r *Rules) fail(b []byte, err error) (int, Frame, error) {
	switch {
	case len(r.Start) > 0:
		return 1, Frame{}, err
	case r.sized() && r.Checksum != nil:
		return 1, Frame{}, ErrNoise
	}
	return len(b), Frame{}, err
}

func (r *Rules) cutSized(b []byte, idle bool) (int, Frame, error) {
	length := r.Length
	if d := r.Declared; d != nil {
		length = d.End
		if len(b) >= d.End {
			length = d.Length(b)
			if length < d.End || length > r.Max {
				return r.fail(b, fmt.Errorf("a frame gives its length as %d", length))
			}
		}
	}
	if len(b) < length {
		if idle {
			return r.fail(b, ErrIncomplete)
		}
		return 0, Frame{}, nil
	}
	b = b[:length]
	if !bytes.HasSuffix(b[:max(0, length-r.trailer())], r.End) {
		return r.fail(b, fmt.Errorf("a frame does not end in %q", r.End))
	}
	return r.verify(b, len(r.End))
}

// trailer is the number of bytes after the end mark.
func (r *Rules) trailer() int {
	if r.Checksum != nil && r.Checksum.AfterEnd {
		return r.Checksum.size()
	}
	return 0
}

func (r *Rules) findEnd(b []byte, from int) (at, size int) {
	at = bytes.Index(b[from:], r.End)
	size = len(r.End)
	if r.Lines {
		at = bytes.IndexByte(b[from:], '\n')
		size = 1
		if at >= 0 {
			b = b[:from+at]
		}
		if cr := bytes.IndexByte(b[from:], '\r'); cr >= 0 {
			at = cr
		}
	}
	if at < 0 {
		return -1, 0
	}
	return from + at, size
}

func (r *Rules) cutDelimited(b []byte, idle bool) (int, Frame, error) {
	at, size := r.findEnd(b, len(r.Start))
	shared := len(r.Start) > 0 && bytes.Equal(r.Start, r.End) // one mark may end a frame and start the next
	total := at + size + r.trailer()
	switch {
	case at == len(r.Start) && (shared || len(r.Start) == 0):
		return size, Frame{}, nil
	case at < 0 && idle && r.SilenceEnds && !blank(b[len(r.Start):]):
		total = len(b)
	case (at < 0 || total > len(b)) && (!idle || shared && len(b) == len(r.Start)):
		return 0, Frame{}, nil
	case at < 0 || total > len(b):
		return r.fail(b, ErrIncomplete)
	}
	binarySum := r.Checksum != nil && !r.Checksum.Hex
	if len(r.Start) > 0 && !binarySum && bytes.Contains(b[len(r.Start):max(len(r.Start), total-size-r.trailer())], r.Start) {
		return r.fail(b, ErrIncomplete)
	}
	n, f, err := r.verify(b[:total], size)
	if err != nil && binarySum && at >= 0 && !r.Checksum.AfterEnd {
		n, f, err = r.cutPastChecksum(b, total, size, idle)
	}
	if shared && f.Raw != nil {
		n -= size
	}
	return n, f, err
}

// cutPastChecksum allows for a checksum that itself looks like the end mark, which b[:total] ends in.
func (r *Rules) cutPastChecksum(b []byte, total, size int, idle bool) (int, Frame, error) {
	for end := total + 1; end <= total+r.Checksum.Size; end++ {
		if end > len(b) && !idle {
			return 0, Frame{}, nil
		}
		if end > len(b) {
			break
		}
		if at, _ := r.findEnd(b[:end], end-size); at >= 0 {
			if n, f, err := r.verify(b[:end], size); err == nil {
				return n, f, nil
			}
		}
	}
	return r.fail(b[:total], ErrChecksum)
}

// verify checks a whole frame, whose end mark takes endSize bytes.
func (r *Rules) verify(b []byte, endSize int) (int, Frame, error) {
	bodyEnd := len(b) - endSize
	if c := r.Checksum; c != nil {
		summed := b
		if !c.AfterEnd {
			summed = b[:bodyEnd]
		}
		if !c.matches(summed) {
			return r.fail(b, ErrChecksum)
		}
		bodyEnd -= c.size() + c.Skip
	}
	if bodyEnd < len(r.Start) {
		return r.fail(b, ErrIncomplete)
	}
	return len(b), Frame{Raw: b, Body: b[len(r.Start):bodyEnd]}, nil
}
