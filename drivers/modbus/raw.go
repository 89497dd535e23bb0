package modbus

import (
	"context"
	"fmt"
	"io"
	"slices"

	"tidegate/drivers"
	"tidegate/drivers/modbus/wire"
)

// RawAccess is a Modbus drivers.Device, whose registers can be reached by address, bypassing its points.
type RawAccess interface {
	// ReadRaw and WriteRaw take a table of holding, input, coil or discrete. Bits are 0 or 1.
	ReadRaw(ctx context.Context, table string, address, count uint16) ([]uint16, error)
	WriteRaw(ctx context.Context, table string, address uint16, values []uint16) error
}

var _ RawAccess = (*device)(nil)

// Client reads from a unit that no config declares.
type Client struct{ device device }

// Open returns a client, which connects when it is first used. It writes the bytes to trace if that is set.
func (l Link) Open(trace io.Writer) *Client {
	s := &spec{settings: settings{Link: l}, profile: &profile{}}
	return &Client{device: device{spec: s, bus: &bus{trace: trace, dial: dial}}}
}

// Read is RawAccess's ReadRaw.
func (c *Client) Read(ctx context.Context, table Table, address, count uint16) ([]uint16, error) {
	return c.device.ReadRaw(ctx, table.String(), address, count)
}

// Close ends the connection.
func (c *Client) Close() { c.device.bus.Close() }

// rawTable is the named table with the size that its registers have at an address:
// that of a point which is declared there, or else the device's.
func (s *spec) rawTable(name string, address uint16) (Table, error) {
	t, err := ParseTable(name)
	if err != nil {
		return 0, fmt.Errorf("%w: %w", drivers.ErrInvalidValue, err)
	}
	for i := range s.fields {
		if f := &s.fields[i]; f.table.plain() == t && f.covers(span{table: f.table, start: int(address), count: 1}) {
			return f.table, nil
		}
	}
	return t.withWidth(s.RegisterBytes), nil
}

func rawSpan(t Table, address uint16, count, maxRegisters, maxBits int) (span, error) {
	s := span{table: t, start: int(address), count: count}
	most := maxRegisters * usualRegister / t.width()
	if t.Bits() {
		most = maxBits
	}
	switch {
	case count < 1 || count > most:
		return s, fmt.Errorf("%w: one request carries 1 to %d values, not %d", drivers.ErrInvalidValue, most, count)
	case s.end() > 1<<16:
		return s, fmt.Errorf("%w: %v runs past the last address, 65535", drivers.ErrInvalidValue, s)
	}
	return s, nil
}

// ReadRaw implements RawAccess. A register of four bytes gives two values.
func (d *device) ReadRaw(ctx context.Context, table string, address, count uint16) (values []uint16, _ error) {
	t, err := d.rawTable(table, address)
	if err != nil {
		return nil, err
	}
	s, err := rawSpan(t, address, int(count), wire.MaxReadRegisters, wire.MaxReadBits)
	if err != nil {
		return nil, err
	}
	err = d.command(ctx, func(c *call) error {
		data, err := c.read(s)
		if _, refused := refusal(err); refused {
			return readError(err, s)
		} else if err != nil {
			return err
		}
		if !s.table.Bits() {
			values = wire.Words(data)
			return nil
		}
		values = wire.Bits(data, s.count)
		return nil
	})
	return values, err
}

// WriteRaw implements RawAccess.
func (d *device) WriteRaw(ctx context.Context, table string, address uint16, values []uint16) error {
	if err := d.refuseBroadcast(); err != nil {
		return err
	}
	t, err := d.rawTable(table, address)
	if err != nil {
		return err
	}
	perAddress := t.width() / usualRegister
	if len(values)%perAddress != 0 {
		return fmt.Errorf("%w: each of these registers has four bytes, and takes two values", drivers.ErrInvalidValue)
	}
	s, err := rawSpan(t, address, len(values)/perAddress, wire.MaxWriteRegisters, wire.MaxWriteBits)
	switch {
	case err != nil:
		return err
	case !s.table.Writable():
		return fmt.Errorf("%w: only holding registers and coils can be written", drivers.ErrNotWritable)
	case s.table == Coil && slices.Max(values) > 1:
		return fmt.Errorf("%w: a coil takes 0 or 1", drivers.ErrInvalidValue)
	}
	return d.command(ctx, func(c *call) error {
		err := c.write(s, values, d.WriteWith)
		if c.sent {
			d.supersede(s, nil)
		}
		return err
	})
}
