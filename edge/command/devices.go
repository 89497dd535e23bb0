package command

import (
	"context"
	"errors"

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
	return &message.Message{
		Schema: message.NewSchema(m.Schema.Type, p.Point),
		Device: m.Device,
		Values: m.Values[slot : slot+1],
		Stamp:  m.Stamp,
	}, nil
}

// NoSuchDevice is the error for a name that is none of the known ones.
func NoSuchDevice(name string, known []string) error {
	return Errorf(UnknownDevice, "unknown device `%.200s`%s", name, conf.Suggest(name, known))
}

func unknownPoint(name string, known []string) error {
	return Errorf(UnknownPoint, "unknown point `%.200s`%s", name, conf.Suggest(name, known))
}

// causes pairs the codes with the driver errors that they stand for.
var causes = []struct {
	code Code
	err  error
}{
	{OutcomeUnknown, drivers.ErrOutcomeUnknown},
	{NotWritable, drivers.ErrNotWritable},
	{NotPermitted, drivers.ErrNotPermitted},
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

// ReadParams are the parameters of `read`. Its result is a telemetry record.
type ReadParams struct {
	Device string `json:"device"`
	Point  string `json:"point,omitempty"` // if set, the record has only this one
}
