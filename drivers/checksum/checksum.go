// Package checksum has the checksums that devices put on their frames.
package checksum

import (
	"hash/crc32"
	"math/bits"
	"sync"
)

// Algorithm is one checksum.
type Algorithm struct {
	Size     int  // in bytes
	LowFirst bool // it is usually sent with its least significant byte first
	Sum      func([]byte) uint32
}

// The checksums of Modbus RTU and Modbus ASCII.
var (
	Modbus = crc{size: 2, poly: 0x8005, init: 0xFFFF, reflected: true}.algorithm()
	LRC    = Algorithm{Size: 1, Sum: func(b []byte) uint32 { return -sum(b) & 0xFF }}
)

// Linky is the check of a group from a French electricity meter: six bits of the sum, as a printable character.
var Linky = Algorithm{Size: 1, Sum: func(b []byte) uint32 { return sum(b)&0x3F + 0x20 }}

// Named returns an algorithm. CRCs go by their names in the CRC RevEng catalogue,
// but for ccitt (IBM-3740), x25 (IBM-SDLC) and sensirion (NRSC-5).
func Named(name string) (Algorithm, bool) {
	a, ok := algorithms()[name]
	return a, ok
}

var algorithms = sync.OnceValue(func() map[string]Algorithm {
	return map[string]Algorithm{
		"xor8":           {Size: 1, Sum: xor},
		"sum8":           {Size: 1, Sum: func(b []byte) uint32 { return sum(b) & 0xFF }},
		"lrc8":           LRC,
		"not8":           {Size: 1, Sum: func(b []byte) uint32 { return ^sum(b) & 0xFF }},
		"linky":          Linky,
		"sum16":          {Size: 2, Sum: func(b []byte) uint32 { return sum(b) & 0xFFFF }},
		"crc8":           crc{size: 1, poly: 0x07}.algorithm(),
		"crc8-maxim":     crc{size: 1, poly: 0x31, reflected: true}.algorithm(),
		"crc8-sensirion": crc{size: 1, poly: 0x31, init: 0xFF}.algorithm(),
		"crc16-modbus":   Modbus,
		"crc16-arc":      crc{size: 2, poly: 0x8005, reflected: true}.algorithm(),
		"crc16-ccitt":    crc{size: 2, poly: 0x1021, init: 0xFFFF}.algorithm(),
		"crc16-xmodem":   crc{size: 2, poly: 0x1021}.algorithm(),
		"crc16-kermit":   crc{size: 2, poly: 0x1021, reflected: true}.algorithm(),
		"crc16-x25":      crc{size: 2, poly: 0x1021, init: 0xFFFF, out: 0xFFFF, reflected: true}.algorithm(),
		"crc32":          {Size: 4, LowFirst: true, Sum: crc32.ChecksumIEEE},
	}
})

// Append appends the checksum of data to b.
func (a Algorithm) Append(b, data []byte) []byte {
	total := a.Sum(data)
	for i := range a.Size {
		place := a.Size - 1 - i
		if a.LowFirst {
			place = i
		}
		b = append(b, byte(total>>(8*place)))
	}
	return b
}

func xor(data []byte) (total uint32) {
	for _, b := range data {
		total ^= uint32(b)
	}
	return total
}

func sum(data []byte) (total uint32) {
	for _, b := range data {
		total += uint32(b)
	}
	return total
}

// crc is a CRC of 8 or 16 bits.
type crc struct {
	size            int
	poly, init, out uint16
	reflected       bool
}

// algorithm keeps the register in 16 bits for both widths: at the top, or mirrored at the bottom if reflected.
func (c crc) algorithm() Algorithm {
	spare := 16 - 8*c.size
	table := sync.OnceValue(c.table)
	return Algorithm{Size: c.size, LowFirst: c.reflected, Sum: func(data []byte) uint32 {
		t := table()
		r := c.init << spare
		if c.reflected {
			r = bits.Reverse16(r)
			for _, b := range data {
				r = r>>8 ^ t[byte(r)^b]
			}
			return uint32(r ^ c.out)
		}
		for _, b := range data {
			r = r<<8 ^ t[byte(r>>8)^b]
		}
		return uint32(r>>spare ^ c.out)
	}}
}

func (c crc) table() *[256]uint16 {
	var t [256]uint16
	poly := c.poly << (16 - 8*c.size)
	for i := range t {
		r := uint16(i) << 8
		for range 8 {
			carry := r&0x8000 != 0
			r <<= 1
			if carry {
				r ^= poly
			}
		}
		if c.reflected {
			t[bits.Reverse8(uint8(i))] = bits.Reverse16(r)
		} else {
			t[i] = r
		}
	}
	return &t
}
