package edge

import (
	"time"

	"tidegate/edge/config"
	"tidegate/edge/permissive"
	"tidegate/internal/clock"
	"tidegate/internal/latest"
)

func (g *Gateway) openGate() {
	g.gate = permissive.NewGate(nil, permissive.Env{Read: g.readForGate, Now: clock.Now, Store: g.records})
	g.stopGate = func() {}
	g.commands.Guard = g.gate
}

func (g *Gateway) readForGate(device, point string, maxAge time.Duration) (latest.Sample, error) {
	d, found := g.catalog.Device(device)
	if !found {
		return latest.Sample{}, latest.ErrNoValue
	}
	r := d.Fresh(maxAge, point)[0]
	return r.Sample, r.Err
}

// applyPermissives comes before c's devices are opened.
func (g *Gateway) applyPermissives(c *config.Config) {
	g.stopGate()
	g.gate.Configure(c.Permissives)
	g.stopGate = start(g.gate.Watch)
}
