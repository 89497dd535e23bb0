package modbusserver

import (
	"context"

	"tidegate/drivers"
	"tidegate/drivers/modbus"
	"tidegate/drivers/modbus/wire"
	"tidegate/edge/command"
	"tidegate/edge/service"
)

// passThroughUnit sends reads on to a device. A write is turned into writes of the device's points.
type passThroughUnit struct {
	*unitConfig
	env service.Env
}

func (u *passThroughUnit) read(x *exchange, data []byte) ([]byte, error) {
	// Finding out again would cost the bus a timeout for each request. The polls notice when it is back.
	if device, found := u.env.Catalog.Device(u.device); found && device.Status().State == drivers.Offline {
		return nil, refuse(wire.NoTarget, "%s is offline", u.device)
	}
	ctx, cancel := context.WithDeadline(x.ctx, x.deadline)
	defer cancel()
	err := u.env.Commands.AsGuest(u.device, func(device modbus.GuestAccess) error {
		got, err := device.ReadAsGuest(ctx, tableOf(&x.Request), x.Address, x.Count)
		data = append(data, got...)
		return err
	})
	return data, err
}

func (u *passThroughUnit) plan(ctx context.Context, r *wire.Request) (writes []pointWrite, _ error) {
	err := u.env.Commands.AsGuest(u.device, func(device modbus.GuestAccess) error {
		points, err := device.Interpret(ctx, tableOf(r), r.Address, r.Values)
		for _, p := range points {
			params := command.WriteParams{Device: u.device, Point: p.Point, Value: p.Value}
			writes = append(writes, pointWrite{WriteParams: params, checkOnly: p.Covered})
		}
		return err
	})
	return writes, err
}
