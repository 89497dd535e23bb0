package register

import (
	"math/big"

	"tidegate/internal/conf"
	"tidegate/internal/message"
)

// Number is a checked Format for a number that travels as text, and so has no layout in bits. It is immutable.
type Number struct {
	scaling *Scaling
	*meaning
}

// Number checks f, recording problems at n.
func (f Format) Number(n conf.Node) Number {
	x := Number{scaling: newScaling(n, f.Scale, f.Divide, f.Offset), meaning: f.meaning(n)}
	x.noNumbers = f.NoValue
	if f.Enum != nil && f.adjusts() {
		n.Errorf("`scale`, `divide`, `offset`, `round` and `valid` are for numbers, not for an `enum`")
	}
	return x
}

// Decode gives a raw number its scale and meaning.
func (x Number) Decode(raw message.Value) message.Value {
	if x.isNoValue(0, raw) {
		return NoValue
	}
	if x.enum != nil {
		raw = fromRat(raw.Rat()) // 1.0 has the name of 1
	}
	v := x.scaling.Apply(raw)
	if !v.Good() {
		return v
	}
	return x.interpret(v)
}

// Encode is the inverse of Decode: the exact raw number that stands for v.
func (x Number) Encode(v message.Value) (raw *big.Rat, _ error) {
	if x.enum != nil {
		number, err := x.enumNumber(v)
		if err != nil {
			return nil, err
		}
		return big.NewRat(number, 1), nil
	}
	if err := x.admit(v); err != nil {
		return nil, err
	}
	return x.scaling.invert(v.Rat()), nil
}

// Holds returns the number that a device holds once it has been sent raw in
// place of v. It refuses a raw number that would be read back as bad.
func (x Number) Holds(raw, v message.Value) (message.Value, error) {
	if x.isNoValue(0, raw) {
		return v, errMeansNoValue(v)
	}
	if x.enum != nil {
		return v, nil
	}
	held := x.scaling.Apply(raw)
	return held, x.admitHeld(held, v)
}

// EncodeAs is for a number whose type the device tells only when it is written. It returns v as a big-endian
// field of that type, and the number that the field then holds.
func (x Number) EncodeAs(typeName string, v message.Value) (field []byte, held message.Value, _ error) {
	c := Plain(typeName, "")
	if x.enum != nil {
		number, err := x.enumNumber(v)
		if err != nil {
			return nil, v, err
		}
		v = message.IntValue(number)
	} else {
		c.scaling = x.scaling
		c.meaning = x.meaning
	}
	_, held, err := c.ReadsAs(v)
	if err != nil {
		return nil, v, err
	}
	field = make([]byte, c.size)
	return field, held, c.Encode(field, v)
}
