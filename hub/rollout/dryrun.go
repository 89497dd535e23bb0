package rollout

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"tidegate/edge/command"
	"tidegate/hub"
)

// Report is what a roll-out would do to each selected gateway, by name. It holds no secrets.
type Report []Preview

// Preview is what a roll-out would do to one gateway.
type Preview struct {
	Gateway string   `json:"gateway"`
	Changes bool     `json:"changes"`
	Diff    string   `json:"diff,omitempty"`
	Notes   []string `json:"notes,omitempty"`
	// LeftOut says why the gateway would not get the roll-out, or not all of it.
	LeftOut string `json:"left_out,omitempty"`
	// Problem is a mistake that keeps the roll-out from starting.
	Problem string `json:"problem,omitempty"`
}

// Err says why the roll-out must not start, or is nil.
func (r Report) Err() error {
	problems := 0
	for _, p := range r {
		if p.Problem != "" {
			problems++
		}
	}
	if problems > 0 {
		return fmt.Errorf("the roll-out has a problem on %d of %d gateways, and nothing was changed", problems, len(r))
	}
	if !slices.ContainsFunc(r, func(p Preview) bool { return p.LeftOut == "" || p.Changes }) {
		return errors.New("every selected gateway would be left out, and nothing was changed")
	}
	return nil
}

// DryRun renders and checks the config of each selected gateway, and changes nothing. A gateway that is online
// checks its own, with its own files and secrets. template may be nil.
func DryRun(ctx context.Context, fleet *hub.Fleet, spec Spec, template *Template) (Report, error) {
	if err := spec.check(template); err != nil {
		return nil, err
	}
	gateways, err := fleet.Select(ctx, spec.Selection)
	if err != nil {
		return nil, err
	}
	rollouts, err := loadRollouts(ctx, fleet)
	if err != nil {
		return nil, err
	}
	r, err := newRollout(ctx, fleet, spec, template)
	if err != nil {
		return nil, err
	}
	r.ID = math.MaxInt32
	w, err := worldOf(ctx, fleet, append([]*rollout{r}, rollouts...), gateways, templates{r.Template: template})
	if err != nil {
		return nil, err
	}
	if r.sets(software) && !w.hasVersion(plainVersion(r.Software)) {
		return nil, errors.New(w.lacksRelease(releaseName(plainVersion(r.Software), "ARCH")))
	}
	report := make(Report, len(gateways))
	var checks errgroup.Group
	checks.SetLimit(maxVisits)
	for i, g := range gateways {
		checks.Go(func() error {
			d := dryRun{world: w, fleet: fleet, planned: r, gateway: g, site: w.sites[g.Name]}
			report[i] = d.run(ctx)
			return ctx.Err()
		})
	}
	return report, checks.Wait()
}

func (w *world) hasVersion(version string) bool {
	for name := range w.releases {
		if strings.HasPrefix(name, releaseName(version, "")) && w.lacksRelease(strings.TrimSuffix(name, ".minisig")) == "" {
			return true
		}
	}
	return false
}

// dryRun is DryRun for one gateway.
type dryRun struct {
	*world
	fleet   *hub.Fleet
	planned *rollout
	gateway hub.Gateway
	site    site
	preview Preview
}

func (d *dryRun) run(ctx context.Context) Preview {
	d.preview.Gateway = d.gateway.Name
	if d.gateway.Online {
		err := d.site.ask(ctx, d.fleet, d.gateway)
		d.gateway.Online = err == nil
	}
	if d.planned.sets(software) {
		d.previewSoftware()
	}
	if d.planned.sets(config) {
		d.previewConfig(ctx)
	}
	return d.preview
}

func (d *dryRun) note(format string, args ...any) {
	d.preview.Notes = append(d.preview.Notes, fmt.Sprintf(format, args...))
}

