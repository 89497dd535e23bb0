package modbus

import (
	"bytes"
	"encoding/binary"

	"tidegate/drivers/modbus/wire"
)

// request is what is asked of a unit, whatever the framing.
type request struct {
	unit, function uint8
	address        uint16
	count          uint16  // for functions 5 and 6, the value
	data           []byte  // for functions 15 and 16; for 6, the rest of a value of four bytes
	wide           bool    // its registers have four bytes
	quirks         *Quirks // of its unit, once it is sent; nil if there are none
}

func readRequest(unit uint8, s span) request {
	return request{
		unit:     unit,
		function: uint8(s.table.plain()),
		address:  uint16(s.start),
		count:    uint16(s.count),
		wide:     s.table.width() == wideRegister,
	}
}

// width is the size of r's registers in bytes.
func (r *request) width() int {
	if r.wide {
		return wideRegister
	}
	return usualRegister
}

func (r *request) writes() bool { return r.function > uint8(Input) }

// mirrored reports whether the confirmation is a copy of the request, and so looks like an echo.
func (r *request) mirrored() bool {
	return r.function == wire.WriteCoil || r.function == wire.WriteRegister
}

// appendBody appends the unit id and the PDU, which all framings share.
func (r *request) appendBody(b []byte) []byte {
	b = append(b, r.unit, r.function, byte(r.address>>8), byte(r.address), byte(r.count>>8), byte(r.count))
	if r.function == wire.WriteCoils || r.function == wire.WriteRegisters {
		b = append(b, byte(len(r.data)))
	}
	return append(b, r.data...)
}

// replySize is the length of the body of a reply that is no exception.
func (r *request) replySize() int {
	switch {
	case r.function == wire.WriteRegister:
		return 6 + len(r.data)
	case r.writes():
		return 6
	case Table(r.function).Bits():
		return 3 + (int(r.count)+7)/8
	}
	return 3 + r.width()*int(r.count)
}

// mayBegin reports whether b agrees with a reply to r in as much of its first three bytes as it has.
func (r *request) mayBegin(b []byte) bool {
	switch {
	case b[0] != r.unit:
		return false
	case len(b) < 2 || b[1] == r.function|wire.ExceptionFlag:
		return true
	}
	return b[1] == r.function && (len(b) < 3 || r.writes() || int(b[2]) == r.replySize()-3)
}

// bodySize is the length that a reply to r should have, given its first two bytes.
func (r *request) bodySize(start []byte) int {
	if start[1]&wire.ExceptionFlag != 0 {
		return 3
	}
	return r.replySize()
}

// answeredBy reports whether body is a whole reply to r, or an exception to it.
func (r *request) answeredBy(body []byte) bool {
	switch {
	case len(body) < 3 || !r.mayBegin(body):
		return false
	case body[1] != r.function:
		return len(body) == 3
	case len(body) != r.replySize():
		return false
	case r.function == wire.WriteRegister && !bytes.Equal(body[6:], r.data):
		return false
	}
	return !r.writes() || binary.BigEndian.Uint16(body[2:]) == r.address && binary.BigEndian.Uint16(body[4:]) == r.count
}

// confusable reports whether a reply to r could pass for one to o. An exception
// names only its function, and for a write even that must not be mistaken.
func (r *request) confusable(o *request) bool {
	return r.unit == o.unit && r.function == o.function && (r.writes() || r.replySize() == o.replySize())
}

// payload takes the data, or the exception, out of a body that answers a request.
func payload(body []byte) ([]byte, error) {
	if body[1]&wire.ExceptionFlag != 0 {
		return nil, wire.Exception(body[2])
	}
	return body[3:], nil
}
