package edge

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"sync/atomic"
	"time"

	"tidegate/edge/command"
	"tidegate/edge/config"
	"tidegate/edge/service"
	"tidegate/edge/service/update/release"
	"tidegate/edge/service/update/slots"
	"tidegate/edge/trial"
	"tidegate/internal/link"
)

// longestYield keeps a steady flow of urgent readings from stopping a download for good.
const longestYield = 5 * time.Second

var errUpdating = command.Errorf(command.Busy,
	"a new version is on trial, and the config cannot change meanwhile; wait for its verdict, or end it with `update.cancel`")

// software implements service.Software.
type software struct {
	g       *Gateway
	process *slots.Process
	// holding refuses changes to the config, since the version that may come back must be able to run it.
	holding  atomic.Bool
	receiver atomic.Pointer[http.HandlerFunc]
}

func (g *Gateway) openSoftware(process *slots.Process) {
	s := &g.software
	s.g = g
	s.process = process
	s.holding.Store(process.OnTrial())
	s.Receive(nil)
	g.mux.HandleFunc("POST /update", func(w http.ResponseWriter, r *http.Request) { (*s.receiver.Load())(w, r) })
}

func (s *software) Process() *slots.Process     { return s.process }
func (s *software) ConfigPath() string          { return s.g.config.Load().Path }
func (s *software) Keys() (release.Keys, error) { return config.UpdateKeys(s.ConfigPath()) }

func (s *software) ConfigSum() string { return config.Sum(s.ConfigPath(), string(s.g.state)) }

func (s *software) LastDeath() string {
	if !s.g.lastRun.Died {
		return ""
	}
	return s.g.lastRun.Reason
}

// giveUpCrashingVersion goes back from an installed version that keeps crashing, if that is a later change than the config.
func (g *Gateway) giveUpCrashingVersion(path string) bool {
	process := g.software.process
	if process.Launcher == "" || process.OnTrial() || !g.configs.runs.KeepsCrashing() {
		return false
	}
	launcher, found := config.Launcher(path)
	return found && slots.GiveUpAccepted(launcher.StateDir, config.Sum(path, launcher.StateDir), g.configs.runs.Dying())
}

func (s *software) Receive(handler http.HandlerFunc) {
	if handler == nil {
		handler = func(w http.ResponseWriter, _ *http.Request) {
			http.Error(w, release.ErrNoKeys.Error(), http.StatusForbidden)
		}
	}
	s.receiver.Store(&handler)
}

func (s *software) Link(name string) service.Link {
	l := service.Link{Yield: s.yield, Allowed: func(int64) error { return nil }}
	u := s.g.uplinks.named(name)
	if all := s.g.uplinks.list(); u == nil && len(all) > 0 {
		u = all[0]
	}
	if u != nil {
		l.Meter = u.delivery.Meter()
		l.Allowed = func(bytes int64) error { return s.g.budget.Allows(u.Name, bytes) }
		l.Releases = u.delivery.Releases()
	}
	return l
}

func (s *software) yield(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, longestYield)
	defer cancel()
	for _, u := range s.g.uplinks.list() {
		for u.delivery.UrgentWaits() && u.delivery.Status().Taking() {
			if !link.Sleep(ctx, 20*time.Millisecond) {
				return
			}
		}
	}
}

// HoldConfig does not wait long for the lock, since a reload that holds it may be waiting for the service.
func (s *software) HoldConfig() error {
	c := &s.g.configs
	for deadline := time.Now().Add(time.Second); !c.TryLock(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			return command.Errorf(command.Busy, "the config is being changed")
		}
	}
	defer c.Unlock()
	if c.closed {
		return errStopping
	}
	if c.trial != nil {
		return command.Errorf(command.Busy, "a config is on trial; wait for its verdict, or end it with `config.rollback`")
	}
	local, err := c.store.ReadFile()
	if err := errors.Join(err, c.store.Fault()); err != nil {
		return fmt.Errorf("the running version cannot use the local file, so it could not come back; mend it and reload: %w", err)
	}
	if c.store.IsEdit(local) {
		return errors.New("the local file has been edited; run `tidegate reload` first")
	}
	s.holding.Store(true)
	return nil
}

func (s *software) ReleaseConfig() { s.holding.Store(false) }

func (s *software) BeginTrial(terms trial.Terms) trial.Baseline {
	s.g.rules.BeginTrial()
	running := s.g.config.Load()
	w := s.g.watcher.Prepare(running, running, terms)
	return trial.Baseline{Site: w.Before, Flowing: s.g.watcher.HasRecentReading(terms)}
}

func (s *software) Watch(terms trial.Terms, before trial.Baseline) func() trial.Site {
	running := s.g.config.Load()
	w := s.g.watcher.Prepare(running, running, terms)
	w.Flowing = before.Flowing
	s.g.watcher.Begin(w)
	return func() trial.Site { return s.g.watcher.Look(w) }
}

func (s *software) AcceptTrial() {
	s.g.watcher.End()
	s.g.rules.AcceptTrial()
}

func (s *software) ChangeOver(reason string) {
	s.g.askRestart(restart{reason: reason, holdOutputs: true})
}
