package modbus

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"net"
	"slices"
	"time"

	"tidegate/drivers"
	"tidegate/drivers/modbus/wire"
	"tidegate/internal/message"
)

// Write implements drivers.Device.
func (d *device) Write(ctx context.Context, point string, value message.Value) error {
	slot, ok := d.schema.Slot(point)
	if !ok || !d.points[slot].Writable {
		return fmt.Errorf("%w: point %q is not declared `writable: true`", drivers.ErrNotWritable, point)
	}
	if err := d.refuseBroadcast(); err != nil {
		return err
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
			if d.renewals == nil {
				d.renewals = map[*field]*renewal{}
			}
			d.renewals[f] = &renewal{value: value, terms: drivers.TermsOf(ctx)}
			if c.sent {
				d.renewals[f].sent = time.Now()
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
	return make([]byte, f.table.width()*f.count)
}

// values returns what goes to each of f's addresses.
func (f *field) values(registers []byte) []uint16 {
	if !f.table.Bits() {
		return wire.Words(registers)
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
	return f.codec.Partial() || f.halfRegister()
}

func (f *field) halfRegister() bool { return f.codec.Size() == 1 && !f.codec.IsText() }

// writeField first reads what the value depends on: what it requires, its scale, and the bits that it shares a register with.
func (d *device) writeField(c *call, f *field, value message.Value, skipUnchanged bool) error {
	c.exclusive = true
	if err := c.checkRequirements(f); err != nil {
		return err
	}
	var factor message.Value
	if f.source != nil {
		data, err := c.readFirst(f.source.span)
		if err != nil {
			return err
		}
		scale := d.reader.note(f, f.scaleIn(f.source.span, data))
		factor = f.factor(scale)
		if !factor.IsNumber() {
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
	return c.write(f.span, f.values(registers), f.writeWith)
}

func (c *call) readFirst(s span) ([]byte, error) {
	data, err := c.read(s)
	if err != nil && c.caller.Err() == nil {
		err = fmt.Errorf("nothing was written, because a read had to come first: %w", readError(err, s))
	}
	return data, err
}

// writeRequests returns the one request that writes values, or with "single" one for each address.
// A register of four bytes takes two values.
func writeRequests(unit uint8, table Table, address int, values []uint16, with string) []request {
	if with == "single" || with != "multiple" && len(values) == 1 {
		return singleWrites(unit, table, address, values)
	}
	r := request{unit: unit, function: wire.WriteRegisters, address: uint16(address), wide: table.width() == wideRegister}
	r.count = uint16(len(values) * 2 / table.width())
	if table != Coil {
		r.data = wire.PackWords(values)
		return []request{r}
	}
	r.function = wire.WriteCoils
	r.data = wire.PackBits(values)
	return []request{r}
}

func singleWrites(unit uint8, table Table, address int, values []uint16) (requests []request) {
	for value := range slices.Chunk(values, table.width()/2) {
		r := request{unit: unit, function: wire.WriteRegister, address: uint16(address + len(requests)), count: value[0]}
		if table == Coil {
			r.function = wire.WriteCoil
			r.count = wire.CoilOn * value[0]
		}
		if len(value) > 1 {
			r.wide = true
			r.data = binary.BigEndian.AppendUint16(nil, value[1])
		}
		requests = append(requests, r)
	}
	return requests
}

// write sends each request at most once, and says what became of them as drivers.Device.Write must.
func (c *call) write(s span, values []uint16, with string) error {
	c.sent = false
	requests := writeRequests(c.Unit, s.table, s.start, values, with)
	if c.Broadcast {
		return c.broadcast(requests)
	}
	if err := c.ruleOutBroadcast(s); err != nil {
		return err
	}
	for i, r := range requests {
		_, err := c.bus.exchange(c, &r)
		e, excepted := errors.AsType[wire.Exception](err)
		c.endWrite(err == nil || excepted)
		switch {
		case err == nil:
			c.dropDeadline()
		case i > 0:
			return fmt.Errorf("%w: only %d of %d addresses are known to be written: %w",
				drivers.ErrOutcomeUnknown, i, s.count, err)
		case !c.sent && c.caller.Err() != nil:
			return c.caller.Err()
		case !c.sent:
			return err
		case errors.Is(err, net.ErrClosed):
			return fmt.Errorf("%w: it was not acknowledged by its deadline, and is not sent again", drivers.ErrOutcomeUnknown)
		case !excepted, e == wire.Acknowledged, e == wire.NoTarget, e == wire.DeviceFailure && len(r.data) > 2:
			return fmt.Errorf("%w: %w", drivers.ErrOutcomeUnknown, err)
		case e == wire.IllegalFunction && r.mirrored():
			return fmt.Errorf("%w function %d: %w; try `write_with: multiple`", drivers.ErrRefused, r.function, err)
		case e == wire.IllegalFunction:
			return fmt.Errorf("%w function %d: %w; try `write_with: single`", drivers.ErrRefused, r.function, err)
		default:
			return fmt.Errorf("%w to write %v: %w", drivers.ErrRefused, s, err)
		}
	}
	return nil
}

// endWrite follows each request that writes. Unless that has arrived, it
// drops a network connection or a stalled port, or the kernel would go on trying to deliver it.
func (c *call) endWrite(arrived bool) {
	if c.endWatch != nil {
		c.endWatch()
		c.endWatch = nil
	}
	if c.sent && !arrived && (!c.URL.Serial() || c.bus.conn != nil && c.bus.conn.Undelivered()) {
		c.bus.drop()
	}
}

// dropDeadline lets the rest of a value of several requests follow the first: half a value is worse than a late one.
func (c *call) dropDeadline() {
	c.ctx = context.Background()
	c.caller = context.Background()
}
