package edge

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"tidegate/buffer"
	"tidegate/drivers/variables"
	"tidegate/edge/command"
	"tidegate/edge/config"
	"tidegate/edge/status"
	"tidegate/edge/trial"
	"tidegate/edge/trial/fallback"
	"tidegate/edge/trial/watch"
	"tidegate/internal/message"
	"tidegate/internal/secret"
)

// Where the config in force came from.
const (
	originLocal  = "local"
	originRemote = "remote"
	originTrial  = "trial"
)

// configs is where the config in force came from. Its lock is held from the
// check of a new config until that has been applied.
type configs struct {
	sync.Mutex
	store       *config.Store
	runs        *trial.Runs
	fingerprint string       // of the local file when it was last taken
	trial       *configTrial // nil unless a change is being tried
	judging     sync.WaitGroup
	closed      bool
	fallbacks   fallback.Set

	modified time.Time            // the local file's time when it was last taken
	includes map[string]time.Time // likewise, of the files that it includes
	shown    atomic.Pointer[configStatus]
}

// configStatus is what may be read without the lock.
type configStatus struct {
	origin    string
	modified  time.Time
	includes  map[string]time.Time
	fault     error
	postponed error
	fallbacks fallback.Set
}

// Reloaded is the result of the commands that change the config.
type Reloaded struct {
	Changed  bool     `json:"changed"`
	Config   string   `json:"config"`            // local, remote or trial
	Version  string   `json:"version,omitempty"` // of the config that a remote change leaves running
	Warnings []string `json:"warnings,omitempty"`
}

// openConfigs counts this run before it reads the file, since reading it may be what kills the daemon.
func (g *Gateway) openConfigs(path string) error {
	c := &g.configs
	c.modified = config.ModTime(path)
	c.fingerprint = config.Fingerprint(path)
	dir, err := buffer.MemoryDir(path)
	if err != nil {
		g.log.Warn("cannot count crashes, so a config that causes them would stay", "error", err)
	}
	c.runs = trial.BeginRun(dir, c.fingerprint)
	if g.givesUpVersion(path) {
		c.runs.End()
		return ErrRestart
	}
	c.store, err = config.Open(path, c.runs.Dying(), g.log)
	if err != nil {
		c.runs.End()
		return err
	}
	if c.runs.Dying() != nil {
		c.runs.Changed(c.fingerprint)
	}
	c.includes = c.store.IncludeTimes()
	g.config.Store(c.store.Running())
	c.store.Running().FitCollector()
	c.show()
	return nil
}

func (c *configs) close() error {
	c.runs.End()
	return c.store.Close()
}

func (c *configs) show() {
	shown := &configStatus{
		origin:    originLocal,
		modified:  c.modified,
		includes:  c.includes,
		fault:     c.store.Fault(),
		postponed: c.store.Postponed(),
		fallbacks: c.fallbacks,
	}
	switch {
	case c.trial != nil:
		shown.origin = originTrial
	case c.store.IsRemote():
		shown.origin = originRemote
	}
	c.shown.Store(shown)
}

func (g *Gateway) configOrigin() string { return g.configs.shown.Load().origin }

// reportConfig adds the problems of the local file to a snapshot.
func (g *Gateway) reportConfig(s *status.Snapshot) {
	shown := g.configs.shown.Load()
	if shown.fault != nil {
		s.Report(status.Fault, "The config file cannot be used, so the last good config is running",
			status.Clip(shown.fault.Error()), "Mend it, and run `tidegate reload`.")
	}
	if shown.postponed != nil {
		s.Report(status.Fault, "The remote config does not fit in memory, so the local file is running",
			status.Clip(shown.postponed.Error()), "Raise the limit and restart the gateway, or send a smaller config.")
	}
	shown.fallbacks.Report(s)
	if path := g.config.Load().Path; !config.ModTime(path).Equal(shown.modified) {
		s.Report(status.Warning, "The config file has changed since it was loaded", path, "Run `tidegate reload`.")
	}
	for _, path := range slices.Sorted(maps.Keys(shown.includes)) {
		if !config.ModTime(path).Equal(shown.includes[path]) {
			s.Report(status.Warning, "An included file has changed since it was loaded", path, "Run `tidegate reload`.")
		}
	}
}

// Reload reads the local file again and swaps what has changed. If the file is
// bad the old config stays, and the error, which has been logged, says why.
func (g *Gateway) Reload(ctx context.Context) error {
	return g.commands.Do(ctx, command.Caller{Name: "signal"}, command.Request{Method: "reload"}).Decode(nil)
}

func invalidConfig(err error) error {
	return &command.Error{Code: command.InvalidConfig, Message: err.Error()}
}

func (g *Gateway) checkRestart() error {
	g.configs.Lock()
	defer g.configs.Unlock()
	if g.configs.store.Fault() != nil {
		return nil
	}
	if _, err := g.configs.store.ReadFile(); err != nil {
		return invalidConfig(err)
	}
	return nil
}

var errStopping = command.Errorf(command.Busy, "the gateway is stopping")

// change runs plan under the lock. The function that it returns runs after the
// call's answer, since it may replace the uplink that the answer needs.
func (g *Gateway) change(call *command.Call, plan func() (Reloaded, func(), error)) (any, error) {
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
	return g.change(call, g.planReload)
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
		c.show()
		return Reloaded{Config: originTrial}, func() {}, nil
	}
	if err := c.store.Reload(local); err != nil {
		return Reloaded{}, nil, invalidConfig(err)
	}
	ended := g.stopTrial()
	c.modified = modified
	c.includes = c.store.IncludeTimes()
	c.fingerprint = config.Fingerprint(path)
	c.show()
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
		// What a rollback would bring back keeps its backlog.
		roomy := *c
		roomy.Buffer.MaxSize = max(c.Buffer.MaxSize, w.Previous.Buffer.MaxSize)
		g.applyUplinks(&roomy, w.Previous.UplinkNames())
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

func (g *Gateway) reportNotices() {
	for _, notice := range g.configs.store.TakeNotices() {
		g.reportConfigState(notice.State, notice.Reason)
	}
}

// reportConfigState sends an event, cut to a size that every broker takes.
func (g *Gateway) reportConfigState(state, reason string) {
	g.log.Warn("config", "state", state, "reason", reason)
	reason = fmt.Sprintf("%.1000s", secret.Hide(reason))
	event := message.NewEvent("config", "", message.High, message.TextField("state", state), message.TextField("reason", reason))
	g.emit([]*message.Message{event})
}

// stopChanges waits for a change in progress, and refuses later ones.
func (g *Gateway) stopChanges() {
	g.configs.Lock()
	g.configs.closed = true
	g.stopTrial()
	g.configs.Unlock()
	g.configs.judging.Wait()
}
