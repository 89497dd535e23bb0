package edge

import (
	"tidegate/edge/config"
	"tidegate/rules"
)

func (g *Gateway) openRules(c *config.Config) {
	g.rules = rules.New(c.Rules, rules.Host{
		Emit:  g.emit,
		Write: g.commands.WriteForRule,
		Scale: g.devices.scale,
		State: g.state.Sub("rules"),
		Store: g.records,
		Log:   g.log,

		PointsChanged: g.catalog.Notify,
	})
	g.catalog.UseRules(g.rules)
	g.buffer.KnowAlarms(g.rules.AlarmEvents)
}

func (g *Gateway) program() *rules.Program { return g.config.Load().Rules }
