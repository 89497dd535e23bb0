package modbus

import (
	"bytes"
	"encoding/hex"
	"fmt"

	"tidegate/drivers/checksum"
)

// framing is how a body, the unit id and PDU, is wrapped for the wire.
type framing uint8

const (
	mbap framing = iota // Modbus TCP: a header with a transaction id
	rtu
	ascii
)

var framingNames = []string{mbap: "mbap", rtu: "rtu", ascii: "ascii"}

const (
	mbapHeader    = 6
	maxBody       = 254
	maxASCIIFrame = 1 + 2*(maxBody+1) + 2
)

// appendFrame appends r as it goes on the wire.
func (f framing) appendFrame(b []byte, r *request, transaction uint16) []byte {
	start := len(b)
	switch f {
	case mbap:
		b = append(b, byte(transaction>>8), byte(transaction), 0, 0, 0, 0)
		b = r.appendBody(b)
		b[start+5] = byte(len(b) - start - mbapHeader)
		return b
	case rtu:
		b = r.appendBody(b)
		return checksum.Modbus.Append(b, b[start:])
	}
	body := r.appendBody(nil)
	body = checksum.LRC.Append(body, body)
	return fmt.Appendf(b, ":%X\r\n", body)
}

// size is the length of a frame with a body of the given length on a serial line, where a converter speaks RTU for Modbus TCP.
func (f framing) size(body int) int {
	if f == ascii {
		return 1 + 2*(body+1) + 2
	}
	return body + 2
}

// The cut functions look at the start of b, which is not empty. A size of 0
// asks for more bytes. A nil body says that the first size bytes are no frame.

func cutMBAP(b []byte) (body []byte, size int) {
	if len(b) < mbapHeader {
		return nil, 0
	}
	size = mbapHeader + int(b[5])
	switch {
	case b[2]|b[3]|b[4] != 0 || b[5] < 3 || b[5] > maxBody:
		return nil, len(b)
	case len(b) < size:
		return nil, 0
	}
	return b[mbapHeader:size], size
}

// statedSize is the length of a reply's body, as its first three bytes give it.
func statedSize(body []byte) int {
	function := body[1]
	switch {
	case function&exceptionFlag != 0:
		return 3
	case function >= uint8(Coil) && function <= uint8(Input):
		return 3 + int(body[2])
	}
	return 6
}

// cutRTU goes by length and CRC, since USB and TCP do not keep the pauses between frames.
func cutRTU(b []byte) (body []byte, size int) {
	if len(b) < 3 {
		return nil, 0
	}
	size = rtu.size(statedSize(b))
	switch {
	case len(b) < size:
		return nil, 0
	case checksum.Modbus.Sum(b[:size]) != 0: // as it is for any frame that ends in its own CRC
		return nil, 1
	}
	return b[:size-2], size
}

// cutRTU is for a b that may begin a reply to r. The body that it returns has no spare bytes.
func (r *request) cutRTU(b []byte) (body []byte, size int) {
	if len(b) < 3 {
		return nil, 0
	}
	bodySize := r.bodySize(b)
	for spare := range r.spareBytes() + 1 {
		size = rtu.size(bodySize + spare)
		if len(b) < size {
			return nil, 0
		}
		if checksum.Modbus.Sum(b[:size]) == 0 {
			return b[:bodySize], size
		}
	}
	return nil, 1
}

func cutASCII(b []byte) (body []byte, size int) {
	if b[0] != ':' {
		return nil, 1
	}
	end := 1 + bytes.IndexAny(b[1:], ":\n")
	switch {
	case end == 0 && len(b) < maxASCIIFrame:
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
