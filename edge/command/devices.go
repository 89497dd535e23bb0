package command

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"tidegate/drivers"
	"tidegate/internal/conf"
	"tidegate/internal/message"
)

const rulePrefix = "rule:"

// Devices lends out devices.
type Devices interface {
	// Use calls use with the named device, which stays open meanwhile.
	Use(name string, use func(drivers.Device, []drivers.Point) error) error
}

// ServeDevices adds the methods that reach devices: read, write, raw.read and raw.write.
func (s *Service) ServeDevices(devices Devices) {
	d := deviceMethods{devices}
	s.Methods["read"] = Method{Run: d.read}
	s.Methods["write"] = Method{Run: d.write, Changes: true}
	s.Methods["raw.read"] = Method{Run: d.readRaw, Needs: Raw}
	s.Methods["raw.write"] = Method{Run: d.writeRaw, Needs: Raw, Changes: true}
}

// WriteForRule is the write method, on behalf of a rule node. Its error is an *Error.
func (s *Service) WriteForRule(ctx context.Context, node, device, point string, value message.Value) error {
	params, _ := json.Marshal(WriteParams{device, point, value})
	if response := s.Do(ctx, Caller{Name: rulePrefix + node}, Request{Method: "write", Params: params}); response.Error != nil {
		return response.Error
	}
	return nil
}

type deviceMethods struct{ Devices }

func (d deviceMethods) read(ctx context.Context, call *Call) (any, error) {
	p := ReadParams{Device: call.Device}
	if err := call.Decode(&p); err != nil {
		return nil, err
	}
	var m *message.Message
	err := d.Use(p.Device, func(device drivers.Device, _ []drivers.Point) (err error) {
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

func (d deviceMethods) write(ctx context.Context, call *Call) (any, error) {
	p := &Written{WriteParams: WriteParams{Device: call.Device}}
	if err := call.Decode(&p.WriteParams); err != nil {
		return nil, err
	}
	return p, d.Use(p.Device, func(device drivers.Device, points []drivers.Point) (err error) {
		i := slices.IndexFunc(points, func(point drivers.Point) bool { return point.Name == p.Point })
		if i < 0 {
			return unknownPoint(p.Point, drivers.Schema(points).Names)
		}
		if err := points[i].Admit(p.Value); err != nil {
			return deviceError(err)
		}
		if call.Caller.Name == Local.Name && becomesText(&points[i], p.Value) {
			return Errorf(InvalidValue, `point %q takes text, and a number may not be sent as it was typed; quote it twice, as in '"007"'`, p.Point)
		}
		if asker, ok := device.(drivers.Asker); ok {
			p.Answer, err = asker.Ask(ctx, p.Point, p.Value)
		} else {
			err = device.Write(ctx, p.Point, p.Value)
		}
		return writeError(ctx, err)
	})
}

// becomesText reports whether a point would take a number as its digits, so that 007 would arrive as 7.
func becomesText(p *drivers.Point, v message.Value) bool {
	read, err := p.Try(v)
	return err == nil && v.IsNumber() && read.Kind() == message.Text && read.Text() == v.String() && p.Names == nil
}

// writeError tells a write that lapsed before it was sent from one that could not be sent.
func writeError(ctx context.Context, err error) error {
	err = deviceError(err)
	if e, ok := errors.AsType[*Error](err); ok && e.Code == DeviceError && errors.Is(ctx.Err(), context.DeadlineExceeded) {
		return Errorf(Expired, "the deadline passed before the write could be sent: %s", e.Message)
	}
	return err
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

func (d deviceMethods) raw(call *Call, use func(drivers.RawAccess, *RawParams) error) (any, error) {
	p := &RawParams{Device: call.Device}
	if err := call.Decode(p); err != nil {
		return nil, err
	}
	if p.Address == nil || !slices.Contains([]string{"holding", "input", "coil", "discrete"}, p.Table) {
		return nil, Errorf(BadRequest, "params need an `address`, and a `table` of holding, input, coil or discrete")
	}
	return p, d.Use(p.Device, func(device drivers.Device, _ []drivers.Point) error {
		raw, ok := device.(drivers.RawAccess)
		if !ok {
			return Errorf(BadRequest, "device `%s` has no registers", p.Device)
		}
		return deviceError(use(raw, p))
	})
}

func (d deviceMethods) readRaw(ctx context.Context, call *Call) (any, error) {
	return d.raw(call, func(raw drivers.RawAccess, p *RawParams) error {
		values, err := raw.ReadRaw(ctx, p.Table, *p.Address, max(p.Count, 1))
		p.Values = make([]*uint16, len(values))
		for i := range values {
			p.Values[i] = &values[i]
		}
		return err
	})
}

func (d deviceMethods) writeRaw(ctx context.Context, call *Call) (any, error) {
	return d.raw(call, func(raw drivers.RawAccess, p *RawParams) error {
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
