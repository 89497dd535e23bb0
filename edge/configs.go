package edge

import (
	"fmt"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"tidegate/buffer"
	"tidegate/edge/config"
	"tidegate/edge/status"
	"tidegate/edge/trial"
	"tidegate/edge/trial/fallback"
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
	if gaveUp := g.giveUpCrashingVersion(path); gaveUp {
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
	c.publishStatus()
	return nil
}

func (c *configs) close() error {
	c.runs.End()
	return c.store.Close()
}

// publishStatus updates what may be read without the lock. The caller holds it.
func (c *configs) publishStatus() {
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
