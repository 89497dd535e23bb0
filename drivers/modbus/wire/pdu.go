package wire

import (
	"encoding/binary"
	"slices"
)

// The functions.
const (
	ReadCoils      = 1
	ReadDiscretes  = 2
	ReadHolding    = 3
	ReadInputs     = 4
	WriteCoil      = 5
	WriteRegister  = 6
	WriteCoils     = 15
	WriteRegisters = 16

	ExceptionFlag = 0x80
)

// The most that one request may carry (Modbus application protocol 1.1b3, section 6).
const (
	MaxReadRegisters  = 125
	MaxReadBits       = 2000
	MaxWriteRegisters = 123
	MaxWriteBits      = 1968
)

// BroadcastUnit is the id of a write that every unit on a serial line carries out, and none answers
// (Modbus over serial line 1.02, 2.1). A Modbus TCP device may take it as its own id, while a converter passes it on.
const BroadcastUnit = 0

// CoilOn is the value by which WriteCoil sets a coil.
const CoilOn = 0xFF00

// headSize covers the unit, the function, the address and a count or value.
const headSize = 6

// ReplySize is the length of a reply's body, as its first three bytes give it.
func ReplySize(body []byte) int {
	function := body[1]
	switch {
	case function&ExceptionFlag != 0:
		return ShortestReply
	case function >= ReadCoils && function <= ReadInputs:
		return 3 + int(body[2])
	}
	return headSize
}

// requestSize is the length of the body of the request that b begins, or 0 if b does not tell.
func requestSize(b []byte) int {
	switch {
	case len(b) < ShortestRequest:
		return 0
	case b[1] >= ReadCoils && b[1] <= WriteRegister:
		return headSize
	case (b[1] == WriteCoils || b[1] == WriteRegisters) && len(b) > headSize:
		return headSize + 1 + int(b[headSize])
	}
	return 0
}

// UnknownFunction reports whether a body is no exception, and has none of the functions that are known here.
func UnknownFunction(body []byte) bool {
	return body[1]&ExceptionFlag == 0 && mostAddresses(body[1]) == 0
}

// Request is what a client asks of a server.
type Request struct {
	Unit, Function uint8
	Address, Count int
	Values         []uint16 // of a write, one for each address; a coil is 0 or 1
}

// Writes reports whether the function is one that writes.
func (r *Request) Writes() bool { return r.Function > ReadInputs }

// ParseRequest reads a body of at least ShortestRequest bytes. If it is not a valid request, the exception is
// not 0. The function is checked first, then the count and then the address, as the standard lays down.
func ParseRequest(body []byte) (Request, Exception) {
	r := Request{Unit: body[0], Function: body[1]}
	most := mostAddresses(r.Function)
	if most == 0 {
		return r, IllegalFunction
	}
	if len(body) != requestSize(body) {
		return r, IllegalValue
	}
	r.Address = int(binary.BigEndian.Uint16(body[2:]))
	r.Count = int(binary.BigEndian.Uint16(body[4:]))
	if r.Writes() && !r.takeValues(body) || r.Count < 1 || r.Count > most {
		return r, IllegalValue
	}
	if r.Address+r.Count > 1<<16 {
		return r, IllegalAddress
	}
	return r, 0
}

// mostAddresses is 0 for a function that is not known.
func mostAddresses(function uint8) int {
	switch function {
	case ReadCoils, ReadDiscretes:
		return MaxReadBits
	case ReadHolding, ReadInputs:
		return MaxReadRegisters
	case WriteCoil, WriteCoils:
		return MaxWriteBits
	case WriteRegister, WriteRegisters:
		return MaxWriteRegisters
	}
	return 0
}

// takeValues reports whether the data of a write agrees with its function and count.
func (r *Request) takeValues(body []byte) bool {
	if r.Function == WriteRegister || r.Function == WriteCoil {
		value := uint16(r.Count)
		r.Count = 1
		if r.Function == WriteCoil {
			r.Values = []uint16{value / CoilOn}
			return value == 0 || value == CoilOn
		}
		r.Values = []uint16{value}
		return true
	}
	data := body[headSize+1:]
	if r.Function == WriteRegisters {
		r.Values = Words(data)
		return len(data) == 2*r.Count
	}
	if len(data) != (r.Count+7)/8 {
		return false
	}
	r.Values = Bits(data, r.Count)
	return true
}

// AppendConfirmation appends the body that confirms a write, given the body of the request.
func AppendConfirmation(b, request []byte) []byte { return append(b, request[:headSize]...) }

// AppendException appends the body that refuses r.
func (r *Request) AppendException(b []byte, e Exception) []byte {
	return append(b, r.Unit, r.Function|ExceptionFlag, byte(e))
}

// AppendData appends the body that answers a read.
func (r *Request) AppendData(b, data []byte) []byte {
	return append(append(b, r.Unit, r.Function, byte(len(data))), data...)
}

// Bit is the i-th of the coils or discrete inputs in data.
func Bit(data []byte, i int) uint16 { return uint16(data[i/8] >> (i % 8) & 1) }

// Bits is the first count of the coils or discrete inputs in data.
func Bits(data []byte, count int) []uint16 {
	values := make([]uint16, count)
	for i := range values {
		values[i] = Bit(data, i)
	}
	return values
}

// PackBits is the inverse of Bits.
func PackBits(values []uint16) []byte {
	data := make([]byte, (len(values)+7)/8)
	for i, v := range values {
		data[i/8] |= byte(v) << (i % 8)
	}
	return data
}

// Words is the registers in data.
func Words(data []byte) []uint16 {
	values := make([]uint16, len(data)/2)
	for i := range values {
		values[i] = binary.BigEndian.Uint16(data[2*i:])
	}
	return values
}

// PackWords is the inverse of Words.
func PackWords(values []uint16) []byte {
	data := slices.Grow([]byte(nil), 2*len(values))
	for _, v := range values {
		data = binary.BigEndian.AppendUint16(data, v)
	}
	return data
}
