package edge

import (
	"context"

	"tidegate/drivers/variables"
	"tidegate/edge/command"
	"tidegate/edge/config"
	"tidegate/edge/trial/watch"
)

// Reloaded is the result of the commands that change the config.
type Reloaded struct {
	Changed  bool     `json:"changed"`
	Config   string   `json:"config"`            // local, remote or trial
	Version  string   `json:"version,omitempty"` // of the config that a remote change leaves running
	Warnings []string `json:"warnings,omitempty"`
}

// Reload reads the local file again and swaps what has changed. If the file is
// bad the old config stays, and the error, which has been logged, says why.
func (g *Gateway) Reload(ctx context.Context) error {
	return g.commands.Do(ctx, command.Caller{Name: "signal"}, command.Request{Method: "reload"}).Decode(nil)
}

func invalidConfig(err error) error {
	return &command.Error{Code: command.InvalidConfig, Message: err.Error()}
}

var errStopping = command.Errorf(command.Busy, "the gateway is stopping")

// planAndApply runs plan under the lock of the configs. The function that plan returns runs after the call's
// answer, since it may replace the uplink that the answer needs. The lock is held until then.
func (g *Gateway) planAndApply(call *command.Call, plan func() (Reloaded, func(), error)) (any, error) {
	g.configs.Lock()
	if g.configs.closed {
		g.configs.Unlock()
		return nil, errStopping
	}
	if g.software.holding.Load() {
		g.configs.Unlock()
		return nil, errUpdating
	}
	result, apply, err := plan()
	if err != nil {
		g.configs.Unlock()
		g.log.Error("the new config was refused, and the old one is still running", "caller", call.Caller.Name, "problems", err)
		return nil, err
	}
	call.Then = func() {
		defer g.configs.Unlock()
		apply()
	}
	return result, nil
}

func (g *Gateway) reloadMethod(_ context.Context, call *command.Call) (any, error) {
	return g.planAndApply(call, g.planReload)
}

func (g *Gateway) planReload() (Reloaded, func(), error) {
	c := &g.configs
	path := g.config.Load().Path
	modified := config.ModTime(path)
	local, err := c.store.ReadFile()
	if err != nil {
		return Reloaded{}, nil, invalidConfig(err)
	}
	if c.trial != nil && !c.store.IsEdit(local) && c.store.Fault() == nil {
		c.modified = modified
		c.publishStatus()
		return Reloaded{Config: originTrial}, func() {}, nil
	}
	if err := c.store.Reload(local); err != nil {
		return Reloaded{}, nil, invalidConfig(err)
	}
	ended := g.stopTrial()
	c.modified = modified
	c.includes = c.store.IncludeTimes()
	c.fingerprint = config.Fingerprint(path)
	c.publishStatus()
	next := c.store.Running()
	changed := ended || next.Digest != g.config.Load().Digest
	return g.reloaded(next, changed), func() {
		if changed {
			c.runs.Changed(c.fingerprint)
			g.leaveTrial(next)
		}
		g.endFallbacks()
		g.reportNotices()
		g.log.Info("config reloaded", "changed", changed)
	}, nil
}

func (g *Gateway) reloaded(c *config.Config, changed bool) Reloaded {
	r := Reloaded{Changed: changed, Config: g.configOrigin()}
	for _, w := range c.Warnings {
		r.Warnings = append(r.Warnings, w.String())
	}
	return r
}

// apply swaps what differs from the running config. Uplinks come first and
// devices last, so that nothing is sent towards a part that is not there yet.
// If c is on trial, w watches it.
func (g *Gateway) apply(c *config.Config, w *watch.Watch) {
	g.warn(c)
	c.FitCollector()
	before := g.config.Swap(c)
	if w == nil {
		g.applyUplinks(c, nil)
	} else {
		// A rollback must find the backlog whole, so the buffer keeps its size and the cursors of removed uplinks.
		withRoom := *c
		withRoom.Buffer.MaxSize = max(c.Buffer.MaxSize, w.Previous.Buffer.MaxSize)
		g.applyUplinks(&withRoom, w.Previous.UplinkNames())
	}
	g.queue.Resize(c.Queue)
	g.applyPermissives(c)
	g.rules.Swap(c.Rules)
	if w != nil {
		g.watcher.Begin(w)
	}
	startServices := g.changeServices(c)
	g.devices.apply(c.Devices)
	g.surveyor.ConfigChanged()
	if c.RulesDigest != before.RulesDigest {
		g.eachVariablesDevice((*variables.Device).Resend)
	}
	startServices()
}

func (g *Gateway) warn(c *config.Config) {
	for _, w := range c.Warnings {
		g.log.Warn(w.String())
	}
}

// stopChanges waits for a change in progress, and refuses later ones.
func (g *Gateway) stopChanges() {
	g.configs.Lock()
	g.configs.closed = true
	g.stopTrial()
	g.configs.Unlock()
	g.configs.judging.Wait()
}
