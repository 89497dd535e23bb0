package rollout

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"tidegate/edge/service/update/release"
	"tidegate/hub"
)

// templates holds parsed templates by their keys. A template never changes.
type templates map[string]*Template

// world is the registry at about one moment. It decides what each gateway is to get, and changes nothing.
type world struct {
	rollouts  []*rollout // newest first
	templates templates
	gateways  []hub.Gateway
	renames   hub.Renames // only if a roll-out selects by name
	sites     map[string]site
	variables map[string]Variables
	releases  map[string]bool // by file name
	sizes     map[int]int     // how many gateways each roll-out selects
}

func loadRollouts(ctx context.Context, fleet *hub.Fleet) ([]*rollout, error) {
	byKey, err := hub.List[*rollout](ctx, fleet, rolloutOf)
	return slices.SortedFunc(maps.Values(byKey), func(a, b *rollout) int { return b.ID - a.ID }), err
}

// loadWorld takes what it can from known. With no roll-outs, it reads nothing else.
func loadWorld(ctx context.Context, fleet *hub.Fleet, gateways []hub.Gateway, known templates) (*world, error) {
	rollouts, err := loadRollouts(ctx, fleet)
	if err != nil {
		return nil, err
	}
	return worldOf(ctx, fleet, rollouts, gateways, known)
}

// worldOf reads the sites after the roll-outs, so that it has each site that holds a place.
func worldOf(
	ctx context.Context, fleet *hub.Fleet, rollouts []*rollout, gateways []hub.Gateway, known templates,
) (*world, error) {
	w := &world{
		rollouts:  rollouts,
		gateways:  gateways,
		templates: templates{},
		releases:  map[string]bool{},
		sizes:     map[int]int{},
	}
	if len(rollouts) == 0 {
		return w, nil
	}
	var err error
	w.sites, err = hub.List[site](ctx, fleet, siteOf)
	if err != nil {
		return nil, err
	}
	w.variables, err = hub.List[Variables](ctx, fleet, variablesOf)
	if err != nil {
		return nil, err
	}
	if slices.ContainsFunc(rollouts, func(r *rollout) bool { return r.Selection.UsesNames() }) {
		w.renames, err = fleet.Renames(ctx)
		if err != nil {
			return nil, err
		}
	}
	for _, r := range rollouts {
		if err := w.loadTemplate(ctx, fleet, r, known); err != nil {
			return nil, err
		}
		for _, g := range gateways {
			if w.selects(r, g) {
				w.sizes[r.ID]++
			}
		}
		r.advance(w.sizes[r.ID])
	}
	if !slices.ContainsFunc(rollouts, func(r *rollout) bool { return r.sets(software) }) {
		return w, nil
	}
	files, err := fleet.Releases(ctx)
	for _, file := range files {
		w.releases[file.Name] = true
	}
	return w, err
}

func (w *world) loadTemplate(ctx context.Context, fleet *hub.Fleet, r *rollout, known templates) error {
	if r.Template == "" || w.templates[r.Template] != nil {
		return nil
	}
	t := known[r.Template]
	if t == nil {
		text, _, err := hub.Read[string](ctx, fleet, templateOf, r.Template)
		if err == nil {
			t, err = ParseTemplate(r.TemplateName, []byte(text))
		}
		if err != nil {
			return fmt.Errorf("the template of roll-out %d: %w", r.ID, err)
		}
	}
	w.templates[r.Template] = t
	return nil
}

// rollout returns nil for one that has been started since the world was read.
func (w *world) rollout(id int) *rollout {
	i, found := slices.BinarySearchFunc(w.rollouts, id, func(r *rollout, id int) int { return id - r.ID })
	if !found {
		return nil
	}
	return w.rollouts[i]
}

// isBehind reports whether the site has been sent a roll-out that the world lacks, and so might undo by mistake.
func (w *world) isBehind(s *site) bool {
	return slices.ContainsFunc(aspects, func(a aspect) bool {
		p := s.part(a)
		return len(p.Taken) > 0 && w.rollout(p.last().Rollout) == nil || p.Attempt != nil && w.rollout(p.Attempt.Rollout) == nil
	})
}

func (w *world) isUndone(id int) bool {
	r := w.rollout(id)
	return r != nil && r.Mode == undone
}

// selects goes by the name that the gateway had at the roll-out's start, so that a rename changes no desired state.
func (w *world) selects(r *rollout, g hub.Gateway) bool {
	if r.Selection.UsesNames() {
		g.Name = w.renames.NameAt(g.Name, r.NamesAt)
	}
	return r.Selection.Matches(g)
}

// wanted is the gateway's desired state: the newest roll-out that selects it, or nil.
func (w *world) wanted(g hub.Gateway, a aspect) *rollout {
	for _, r := range w.rollouts {
		if r.sets(a) && r.Mode != undone && w.selects(r, g) {
			return r
		}
	}
	return nil
}

// target is like wanted, but passes over the paused and halted roll-outs that have not reached the gateway.
// So a new gateway does not go without a config while the latest one is in doubt.
func (w *world) target(g hub.Gateway, s *site, a aspect) *rollout {
	for _, r := range w.rollouts {
		holds := r.Mode == running || r.Mode != undone && s.part(a).knows(r)
		if r.sets(a) && holds && w.selects(r, g) {
			return r
		}
	}
	return nil
}

