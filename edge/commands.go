package edge

import (
	"slices"

	"tidegate/edge/admin"
	"tidegate/edge/catalog"
	"tidegate/edge/command"
	"tidegate/internal/message"
)

// openCommands readies the command path for writes, which the rules may make as soon as they are open.
func (g *Gateway) openCommands() {
	g.audits.Send = func(a command.Audit) { g.emit([]*message.Message{a.Event()}) }
	g.audits.Store = g.records
	g.audits.Recover()
	g.commands.Audit = g.audits.Add
	g.commands.Unfinished.Store = g.records
	g.commands.Unfinished.Recover(g.audits.Send)
	g.commands.ServeDevices(g.devices)
	g.commands.Reports = g.hasPoint
}

// hasPoint reports whether a device or its rules have given a value of that name.
func (g *Gateway) hasPoint(device, point string) bool {
	d, found := g.catalog.Device(device)
	return found && slices.ContainsFunc(d.Points(), func(p catalog.Point) bool { return p.Name == point })
}

// serveCommands lends the open parts to the methods, and adds those that reload or restart the gateway.
func (g *Gateway) serveCommands() {
	s := g.commands
	parts := &command.Parts{
		Catalog:  &g.catalog,
		Rules:    g.rules,
		Buffer:   g.buffer,
		Records:  g.records,
		Logs:     g.logs,
		LastRun:  g.lastRun,
		Name:     func() string { return g.config.Load().Name },
		Program:  g.program,
		Snapshot: g.snapshot,
		Write:    s.Write,
	}
	s.ServeParts(parts)
	s.Handle("versions", g.versions)
	s.Handle("reload", g.reloadMethod)
	s.Handle("restart", g.restartMethod)
	s.Handle("config.get", g.getConfig)
	s.Handle("config.set", g.setConfig)
	s.Handle("config.check", g.checkConfig)
	s.Handle("config.undo", g.undoConfig)
	s.Handle("config.rollback", g.rollBackMethod)
	s.Handle("credentials.set", g.setCredentials)
	s.Handle("credentials.request", g.requestCertificate)

	streams := admin.Streams{
		Parts:       parts,
		Tails:       &g.tails,
		DeviceNames: func() []string { return g.config.Load().DeviceNames() },
	}
	g.mux.Handle("POST /rpc", admin.Commands(s))
	g.mux.HandleFunc("GET /tail", streams.Tail)
	g.mux.HandleFunc("GET /trace", streams.Trace)
}

// uplinkCaller is asked for each command that comes by an uplink.
func (g *Gateway) uplinkCaller(name string) command.Caller {
	caller := command.Caller{Name: "uplink:" + name, Uplink: name}
	if u := g.config.Load().Uplink(name); u != nil {
		caller.Allow = u.Allow
	}
	return caller
}
