package register

import (
	"encoding/hex"
	"errors"
	"fmt"
	"math"
	"math/big"
	"strings"

	"github.com/x448/float16"

	"tidegate/internal/message"
)

// Encode stores v in the field at the start of b, or says why it does not fit
// and leaves b alone. Bits of b that are not the field's keep their value.
func (c *Codec) Encode(b []byte, v message.Value) error { return c.EncodeBy(b, v, message.Value{}) }

// EncodeBy is the inverse of DecodeBy.
func (c *Codec) EncodeBy(b []byte, v, factor message.Value) error {
	if c.IsText() {
		return c.encodeText(b, v)
	}
	bits, err := c.bitsFor(c.load(b), v, factor)
	if err != nil {
		return err
	}
	if c.meaning != nil && c.isNoValue(bits, c.unpack(bits)) {
		return errMeansNoValue(v)
	}
	c.store(b, bits)
	return nil
}

// store puts the field's bits into b, and leaves the others.
func (c *Codec) store(b []byte, bits uint64) {
	bits = c.load(b)&^(c.mask()<<c.shift) | bits<<c.shift
	for i := range c.size {
		b[c.place(i)] = byte(bits >> (8 * (c.size - 1 - i)))
	}
}

// ReadsAs returns what the field decodes to once v is written to it, and the
// number that it then holds, which is scaled but not cut to `round` decimals.
func (c *Codec) ReadsAs(v message.Value) (read, held message.Value, _ error) {
	return c.ReadsBy(v, message.Value{})
}

// ReadsBy is ReadsAs for a field with a factor.
func (c *Codec) ReadsBy(v, factor message.Value) (read, held message.Value, _ error) {
	b := make([]byte, c.size)
	if err := c.EncodeBy(b, v, factor); err != nil {
		return v, v, err
	}
	held = v
	if c.IsNumber() {
		held = c.scale(c.unpack(c.load(b)>>c.shift&c.mask()), factor)
	}
	return c.DecodeBy(b, factor), held, nil
}

// RoundsAs is the nearest to ReadsBy that can be said while the factor is not known.
func (c *Codec) RoundsAs(v message.Value) (read, held message.Value, _ error) {
	if err := c.admit(v); err != nil || c.meaning == nil {
		return v, v, err
	}
	return c.interpret(v), v, nil
}

func (c *Codec) bitsFor(current uint64, v, factor message.Value) (uint64, error) {
	switch {
	case c.meaning != nil && c.enum != nil:
		return c.enumBits(v)
	case c.meaning != nil && c.list != nil:
		return c.listBits(current, v)
	case c.class == boolean || c.width == 1 && v.Kind() == message.Bool:
		on, err := Bool(v)
		return message.BoolValue(on).Bits(), err
	}
	if err := c.admit(v); err != nil {
		return 0, err
	}
	if factor.Kind() != message.Absent && (!factor.IsNumber() || factor.Float() == 0) {
		return 0, errors.New(noScale.Text())
	}
	return c.numberBits(v, factor)
}

func (c *Codec) numberBits(v, factor message.Value) (uint64, error) {
	raw := c.scaling.invert(v.Rat())
	if factor.IsNumber() {
		raw.Quo(raw, factor.Rat())
	}
	bits, fits, exact := c.nearest(raw)
	if !fits {
		return 0, c.errDoesNotFit(v)
	}
	held := c.scale(c.unpack(bits), factor)
	// A scale such as 1/3 gives readings that are themselves rounded.
	if !exact && (c.meaning == nil || c.round == nil) && !held.Equal(v) {
		return 0, fmt.Errorf("%s cannot hold %v exactly; write the nearest, %v, or give the point `round`", c.describe(), v, held)
	}
	return bits, c.admitHeld(held, v)
}

func (c *Codec) nearest(raw *big.Rat) (bits uint64, fits, exact bool) {
	if c.class == float {
		return c.nearestFloat(raw)
	}
	return c.nearestInteger(raw)
}