// action is a kind of step.
type action int

const (
	nothing  action = iota
	record          // note that the gateway runs the change already
	send            // needs a place in the roll-out
	forget          // drop what an undone roll-out has left, with no need to tell the gateway
	sendUndo        // needs no place
)

// step is what to do next about one aspect of a gateway.
type step struct {
	action
	aspect   aspect
	rollout  *rollout
	change   change
	obstacle string // why nothing can be done, if something should be
	drift    bool   // the obstacle is a change that no roll-out has made
}

// next returns the first step for a gateway that has no attempt under way.
func (w *world) next(g hub.Gateway, s *site) step {
	for _, a := range slices.Backward(aspects) {
		if undo := w.undoStep(s, a); undo.action != nothing {
			return undo
		}
	}
	for _, a := range aspects {
		if r := w.target(g, s, a); r != nil && r.Mode == running {
			if next := w.stepTowards(g, s, a, r); next.action != nothing {
				return next
			}
		}
	}
	return step{}
}

func (w *world) undoStep(s *site, a aspect) step {
	p := s.part(a)
	last := p.last()
	undo := step{aspect: a, rollout: w.rollout(last.Rollout)}
	switch {
	case p.Attempt.failed() && !p.Attempt.Undo && w.isUndone(p.Attempt.Rollout):
		undo.action = forget
	case !w.isUndone(last.Rollout) || p.Attempt != nil && p.Attempt.Undo || s.isBusy():
	case last.Before == last.After || s.drifted(a):
		undo.action = forget
	default:
		undo.change = change{Rollout: last.Rollout, Before: last.After, After: last.Before}
		undo.obstacle = w.obstacle(s, a, last.Before)
		if undo.obstacle == "" {
			undo.action = sendUndo
		}
	}
	return undo
}

// stepTowards returns what would give the gateway one aspect of r.
func (w *world) stepTowards(g hub.Gateway, s *site, a aspect, r *rollout) step {
	p := s.part(a)
	last := p.last()
	next := step{aspect: a, rollout: r, change: change{Rollout: r.ID, Before: s.mark(a)}}
	if a == software {
		next.change.After = plainVersion(r.Software)
	}
	reached := a == software && next.change.After == s.mark(a) && !s.isBusy()
	overwrite := p.Overwrite || r.OverwriteDrift && last.Rollout != r.ID
	switch {
	case reached && last.Rollout != r.ID:
		next.action = record
	case p.Attempt.failed() && p.Attempt.Rollout >= r.ID && (p.Attempt.Undo || p.Attempt.Rollout == r.ID):
	case s.drifted(a) && !overwrite:
		next.obstacle = s.driftReason(a)
		next.drift = true
	case last.Rollout == r.ID && !s.drifted(a):
	case w.isUndone(last.Rollout) && last.Rollout > r.ID:
		// What it ran before may be this very roll-out.
	case a == software:
		w.planSoftware(s, &next)
	default:
		w.planConfig(g, s, &next)
	}
	return next
}

func (w *world) planSoftware(s *site, next *step) {
	order, known := release.Compare(next.change.After, s.Facts.Version)
	if known && order < 0 && !next.rollout.AllowOlder && !s.isBusy() {
		next.obstacle = fmt.Sprintf("it runs the newer version %s, and the roll-out has no --allow-older", s.Facts.Version)
		next.drift = true
		return
	}
	next.obstacle = w.obstacle(s, software, next.change.After)
	if next.obstacle == "" {
		next.action = send
	}
}

func (w *world) planConfig(g hub.Gateway, s *site, next *step) {
	r := next.rollout
	values, err := w.templates[r.Template].values(g.Name, w.variables[g.Name])
	if err != nil {
		next.obstacle = err.Error()
		return
	}
	next.change.Values = values
	next.obstacle = w.obstacle(s, config, "")
	last := s.Config.last()
	earlier := w.rollout(last.Rollout)
	switch {
	case next.obstacle != "":
	case w.target(g, s, software) == r && s.Software.last().Rollout != r.ID:
		next.obstacle = "it is to take the software first"
	case earlier != nil && earlier.Template == r.Template && maps.Equal(last.Values, values) && !s.drifted(config):
		next.change.After = last.After
		next.action = record
	default:
		next.action = send
	}
}

// obstacle says why the gateway cannot be sent a change now, or is empty.
func (w *world) obstacle(s *site, a aspect, version string) string {
	switch {
	case s.refusal(a) != "":
		return s.refusal(a)
	case s.isBusy():
		return "another change is under way there"
	case a == software && s.Fingerprint != "":
		return w.lacksRelease(releaseName(version, s.Facts.Platform))
	}
	return ""
}

func releaseName(version, platform string) string {
	return "tidegate_" + version + "_" + strings.TrimPrefix(platform, "linux/")
}

func (w *world) lacksRelease(name string) string {
	if w.releases[name+".minisig"] && (w.releases[name] || w.releases[name+".gz"]) {
		return ""
	}
	return fmt.Sprintf("the hub needs the release %s and its .minisig; store them with `release add`", name)
}
