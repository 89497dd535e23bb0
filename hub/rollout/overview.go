package rollout

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"tidegate/hub"
)

// The states of a Standing.
const (
	Current = "current"
	Waiting = "waiting"
	Trying  = "trying"
	Undoing = "undoing"
	Drift   = "drift"
	Failed  = "failed"
)

// The states of a Summary, beside Waiting and Undoing.
const (
	Running  = string(running)
	Paused   = string(paused)
	Halted   = string(halted)
	Undone   = string(undone)
	Done     = "done"
	Replaced = "replaced" // it is no gateway's desired state
)

// byUrgency orders the states of a gateway's two aspects. The last is the one to show.
var byUrgency = []string{"", Current, Waiting, Drift, Undoing, Trying, Failed}

// Overview is every roll-out, and where each gateway stands. It holds no secrets.
type Overview struct {
	Rollouts []Summary           `json:"rollouts"` // newest first
	Sites    map[string]Standing `json:"sites"`    // only those that have a desired state, or are going back
}

// Summary is a roll-out's progress. The counts are of the gateways whose desired state it is.
// Those of an undone one are of the gateways that have yet to go back.
type Summary struct {
	ID        int       `json:"id"`
	Selection string    `json:"selection"`
	Template  string    `json:"template,omitempty"` // its file's name
	Version   string    `json:"version,omitempty"`
	State     string    `json:"state"`
	Reason    string    `json:"reason,omitempty"`
	Started   time.Time `json:"started"`
	Stage     int       `json:"stage"` // from 1
	Stages    int       `json:"stages"`
	Total     int       `json:"total"`
	Done      int       `json:"done"`
	Trying    int       `json:"trying"`
	Waiting   int       `json:"waiting"`
	Failed    int       `json:"failed"`
	Drifted   int       `json:"drifted"`

	queued int // of those that wait, the ones that need nothing but their turn
}

// Standing compares a gateway with its desired state.
type Standing struct {
	State    string `json:"state"`
	Reason   string `json:"reason,omitempty"`
	Config   int    `json:"config,omitempty"`   // the roll-out whose config it should run
	Software int    `json:"software,omitempty"` // likewise
	Version  string `json:"version,omitempty"`  // of that software

	queued bool
}

// List describes the roll-outs. gateways must be the whole fleet.
func List(ctx context.Context, fleet *hub.Fleet, gateways []hub.Gateway) (Overview, error) {
	w, err := loadWorld(ctx, fleet, gateways, nil)
	if err != nil {
		return Overview{}, err
	}
	overview := Overview{Rollouts: []Summary{}, Sites: map[string]Standing{}}
	byRollout := map[int][]Standing{}
	for _, g := range gateways {
		for id, standing := range w.standings(g) {
			byRollout[id] = append(byRollout[id], standing)
			overview.Sites[g.Name] = worse(overview.Sites[g.Name], standing)
		}
	}
	for _, r := range w.rollouts {
		overview.Rollouts = append(overview.Rollouts, r.summary(byRollout[r.ID]))
	}
	return overview, nil
}

// Detail is one roll-out, and where its gateways stand with it.
type Detail struct {
	Summary
	Sites map[string]Standing `json:"sites"`
}

// Show describes one roll-out.
func Show(ctx context.Context, fleet *hub.Fleet, id int) (Detail, error) {
	gateways, err := fleet.Gateways(ctx)
	if err != nil {
		return Detail{}, err
	}
	w, err := loadWorld(ctx, fleet, gateways, nil)
	if err != nil {
		return Detail{}, err
	}
	if w.rollout(id) == nil {
		return Detail{}, noSuchRollout(id)
	}
	sites := map[string]Standing{}
	for _, g := range gateways {
		if standing, concerned := w.standings(g)[id]; concerned {
			sites[g.Name] = standing
		}
	}
	return Detail{w.rollout(id).summary(slices.Collect(maps.Values(sites))), sites}, nil
}

// worse breaks a tie by the reasons, so that the choice does not depend on the order.
func worse(a, b Standing) Standing {
	order := slices.Index(byUrgency, a.State) - slices.Index(byUrgency, b.State)
	if cmp.Or(order, len(a.Reason)-len(b.Reason), cmp.Compare(a.Reason, b.Reason)) < 0 {
		return b
	}
	return a
}

// standings gives a gateway's standing with each roll-out that concerns it.
func (w *world) standings(g hub.Gateway) map[int]Standing {
	s := w.sites[g.Name]
	var desired Standing
	if r := w.wanted(g, config); r != nil {
		desired.Config = r.ID
	}
	if r := w.wanted(g, software); r != nil {
		desired.Software = r.ID
		desired.Version = r.Software
	}
	all := map[int]Standing{}
	add := func(id int, found Standing) {
		standing := desired
		standing.State = found.State
		standing.Reason = found.Reason
		standing = worse(all[id], standing)
		standing.queued = found.queued || all[id].queued
		all[id] = standing
	}
	for _, a := range aspects {
		if r := w.wanted(g, a); r != nil {
			add(r.ID, w.standing(g, &s, a, r))
		}
		p := s.part(a)
		if p.Attempt.underWay() && w.isUndone(p.Attempt.Rollout) {
			add(p.Attempt.Rollout, goingBack(offlineForLong(g)))
		} else if w.isUndone(p.last().Rollout) {
			add(p.last().Rollout, w.undoStanding(g, &s, a))
		}
	}
	return all
}

