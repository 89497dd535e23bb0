package modbus

import "tidegate/drivers/modbus/wire"

// framing is how a body, the unit id and PDU, is wrapped for the wire.
type framing uint8

const (
	mbap framing = iota // Modbus TCP: a header with a transaction id
	rtu
	ascii
)

var framingNames = []string{mbap: "mbap", rtu: "rtu", ascii: "ascii"}

// appendFrame appends a body as it goes on the wire.
func (f framing) appendFrame(b, body []byte, transaction uint16) []byte {
	switch f {
	case mbap:
		return wire.AppendMBAP(b, transaction, body)
	case rtu:
		return wire.AppendRTU(b, body)
	}
	return wire.AppendASCII(b, body)
}

// size is the length of a frame with a body of the given length on a serial line, where a converter speaks RTU for Modbus TCP.
func (f framing) size(body int) int {
	if f == ascii {
		return 1 + 2*(body+1) + 2
	}
	return body + 2
}

// cutMBAP takes a reply of Modbus TCP. Like every cut function here, it returns what those of package wire do.
func cutMBAP(b []byte) (body []byte, size int) { return wire.CutMBAP(b, wire.ShortestReply) }

// cutRTU is for a b that may begin a reply to r. The body that it returns has no spare bytes.
func (r *request) cutRTU(b []byte) (body []byte, size int) {
	if len(b) < wire.ShortestReply {
		return nil, 0
	}
	bodySize := r.bodySize(b)
	for spare := range r.spareBytes() + 1 {
		body, size = wire.CutRTU(b, bodySize+spare)
		if size == 0 {
			return nil, 0
		}
		if body != nil {
			return body[:bodySize], size
		}
	}
	return nil, 1
}
