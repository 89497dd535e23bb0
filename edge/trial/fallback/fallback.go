// Package fallback keeps a local edit that is valid but wrong, such as a mistyped broker, from cutting a site off.
// An uplink that delivers nothing for the length of a trial takes turns with the settings that last worked.
package fallback

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	"tidegate/edge/config"
	"tidegate/edge/status"
	"tidegate/edge/survey"
	"tidegate/edge/trial"
	"tidegate/edge/uplink"
	"tidegate/internal/conf"
)

// lasts is how long earlier settings that work are used before the edited ones are tried again.
const lasts = time.Hour

// Fallback is an uplink that runs with the settings that last worked, since those of a local edit do not.
type Fallback struct {
	Reason string

	earlier *config.Uplink
	edited  conf.Digest
	since   time.Time
}

// Set holds the fallbacks in use, by uplink. It is replaced, never changed.
type Set map[string]*Fallback

// Apply returns the config with earlier settings for the uplinks that have fallen back.
func (s Set) Apply(configured *config.Config) *config.Config {
	changed := *configured
	changed.Uplinks = slices.Clone(configured.Uplinks)
	for i, u := range changed.Uplinks {
		if f := s[u.Name]; f != nil && f.edited == u.Digest {
			changed.Uplinks[i] = *f.earlier
			changed.Uplinks[i].Share = u.Share
		}
	}
	return &changed
}

// Report adds a fault to a snapshot for each fallback.
func (s Set) Report(snapshot *status.Snapshot) {
	for _, name := range slices.Sorted(maps.Keys(s)) {
		snapshot.Report(status.Fault, Text(name), status.Clip(s[name].Reason),
			"Mend its settings in the config file, and run `tidegate reload`.")
	}
}

// Text tells an operator that an uplink has fallen back.
func Text(uplink string) string {
	return fmt.Sprintf("The settings that last worked are in use for uplink %s", uplink)
}

// Checker decides which uplinks fall back. It is for one goroutine at a time, and its zero value is ready.
type Checker struct {
	progress map[*uplink.Delivery]*progress
}

// progress is what earlier checks saw of a running uplink.
type progress struct {
	lastWell time.Time
	lastAck  time.Time
}

// Check returns the fallbacks that should be in use from now on. It tells the store which settings work.
func (c *Checker) Check(inUse Set, store *config.Store, uplinks []survey.Uplink, now time.Time) Set {
	before := c.progress
	c.progress = map[*uplink.Delivery]*progress{}
	next := Set{}
	for _, u := range uplinks {
		p := cmp.Or(before[u.Delivery], &progress{lastWell: now})
		c.progress[u.Delivery] = p
		if f := p.decide(u, inUse[u.Name], store, now); f != nil {
			next[u.Name] = f
		}
	}
	return next
}

// decide returns what a running uplink should use in place of its configured settings, or nil.
func (p *progress) decide(u survey.Uplink, inUse *Fallback, store *config.Store, now time.Time) *Fallback {
	configured := store.Running().Uplink(u.Name)
	seen := u.Delivery.Status()
	idle := seen.Taking() && seen.Unanswered.IsZero()
	if idle || seen.Taking() && seen.Slow || seen.LastAck.After(p.lastAck) {
		p.lastWell = now
	}
	p.lastAck = seen.LastAck
	failed := now.Sub(p.lastWell) >= trial.DefaultLimit

	if inUse != nil && inUse.edited == configured.Digest {
		// If the earlier settings fail too, the link is down or they have been revoked.
		if failed || now.Sub(inUse.since) >= lasts {
			return nil
		}
		return inUse
	}
	if seen.Taking() && !seen.LastAck.IsZero() {
		store.NoteWorking(configured)
	}
	if !failed {
		return nil
	}
	p.lastWell = now
	earlier := store.LastWorking(configured)
	if earlier == nil {
		return nil
	}
	reason := fmt.Sprintf("the edited ones delivered nothing in %v", trial.DefaultLimit)
	if seen.LastError != "" {
		reason += ": " + seen.LastError
	}
	return &Fallback{Reason: reason, earlier: earlier, edited: configured.Digest, since: now}
}
