package modbus

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"time"

	"tidegate/drivers"
	"tidegate/internal/message"
)

// Write implements drivers.Device.
func (d *device) Write(ctx context.Context, point string, value message.Value) error {
	slot, ok := d.schema.Slot(point)
	if !ok || !d.points[slot].Writable {
		return fmt.Errorf("%w: point %q is not declared `writable: true`", drivers.ErrNotWritable, point)
	}
	f := &d.fields[slot]
	if f.source == nil {
		// A value that cannot fit is refused without waiting for the bus.
		if err := f.encode(f.blank(), value, message.Value{}); err != nil {
			return err
		}
	}
	return d.command(ctx, func(c *call) error {
		err := d.writeField(c, f, value, f.skipUnchanged)
		if err == nil || c.sent {
			d.supersede(f.span, f)
		}
		if err == nil && f.renew != 0 {
			if d.held == nil {
				d.held = map[*field]*renewal{}
			}
			d.held[f] = &renewal{value: value}
			if c.sent {
				d.held[f].sent = time.Now()
			}
		}
		return err
	})
}

// blank returns room for f's registers, or for the integer that its coils make up.
func (f *field) blank() []byte {
	if f.table.Bits() {
		return make([]byte, f.codec.Size())
	}
	return make([]byte, 2*f.count)
}

// values returns what goes to each of f's addresses.
func (f *field) values(registers []byte) []uint16 {
	if !f.table.Bits() {
		return words(registers)
	}
	values := make([]uint16, f.count)
	for i := range values {
		values[i] = uint16(binary.BigEndian.Uint64(registers) >> i & 1)
	}
	return values
}

func (f *field) encode(registers []byte, value, factor message.Value) error {
	if err := f.codec.EncodeBy(registers[f.offset:], value, factor); err != nil {
		return fmt.Errorf("%w: %w", drivers.ErrInvalidValue, err)
	}
	return nil
}

// partial reports whether f shares its registers with other bits.
func (f *field) partial() bool {
	if f.table.Bits() {
		return f.sparse
	}
	return f.codec.Partial() || f.codec.Size() == 1 && !f.codec.IsText()
}

// writeField first reads what the value depends on: its scale, and the bits that it shares a register with.
func (d *device) writeField(c *call, f *field, value message.Value, skipUnchanged bool) error {
	c.exclusive = true
	var factor message.Value
	if f.source != nil {
		data, err := c.readFirst(f.source.span)
		if err != nil {
			return err
		}
		scale := d.reader.note(f, f.scaleIn(f.source.span, data))
		if factor = f.factor(scale); !factor.IsNumber() {
			return fmt.Errorf("nothing was written, because its scale at %v has no value", f.source.span)
		}
		if err := d.points[f.slot].AtScale(scale).Admit(value); err != nil {
			return err
		}
	}
	current := f.blank()
	if f.partial() || skipUnchanged {
		data, err := c.readFirst(f.span)
		if err != nil {
			return err
		}
		if f.table.Bits() {
			data = f.bytesIn(f.span, data)
		}
		copy(current, data)
	}
	registers := bytes.Clone(current)
	if err := f.encode(registers, value, factor); err != nil {
		return err
	}
	if skipUnchanged && bytes.Equal(registers, current) {
		return nil
	}
	return c.write(f.table, f.start, f.values(registers), f.writeWith)
}

func (c *call) readFirst(s span) ([]byte, error) {
	data, err := c.read(s)
	if err != nil && c.caller.Err() == nil {
		err = fmt.Errorf("nothing was written, because a read had to come first: %w", readError(err, s))
	}
	return data, err
}

func words(data []byte) []uint16 {
	values := make([]uint16, len(data)/2)
	for i := range values {
		values[i] = binary.BigEndian.Uint16(data[2*i:])
	}
	return values
}

// writeRequests returns the one request that writes values, or with "single" one for each.
func writeRequests(unit uint8, table Table, address int, values []uint16, with string) (requests []request) {
	if with == "single" || with != "multiple" && len(values) == 1 {
		for i, v := range values {
			r := request{unit: unit, function: writeRegister, address: uint16(address + i), count: v}
			if table == Coil {
				r.function, r.count = writeCoil, 0xFF00*v
			}
			requests = append(requests, r)
		}
		return requests
	}
	r := request{unit: unit, function: writeRegisters, address: uint16(address), count: uint16(len(values))}
	if table == Coil {
		r.function, r.data = writeCoils, make([]byte, (len(values)+7)/8)
	}
	for i, v := range values {
		if table == Coil {
			r.data[i/8] |= byte(v) << (i % 8)
		} else {
			r.data = binary.BigEndian.AppendUint16(r.data, v)
		}
	}
	return []request{r}
}

// write sends each request at most once, and says what became of them as drivers.Device.Write must.
func (c *call) write(table Table, address int, values []uint16, with string) error {
	c.sent = false
	for i, r := range writeRequests(c.Unit, table, address, values, with) {
		_, err := c.bus.exchange(c, &r)
		e, excepted := errors.AsType[exception](err)
		if err != nil && !excepted && c.sent && !c.URL.Serial() {
			c.bus.drop() // or the kernel would go on trying to deliver it
		}
		switch {
		case err == nil:
			// Half a value is worse than a late one.
			c.ctx, c.caller = context.Background(), context.Background()
		case i > 0:
			return fmt.Errorf("%w: only %d of %d addresses are known to be written: %w", drivers.ErrOutcomeUnknown, i, len(values), err)
		case !c.sent && c.caller.Err() != nil:
			return c.caller.Err()
		case !c.sent:
			return err
		case !excepted, e == acknowledged, e == noTarget, e == deviceFailure && len(r.data) > 2:
			return fmt.Errorf("%w: %w", drivers.ErrOutcomeUnknown, err)
		case e == illegalFunction && r.mirrored():
			return fmt.Errorf("%w function %d: %w; try `write_with: multiple`", drivers.ErrRefused, r.function, err)
		case e == illegalFunction:
			return fmt.Errorf("%w function %d: %w; try `write_with: single`", drivers.ErrRefused, r.function, err)
		default:
			return fmt.Errorf("%w to write %v: %w", drivers.ErrRefused, span{table, address, len(values)}, err)
		}
	}
	return nil
}
