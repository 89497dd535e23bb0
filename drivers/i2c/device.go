package i2c

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"slices"

	"golang.org/x/sys/unix"
	"periph.io/x/conn/v3/i2c"
	"periph.io/x/host/v3/sysfs"

	"tidegate/drivers"
	"tidegate/internal/hint"
	"tidegate/internal/link"
	"tidegate/internal/message"
)

type opener func(number int) (i2c.BusCloser, error)

// openBus opens the one device file. periph's host.Init, which probes every bus and pin, is never called.
func openBus(number int) (i2c.BusCloser, error) {
	path := busPath(number)
	err := unix.Access(path, unix.R_OK|unix.W_OK)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return nil, hint.With(fmt.Errorf("there is no %s", path),
			"turn I2C on (dtparam=i2c_arm=on on a Raspberry Pi) and load the i2c-dev module")
	case errors.Is(err, fs.ErrPermission):
		return nil, hint.With(fmt.Errorf("%s: permission denied", path),
			"the user must be in the group that owns it, usually i2c")
	}
	bus, err := sysfs.NewI2C(number)
	if err != nil {
		return nil, err
	}
	return bus, nil
}

// chip is an address on a bus. The kernel orders single transfers; turn keeps a sequence of them together.
type chip struct {
	turn drivers.Turn
	bus  i2c.BusCloser // nil until opened, and after a failure
}

type chipKey struct {
	bus     int
	address uint16
}

func (c *chip) Close() {
	if c.bus != nil {
		_ = c.bus.Close()
		c.bus = nil
	}
}

type device struct {
	*spec
	feed     *drivers.Feed
	trace    io.Writer
	chip     *chip
	release  func()
	prepared i2c.BusCloser // the opening of the bus on which its setup was sent
}

func (s *spec) Open(host *drivers.Host, feed *drivers.Feed) drivers.Device {
	c, release := drivers.Share(host, chipKey{bus: s.Bus, address: s.Address}, func() *chip {
		return &chip{turn: drivers.NewTurn()}
	})
	return &device{spec: s, feed: feed, trace: host.Trace, chip: c, release: release}
}

func (d *device) Run(ctx context.Context) { d.feed.Poll(ctx, d.poll, d.Read) }

func (d *device) Close() { d.release() }

// use runs f with the bus open and the chip set up.
func (d *device) use(ctx context.Context, f func() error) (err error) {
	if err := d.chip.turn.Take(ctx); err != nil {
		return err
	}
	defer d.chip.turn.Release()
	if d.chip.bus == nil {
		d.chip.bus, err = d.open(d.Bus)
		if err != nil {
			return drivers.LinkFault(err)
		}
	}
	if d.prepared != d.chip.bus {
		err = d.perform(ctx, d.Setup)
	}
	if err == nil {
		d.prepared = d.chip.bus
		err = f()
	}
	// A chip that has been away may have lost its setup, and a USB adapter its number.
	if _, failed := errors.AsType[busError](err); failed {
		d.prepared = nil
		d.chip.Close()
	}
	return err
}

// busError is a transfer that failed.
type busError struct{ error }

func (e busError) Unwrap() error { return e.error }

// tx is one transfer: it sends write, and then fills read.
func (d *device) tx(write, read []byte) error {
	err := d.chip.bus.Tx(d.Address, write, read)
	if d.trace != nil {
		drivers.Tracef(d.trace, "0x%02X > % X < % X %v", d.Address, write, read, cmp.Or[any](err, ""))
	}
	if err == nil {
		return nil
	}
	// periph keeps only the text of the kernel's error, so one piece of advice serves for all.
	return busError{hint.With(fmt.Errorf("the transfer to 0x%02X on bus %d failed: %w", d.Address, d.Bus, err),
		"check the wiring and the address, and that the adapter is not for SMBus only")}
}

func (d *device) perform(ctx context.Context, steps []step) error {
	for _, s := range steps {
		if err := drivers.Expired(ctx); err != nil {
			return err
		}
		if err := d.tx(s.Write, nil); err != nil {
			return err
		}
		if s.Wait > 0 && !link.Sleep(ctx, s.Wait) {
			return ctx.Err()
		}
	}
	return nil
}

func (d *device) Read(ctx context.Context) (*message.Message, error) {
	values := make([]message.Value, len(d.points))
	err := d.use(ctx, func() error {
		if err := d.perform(ctx, d.Trigger); err != nil {
			return err
		}
		for _, t := range d.transfers {
			data := make([]byte, t.length)
			if err := d.tx(t.register, data); err != nil {
				return err
			}
			for _, slot := range t.slots {
				values[slot] = d.decode(slot, data)
			}
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	return d.feed.Message(d.schema, values), nil
}

var badChecksum = message.BadValue("bad checksum")

func (f *field) intact(data []byte) bool {
	return f.sum.Size == 0 || bytes.HasSuffix(data[:f.end()], f.sum.Append(nil, data[f.at:f.at+f.codec.Size()]))
}

func (d *device) decode(slot int, data []byte) message.Value {
	f := &d.fields[slot]
	if !f.intact(data) {
		d.feed.Reject(fmt.Errorf("%s was read with a bad checksum", d.points[slot].Name))
		return badChecksum
	}
	return f.codec.Decode(data[f.at:])
}

// Write reads a register first if it changes only some of its bits.
func (d *device) Write(ctx context.Context, point string, value message.Value) error {
	slot, _ := d.schema.Slot(point)
	f := &d.fields[slot]
	data := make([]byte, f.end())
	if err := f.codec.Encode(data, value); err != nil {
		return drivers.InvalidValue(err)
	}
	return d.use(ctx, func() error {
		if f.codec.Partial() {
			if err := d.tx(f.register, data); err != nil {
				return err
			}
			if !f.intact(data) {
				return errors.New("the register's other bits were read with a bad checksum")
			}
			_ = f.codec.Encode(data, value)
		}
		data = data[:f.codec.Size()]
		if f.sum.Size > 0 {
			data = f.sum.Append(data, data)
		}
		if err := drivers.Expired(ctx); err != nil {
			return err
		}
		// The kernel does not say at which byte a transfer failed.
		if err := d.tx(slices.Concat(f.register, data), nil); err != nil {
			return fmt.Errorf("%w: %w", drivers.ErrOutcomeUnknown, err)
		}
		return nil
	})
}
