package edge

import "tidegate/internal/health"

// health describes the gateway in brief. It cannot while the config is being changed,
// since the config's version and its origin would not belong together.
func (g *Gateway) health() (report health.Report, ok bool) {
	if !g.configs.TryLock() {
		return report, false
	}
	running := g.config.Load()
	origin := g.configOrigin()
	g.configs.Unlock()
	report = g.snapshot().Brief()
	report.ConfigVersion = running.Version()
	report.ConfigOrigin = health.Origin(origin)
	report.Updating = g.software.holding.Load()
	return report, true
}
