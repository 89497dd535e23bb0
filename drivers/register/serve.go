package register

import (
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"

	"tidegate/internal/message"
)

// EncodeNearest is Encode for showing a value to a reader. A number takes the nearest value
// that the field can hold, and a bool is 0 or 1. What is out of the field's range is still refused.
func (c *Codec) EncodeNearest(b []byte, v message.Value) error {
	if !c.IsNumber() {
		return c.Encode(b, v)
	}
	if v.Kind() == message.Bool {
		v = message.UintValue(v.Bits())
	}
	if err := c.admit(v); err != nil {
		return err
	}
	if c.meaning != nil {
		v = c.interpret(v)
	}
	bits, fits, _ := c.nearest(c.scaling.invert(v.Rat()))
	switch {
	case !fits:
		return c.errDoesNotFit(v)
	case c.meaning != nil && c.isNoValue(bits, c.unpack(bits)):
		return errMeansNoValue(v)
	}
	c.store(b, bits)
	return nil
}

// EncodeNoValue stores a `no_value` of the format, and reports whether it has one that fits.
// For a float, a whole number stands for its bits if those are a NaN or an infinity.
func (c *Codec) EncodeNoValue(b []byte) bool {
	if c.meaning == nil {
		return false
	}
	for _, bits := range c.noBits {
		if c.class != float || bits <= c.mask() && !c.unpack(bits).Good() {
			c.store(b, bits)
			return true
		}
	}
	for _, v := range c.noNumbers {
		if bits, fits, _ := c.nearestFloat(v.Rat()); fits && c.isNoValue(bits, c.unpack(bits)) {
			c.store(b, bits)
			return true
		}
	}
	return false
}

// DecodeWritten is DecodeBy for what a writer has sent: it does not round, and refuses what is no proper value.
func (c *Codec) DecodeWritten(b []byte, factor message.Value) (message.Value, error) {
	v := c.DecodeBy(b, factor)
	switch {
	case !v.Good():
		return v, errors.New(v.Text())
	case c.IsText():
		return v, nil
	}
	raw := c.unpack(c.load(b) >> c.shift & c.mask())
	switch {
	case c.IsNumber():
		return c.scale(raw, factor), nil
	case c.meaning == nil || c.enum == nil:
		return v, nil
	}
	if _, named := c.enum[raw.Int()]; !named {
		return v, fmt.Errorf("%v has no name in the point's `enum`", raw)
	}
	return v, nil
}

// Mark sets the bits of b that belong to the field.
func (c *Codec) Mark(b []byte) {
	switch {
	case c.IsText():
		for i := range c.size {
			b[i] = math.MaxUint8
		}
	case c.meaning != nil && c.list != nil:
		var bits uint64
		for _, bit := range c.list {
			bits |= 1 << bit
		}
		c.store(b, bits)
	default:
		c.store(b, c.mask())
	}
}

// Description is a format in words, for someone who has to read the field. What does not apply is empty.
type Description struct {
	Type, Order, Bits string
	Scale, Offset     string // the value is raw × Scale + Offset
	Enum              string
}

// Describe puts the format into words.
func (c *Codec) Describe() Description {
	d := Description{Type: c.name}
	if c.size > 2 && !c.IsText() || c.swapBytes {
		d.Order = c.order()
	}
	switch {
	case c.meaning != nil && c.list != nil:
		d.Bits = fmt.Sprint("bits ", c.list)
	case c.Partial() && c.width == 1:
		d.Bits = fmt.Sprint("bit ", c.shift)
	case c.Partial():
		d.Bits = fmt.Sprintf("bits %d-%d", c.shift, c.shift+c.width-1)
	}
	if s := c.scaling; s != nil {
		d.Scale = fromRat(s.scale).String()
		if s.offset.Sign() != 0 {
			d.Offset = fromRat(s.offset).String()
		}
	}
	if c.meaning != nil {
		var names []string
		for _, number := range slices.Sorted(maps.Keys(c.enum)) {
			names = append(names, fmt.Sprint(number, "=", c.enum[number]))
		}
		d.Enum = strings.Join(names, ", ")
	}
	return d
}

func (c *Codec) order() string {
	switch {
	case c.swapBytes && c.swapWords:
		return "DCBA"
	case c.swapBytes:
		return "BADC"
	case c.swapWords:
		return "CDAB"
	}
	return "ABCD"
}
