// Package register turns the bytes of a binary field into a value, and back.
//
// Arithmetic is decimal and exact. Encode is the inverse of Decode: it refuses
// any value that would not read back as it was given.
package register

import (
	"cmp"
	"math"

	"tidegate/internal/conf"
	"tidegate/internal/message"
)

// Format is how a field is laid out. Embed it in a point's settings.
type Format struct {
	Type    string           `yaml:"type" enum:"bool,int8,uint8,int16,uint16,int24,uint24,int32,uint32,int48,uint48,int64,uint64,float16,float32,float64,string,hex,bcd8,bcd16,bcd32,bcd48,bcd64,mod10k32,mod10k48,mod10k64,signmag8,signmag16,signmag32,signmag64" doc:"How the bytes are read. The default is uint16."`
	Order   string           `yaml:"order" enum:"ABCD,CDAB,BADC,DCBA" doc:"Order of the bytes on the wire; A is the most significant."`
	Length  int              `yaml:"length" range:"1,250" doc:"Size of a string or hex field, in bytes."`
	Bit     *int             `yaml:"bit" range:"0,63" doc:"Takes one bit of an integer, as a bool; 0 is the least significant."`
	Bits    int              `yaml:"bits" range:"1,64" doc:"Takes this many bits, from bit upwards, as a number."`
	BitList []int            `yaml:"bit_list" range:"0,63" doc:"Takes these bits, in this order, as one list of bools."`
	Scale   message.Value    `yaml:"scale,number" doc:"Multiplies the raw number."`
	Divide  message.Value    `yaml:"divide,number" doc:"Divides the raw number, for a scale such as 1/3 that no decimal gives."`
	Offset  message.Value    `yaml:"offset,number" doc:"Is added after scaling."`
	Round   *int             `yaml:"round" range:"0,18" doc:"Rounds readings to this many decimals, and lets a write take the nearest value that fits."`
	Enum    map[int64]string `yaml:"enum" doc:"Names for raw numbers. A number with no name is sent as text."`
	NoValue []message.Value  `yaml:"no_value,number" doc:"Raw numbers by which the device says that it has no value, such as 0x8000."`
	Valid   Range            `yaml:"valid" doc:"Readings outside this range, after scaling, are bad."`
}

// Range is the bounds of a number. Either may be Absent.
type Range struct {
	Min message.Value `yaml:"min,number" doc:"Lowest plausible reading."`
	Max message.Value `yaml:"max,number" doc:"Highest plausible reading."`
}

type class uint8

const (
	unsigned class = iota
	signed
	boolean
	signMagnitude // the top bit is the sign
	bcd           // a decimal digit in each four bits
	mod10k        // four decimal digits in each 16 bits, which may be negative
	float
	text
	hexText
)

var types = [...]struct {
	name  string
	class class
	size  int
}{
	{"uint16", unsigned, 2},
	{"uint8", unsigned, 1},
	{"uint24", unsigned, 3},
	{"uint32", unsigned, 4},
	{"uint48", unsigned, 6},
	{"uint64", unsigned, 8},
	{"int16", signed, 2},
	{"int8", signed, 1},
	{"int24", signed, 3},
	{"int32", signed, 4},
	{"int48", signed, 6},
	{"int64", signed, 8},
	{"float16", float, 2},
	{"float32", float, 4},
	{"float64", float, 8},
	{"bool", boolean, 2},
	{"string", text, 0},
	{"hex", hexText, 0},
	{"bcd8", bcd, 1},
	{"bcd16", bcd, 2},
	{"bcd32", bcd, 4},
	{"bcd48", bcd, 6},
	{"bcd64", bcd, 8},
	{"mod10k32", mod10k, 4},
	{"mod10k48", mod10k, 6},
	{"mod10k64", mod10k, 8},
	{"signmag8", signMagnitude, 1},
	{"signmag16", signMagnitude, 2},
	{"signmag32", signMagnitude, 4},
	{"signmag64", signMagnitude, 8},
}

// Codec is a checked Format. It is immutable.
type Codec struct {
	class                class
	swapBytes, swapWords bool
	shift, width         uint8 // the bits that hold the value
	size                 int
	name                 string
	scaling              *Scaling
	*meaning             // nil for a plain number
}

// Plain returns the codec for a type of fixed size in an order, with no scaling.
func Plain(typeName, order string) Codec {
	t := types[0]
	for _, candidate := range types {
		if candidate.name == typeName {
			t = candidate
		}
	}
	return Codec{
		class:     t.class,
		size:      t.size,
		name:      t.name,
		width:     uint8(8 * t.size),
		swapBytes: order == "BADC" || order == "DCBA",
		swapWords: order == "CDAB" || order == "DCBA",
	}
}

