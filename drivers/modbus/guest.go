package modbus

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"tidegate/drivers"
	"tidegate/drivers/modbus/wire"
	"tidegate/internal/link"
	"tidegate/internal/message"
)

// GuestAccess is a Modbus drivers.Device as another master reaches it through the gateway. It cannot write.
type GuestAccess interface {
	// ReadAsGuest sends one read, and returns its data. An exception is returned as a wire.Exception.
	ReadAsGuest(ctx context.Context, table Table, address, count int) ([]byte, error)
	// Interpret returns the writes to points that would give addresses these contents. Its error wraps
	// drivers.ErrNotWritable if they would change any bit that no writable point has, or only a part of a value.
	Interpret(ctx context.Context, table Table, address int, contents []uint16) ([]PointWrite, error)
}

var _ GuestAccess = (*device)(nil)

// PointWrite is a value for a point.
type PointWrite struct {
	Point string
	Value message.Value
	// Covered says that earlier writes set all of this point's bits, so that it is to be checked and not sent.
	Covered bool
}

// guests lets other masters onto a bus one at a time, and for at most half of its time.
type guests struct {
	once sync.Once
	// next holds the time from which the next guest may come, while no guest has taken it.
	next chan time.Time
}

// asGuest is command for another master. After it, guests stay away for as long as it had the bus.
func (d *device) asGuest(ctx context.Context, use func(*call) error) error {
	g := &d.bus.guests
	g.once.Do(func() {
		g.next = make(chan time.Time, 1)
		g.next <- time.Time{}
	})
	var next time.Time
	select {
	case next = <-g.next:
	case <-ctx.Done():
		return ctx.Err()
	}
	defer func() { g.next <- next }()
	if wait := time.Until(next); wait > 0 && !link.Sleep(ctx, wait) {
		return ctx.Err()
	}
	return d.command(ctx, func(c *call) error {
		began := time.Now()
		c.retries = 0 // a master makes its own
		err := use(c)
		next = time.Now().Add(time.Since(began))
		return err
	})
}

// ReadAsGuest implements GuestAccess.
func (d *device) ReadAsGuest(ctx context.Context, table Table, address, count int) (data []byte, _ error) {
	s := span{table: table, start: address, count: count}
	err := d.asGuest(ctx, func(c *call) error {
		reply, err := c.read(s)
		data = slices.Clone(reply)
		return err
	})
	return data, err
}

// Interpret implements GuestAccess.
func (d *device) Interpret(ctx context.Context, table Table, address int, contents []uint16) ([]PointWrite, error) {
	whole := span{table: table, start: address, count: len(contents)}
	owned := make([]uint16, len(contents)) // the bits of the points so far
	var writes []PointWrite
	for i := range d.fields {
		f := &d.fields[i]
		if f.table != table || !d.points[i].Writable || f.distance(whole) >= 0 {
			continue
		}
		if !whole.covers(f.span) {
			return nil, fmt.Errorf("%w: it has only a part of `%s`, at %v", drivers.ErrNotWritable, d.points[i].Name, f.span)
		}
		value, err := d.writtenValue(ctx, f, contents[f.start-address:f.end()-address])
		if err != nil {
			return nil, err
		}
		write := PointWrite{Point: d.points[i].Name, Value: value, Covered: true}
		for j, bits := range (Slot{f}).Mask() {
			at := f.start - address + j
			write.Covered = write.Covered && bits&^owned[at] == 0
			owned[at] |= bits
		}
		writes = append(writes, write)
	}
	if i := slices.Index(owned, 0); i >= 0 {
		at := span{table: table, start: address + i, count: 1}
		return nil, fmt.Errorf("%w: %v is no point that is declared `writable: true`", drivers.ErrNotWritable, at)
	}
	return writes, d.checkOtherBits(ctx, whole, contents, owned)
}

// writtenValue reads f's scale from the device, if it has one there.
func (d *device) writtenValue(ctx context.Context, f *field, contents []uint16) (message.Value, error) {
	var factor message.Value
	if f.source != nil {
		err := d.asGuest(ctx, func(c *call) error {
			data, err := c.readFirst(f.source.span)
			if err == nil {
				factor = f.factor(f.scaleIn(f.source.span, data))
			}
			return err
		})
		if err != nil {
			return message.Value{}, err
		}
	}
	return f.written(contents, factor)
}

// checkOtherBits makes sure that the bits of registers that no writable point owns are to stay as they are.
func (d *device) checkOtherBits(ctx context.Context, s span, contents, owned []uint16) error {
	shared := func(bits uint16) bool { return bits != 0xFFFF }
	if s.table.Bits() || !slices.ContainsFunc(owned, shared) {
		return nil
	}
	return d.asGuest(ctx, func(c *call) error {
		data, err := c.readFirst(s)
		if err != nil {
			return err
		}
		for i, current := range wire.Words(data) {
			if changed := (current ^ contents[i]) &^ owned[i]; changed != 0 {
				return fmt.Errorf("%w: bits 0x%04X of %v %d belong to no point that is declared `writable: true`",
					drivers.ErrNotWritable, changed, s.table, s.start+i)
			}
		}
		return nil
	})
}
