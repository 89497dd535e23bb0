package shape

import (
	"bytes"
	"fmt"

	"tidegate/edge/catalog"
	"tidegate/edge/uplink"
	"tidegate/internal/message"
)

// Part is one publication or request.
type Part struct {
	Address string
	Body    []byte
	Text    bool // Body is not JSON
	Retain  bool

	end []byte // what closes a batch
}

// item is the body of one reading, value or event. Its fields lie in Packer.scratch.
type item struct {
	destination []byte // the address, and then any wrapper; items that share it can share a Part
	address     []byte
	body        []byte
}

// Packer shapes messages for one goroutine at a time.
type Packer struct {
	// CheckAddress, if set, may refuse an address that has been filled in.
	CheckAddress func(address []byte) error
	// MaxParts, if set, is the number of parts from which Pack takes no further message.
	MaxParts int

	shape   *Shape
	values  *evaluator
	scratch []byte
	items   []item
	parts   []Part
	open    map[string]int // the Part that is being filled, by destination
}

// NewPacker returns a Packer that finds units and profiles in devices, which may be nil.
func (s *Shape) NewPacker(devices *catalog.Catalog) *Packer {
	return s.newPacker(func(name string) *catalog.Entry {
		if devices == nil {
			return nil
		}
		d, _ := devices.Device(name)
		return d.Entry
	})
}

func (s *Shape) newPacker(entry func(device string) *catalog.Entry) *Packer {
	return &Packer{shape: s, values: newEvaluator(s.gateway, s.zone, entry), open: map[string]int{}}
}

// Pack shapes the first message of batch and, if the shape has batches, as many of the next as fit in maxBytes.
// The parts are valid until the next call. There are none if the shape leaves those messages out.
// The error is a permanent Refusal of the first message, which cannot be shaped.
func (p *Packer) Pack(batch []*message.Message, maxBytes int) ([]Part, uplink.Sent, error) {
	p.parts = p.parts[:0]
	clear(p.open)
	var sent uplink.Sent
	var chosen *form
	for _, m := range batch {
		f := p.shape.formOf(m)
		if f == nil {
			sent.Messages++
			continue
		}
		full := p.MaxParts > 0 && len(p.parts) >= p.MaxParts
		if chosen != nil && (f != chosen || !f.batched || full) {
			break
		}
		err := p.shapeItems(m, f)
		if err != nil && sent.Messages == 0 {
			refusal := &uplink.Refusal{Reason: fmt.Sprint("it cannot be shaped: ", err), Permanent: true}
			return nil, uplink.Sent{Messages: 1}, refusal
		}
		if err != nil || chosen != nil && sent.Bytes+p.itemBytes() > maxBytes {
			break
		}
		// A message that may be refused goes first, so that it is set aside alone.
		if chosen == nil && sent.Messages > 0 && !f.batched {
			break
		}
		for _, it := range p.items {
			sent.Bytes += p.add(it, f, maxBytes)
		}
		sent.Messages++
		chosen = f
	}
	for i := range p.parts {
		p.parts[i].Body = append(p.parts[i].Body, p.parts[i].end...)
	}
	sent.LeftOut = len(p.parts) == 0
	return p.parts, sent, nil
}

// itemBytes is about what the items add to the parts.
func (p *Packer) itemBytes() (size int) {
	for _, it := range p.items {
		size += len(it.body) + 1
	}
	return size
}

func (p *Packer) shapeItems(m *message.Message, f *form) error {
	p.items = p.items[:0]
	p.scratch = p.scratch[:0]
	p.values.m = m
	if !f.eachValue {
		return p.shapeItem(f)
	}
	for slot, v := range m.Values {
		if v.Kind() == message.Absent {
			continue
		}
		p.values.slot = slot
		if err := p.shapeItem(f); err != nil {
			return err
		}
	}
	return nil
}

func (p *Packer) shapeItem(f *form) error {
	start := len(p.scratch)
	b, err := p.values.appendAddress(p.scratch, &f.address, &p.shape.protocol)
	if err == nil && p.CheckAddress != nil && len(f.address.expressions) > 0 {
		err = p.CheckAddress(b[start:])
	}
	if err != nil {
		return err
	}
	addressEnd := len(b)
	if f.wrapper != nil {
		b, err = p.values.appendWhole(b, f.wrapper)
		if err != nil {
			return err
		}
	}
	bodyStart := len(b)
	if f.asText {
		b, err = p.values.appendText(b, f)
	} else {
		b, err = p.values.appendWhole(b, f.body)
	}
	p.scratch = b
	p.items = append(p.items, item{destination: b[start:bodyStart], address: b[start:addressEnd], body: b[bodyStart:]})
	return err
}

// add puts an item in a Part, and returns the bytes that this adds.
func (p *Packer) add(it item, f *form, maxBytes int) int {
	separator := byte(',')
	if f.asText {
		separator = '\n'
	}
	if i, ok := p.open[string(it.destination)]; ok {
		part := &p.parts[i]
		if len(part.Body)+1+len(it.body)+len(part.end) <= maxBytes {
			part.Body = append(append(part.Body, separator), it.body...)
			return 1 + len(it.body)
		}
	}
	part := p.newPart(string(it.address), f)
	if f.batched {
		p.open[string(it.destination)] = len(p.parts) - 1
	}
	if f.batched && !f.asText {
		before, after, _ := bytes.Cut(it.destination[len(it.address):], []byte{batchMark})
		part.Body = append(append(part.Body, before...), '[')
		part.end = append(append(part.end, ']'), after...)
	}
	part.Body = append(part.Body, it.body...)
	return len(part.Address) + len(part.Body) + len(part.end)
}

// newPart uses the memory of an earlier Pack again, unless there are so many parts that keeping it would add up.
func (p *Packer) newPart(address string, f *form) *Part {
	const reused = 4
	part := Part{Address: address, Text: f.asText, Retain: f.retain}
	if i := len(p.parts); i < min(cap(p.parts), reused) {
		part.Body = p.parts[:i+1][i].Body[:0]
	}
	p.parts = append(p.parts, part)
	return &p.parts[len(p.parts)-1]
}
