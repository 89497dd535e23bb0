// Package modbussim is a simulated Modbus device, for tests and the demo.
package modbussim

import (
	"encoding/binary"
	"io"
	"net"
	"sync"
)

// Device holds registers and bits. Holding and input registers are the same
// table, as are coils and discrete inputs. The zero Device is ready for use.
type Device struct {
	// OnRead, if set before serving, is called ahead of each read request.
	OnRead func()
	// Refuse, if set before serving, sees each request first. It returns an
	// exception code, Ignore, or 0 to have the request carried out.
	Refuse func(function byte, address, count uint16) byte

	mu        sync.Mutex
	registers map[uint16]uint16
	bits      map[uint16]bool
	silent    bool
	writes    int
}

// Ignore is what Refuse returns for a request that is neither carried out nor answered.
const Ignore = 0xFF

// Set stores values in consecutive registers.
func (d *Device) Set(address uint16, values ...uint16) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.registers == nil {
		d.registers = map[uint16]uint16{}
	}
	for i, v := range values {
		d.registers[address+uint16(i)] = v
	}
}

// Get returns a register.
func (d *Device) Get(address uint16) uint16 {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.registers[address]
}

// SetBit stores a coil.
func (d *Device) SetBit(address uint16, on bool) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.bits == nil {
		d.bits = map[uint16]bool{}
	}
	d.bits[address] = on
}

// Bit returns a coil.
func (d *Device) Bit(address uint16) bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.bits[address]
}

// Silence makes the device carry out requests without answering, or answer again.
func (d *Device) Silence(silent bool) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.silent = silent
}

// Writes is the number of write requests carried out.
func (d *Device) Writes() int {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.writes
}

// Answer carries out a request PDU and returns the reply, or nil for silence.
func (d *Device) Answer(pdu []byte) []byte {
	reply := d.carryOut(pdu)
	if reply == nil {
		return nil
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	if pdu[0] > 4 && reply[0] == pdu[0] {
		d.writes++
	}
	if d.silent {
		return nil
	}
	return reply
}

func (d *Device) carryOut(pdu []byte) []byte {
	function := pdu[0]
	if len(pdu) < 5 {
		return []byte{function | 0x80, 3}
	}
	address := binary.BigEndian.Uint16(pdu[1:])
	count := binary.BigEndian.Uint16(pdu[3:])
	if d.Refuse != nil {
		if code := d.Refuse(function, address, count); code == Ignore {
			return nil
		} else if code != 0 {
			return []byte{function | 0x80, code}
		}
	}
	if function <= 4 && d.OnRead != nil {
		d.OnRead()
	}
	switch {
	case (function == 1 || function == 2) && count <= 2000:
		data := make([]byte, (count+7)/8)
		for i := range count {
			if d.Bit(address + i) {
				data[i/8] |= 1 << (i % 8)
			}
		}
		return append([]byte{function, byte(len(data))}, data...)
	case (function == 3 || function == 4) && count <= 125:
		d.mu.Lock()
		defer d.mu.Unlock()
		reply := []byte{function, byte(2 * count)}
		for i := range count {
			reply = binary.BigEndian.AppendUint16(reply, d.registers[address+i])
		}
		return reply
	case function == 5:
		d.SetBit(address, count != 0)
	case function == 6:
		d.Set(address, count)
	case function == 15 && len(pdu) == 6+(int(count)+7)/8:
		for i := range count {
			d.SetBit(address+i, pdu[6+i/8]>>(i%8)&1 != 0)
		}
	case function == 16 && len(pdu) == 6+2*int(count):
		values := make([]uint16, count)
		for i := range values {
			values[i] = binary.BigEndian.Uint16(pdu[6+2*i:])
		}
		d.Set(address, values...)
	default:
		return []byte{function | 0x80, 1}
	}
	return pdu[:5]
}

// ServeTCP answers Modbus TCP for every unit id until the listener is closed.
func (d *Device) ServeTCP(listener net.Listener) {
	for {
		conn, err := listener.Accept()
		if err != nil {
			return
		}
		go d.serve(conn)
	}
}

func (d *Device) serve(conn net.Conn) {
	defer conn.Close()
	var frame [260]byte
	for {
		if _, err := io.ReadFull(conn, frame[:7]); err != nil || frame[4] != 0 || frame[5] < 2 || frame[5] > 254 {
			return
		}
		pdu := frame[7 : 6+int(frame[5])]
		if _, err := io.ReadFull(conn, pdu); err != nil {
			return
		}
		if reply := d.Answer(pdu); reply != nil {
			frame[5] = byte(1 + len(reply))
			if _, err := conn.Write(append(frame[:7], reply...)); err != nil {
				return
			}
		}
	}
}