func offline(g hub.Gateway) string {
	if g.Online {
		return ""
	}
	return "it is offline"
}

// offlineForLong passes over the restart that a change of version brings.
func offlineForLong(g hub.Gateway) string {
	if time.Since(g.Since) < time.Minute {
		return ""
	}
	return offline(g)
}

func (w *world) standing(g hub.Gateway, s *site, a aspect, r *rollout) Standing {
	p := s.part(a)
	if attempt := p.Attempt; attempt != nil && attempt.Rollout == r.ID {
		switch {
		case attempt.failed():
			return Standing{State: Failed, Reason: attempt.Failure}
		case attempt.Silent && !g.Online:
			return Standing{State: Failed, Reason: "it went offline during its trial, and has not returned"}
		}
		return Standing{State: Trying, Reason: offline(g)}
	}
	next := w.stepTowards(g, s, a, r)
	switch {
	case next.drift:
		return Standing{State: Drift, Reason: next.obstacle}
	case p.last().Rollout == r.ID && !s.drifted(a):
		return Standing{State: Current, Reason: w.newerValues(g, a, p.last())}
	case next.obstacle != "":
		return Standing{State: Waiting, Reason: cmp.Or(offline(g), next.obstacle)}
	}
	return Standing{State: Waiting, Reason: offline(g), queued: g.Online && next.action != nothing}
}

func (w *world) newerValues(g hub.Gateway, a aspect, last change) string {
	if a != config {
		return ""
	}
	values, _ := w.templates[w.rollout(last.Rollout).Template].values(g.Name, w.variables[g.Name])
	if maps.Equal(values, last.Values) {
		return ""
	}
	if last.Found {
		return "it took this after the backup, with values that the hub does not know"
	}
	return "its variables have changed since; a new roll-out sends them"
}

func (w *world) undoStanding(g hub.Gateway, s *site, a aspect) Standing {
	if attempt := s.part(a).Attempt; attempt.failed() && attempt.Undo {
		return Standing{State: Failed, Reason: "it could not go back, as " + attempt.Failure}
	}
	return goingBack(cmp.Or(offline(g), w.undoStep(s, a).obstacle))
}

func goingBack(obstacle string) Standing {
	if obstacle != "" {
		return Standing{State: Waiting, Reason: "it is to go back, but " + obstacle}
	}
	return Standing{State: Undoing}
}

func (r *rollout) summary(standings []Standing) Summary {
	s := Summary{
		ID:        r.ID,
		Selection: r.Selection.String(),
		Template:  r.TemplateName,
		Version:   r.Software,
		State:     string(r.Mode),
		Reason:    r.Reason,
		Started:   r.Started,
		Stage:     r.Stage + 1,
		Stages:    len(r.Stages) + 1,
		Total:     len(standings),
	}
	for _, standing := range standings {
		s.add(standing)
	}
	switch {
	case r.Mode == undone && s.Trying > 0:
		s.State = Undoing
	case r.Mode == undone && s.Total > 0:
		s.Reason = fmt.Sprintf("%d not gone back yet", s.Total)
	case r.Mode == undone || len(r.Trying) > 0:
	case s.Total == 0:
		s.State = Replaced
		s.Reason = ""
	case r.Mode != running || s.Trying+s.queued > 0:
	case s.Waiting > 0:
		s.State = Waiting
		s.Reason = fmt.Sprintf("%d cannot take it yet", s.Waiting)
	default:
		s.State = Done
	}
	return s
}

func (s *Summary) add(standing Standing) {
	switch standing.State {
	case Current:
		s.Done++
	case Waiting:
		s.Waiting++
	case Trying, Undoing:
		s.Trying++
	case Drift:
		s.Drifted++
	case Failed:
		s.Failed++
	}
	if standing.queued {
		s.queued++
	}
}

// String gives the progress in a line.
func (s Summary) String() string {
	text := s.State
	if s.State == Running {
		text += fmt.Sprintf(" stage %d of %d", s.Stage, s.Stages)
	}
	if s.Reason != "" {
		text += " (" + s.Reason + ")"
	}
	if s.State == Undoing {
		return fmt.Sprintf("%s, %d to go back", text, s.Total)
	}
	if s.State == Undone || s.State == Replaced {
		return text
	}
	text += fmt.Sprintf(", %d of %d current", s.Done, s.Total)
	for _, count := range []struct {
		number int
		word   string
	}{{s.Trying, "trying"}, {s.Failed, "failed"}, {s.Drifted, "drifted"}} {
		if count.number > 0 {
			text += fmt.Sprintf(", %d %s", count.number, count.word)
		}
	}
	return text
}
