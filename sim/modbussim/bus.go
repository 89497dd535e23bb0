package modbussim

import (
	"bufio"
	"encoding/binary"
	"encoding/hex"
	"fmt"
	"io"
	"net"
	"strings"
	"time"
)

// Framing is how frames look on a Bus.
type Framing int

// The framings.
const (
	RTU Framing = iota
	ASCII
	TCP
)

// Bus is several devices on one line, or behind one converter. It shares no
// code with the client. Set its fields before serving.
type Bus struct {
	Units   map[uint8]*Device
	Framing Framing
	// CharTime, if set, makes it keep line speed: a reply is complete only after
	// the request, a pause of 3.5 characters and the reply itself have had their time.
	CharTime time.Duration
	// Deliver, if set, sends each reply in the bus's place, to play a bad line.
	// It gets whole frames, and a nil reply if no unit answered.
	Deliver func(w io.Writer, request, reply []byte)
}

// Listen serves each connection until the listener is closed.
func (b *Bus) Listen(listener net.Listener) {
	for {
		conn, err := listener.Accept()
		if err != nil {
			return
		}
		go func() {
			defer conn.Close()
			b.Serve(conn)
		}()
	}
}

// Serve answers requests until the line fails.
func (b *Bus) Serve(line io.ReadWriter) {
	in := bufio.NewReader(line)
	for {
		request, body, err := b.next(in)
		if err != nil {
			return
		}
		began := time.Now()
		var reply []byte
		if len(body) > 1 && b.Units[body[0]] != nil {
			if pdu := b.Units[body[0]].Answer(body[1:]); pdu != nil {
				reply = b.Framing.Frame(request, append([]byte{body[0]}, pdu...))
			}
		}
		if reply != nil && b.CharTime > 0 {
			time.Sleep(time.Until(began.Add(time.Duration(len(request)+len(reply))*b.CharTime + b.CharTime*7/2)))
		}
		if b.Deliver != nil {
			b.Deliver(line, request, reply)
		} else if reply != nil {
			_, _ = line.Write(reply)
		}
	}
}

// next reads a frame. Its body is nil if the frame is not valid.
func (b *Bus) next(in *bufio.Reader) (frame, body []byte, err error) {
	if b.Framing == ASCII {
		line, err := in.ReadString('\n')
		body, _ = hex.DecodeString(strings.Trim(line, ":\r\n"))
		if len(body) < 3 || string(ASCII.Frame(nil, body[:len(body)-1])) != line {
			return []byte(line), nil, err
		}
		return []byte(line), body[:len(body)-1], err
	}
	head, err := in.Peek(7)
	if err != nil {
		return nil, nil, err
	}
	size := 8
	if b.Framing == TCP {
		size = 6 + int(head[5])
	} else if head[1] == 15 || head[1] == 16 {
		size = 9 + int(head[6])
	}
	frame = make([]byte, size)
	if _, err := io.ReadFull(in, frame); err != nil {
		return nil, nil, err
	}
	body = frame[6:]
	if b.Framing == RTU {
		body = frame[:size-2]
	}
	if string(b.Framing.Frame(frame, body)) != string(frame) {
		_, err = in.Discard(in.Buffered())
		return frame, nil, err
	}
	return frame, body, nil
}

// Frame wraps a unit id and PDU. For TCP it takes the transaction id from request.
func (f Framing) Frame(request, body []byte) []byte {
	switch f {
	case TCP:
		return append([]byte{request[0], request[1], 0, 0, 0, byte(len(body))}, body...)
	case ASCII:
		var sum byte
		for _, x := range body {
			sum += x
		}
		return fmt.Appendf(nil, ":%X%02X\r\n", body, -sum)
	}
	sum := uint16(0xFFFF)
	for i := range 8 * len(body) {
		if carry := (sum ^ uint16(body[i/8]>>(i%8))) & 1; carry != 0 {
			sum = sum>>1 ^ 0xA001
		} else {
			sum >>= 1
		}
	}
	return binary.LittleEndian.AppendUint16(append([]byte{}, body...), sum)
}
