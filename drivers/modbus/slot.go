package modbus

import (
	"fmt"

	"tidegate/drivers"
	"tidegate/drivers/modbus/wire"
	"tidegate/drivers/register"
	"tidegate/internal/conf"
	"tidegate/internal/message"
)

// Slot is a checked Layout, for a server. It is immutable.
//
// Its contents are one number for each address, as in wire.Request: a register, or a coil as 0 or 1.
type Slot struct{ field *field }

// Slot checks d, and records problems at n. It reports false if they leave it unknown where the slot lies.
// order is for a number that gives none of its own.
func (d Layout) Slot(n conf.Node, order string) (_ Slot, placed bool) {
	f := &field{span: span{count: 1}}
	d.place(n, f, shape{order: order, limits: limits{registers: wire.MaxReadRegisters, bits: wire.MaxReadBits}})
	return Slot{f}, f.codec.Size() > 0 && f.offset+f.codec.Size() <= len(f.blank())
}

// Slots returns where each point of a device lies, in the order of its Points. It reports false for another driver's device.
func Slots(of drivers.Spec) (slots []Slot, isModbus bool) {
	s, isModbus := of.(*spec)
	if !isModbus {
		return nil, false
	}
	for i := range s.fields {
		slots = append(slots, Slot{&s.fields[i]})
	}
	return slots, true
}

// Table is the address space that the slot is in.
func (s Slot) Table() Table { return s.field.table.plain() }

// Start is the slot's first address.
func (s Slot) Start() int { return s.field.start }

// End is the address after the slot's last.
func (s Slot) End() int { return s.field.end() }

// Wide reports whether each address has four bytes, which is not standard Modbus.
func (s Slot) Wide() bool { return s.field.table.width() == wideRegister }

// Describe says how the slot is coded.
func (s Slot) Describe() register.Description {
	d := s.field.codec.Describe()
	if s.Table().Bits() {
		d.Type = "bool"
		d.Order = ""
		d.Bits = ""
	} else if s.field.halfRegister() {
		d.Bits = fmt.Sprint([]string{"high", "low"}[s.field.offset], " byte ", d.Bits)
	}
	return d
}

func (s Slot) String() string { return s.field.String() }

// Mask is contents in which the bits that belong to the slot are set.
func (s Slot) Mask() []uint16 {
	registers := s.field.blank()
	s.field.codec.Mark(registers[s.field.offset:])
	if s.field.codec.IsText() {
		registers[len(registers)-1] = 0xFF // the padding after an odd length
	}
	return s.field.values(registers)
}

// Show returns the contents that are nearest to v, or why the slot cannot hold it.
func (s Slot) Show(v message.Value) ([]uint16, error) {
	registers := s.field.blank()
	err := s.field.codec.EncodeNearest(registers[s.field.offset:], v)
	return s.field.values(registers), err
}

// Sentinel returns the contents that stand for no value, or nil if none are declared.
func (s Slot) Sentinel() []uint16 {
	registers := s.field.blank()
	if !s.field.codec.EncodeNoValue(registers[s.field.offset:]) {
		return nil
	}
	return s.field.values(registers)
}

// Value returns what a write of these contents asks for. Its error wraps drivers.ErrInvalidValue.
func (s Slot) Value(contents []uint16) (message.Value, error) {
	return s.field.written(contents, message.Value{})
}

func (f *field) written(contents []uint16, factor message.Value) (message.Value, error) {
	data := wire.PackWords(contents)
	if f.table.Bits() {
		data = wire.PackBits(contents)
	}
	v, err := f.codec.DecodeWritten(f.bytesIn(f.span, data), factor)
	if err != nil {
		return v, fmt.Errorf("%w: %w", drivers.ErrInvalidValue, err)
	}
	return v, nil
}
