package state

import (
	"encoding/binary"
	"math"

	"tidegate/internal/clock"
	"tidegate/internal/message"
)

// Record is something that a Store can keep.
type Record interface {
	// Fields passes each field that is kept to c, which either writes it or fills it in.
	// The order is the stored format: add new fields at the end, where older records read as zero.
	Fields(c *Codec)
}

// Codec writes or reads the fields of a Record. The zero Codec is ready to use.
type Codec struct {
	data    []byte
	reading bool
	behind  bool
	damaged bool

	total, ceiling float64 // of the record's Ceiling, if it has one
}

// Encode returns the stored form of r, which is valid until the next call.
func (c *Codec) Encode(r Record) []byte {
	*c = Codec{data: c.data[:0]}
	r.Fields(c)
	return c.data
}

// decode fills in r, and reports whether data made sense.
func decode(data []byte, behind bool, r Record) bool {
	c := Codec{data: data, reading: true, behind: behind}
	r.Fields(&c)
	return !c.damaged
}

// Reading reports whether the record is being filled in.
func (c *Codec) Reading() bool { return c.reading }

// Behind reports whether the record that is being filled in may have missed
// changes, because the power was cut. Their messages may have been delivered.
func (c *Codec) Behind() bool { return c.behind }

func (c *Codec) fail() {
	c.data = nil
	c.damaged = true
}

// Uint64 keeps a number.
func (c *Codec) Uint64(n *uint64) {
	if !c.reading {
		c.data = binary.AppendUvarint(c.data, *n)
		return
	}
	value, size := binary.Uvarint(c.data)
	*n = value
	if size > 0 {
		c.data = c.data[size:]
	} else if len(c.data) > 0 {
		c.fail()
	}
}

// Int64 keeps a number.
func (c *Codec) Int64(n *int64) {
	zigzag := uint64(*n<<1) ^ uint64(*n>>63)
	c.Uint64(&zigzag)
	*n = int64(zigzag>>1) ^ -int64(zigzag&1)
}

// Int keeps a number.
func (c *Codec) Int(n *int) {
	wide := int64(*n)
	c.Int64(&wide)
	*n = int(wide)
}

// Byte keeps a small number of a type of its own, such as a lane.
func Byte[T ~uint8](c *Codec, n *T) {
	wide := uint64(*n)
	c.Uint64(&wide)
	*n = T(wide)
}

// Float64 keeps a number.
func (c *Codec) Float64(f *float64) {
	bits := math.Float64bits(*f)
	c.Uint64(&bits)
	*f = math.Float64frombits(bits)
}

// Bool keeps a flag.
func (c *Codec) Bool(b *bool) {
	var n uint64
	if *b {
		n = 1
	}
	c.Uint64(&n)
	*b = n != 0
}

// length keeps the length of something that takes at least a byte for each item.
func (c *Codec) length(n int) int {
	wide := uint64(n)
	c.Uint64(&wide)
	if c.reading && wide > uint64(len(c.data)) {
		c.fail()
		return 0
	}
	return int(wide)
}

// Text keeps a string.
func (c *Codec) Text(s *string) {
	n := c.length(len(*s))
	if !c.reading {
		c.data = append(c.data, *s...)
		return
	}
	*s = string(c.data[:n])
	c.data = c.data[n:]
}

func (c *Codec) bytes(b *[]byte) {
	n := c.length(len(*b))
	if !c.reading {
		c.data = append(c.data, *b...)
		return
	}
	*b = append([]byte{}, c.data[:n]...)
	c.data = c.data[n:]
}

// Stamp keeps a time. Its Mono means nothing unless its Boot is the present one.
func (c *Codec) Stamp(s *clock.Stamp) {
	c.Int64(&s.Unix)
	c.Int64(&s.Mono)
	c.Uint64(&s.Boot)
	c.Bool(&s.Unsynced)
}

// placesUnit leaves room for a value's kind below its places.
const placesUnit = 16

// Value keeps a value exactly, with its kind.
func (c *Codec) Value(v *message.Value) {
	form := uint64(v.Kind()) + placesUnit*uint64(v.Places())
	bits := v.Int()
	text := v.Text()
	c.Uint64(&form)
	kind := message.Kind(form % placesUnit)
	switch kind {
	case message.Absent:
	case message.Bad, message.Text, message.JSON:
		c.Text(&text)
	default:
		c.Int64(&bits)
	}
	if !c.reading {
		return
	}
	value, ok := message.Compose(kind, int(form/placesUnit), uint64(bits), text)
	if !ok {
		c.fail()
	}
	*v = value
}

// List keeps a slice. item must keep at least one field of each element.
func List[T any](c *Codec, list *[]T, item func(*T)) {
	n := c.length(len(*list))
	if c.reading {
		*list = nil
		if n > 0 {
			*list = make([]T, n)
		}
	}
	for i := range *list {
		item(&(*list)[i])
	}
}

// Value is a Record of one value.
type Value struct{ message.Value }

// Fields implements Record.
func (v *Value) Fields(c *Codec) { c.Value(&v.Value) }
