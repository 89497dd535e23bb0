package edge

import (
	"tidegate/edge/command"
	"tidegate/edge/config"
	"tidegate/edge/service"
)

// changeServices stops the services that c changes or leaves out, and returns the function that starts its new ones.
func (g *Gateway) changeServices(c *config.Config) (start func()) {
	return g.services.Change(c.Services, g.serviceEnv)
}

func (g *Gateway) serviceEnv(key string) service.Env {
	return service.Env{
		Log:       g.log.With("service", key),
		State:     g.state.Sub("services").Sub(key),
		Catalog:   &g.catalog,
		Commands:  g.commands,
		Caller:    command.Caller{Name: "service:" + key},
		Snapshot:  g.snapshot,
		Stuck:     func() error { return g.Stuck(stuckLimit) },
		Buffer:    g.buffer.Stats,
		Emit:      g.emit,
		EmitAgain: g.buffer.Append,
		History:   g.services.History,
	}
}