// Codec checks f, recording problems at n. The defaults are uint16 and ABCD.
func (f Format) Codec(n conf.Node) Codec {
	c := Plain(f.Type, f.Order)
	switch {
	case c.IsText() && f.Length == 0:
		n.Errorf("a %s needs a `length`, in bytes", c.name)
	case c.IsText():
		c.size = f.Length
	case f.Length != 0:
		n.Errorf("`length` is for the types string and hex")
	}
	if c.size > 1 && c.size%2 == 1 && c.swapBytes != c.swapWords {
		n.Errorf("a field of %d bytes can only be in the order ABCD or DCBA", c.size)
	}
	f.selectBits(n, &c)
	c.scaling = newScaling(n, f.Scale, f.Divide, f.Offset)
	if f.Enum != nil || f.NoValue != nil || f.BitList != nil || f.Round != nil || f.ranged() {
		c.meaning = f.meaning(n)
		if f.BitList != nil {
			f.selectList(n, &c)
		}
		f.addNoValue(n.Get("no_value"), &c)
		f.checkEnum(n.Get("enum"), &c)
	}
	if !c.IsNumber() && f.adjusts() {
		n.Errorf("`scale`, `divide`, `offset`, `round` and `valid` are for numbers, not for a bool, text, a list or `enum`")
	}
	return c
}

func (f Format) selectBits(n conf.Node, c *Codec) {
	if f.Bit == nil && f.Bits == 0 {
		return
	}
	shift := *cmp.Or(f.Bit, new(0))
	width := cmp.Or(f.Bits, 1)
	switch {
	case c.class > boolean:
		n.Errorf("`bit` and `bits` are for integers, not for a %s", c.name)
	case shift+width > int(c.width):
		n.Errorf("a %s has only bits 0 to %d", c.name, c.width-1)
	default:
		c.shift = uint8(shift)
		c.width = uint8(width)
		if f.Bits == 0 {
			c.class = boolean
		}
	}
}

// addNoValue takes a sentinel as a number or as its bits: manuals give both -32768 and 0x8000.
func (f Format) addNoValue(n conf.Node, c *Codec) {
	for _, v := range f.NoValue {
		whole := v.Kind() == message.Int || v.Kind() == message.Uint
		negative := v.Float() < 0
		switch {
		case c.IsText():
			n.Errorf("`no_value` is for numbers")
		case c.class == float && v.IsNumber():
			c.noNumbers = append(c.noNumbers, v)
			if whole && !negative && v.Bits() > math.MaxUint16 {
				c.noBits = append(c.noBits, v.Bits())
			}
		case whole && !negative && v.Bits() <= c.mask():
			c.noBits = append(c.noBits, v.Bits())
		case whole && negative && v.Int() >= -1<<(c.width-1):
			bits, fits := c.pack(v.Rat().Num())
			if !fits {
				bits = v.Bits() & c.mask()
			}
			c.noBits = append(c.noBits, bits)
		default:
			n.Errorf("%.40s is not a whole number that fits in %d bits; `no_value` is compared before scaling", v, c.width)
		}
	}
}

func (f Format) checkEnum(n conf.Node, c *Codec) {
	if f.Enum == nil {
		return
	}
	if c.class >= float {
		n.Errorf("`enum` is for integers, not for a %s", c.name)
		return
	}
	for number := range f.Enum {
		if _, fits := c.pack(message.IntValue(number).Rat().Num()); !fits {
			n.Errorf("this field can never hold %d", number)
		}
	}
}

// Size is the length of the field in bytes.
func (c *Codec) Size() int { return c.size }

// IsText reports whether the type is string or hex.
func (c *Codec) IsText() bool { return c.class >= text }

// IsNumber reports whether the field decodes to a number.
func (c *Codec) IsNumber() bool {
	return c.class != boolean && !c.IsText() && (c.meaning == nil || c.enum == nil && c.list == nil)
}

// CanLackValue reports whether the format itself declares some contents to be no value.
func (c *Codec) CanLackValue() bool {
	return c.meaning != nil && (c.valid.Min.Good() || c.valid.Max.Good() || c.noBits != nil || c.noNumbers != nil)
}

// Partial reports whether the field shares its bytes with other bits, which Encode leaves as they are.
func (c *Codec) Partial() bool {
	if c.meaning != nil && c.list != nil {
		return len(c.list) < 8*c.size
	}
	return !c.IsText() && int(c.width) < 8*c.size
}

func (c *Codec) mask() uint64 { return math.MaxUint64 >> (64 - c.width) }

// place is where the i-th most significant byte lies on the wire.
func (c *Codec) place(i int) int {
	switch {
	case c.swapBytes && c.swapWords:
		return c.size - 1 - i
	case c.size%2 == 1:
		return i
	case c.swapBytes:
		return i ^ 1
	case c.swapWords:
		return (c.size - 1 - i) ^ 1
	}
	return i
}
