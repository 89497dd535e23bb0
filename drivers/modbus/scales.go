package modbus

import (
	"sync"

	"tidegate/drivers"
	"tidegate/drivers/register"
	"tidegate/internal/message"
)

// scaleIn is the value of f's source, in the reply to a read that covers it.
func (f *field) scaleIn(read span, data []byte) message.Value {
	return f.source.codec.Decode(f.source.bytesIn(read, data))
}

// factor is what a value of f's source multiplies f by.
func (f *field) factor(scale message.Value) message.Value {
	if f.exponent {
		return register.PowerOfTen(scale)
	}
	return scale
}

func (f *field) readsAt(scale message.Value) drivers.ReadsAs {
	return func(v message.Value) (read, held message.Value, _ error) { return f.codec.ReadsBy(v, f.factor(scale)) }
}

// lastScales is the latest values of the points that scale writable ones, by slot.
type lastScales struct {
	mu     sync.Mutex
	values map[int]message.Value
}

// note takes a value of f's source, and returns it.
func (r *reader) note(f *field, scale message.Value) message.Value {
	if s := &r.last; r.points[f.slot].Writable && scale.IsNumber() {
		s.mu.Lock()
		defer s.mu.Unlock()
		if s.values == nil {
			s.values = map[int]message.Value{}
		}
		s.values[f.source.slot] = scale
	}
	return scale
}

// Scale implements drivers.Scaled.
func (d *device) Scale(point string) message.Value {
	slot, ok := d.schema.Slot(point)
	if !ok {
		return message.Value{}
	}
	s := &d.reader.last
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.values[slot]
}
