package modbusserver

import (
	"context"
	"errors"
	"fmt"
	"time"

	"tidegate/drivers"
	"tidegate/drivers/modbus/wire"
	"tidegate/edge/command"
)

// pointWrite is a part of a request that writes.
type pointWrite struct {
	command.WriteParams
	checkOnly bool // other points of the request write its bits
}

// write checks every point of a request, and only then writes them, one after another.
func (s *server) write(x *exchange, u unit) error {
	// Each attempt is audited, so a refused one counts too.
	if !s.writes.Allow() {
		return refuse(wire.DeviceBusy, "clients write more often than `max_write_rate` allows")
	}
	ctx, cancel := context.WithDeadline(x.ctx, x.deadline)
	defer cancel()
	caller := s.env.Caller
	caller.Name += " " + x.client

	writes, err := s.plan(ctx, x, u)
	if err != nil {
		s.auditRefusal(x, u, caller, err)
		return err
	}
	s.writes.ReserveN(time.Now(), min(len(writes)-1, s.writes.Burst()))
	for _, w := range writes {
		if err := s.env.Commands.Check(ctx, caller, w.WriteParams); err != nil {
			return fmt.Errorf("%s/%s: %w", w.Device, w.Point, err)
		}
	}
	return s.writeEach(ctx, caller, writes)
}

// writeEach begins only within ctx. It then goes on even if the client is cut off, since half a request is worse than a late end.
func (s *server) writeEach(ctx context.Context, caller command.Caller, writes []pointWrite) error {
	rest, cancel := context.WithTimeout(context.WithoutCancel(ctx), command.Deadline)
	defer cancel()
	for i, w := range writes {
		if w.checkOnly {
			continue
		}
		_, err := s.env.Commands.Write(ctx, caller, w.WriteParams)
		if err != nil && i > 0 {
			// Exceptions 2 and 3 would say that nothing was written.
			return refuse(wire.DeviceFailure, "%s/%s failed after the points before it were written: %w", w.Device, w.Point, err)
		}
		if err != nil {
			return fmt.Errorf("%s/%s: %w", w.Device, w.Point, err)
		}
		s.record.written.Add(1)
		ctx = rest
	}
	return nil
}

func (s *server) plan(ctx context.Context, x *exchange, u unit) ([]pointWrite, error) {
	switch {
	case !u.config().writable:
		return nil, refuse(wire.IllegalFunction, "the unit is read-only, since nothing in it has `writable: true`")
	case drivers.Expired(ctx) != nil:
		return nil, command.Errorf(command.Expired, "it waited behind other requests for longer than `timeout`")
	}
	return u.plan(ctx, &x.Request)
}

// auditRefusal records a write that stands for no points.
func (s *server) auditRefusal(x *exchange, u unit, caller command.Caller, why error) {
	code := command.DeviceError
	switch exceptionFor(why) {
	case wire.IllegalFunction, wire.IllegalAddress:
		code = command.NotWritable
	case wire.IllegalValue:
		code = command.InvalidValue
	}
	if _, coded := errors.AsType[*command.Error](why); !coded {
		why = command.Errorf(code, "%v", why)
	}
	audit := command.Audit{Caller: caller.Name, Params: describe(&x.Request)}
	audit.Device = u.config().device
	_ = s.env.Commands.Refuse(audit, why)
}

// exceptionForCommand is the exception for an error of the command path or of a driver.
func exceptionForCommand(err error) wire.Exception {
	switch {
	case errors.Is(err, drivers.ErrNotWritable):
		return wire.IllegalAddress
	case errors.Is(err, drivers.ErrInvalidValue):
		return wire.IllegalValue
	}
	failure, coded := errors.AsType[*command.Error](err)
	if !coded {
		return wire.NoTarget
	}
	switch failure.Code {
	case command.DeviceError, command.OutcomeUnknown, command.Expired:
		return wire.NoTarget
	case command.UnknownDevice:
		return wire.NoPath
	}
	return wire.DeviceFailure
}
