package edge

import (
	"context"

	"tidegate/edge/admin"
	"tidegate/edge/command"
	"tidegate/edge/logring"
	"tidegate/internal/clock"
	"tidegate/internal/message"
	"tidegate/internal/version"
)

// serveCommands adds the methods that are about the gateway and its devices.
func (g *Gateway) serveCommands() {
	s := g.commands
	g.audits.Send = func(a command.Audit) { g.emit([]*message.Message{a.Event()}) }
	s.Audit = g.audits.Add
	s.ServeDevices(g.devices)
	s.Handle("ping", g.ping)
	s.Handle("devices", func(context.Context, *command.Call) (any, error) { return command.Describe(&g.catalog), nil })
	s.Handle("logs", g.recentLogs)
	s.Handle("reload", g.reloadMethod)
	s.Handle("restart", g.restartMethod)
	s.Handle("config.get", g.getConfig)
	s.Handle("config.set", g.setConfig)
	s.Handle("config.rollback", g.rollBackMethod)
	s.Handle("credentials.set", g.setCredentials)
	s.Handle("credentials.request", g.requestCertificate)
	g.mux.Handle("POST /rpc", admin.Commands(s))
}

// uplinkCaller is asked for each command that comes by an uplink.
func (g *Gateway) uplinkCaller(name string) command.Caller {
	if w := g.watch.Load(); w != nil {
		w.commanded.Store(name, true)
	}
	caller := command.Caller{Name: "uplink:" + name, Uplink: name}
	if u := g.config.Load().Uplink(name); u != nil {
		caller.Allow = u.Allow
	}
	return caller
}

func (g *Gateway) ping(context.Context, *command.Call) (any, error) {
	now := clock.Now()
	return struct {
		Name     string `json:"name"`
		Version  string `json:"version"`
		TS       int64  `json:"ts"`
		Unsynced bool   `json:"ts_unsynced,omitempty"`
	}{g.config.Load().Name, version.Version, now.Unix, now.Unsynced}, nil
}

func (g *Gateway) recentLogs(_ context.Context, call *command.Call) (any, error) {
	params := struct {
		Lines    int  `json:"lines"`
		Previous bool `json:"previous"`
	}{Lines: 50}
	if err := call.Decode(&params); err != nil {
		return nil, err
	}
	if params.Lines < 1 || params.Lines > logring.MaxLines {
		return nil, command.Errorf(command.BadRequest, "`lines` must be from 1 to %d", logring.MaxLines)
	}
	if params.Previous {
		run := g.lastRun
		run.Lines = append([]string{}, run.Lines[max(0, len(run.Lines)-params.Lines):]...)
		return run, nil
	}
	return g.logs.Last(params.Lines), nil
}

// restartMethod refuses a restart that would be the first to meet a bad local file.
func (g *Gateway) restartMethod(_ context.Context, call *command.Call) (any, error) {
	if err := g.checkRestart(); err != nil {
		return nil, err
	}
	call.Then = func() { g.askRestart(restart{reason: "a restart was asked for by " + call.Caller.Name}) }
	return struct {
		Restarting bool `json:"restarting"`
	}{true}, nil
}
