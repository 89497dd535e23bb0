package command

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"tidegate/drivers"
	"tidegate/internal/conf"
	"tidegate/internal/message"
)

// Devices lends out devices.
type Devices interface {
	// Use calls use with the named device, which stays open meanwhile.
	Use(name string, use func(drivers.Device, []drivers.Point) error) error
}

// ServeDevices adds the methods that reach devices: read, write, raw.read and raw.write.
func (s *Service) ServeDevices(devices Devices) {
	s.devices = devices
	s.Handle("read", s.read)
	s.Handle("write", s.write)
	s.Handle("raw.read", s.readRaw)
	s.Handle("raw.write", s.writeRaw)
}

func (s *Service) read(ctx context.Context, call *Call) (any, error) {
	p := ReadParams{Device: call.Device}
	if err := call.Decode(&p); err != nil {
		return nil, err
	}
	var m *message.Message
	err := s.devices.Use(p.Device, func(device drivers.Device, _ []drivers.Point) (err error) {
		m, err = device.Read(ctx)
		return deviceError(err)
	})
	if err != nil || p.Point == "" {
		return m, err
	}
	slot, ok := m.Schema.Slot(p.Point)
	if !ok {
		return nil, unknownPoint(p.Point, m.Schema.Names)
	}
	return &message.Message{Schema: message.NewSchema(m.Schema.Type, p.Point), Device: m.Device, Values: m.Values[slot : slot+1], Stamp: m.Stamp}, nil
}

func unknownPoint(name string, known []string) error {
	return Errorf(UnknownPoint, "unknown point `%.200s`%s", name, conf.Suggest(name, known))
}

// RawParams are the parameters and the result of raw.read and raw.write.
type RawParams struct {
	Device  string  `json:"device"`
	Table   string  `json:"table"`
	Address *uint16 `json:"address"`
	Count   uint16  `json:"count,omitempty"`
	// Values are pointers so that a null is refused, not written as 0.
	Values []*uint16 `json:"values,omitempty"`
}

func (s *Service) raw(call *Call, use func(drivers.RawAccess, *RawParams) error) (any, error) {
	p := &RawParams{Device: call.Device}
	if err := call.Decode(p); err != nil {
		return nil, err
	}
	if p.Address == nil || !slices.Contains([]string{"holding", "input", "coil", "discrete"}, p.Table) {
		return nil, Errorf(BadRequest, "params need an `address`, and a `table` of holding, input, coil or discrete")
	}
	return p, s.devices.Use(p.Device, func(device drivers.Device, _ []drivers.Point) error {
		raw, ok := device.(drivers.RawAccess)
		if !ok {
			return Errorf(BadRequest, "device `%s` has no registers", p.Device)
		}
		return deviceError(use(raw, p))
	})
}

func (s *Service) readRaw(ctx context.Context, call *Call) (any, error) {
	return s.raw(call, func(raw drivers.RawAccess, p *RawParams) error {
		values, err := raw.ReadRaw(ctx, p.Table, *p.Address, max(p.Count, 1))
		p.Values = make([]*uint16, len(values))
		for i := range values {
			p.Values[i] = &values[i]
		}
		return err
	})
}

func (s *Service) writeRaw(ctx context.Context, call *Call) (any, error) {
	return s.raw(call, func(raw drivers.RawAccess, p *RawParams) error {
		if len(p.Values) == 0 || slices.Contains(p.Values, nil) {
			return fmt.Errorf("%w: `values` must be a list of numbers", drivers.ErrInvalidValue)
		}
		values := make([]uint16, len(p.Values))
		for i, v := range p.Values {
			values[i] = *v
		}
		return raw.WriteRaw(ctx, p.Table, *p.Address, values)
	})
}

// causes pairs the codes with the driver errors that they stand for.
var causes = []struct {
	code Code
	err  error
}{
	{OutcomeUnknown, drivers.ErrOutcomeUnknown},
	{NotWritable, drivers.ErrNotWritable},
	{InvalidValue, drivers.ErrInvalidValue},
	{DeviceRefused, drivers.ErrRefused},
}

func deviceError(err error) error {
	if err == nil {
		return nil
	}
	for _, c := range causes {
		if errors.Is(err, c.err) {
			return &Error{c.code, err.Error()}
		}
	}
	return &Error{DeviceError, err.Error()}
}

// Is lets errors.Is match an Error with the driver error behind its code.
func (e *Error) Is(target error) bool {
	for _, c := range causes {
		if c.code == e.Code {
			return errors.Is(c.err, target)
		}
	}
	return false
}
