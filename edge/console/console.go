// Package console runs the command line's commands to devices, with or without a running daemon.
package console

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"log/slog"

	"tidegate/drivers"
	"tidegate/edge/admin"
	"tidegate/edge/command"
	"tidegate/edge/config"
	"tidegate/internal/message"
	"tidegate/internal/state"
)

// offlineAudits holds the audits of writes made while no daemon ran, for the next one to send.
const offlineAudits = "offline-audits"

// Console runs a device command for the command line: through the daemon if
// one is running, and otherwise on the device itself, with the same checks.
type Console struct {
	ConfigPath string
	Log        *slog.Logger
	Trace      io.Writer // if set, gets the bytes of a command that does not go through the daemon

	// These are set once no daemon has been found.
	offline *command.Service
	devices *offlineDevices
}

// Call runs devices, read, write, raw.read or raw.write, and decodes its result.
func (c *Console) Call(ctx context.Context, method string, params, result any) error {
	if c.offline == nil {
		err := c.callDaemon(ctx, method, params, result)
		if !errors.Is(err, admin.ErrNotRunning) {
			return err
		}
		c.offline, err = c.serveOffline()
		if err != nil {
			return err
		}
	}
	request, err := command.NewRequest(method, params)
	if err != nil {
		return err
	}
	c.devices.changing = method == "write"
	defer c.devices.closeRecords()
	gate, err := c.devices.gateFor(ctx, params)
	if err != nil {
		return err
	}
	c.offline.Guard = gate
	return c.offline.Do(ctx, command.Local, request).Decode(result)
}

func (c *Console) callDaemon(ctx context.Context, method string, params, result any) error {
	located, err := config.Locate(c.ConfigPath)
	if err != nil {
		return err
	}
	err = admin.Client{StateDir: located.StateDir}.Call(ctx, method, params, result)
	if c.Trace != nil && !errors.Is(err, admin.ErrNotRunning) {
		c.Log.Warn("the running daemon carried this out, so there is no trace; stop it to see the bytes")
		c.Trace = nil
	}
	if e, ok := errors.AsType[*command.Error](err); ok && c.onlyFileHas(e.Code, params) {
		return command.Errorf(e.Code, "%s\nIt is in %s, but the running gateway has another config. Reload it, or stop it to try the file.",
			e.Message, c.ConfigPath)
	}
	return err
}

// onlyFileHas reports whether the config file declares the device or point that the daemon does not know.
func (c *Console) onlyFileHas(code command.Code, params any) bool {
	if code != command.UnknownDevice && code != command.UnknownPoint {
		return false
	}
	var asked struct{ Device, Point string }
	data, err := json.Marshal(params)
	if err != nil || json.Unmarshal(data, &asked) != nil {
		return false
	}
	file, err := config.Load(c.ConfigPath, config.DevicesOnly)
	if err != nil {
		return false
	}
	if code == command.UnknownPoint {
		return file.Point(asked.Device, asked.Point) != nil
	}
	entry, found := file.EntryOf(asked.Device)
	return found && entry.Name == asked.Device
}

func (c *Console) serveOffline() (*command.Service, error) {
	local, err := config.Load(c.ConfigPath, config.DevicesOnly)
	if err != nil {
		return nil, err
	}
	inForce, _ := config.InForce(local)
	service := command.NewService("", c.Log)
	c.devices = &offlineDevices{config: inForce, host: &drivers.Host{Log: c.Log, Home: local.StateDir, Trace: c.Trace}}
	service.ServeDevices(c.devices)
	// A device that names its own points may have any.
	service.Reports = func(device, _ string) bool {
		entry, _ := inForce.EntryOf(device)
		_, more := entry.Spec.Points()
		return more
	}
	service.Handle("devices", func(context.Context, *command.Call) (any, error) {
		described := make([]command.Device, len(inForce.Devices))
		for i, d := range inForce.Devices {
			described[i] = command.DescribeEntry(new(d.Entry()))
		}
		return described, nil
	})
	service.Audit = func(a command.Audit) {
		var audits []command.Audit
		dir := state.Dir(local.StateDir)
		_ = dir.Load(offlineAudits, &audits)
		if err := dir.Save(offlineAudits, append(audits, a)); err != nil {
			c.Log.Warn("the audit event could not be stored", "error", err)
		}
	}
	return service, nil
}

// TakeAudits returns the audits of the writes that were made while no daemon ran, and forgets them.
func TakeAudits(dir state.Dir, log *slog.Logger) (events []*message.Message) {
	var audits []command.Audit
	if err := errors.Join(dir.Load(offlineAudits, &audits), dir.Remove(offlineAudits)); err != nil {
		log.Error("cannot take over the audits of writes made while stopped", "error", err)
	}
	for _, a := range audits {
		events = append(events, a.Event())
	}
	return events
}
