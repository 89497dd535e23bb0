package wire

import (
	"encoding/binary"
	"math"
)

// Tag says what the bytes after it are (clause 20.2): a type of value, or with Context a place in a service.
type Tag uint16

// The types of value.
const (
	Null Tag = iota
	Boolean
	Unsigned
	Signed
	Real
	Double
	OctetString
	CharacterString
	BitString
	Enumerated
	Date
	Time
	ObjectIdentifier
)

// Added to a number, these give the tag of a service's field, and those around a field that has parts.
const (
	Context Tag = 0x100
	Opening Tag = 0x200
	Closing Tag = 0x400
)

const (
	numberMask     = 0xFF
	contextBit     = 0x08
	extendedNumber = 15
	extendedLength = 5
	openingLength  = 6
	closingLength  = 7
)

// Element is a tag and its content. A Boolean has one byte of content, though it is sent in the tag.
type Element struct {
	Tag     Tag
	Content []byte
}

// Append encodes e. Its tag's number must be below 15, and its content shorter than 64 KiB.
func (e Element) Append(b []byte) []byte {
	first := byte(e.Tag)<<4 | bitIf(e.Tag > numberMask, contextBit)
	switch length := len(e.Content); {
	case e.Tag&Opening != 0:
		return append(b, first|openingLength)
	case e.Tag&Closing != 0:
		return append(b, first|closingLength)
	case e.Tag == Boolean:
		return append(b, first|e.Content[0])
	case length < extendedLength:
		b = append(b, first|byte(length))
	case length < 254:
		b = append(b, first|extendedLength, byte(length))
	default:
		b = append(b, first|extendedLength, 254, byte(length>>8), byte(length))
	}
	return append(b, e.Content...)
}

// AppendNumber encodes an unsigned number in as few bytes as it takes.
func AppendNumber(b []byte, tag Tag, n uint32) []byte {
	var full [4]byte
	binary.BigEndian.PutUint32(full[:], n)
	content := full[:]
	for len(content) > 1 && content[0] == 0 {
		content = content[1:]
	}
	return Element{Tag: tag, Content: content}.Append(b)
}

// AppendObject encodes an object's identifier.
func AppendObject(b []byte, tag Tag, o Object) []byte {
	var content [4]byte
	binary.BigEndian.PutUint32(content[:], uint32(o))
	return Element{Tag: tag, Content: content[:]}.Append(b)
}

// AppendEnclosed puts encoded elements between an opening and a closing tag.
func AppendEnclosed(b []byte, number Tag, elements []byte) []byte {
	b = Element{Tag: Opening + number}.Append(b)
	b = append(b, elements...)
	return Element{Tag: Closing + number}.Append(b)
}

// Reader takes elements from the front of some bytes. After a mistake it returns zeros, and End reports it.
type Reader struct {
	rest   []byte
	failed bool
}

// NewReader returns a reader of data.
func NewReader(data []byte) *Reader { return &Reader{rest: data} }

// More reports whether anything is left to read.
func (r *Reader) More() bool { return len(r.rest) > 0 }

// End returns an error unless all has been read, with no mistake.
func (r *Reader) End() error {
	if r.failed || r.More() {
		return ErrMalformed
	}
	return nil
}

func (r *Reader) require(holds bool) {
	if !holds {
		r.failed = true
		r.rest = nil
	}
}

func (r *Reader) take(n int) []byte {
	r.require(n >= 0 && n <= len(r.rest))
	if r.failed {
		return nil
	}
	taken := r.rest[:n:n]
	r.rest = r.rest[n:]
	return taken
}

func (r *Reader) byte() byte     { return byte(bigEndian(r.take(1))) }
func (r *Reader) uint16() uint16 { return uint16(bigEndian(r.take(2))) }

func bigEndian(b []byte) (n uint64) {
	for _, digit := range b {
		n = n<<8 | uint64(digit)
	}
	return n
}

// Next reads one element.
func (r *Reader) Next() Element {
	first := r.byte()
	tag := Tag(first >> 4)
	if tag == extendedNumber {
		tag = Tag(r.byte())
	}
	length := int(first & 7)
	isContext := first&contextBit != 0
	switch {
	case isContext && length == openingLength:
		return Element{Tag: Opening + tag}
	case isContext && length == closingLength:
		return Element{Tag: Closing + tag}
	case isContext:
		tag += Context
	case tag == Boolean:
		r.require(length <= 1)
		return Element{Tag: Boolean, Content: []byte{byte(length)}}
	}
	r.require(length <= extendedLength)
	if length == extendedLength {
		length = int(r.byte())
		switch length {
		case 254:
			length = int(r.uint16())
		case 255:
			length = int(min(bigEndian(r.take(4)), math.MaxInt32))
		}
	}
	return Element{Tag: tag, Content: r.take(length)}
}

// Has reports whether the next element has the tag.
func (r *Reader) Has(tag Tag) bool {
	ahead := *r
	return r.More() && ahead.Next().Tag == tag
}

// Number reads an unsigned number that has the tag.
func (r *Reader) Number(tag Tag) uint32 {
	e := r.Next()
	r.require(e.Tag == tag && len(e.Content) >= 1 && len(e.Content) <= 4)
	return uint32(bigEndian(e.Content))
}

// Object reads an object's identifier that has the tag.
func (r *Reader) Object(tag Tag) Object {
	e := r.Next()
	r.require(e.Tag == tag && len(e.Content) == 4)
	return Object(bigEndian(e.Content))
}

// Enclosed reads an opening tag and all up to its closing tag, and returns what lies between the two.
func (r *Reader) Enclosed(number Tag) []byte {
	r.require(r.Next().Tag == Opening+number)
	inside := r.rest
	depth := 0
	for !r.failed {
		length := len(inside) - len(r.rest)
		switch tag := r.Next().Tag; {
		case tag&Opening != 0:
			depth++
		case tag&Closing != 0 && depth > 0:
			depth--
		case tag&Closing != 0:
			r.require(tag == Closing+number)
			return inside[:length]
		}
	}
	return nil
}
