package dbc

// Layout is where a signal lies in a frame. Bit 0 is the least significant of byte 0, and bit 8 that of byte 1.
type Layout struct {
	Start     int // the signal's least significant bit, or if BigEndian its most significant
	Bits      int
	BigEndian bool
}

// first is the signal's first bit, counting each byte from the end at which the signal enters it.
func (l Layout) first() int {
	if l.BigEndian {
		return l.Start ^ 7
	}
	return l.Start
}

// End is the length of the shortest frame that holds the signal.
func (l Layout) End() int { return (l.first() + l.Bits + 7) / 8 }

// WholeBytes reports whether the signal shares none of its bytes.
func (l Layout) WholeBytes() bool { return l.first()%8 == 0 && l.Bits%8 == 0 }

// place gives the byte that holds bit i of the signal's number, and the bit's position in it.
func (l Layout) place(i int) (index, shift int) {
	if l.BigEndian {
		at := l.first() + l.Bits - 1 - i
		return at / 8, 7 - at%8
	}
	at := l.Start + i
	return at / 8, at % 8
}

// Get returns the bits of a signal of at most 64, from data of at least End bytes.
func (l Layout) Get(data []byte) (raw uint64) {
	for i := 0; i < l.Bits; {
		index, shift := l.place(i)
		raw |= uint64(data[index]>>shift) << i
		i += 8 - shift
	}
	return raw & (^uint64(0) >> (64 - l.Bits))
}

// Put is the inverse of Get. The other bits of data keep their value.
func (l Layout) Put(data []byte, raw uint64) {
	for i := range l.Bits {
		index, shift := l.place(i)
		data[index] &^= 1 << shift
		data[index] |= byte(raw>>i&1) << shift
	}
}

// Overlaps reports whether two signals share a bit.
func (l Layout) Overlaps(other Layout) bool {
	taken := make([]byte, max(l.End(), other.End()))
	for i := range l.Bits {
		index, shift := l.place(i)
		taken[index] |= 1 << shift
	}
	for i := range other.Bits {
		if index, shift := other.place(i); taken[index]&(1<<shift) != 0 {
			return true
		}
	}
	return false
}

// Range is the numbers from Low to High, both included.
type Range struct{ Low, High uint64 }

// Condition says which numbers a multiplexer must have for a signal to be in a frame.
type Condition struct {
	Layout
	Ranges []Range
}

// Holds is false for a frame that is too short to have the multiplexer.
func (c Condition) Holds(data []byte) bool {
	if len(data) < c.End() {
		return false
	}
	raw := c.Get(data)
	for _, r := range c.Ranges {
		if r.Low <= raw && raw <= r.High {
			return true
		}
	}
	return false
}

// Selects reports whether all the conditions hold.
func Selects(conditions []Condition, data []byte) bool {
	for _, c := range conditions {
		if !c.Holds(data) {
			return false
		}
	}
	return true
}
