package edge

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"tidegate/edge/config"
	"tidegate/edge/status"
	"tidegate/edge/trial"
	"tidegate/internal/conf"
	"tidegate/internal/link"
)

const (
	uplinkCheckPeriod = 2 * time.Second
	// fallbackLasts is how long earlier settings that work are used before the edited ones are tried again.
	fallbackLasts = time.Hour
)

// fallback is an uplink that runs with the settings that last worked, since those of a local edit do not.
type fallback struct {
	earlier *config.Uplink
	edited  conf.Digest
	since   time.Time
	reason  string
}

// guardUplinks keeps a local edit that is valid but wrong, such as a mistyped broker, from cutting the site off.
func (g *Gateway) guardUplinks(ctx context.Context) {
	for link.Sleep(ctx, uplinkCheckPeriod) {
		g.checkUplinks(time.Now())
	}
}

func (g *Gateway) checkUplinks(now time.Time) {
	c := &g.configs
	c.Lock()
	defer c.Unlock()
	if c.closed || c.trial != nil {
		return
	}
	running := c.store.Running()
	next := map[string]*fallback{}
	for _, u := range g.uplinks.list() {
		if f := g.fallbackFor(u, running.Uplink(u.Name), now); f != nil {
			next[u.Name] = f
		}
	}
	if maps.Equal(next, c.fallbacks) {
		return
	}
	before := c.fallbacks
	c.fallbacks = next
	g.applyUplinks(running, nil)
	c.show()
	for name, f := range next {
		if before[name] == nil {
			g.reportConfigState(config.Faulty, fmt.Sprintf("%s: %s", fallbackText(name), f.reason))
		}
	}
}

// fallbackFor returns what a running uplink should use in place of its configured settings, or nil.
func (g *Gateway) fallbackFor(u *runningUplink, configured *config.Uplink, now time.Time) *fallback {
	seen := u.delivery.Status()
	taking := seen.Connected && !seen.Refusing
	idle := taking && seen.Unanswered.IsZero()
	if u.lastWell.IsZero() || idle || taking && seen.Slow || seen.LastAck.After(u.lastAck) {
		u.lastWell = now
	}
	u.lastAck = seen.LastAck
	failed := now.Sub(u.lastWell) >= trial.DefaultLimit

	if f := g.configs.fallbacks[u.Name]; f != nil && f.edited == configured.Digest {
		// If the earlier settings fail too, the link is down or they have been revoked.
		if failed || now.Sub(f.since) >= fallbackLasts {
			return nil
		}
		return f
	}
	if taking && !seen.LastAck.IsZero() {
		g.configs.store.NoteWorking(configured)
	}
	if !failed {
		return nil
	}
	u.lastWell = now
	earlier := g.configs.store.LastWorking(configured)
	if earlier == nil {
		return nil
	}
	reason := fmt.Sprintf("the edited ones delivered nothing in %v", trial.DefaultLimit)
	if seen.LastError != "" {
		reason += ": " + seen.LastError
	}
	return &fallback{earlier: earlier, edited: configured.Digest, since: now, reason: reason}
}

// withFallbacks returns the config with earlier settings for the uplinks that have fallen back.
func (c *configs) withFallbacks(configured *config.Config) *config.Config {
	changed := *configured
	changed.Uplinks = slices.Clone(configured.Uplinks)
	for i, u := range changed.Uplinks {
		if f := c.fallbacks[u.Name]; f != nil && f.edited == u.Digest {
			changed.Uplinks[i] = *f.earlier
			changed.Uplinks[i].Share = u.Share
		}
	}
	return &changed
}

// endFallbacks gives the configured settings another try.
func (g *Gateway) endFallbacks() {
	c := &g.configs
	if len(c.fallbacks) == 0 {
		return
	}
	c.fallbacks = nil
	g.applyUplinks(g.config.Load(), nil)
	c.show()
}

func fallbackText(uplink string) string {
	return fmt.Sprintf("The settings that last worked are in use for uplink %s", uplink)
}

func reportFallbacks(s *status.Snapshot, fallbacks map[string]*fallback) {
	for _, name := range slices.Sorted(maps.Keys(fallbacks)) {
		s.Report(status.Fault, fallbackText(name), status.Clip(fallbacks[name].reason),
			"Mend its settings in the config file, and run `tidegate reload`.")
	}
}