// whyLeftOut says why the gateway would not get an aspect, or is empty.
func (d *dryRun) whyLeftOut(a aspect) string {
	reason := d.site.refusal(a)
	if next := d.stepTowards(d.gateway, &d.site, a, d.planned); reason == "" && next.drift {
		reason = next.obstacle
	}
	return reason
}

func (d *dryRun) previewSoftware() {
	from := plainVersion(d.gateway.Version)
	to := plainVersion(d.planned.Software)
	if from == to {
		return
	}
	if reason := d.whyLeftOut(software); reason != "" {
		d.preview.LeftOut = reason
		return
	}
	d.preview.Changes = true
	d.note("software: %s to %s", cmp.Or(from, "unknown"), to)
	platform := d.site.Facts.Platform
	if platform == "" {
		return
	}
	d.preview.Problem = d.lacksRelease(releaseName(to, platform))
	if lack := d.lacksRelease(releaseName(from, platform)); lack != "" {
		d.note("for an undo, %s", lack)
	}
}

func (d *dryRun) previewConfig(ctx context.Context) {
	if reason := d.whyLeftOut(config); reason != "" {
		d.preview.LeftOut = reason
		return
	}
	t := d.templates[d.planned.Template]
	values, err := t.values(d.gateway.Name, d.variables[d.gateway.Name])
	var text string
	if err == nil {
		text, err = t.render(values)
	}
	if err != nil {
		d.preview.Problem = err.Error()
		return
	}
	if err := d.check(ctx, text); err != nil {
		d.preview.Problem = t.explain(values, err.Error())
	}
	for i, note := range d.preview.Notes {
		d.preview.Notes[i] = t.explain(values, note)
	}
}

func (d *dryRun) check(ctx context.Context, text string) error {
	if !d.gateway.Online {
		d.note("it is offline, so the hub has checked the config, without the site's own files and secrets")
		return d.checkOnHub(text, d.lastSent())
	}
	var running struct{ YAML string }
	var checked command.CheckedConfig
	err := call(ctx, d.fleet, d.gateway.Name, rand.Text(), "config.get", nil, &running)
	if err == nil {
		err = call(ctx, d.fleet, d.gateway.Name, rand.Text(), "config.check", &params{YAML: text}, &checked)
	}
	switch {
	case codeOf(err) == command.InvalidConfig && d.preview.Changes:
		d.note("its present version refuses the config, and the new one will be asked again: %v", err)
		return d.checkOnHub(text, running.YAML)
	case codeOf(err) == command.InvalidConfig:
		return err
	case err != nil:
		d.note("it did not check the config, so the hub has: %v", err)
		return d.checkOnHub(text, running.YAML)
	}
	d.preview.Notes = append(d.preview.Notes, checked.Warnings...)
	if checked.Changed {
		d.showChange(running.YAML, checked.YAML)
	}
	return nil
}

// lastSent is the config that the gateway last took from a roll-out, without its secrets, or else empty.
func (d *dryRun) lastSent() string {
	last := d.site.Config.last()
	r := d.rollout(last.Rollout)
	if r == nil || last.Found {
		return ""
	}
	text, _ := d.templates[r.Template].render(last.Values)
	checked, _ := checkAway(text)
	return checked.redacted
}

func (d *dryRun) checkOnHub(text, before string) error {
	checked, err := checkAway(text)
	if err != nil {
		return err
	}
	for _, doubt := range checked.doubts {
		d.note("perhaps only for want of the site's own files and secrets: %v", doubt)
	}
	if len(checked.doubts) > 0 {
		// A secret under a mistyped key would show in the differences.
		d.preview.Changes = true
	} else if d.stepTowards(d.gateway, &d.site, config, d.planned).action != record {
		d.showChange(before, checked.redacted)
	}
	return nil
}

func (d *dryRun) showChange(before, after string) {
	d.preview.Changes = true
	d.preview.Diff = difference(before, after)
	if before == "" {
		d.note("the hub does not know its present config")
	} else if d.preview.Diff == "" {
		d.note("any change is to a secret, or to the way that a value is written")
	}
}
