// Package wire is Modbus as it travels, for both the client and the server: frames, functions, limits and exceptions.
//
// A body is the unit id and the PDU, which all framings share.
//
// The Cut functions look at the start of b, which is not empty. A size of 0
// asks for more bytes. A nil body says that the first size bytes are no frame.
package wire

import (
	"bytes"
	"encoding/binary"
	"encoding/hex"
	"fmt"
	"time"

	"tidegate/drivers/checksum"
)

// Sizes, in bytes.
const (
	MBAPHeader    = 6
	CRCSize       = 2
	MaxBody       = 254
	MaxASCIIFrame = 1 + 2*(MaxBody+1) + 2

	ShortestRequest = 2 // the body of a function that has no parameters
	ShortestReply   = 3 // the body of an exception
)

// FrameGap is the silence between RTU frames: 3.5 characters, and at least 1.75 ms (Modbus over serial line 1.02, 2.5.1.1).
func FrameGap(charTime time.Duration) time.Duration { return max(charTime*7/2, 1750*time.Microsecond) }

// AppendMBAP appends a body as a frame of Modbus TCP.
func AppendMBAP(b []byte, transaction uint16, body []byte) []byte {
	b = append(b, byte(transaction>>8), byte(transaction), 0, 0, 0, byte(len(body)))
	return append(b, body...)
}

// AppendRTU appends a body as an RTU frame.
func AppendRTU(b, body []byte) []byte { return checksum.Modbus.Append(append(b, body...), body) }

// AppendASCII appends a body as an ASCII frame.
func AppendASCII(b, body []byte) []byte {
	return fmt.Appendf(b, ":%X\r\n", checksum.LRC.Append(bytes.Clone(body), body))
}

// Transaction is the id of a frame of Modbus TCP.
func Transaction(frame []byte) uint16 { return binary.BigEndian.Uint16(frame) }

// CutMBAP takes a frame of Modbus TCP whose body has at least shortest bytes.
func CutMBAP(b []byte, shortest int) (body []byte, size int) {
	if len(b) < MBAPHeader {
		return nil, 0
	}
	size = MBAPHeader + int(b[5])
	switch {
	case b[2]|b[3]|b[4] != 0 || int(b[5]) < shortest || b[5] > MaxBody:
		return nil, len(b)
	case len(b) < size:
		return nil, 0
	}
	return b[MBAPHeader:size], size
}

// CutRTU takes an RTU frame with a body of the given size. It goes by
// length and CRC, since USB and TCP do not keep the pauses between frames.
func CutRTU(b []byte, bodySize int) (body []byte, size int) {
	size = bodySize + CRCSize
	switch {
	case len(b) < size:
		return nil, 0
	case checksum.Modbus.Sum(b[:size]) != 0: // as it is for any frame that ends in its own CRC
		return nil, 1
	}
	return b[:bodySize], size
}

// CutRTUReply is CutRTU for a reply of the size that it states.
func CutRTUReply(b []byte) (body []byte, size int) {
	if len(b) < ShortestReply {
		return nil, 0
	}
	return CutRTU(b, ReplySize(b))
}

// CutRTURequest is CutRTU for a request. It asks for more bytes as long as the function is one whose size is not known.
func CutRTURequest(b []byte) (body []byte, size int) {
	bodySize := requestSize(b)
	if bodySize == 0 {
		return nil, 0
	}
	if bodySize > MaxBody {
		return nil, 1
	}
	return CutRTU(b, bodySize)
}

// CutASCII takes an ASCII frame.
func CutASCII(b []byte) (body []byte, size int) {
	if b[0] != ':' {
		return nil, 1
	}
	end := 1 + bytes.IndexAny(b[1:], ":\n")
	switch {
	case end == 0 && len(b) < MaxASCIIFrame:
		return nil, 0
	case end == 0:
		return nil, len(b)
	case b[end] == ':':
		return nil, end
	}
	body, err := hex.AppendDecode(nil, bytes.TrimSuffix(b[1:end], []byte("\r")))
	if err != nil || len(body) < 4 || checksum.LRC.Sum(body) != 0 {
		return nil, end + 1
	}
	return body[:len(body)-1], end + 1
}
