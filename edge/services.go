package edge

import (
	"time"

	"tidegate/edge/command"
	"tidegate/edge/config"
	"tidegate/edge/service"
	"tidegate/internal/message"
)

// changeServices stops the services that c changes or leaves out, and returns the function that starts its new ones.
func (g *Gateway) changeServices(c *config.Config) (start func()) {
	return g.services.Change(c.Services, g.serviceEnv)
}

func (g *Gateway) serviceEnv(key string) service.Env {
	return service.Env{
		Log:       g.log.With("service", key),
		State:     g.state.Sub("services").Sub(key),
		Records:   g.records,
		Catalog:   &g.catalog,
		Commands:  g.commands,
		Caller:    command.Caller{Name: "service:" + key},
		Snapshot:  g.snapshot,
		Stuck:     func() error { return g.Stuck(stuckLimit) },
		Buffer:    g.buffer.Stats,
		Software:  &g.software,
		Emit:      g.emit,
		EmitAgain: g.selector.AppendAgain,
		Delivered: g.delivered,
		Zone:      func() *time.Location { return g.config.Load().Zone },
		OnTrial:   func() bool { return g.configOrigin() == originTrial },
		History:   g.services.History,
	}
}

func (g *Gateway) delivered(uplink string, m *message.Message) (delivered, exists bool) {
	cursor := g.buffer.Cursor(uplink)
	if cursor == nil {
		return false, false
	}
	acked, newest := cursor.Place(m.Lane)
	return acked >= min(m.Seq, newest), true
}
