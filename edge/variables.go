package edge

import (
	"slices"

	"tidegate/drivers/variables"
	"tidegate/edge/config"
)

// beginVariablesTrial lets a rollback undo what is written to variables under next. A change that
// leaves the rules and devices alone writes nothing that the running config would not.
func (g *Gateway) beginVariablesTrial(next *config.Config) {
	running := g.config.Load()
	sameDevice := func(a, b config.Device) bool { return a.Name == b.Name && a.Digest == b.Digest }
	if next.RulesDigest != running.RulesDigest || !slices.EqualFunc(next.Devices, running.Devices, sameDevice) {
		variables.BeginTrial(g.records)
	}
}

// restoreVariables gives the variables back what they held before a trial, if there is one. c is the config that follows it.
func (g *Gateway) restoreVariables(c *config.Config) {
	var specs []*variables.Spec
	for _, d := range c.Devices {
		if spec, ok := d.Spec.(*variables.Spec); ok {
			specs = append(specs, spec)
		}
	}
	variables.Restore(g.records, specs)
}

// leaveTrial applies c, and undoes what a trial has changed, if there was one.
func (g *Gateway) leaveTrial(c *config.Config) {
	// Variables are restored twice: now, so that c's rules never see the trial's values,
	// and in rollBackState, since the trial's rules may write until they are replaced.
	g.restoreVariables(c)
	g.apply(c, nil)
	g.rollBackState(c)
}

// rollBackState ends a trial, if there is one, once c is in force.
func (g *Gateway) rollBackState(c *config.Config) {
	g.rules.RollBackTrial()
	g.restoreVariables(c)
	variables.EndTrial(g.records)
	g.eachVariablesDevice((*variables.Device).Refresh)
}

func (g *Gateway) eachVariablesDevice(do func(*variables.Device)) {
	for _, d := range g.devices.list() {
		if open, ok := d.driver.(*variables.Device); ok {
			do(open)
		}
	}
}
