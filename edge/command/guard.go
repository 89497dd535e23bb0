package command

import (
	"context"

	"tidegate/drivers"
	"tidegate/internal/message"
)

// Guard enforces permissives. Its refusals wrap drivers.ErrNotPermitted.
type Guard interface {
	// Write calls send if the value may be written. recheck, unless it is nil, is for the write's drivers.Terms.
	Write(ctx context.Context, device string, point *drivers.Point, value message.Value,
		send func(recheck func() error) error) error
	// Check returns the refusal that Write would give at this moment, if any.
	Check(device string, point *drivers.Point, value message.Value) error
	// CheckRaw refuses a write by address that would get round a permissive.
	CheckRaw(device, table string, address uint16, values int) error
}

// unguarded is the Guard of a service that has been given none. It lets no point with a permissive be written.
type unguarded struct{}

func (u unguarded) Write(_ context.Context, device string, point *drivers.Point, value message.Value,
	send func(func() error) error,
) error {
	if err := u.Check(device, point, value); err != nil {
		return err
	}
	return send(nil)
}

func (unguarded) Check(_ string, point *drivers.Point, _ message.Value) error {
	if point.Permissive != nil || point.Releases != nil && point.Releases.Permissive != nil {
		return drivers.ErrNotPermitted
	}
	return nil
}

func (unguarded) CheckRaw(string, string, uint16, int) error { return nil }
