package command

import (
	"context"
	"fmt"
	"slices"

	"tidegate/drivers"
	"tidegate/drivers/modbus"
)

// RawParams are the parameters and the result of raw.read and raw.write.
type RawParams struct {
	Device  string  `json:"device"`
	Table   string  `json:"table"`
	Address *uint16 `json:"address"`
	Count   uint16  `json:"count,omitempty"`
	// Values are pointers so that a null is refused, not written as 0.
	Values []*uint16 `json:"values,omitempty"`
}

func (s *Service) raw(call *Call, use func(modbus.RawAccess, *RawParams) error) (any, error) {
	p := &RawParams{Device: call.Device}
	if err := call.Decode(p); err != nil {
		return nil, err
	}
	if p.Address == nil || !slices.Contains([]string{"holding", "input", "coil", "discrete"}, p.Table) {
		return nil, Errorf(BadRequest, "params need an `address`, and a `table` of holding, input, coil or discrete")
	}
	return p, s.devices.Use(p.Device, func(device drivers.Device, _ []drivers.Point) error {
		raw, ok := device.(modbus.RawAccess)
		if !ok {
			return Errorf(BadRequest, "device `%s` has no registers", p.Device)
		}
		return deviceError(use(raw, p))
	})
}

func (s *Service) readRaw(ctx context.Context, call *Call) (any, error) {
	return s.raw(call, func(raw modbus.RawAccess, p *RawParams) error {
		values, err := raw.ReadRaw(ctx, p.Table, *p.Address, max(p.Count, 1))
		p.Values = make([]*uint16, len(values))
		for i := range values {
			p.Values[i] = &values[i]
		}
		return err
	})
}

func (s *Service) writeRaw(ctx context.Context, call *Call) (any, error) {
	return s.raw(call, func(raw modbus.RawAccess, p *RawParams) error {
		if len(p.Values) == 0 || slices.Contains(p.Values, nil) {
			return fmt.Errorf("%w: `values` must be a list of numbers", drivers.ErrInvalidValue)
		}
		if err := s.Guard.CheckRaw(p.Device, p.Table, *p.Address, len(p.Values)); err != nil {
			return err
		}
		values := make([]uint16, len(p.Values))
		for i, v := range p.Values {
			values[i] = *v
		}
		return raw.WriteRaw(ctx, p.Table, *p.Address, values)
	})
}

// AsGuest lends a Modbus device to another master's request. That gives no way to write.
func (s *Service) AsGuest(name string, use func(modbus.GuestAccess) error) error {
	return s.devices.Use(name, func(device drivers.Device, _ []drivers.Point) error {
		guest, ok := device.(modbus.GuestAccess)
		if !ok {
			return Errorf(UnknownDevice, "device `%s` has no registers", name)
		}
		return use(guest)
	})
}
