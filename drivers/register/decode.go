package register

import (
	"bytes"
	"encoding/binary"
	"encoding/hex"
	"math"
	"strconv"
	"strings"

	"github.com/x448/float16"

	"tidegate/internal/message"
)

// The reasons for a bad value.
var (
	NoValue    = message.BadValue("no value")
	notBCD     = message.BadValue("not valid BCD")
	notMod10k  = message.BadValue("not valid modulo-10000")
	outOfRange = message.BadValue("outside the valid range")
	noScale    = message.BadValue("its scale has no value")
)

// Decode reads the field at the start of b, which must hold at least Size bytes.
func (c *Codec) Decode(b []byte) message.Value { return c.DecodeBy(b, message.Value{}) }

// DecodeBy is Decode with the raw number first multiplied by a factor that the
// device itself gave. An Absent factor is none.
func (c *Codec) DecodeBy(b []byte, factor message.Value) message.Value {
	if c.IsText() {
		return c.decodeText(b)
	}
	bits := c.load(b) >> c.shift & c.mask()
	v := c.unpack(bits)
	if c.meaning != nil && c.isNoValue(bits, v) {
		return NoValue
	}
	if c.scaling != nil || factor.Kind() != message.Absent {
		v = c.scale(v, factor)
	}
	if c.meaning != nil && v.Good() {
		return c.interpret(v)
	}
	return v
}

func (c *Codec) scale(raw, factor message.Value) message.Value {
	if factor.Kind() == message.Absent {
		return c.scaling.Apply(raw)
	}
	return c.scaling.applyBy(raw, factor)
}

func (c *Codec) load(b []byte) (bits uint64) {
	if !c.swapBytes && !c.swapWords {
		switch c.size {
		case 2:
			return uint64(binary.BigEndian.Uint16(b))
		case 4:
			return uint64(binary.BigEndian.Uint32(b))
		}
	}
	for i := range c.size {
		bits = bits<<8 | uint64(b[c.place(i)])
	}
	return bits
}

func (c *Codec) unpack(bits uint64) message.Value {
	switch c.class {
	case unsigned:
		return message.UintValue(bits)
	case signed:
		spare := 64 - c.width
		return message.IntValue(int64(bits<<spare) >> spare)
	case boolean:
		return message.BoolValue(bits != 0)
	case signMagnitude:
		if magnitude := bits & (c.mask() >> 1); magnitude != bits {
			return message.IntValue(-int64(magnitude))
		}
		return message.UintValue(bits)
	case bcd:
		return unpackBCD(bits)
	case mod10k:
		return unpackMod10k(bits)
	}
	switch c.size {
	case 2:
		if c.meaning != nil && c.round != nil {
			return message.Float32Value(float16.Frombits(uint16(bits)).Float32())
		}
		return message.Float32Value(shortestHalf(float16.Frombits(uint16(bits))))
	case 4:
		return message.Float32Value(math.Float32frombits(uint32(bits)))
	}
	return message.Float64Value(math.Float64frombits(bits))
}

// shortestHalf drops the digits that a half does not have, so that what was stored as 21.3 is not read as 21.296875.
func shortestHalf(h float16.Float16) float32 {
	exact := h.Float32()
	if !h.IsFinite() || exact == float32(int32(exact)) {
		return exact
	}
	var buf [24]byte
	for digits := 1; digits <= 5; digits++ {
		f, _ := strconv.ParseFloat(string(strconv.AppendFloat(buf[:0], float64(exact), 'g', digits, 32)), 32)
		if float16.Fromfloat32(float32(f)) == h {
			return float32(f)
		}
	}
	return exact
}

func unpackBCD(bits uint64) message.Value {
	var n int64
	for weight := int64(1); bits != 0; weight *= 10 {
		if bits&15 > 9 {
			return notBCD
		}
		n += weight * int64(bits&15)
		bits >>= 4
	}
	return message.IntValue(n)
}

// unpackMod10k takes words from -9999 to 9999 that share one sign.
func unpackMod10k(bits uint64) message.Value {
	var n int64
	for weight := int64(1); bits != 0; weight *= 10000 {
		word := int64(int16(bits))
		if word < 0 && n > 0 || word > 0 && n < 0 || max(word, -word) > 9999 {
			return notMod10k
		}
		n += weight * word
		bits >>= 16
	}
	return message.IntValue(n)
}

func (c *Codec) decodeText(b []byte) message.Value {
	var buf [250]byte
	ordered := buf[:c.size]
	for i := range ordered {
		ordered[i] = b[c.place(i)]
	}
	if c.class == hexText {
		return message.TextValue(hex.EncodeToString(ordered))
	}
	ordered, _, _ = bytes.Cut(ordered, []byte{0})
	return message.TextValue(strings.ToValidUTF8(string(bytes.Trim(ordered, " ")), "\uFFFD"))
}
