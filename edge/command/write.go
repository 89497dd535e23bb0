package command

import (
	"context"
	"errors"
	"slices"

	"tidegate/drivers"
	"tidegate/internal/clock"
	"tidegate/internal/message"
)

// WriteParams are the parameters of `write`.
type WriteParams struct {
	Device string        `json:"device"`
	Point  string        `json:"point"`
	Value  message.Value `json:"value"`
}

// Written is the result of `write`.
type Written struct {
	WriteParams
	Answer message.Value `json:"answer,omitzero"` // the device's own, if the point has one

	held bool // the point is a variable
}

// Write is the write method for a source inside the gateway, with the same deadline, checks and audit.
// It waits for the device. Its error is an *Error.
func (s *Service) Write(ctx context.Context, caller Caller, p WriteParams) (Written, error) {
	ctx, cancel := context.WithTimeout(ctx, Deadline)
	defer cancel()
	p.Value = asSent(p.Value)
	audit := Audit{Stamp: clock.Now(), Caller: caller.Name, Method: "write", WriteParams: p, internal: true}
	end := s.Unfinished.begin(audit)
	defer end()
	var written Written
	var err error = errStopping
	// Rules stop later than the service does, and may write until then.
	if s.closing.Err() == nil || caller.isRule() {
		written, err = s.writePoint(ctx, caller, p)
	}
	audit.Stamp = clock.Now()
	if err == nil {
		audit.ofFigure = caller.isRule() && written.held && p.Value.IsNumber()
		s.Audit(audit)
		return written, nil
	}
	audit.Error = publicError(err)
	s.Audit(audit)
	return Written{}, audit.Error
}

// asSent gives a computed value the form that it has when a person or a server sends it, so that drivers
// treat all sources alike: a float stands for its shortest decimal, and a bad value is no value.
func asSent(v message.Value) message.Value {
	if !v.Good() {
		return message.Value{}
	}
	if v.Kind() == message.Float32 || v.Kind() == message.Float64 {
		if decimal, err := message.ParseNumber(v.String()); err == nil {
			return decimal
		}
	}
	return v
}

func (s *Service) write(ctx context.Context, call *Call) (any, error) {
	p := WriteParams{Device: call.Device}
	if err := call.Decode(&p); err != nil {
		return nil, err
	}
	return s.writePoint(ctx, call.Caller, p)
}

// writePoint is the only caller of a driver's Write, whatever the source.
func (s *Service) writePoint(ctx context.Context, caller Caller, p WriteParams) (Written, error) {
	written := Written{WriteParams: p}
	err := s.devices.Use(p.Device, func(device drivers.Device, points []drivers.Point) error {
		point, err := s.checkWrite(caller, points, p)
		if err != nil {
			return err
		}
		written.held = point.Held
		err = s.Guard.Write(ctx, p.Device, point, p.Value, func(recheck func() error) (err error) {
			ctx := drivers.WithTerms(ctx, drivers.Terms{ByRule: caller.isRule(), Check: recheck})
			if asker, ok := device.(drivers.Asker); ok {
				written.Answer, err = asker.Ask(ctx, p.Point, p.Value)
				return err
			}
			return device.Write(ctx, p.Point, p.Value)
		})
		return writeError(ctx, err)
	})
	return written, err
}

// checkWrite returns the point to write, if the config lets it take the value. Its permissive is for the Guard.
func (s *Service) checkWrite(caller Caller, points []drivers.Point, p WriteParams) (*drivers.Point, error) {
	i := slices.IndexFunc(points, func(point drivers.Point) bool { return point.Name == p.Point })
	if i < 0 && s.Reports != nil && s.Reports(p.Device, p.Point) {
		return nil, Errorf(NotWritable, "not writable: point %.200q is not declared under `points` with `writable: true`", p.Point)
	}
	if i < 0 {
		return nil, unknownPoint(p.Point, drivers.Schema(points).Names)
	}
	point := &points[i]
	if err := point.Admit(p.Value); err != nil {
		return nil, deviceError(err)
	}
	if caller.Name == Local.Name && becomesText(point, p.Value) {
		return nil, Errorf(InvalidValue,
			`point %q takes text, and a number may not be sent as it was typed; quote it twice, as in '"007"'`, p.Point)
	}
	return point, nil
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
