// Package health is a gateway's state in brief, as a hub is told of it.
package health

import (
	"slices"
	"strings"
	"time"
)

// Verdict is the level of a gateway's worst problem.
type Verdict string

// The verdicts.
const (
	OK      Verdict = "ok"
	Warning Verdict = "warning" // readings get through, but someone should look
	Fault   Verdict = "fault"   // readings are not being taken, delivered or kept
)

// Worse reports whether v is worse than other. Any verdict is worse than none.
func (v Verdict) Worse(other Verdict) bool {
	order := []Verdict{OK, Warning, Fault}
	return slices.Index(order, v) > slices.Index(order, other)
}

// Origin is where the running config came from.
type Origin string

// The origins.
const (
	Local  Origin = "local"
	Remote Origin = "remote"
	Trial  Origin = "trial" // a remote change that may yet be rolled back
)

// smallBacklog is a number of messages that a working gateway may gain or lose between two blocks.
const smallBacklog = 100

// Report describes one moment.
type Report struct {
	Verdict  Verdict `json:"verdict"`
	Problem  string  `json:"problem,omitempty"` // the worst, with its cause
	Problems int     `json:"problems"`
	// LastReading is when any device last gave a reading, by the clock of the machine that holds the Report.
	LastReading    time.Time `json:"last_reading,omitzero"`
	Backlog        int64     `json:"backlog"` // messages
	Devices        int       `json:"devices"`
	DevicesOffline int       `json:"devices_offline"`
	Alarms         int       `json:"alarms"`
	ConfigVersion  string    `json:"config_version"` // the `version` that config.get gives
	ConfigOrigin   Origin    `json:"config_origin"`
	Updating       bool      `json:"updating,omitempty"` // new software is being installed, or is on trial
}

// Unsettled reports whether a trial is under way, whose verdict someone is waiting for.
func (r Report) Unsettled() bool { return r.ConfigOrigin == Trial || r.Updating }

// Reconfigured reports whether the config or the software has begun or ended a change since old.
func (r Report) Reconfigured(old Report) bool {
	return r.ConfigVersion != old.ConfigVersion || r.ConfigOrigin != old.ConfigOrigin || r.Updating != old.Updating
}

// Changed reports whether r differs from old in more than the figures that move all the time.
func (r Report) Changed(old Report) bool {
	return r.LastReading.IsZero() != old.LastReading.IsZero() || r.steadyPart() != old.steadyPart()
}

func (r Report) steadyPart() Report {
	r.LastReading = time.Time{}
	r.Backlog = 0
	words := slices.DeleteFunc(strings.Fields(r.Problem), isFigure)
	r.Problem = strings.Join(words, " ")
	return r
}

// isFigure is true of words such as "5m" and "(1,200".
func isFigure(word string) bool {
	word = strings.TrimPrefix(word, "(")
	return word != "" && word[0] >= '0' && word[0] <= '9'
}

// BacklogMoved reports whether the backlog has doubled or halved since old, by more than a few messages.
func (r Report) BacklogMoved(old Report) bool {
	return max(r.Backlog, old.Backlog) > 2*min(r.Backlog, old.Backlog)+smallBacklog
}