func (c *Codec) errDoesNotFit(v message.Value) error {
	return fmt.Errorf("%v does not fit in %s", v, c.describe())
}

func (c *Codec) describe() string {
	name := "this " + c.name
	if c.Partial() {
		name = fmt.Sprintf("this field of %d bits", c.width)
	}
	if c.scaling != nil {
		name += " at its scale"
	}
	return name
}

// nearestInteger overlooks the noise of binary arithmetic, as in 0.1 × 3: a billionth of a step.
func (c *Codec) nearestInteger(raw *big.Rat) (bits uint64, fits, exact bool) {
	half := new(big.Rat).Add(raw, big.NewRat(1, 2))
	n := new(big.Int).Div(half.Num(), half.Denom())
	bits, fits = c.pack(n)
	miss, _ := new(big.Rat).Sub(raw, new(big.Rat).SetInt(n)).Float64()
	return bits, fits, math.Abs(miss) < 1e-9
}

func (c *Codec) nearestFloat(raw *big.Rat) (bits uint64, fits, exact bool) {
	want, _ := raw.Float64()
	single, _ := raw.Float32()
	stored := want
	bits = math.Float64bits(want)
	switch c.size {
	case 2:
		h := float16.Fromfloat32(single)
		bits = uint64(h.Bits())
		stored = float64(h.Float32())
	case 4:
		bits = uint64(math.Float32bits(single))
		stored = float64(single)
	}
	read := c.unpack(bits)
	if !read.Good() {
		return 0, false, false
	}
	if c.size == 8 {
		return bits, true, !raw.IsInt() || read.Rat().Cmp(raw) == 0 || new(big.Rat).SetFloat64(stored).Cmp(raw) == 0
	}
	// More digits than the shortest form has are fine, as long as all of them are right.
	places, _ := raw.FloatPrec()
	sameDigits := places > 0 && new(big.Rat).SetFloat64(stored).FloatString(places) == raw.FloatString(places)
	readsBack := math.Abs(read.Float()-want) <= 1e-15*math.Abs(want)
	return bits, true, stored == want || sameDigits || readsBack
}

// pack is the inverse of unpack, for whole numbers.
func (c *Codec) pack(n *big.Int) (bits uint64, fits bool) {
	if c.class == unsigned {
		return n.Uint64(), n.IsUint64() && n.Uint64() <= c.mask()
	}
	if !n.IsInt64() {
		return 0, false
	}
	x := n.Int64()
	switch c.class {
	case signMagnitude:
		bits = uint64(max(x, -x))
		if x < 0 {
			bits |= 1 << (c.width - 1)
		}
	case bcd:
		for shift := 0; x > 0 && shift < 64; shift += 4 {
			bits |= uint64(x%10) << shift
			x /= 10
		}
	case mod10k:
		for shift := 0; x != 0 && shift < 64; shift += 16 {
			bits |= uint64(uint16(x%10000)) << shift
			x /= 10000
		}
	default:
		bits = uint64(x)
	}
	bits &= c.mask()
	read := c.unpack(bits)
	return bits, read.Good() && read.Int() == n.Int64()
}

func (c *Codec) enumBits(v message.Value) (uint64, error) {
	if v.Kind() == message.Bool && c.class == boolean {
		return v.Bits(), nil
	}
	number, err := c.enumNumber(v)
	bits, _ := c.pack(big.NewInt(number))
	return bits, err
}

func (c *Codec) encodeText(b []byte, v message.Value) error {
	if v.Kind() != message.Text {
		return errors.New("the point takes text")
	}
	data := []byte(v.Text())
	if c.class == hexText {
		var err error
		data, err = hex.DecodeString(v.Text())
		if err != nil || len(data) != c.size {
			return fmt.Errorf("the point takes %d hex digits", 2*c.size)
		}
	} else if len(data) > c.size || strings.ContainsRune(v.Text(), 0) {
		return fmt.Errorf("the point takes at most %d bytes of text, with no NUL", c.size)
	}
	clear(b[:c.size])
	for i, x := range data {
		b[c.place(i)] = x
	}
	return nil
}
