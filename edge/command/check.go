package command

import (
	"context"

	"tidegate/drivers"
	"tidegate/internal/clock"
)

// Check returns the error that Write would give before anything is sent, and audits such a refusal.
// It is for a source that has several writes to make, and wants none made if one is refused.
func (s *Service) Check(_ context.Context, caller Caller, p WriteParams) error {
	p.Value = asSent(p.Value)
	err := s.devices.Use(p.Device, func(_ drivers.Device, points []drivers.Point) error {
		point, err := s.checkWrite(caller, points, p)
		if err != nil {
			return err
		}
		if _, err := point.Try(p.Value); err != nil {
			return Errorf(InvalidValue, "%v", err)
		}
		return deviceError(s.Guard.Check(p.Device, point, p.Value))
	})
	if err == nil {
		return nil
	}
	return s.Refuse(Audit{Caller: caller.Name, WriteParams: p}, err)
}

// Refuse audits a write that was not tried because of an error, and returns that as an *Error.
func (s *Service) Refuse(write Audit, why error) error {
	write.Stamp = clock.Now()
	write.Method = "write"
	write.Error = publicError(why)
	s.Audit(write)
	return write.Error
}
