package rules

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"maps"
	"slices"
	"strings"
)

// origin says what a value that a node reads is made of.
type origin struct {
	names   []string     // the values that it may be made from, itself included
	steps   []originStep // the nodes on the way that may make it
	opaque  bool         // one of them may make it from any value
	factors []string     // the attributes that it is made from, by the names that lookups give them
	deltas  []*deltaNode // the deltas that it is made from
}

// originStep is what one node does to a value, for the places to which that applies. No places are all.
type originStep struct {
	places set
	how    string
}

// originUser is a step that needs to know the origins of its values.
type originUser interface {
	findOrigins(trace func(name string) *origin)
}

// originTracer follows values back through the graph.
type originTracer struct {
	*compiler
	before [][]*draft      // by node, those that lead to it
	wanted map[string]bool // the names in any origin
	opaque bool            // some origin is
}

// traceOrigins tells nodes where their values come from, and notes the meanings of the points among those.
func (c *compiler) traceOrigins() {
	t := &originTracer{compiler: c, wanted: map[string]bool{}}
	for _, d := range c.drafts {
		if user, ok := d.step.(originUser); ok {
			ancestors := t.ancestors(d)
			user.findOrigins(func(name string) *origin { return t.trace(ancestors, name) })
		}
	}
	c.site.Devices = slices.Clone(c.site.Devices)
	for i := range c.site.Devices {
		d := &c.site.Devices[i]
		if d.Meaning != nil && len(t.wanted) > 0 {
			d.meanings = map[string]string{"": d.Meaning("")}
			for _, point := range d.Points {
				if t.opaque || t.wanted[point] {
					d.meanings[point] = d.Meaning(point)
				}
			}
		}
		d.Meaning = nil // it holds the whole config in memory
	}
}

// ancestors lists the nodes that a message may have passed before d, the nearest first.
func (t *originTracer) ancestors(d *draft) (found []*draft) {
	if t.before == nil {
		t.before = make([][]*draft, len(t.drafts))
		for _, from := range t.drafts {
			for _, to := range from.successors() {
				t.before[to.index] = append(t.before[to.index], from)
			}
		}
	}
	seen := set{}.with(d.index)
	add := func(n *draft) {
		if !seen.has(n.index) {
			seen = seen.with(n.index)
			found = append(found, n)
		}
	}
	for _, n := range t.before[d.index] {
		add(n)
	}
	for i := 0; i < len(found); i++ {
		for _, n := range t.before[found[i].index] {
			add(n)
		}
	}
	// A called chain has run before what follows its call, unless d is itself in that chain.
	earlier := len(found)
	for i := 0; i < len(found); i++ {
		if i >= earlier {
			for _, n := range found[i].successors() {
				add(t.drafts[n.index])
			}
		} else if callee := found[i].callee(); callee != nil {
			add(t.drafts[callee.index])
		}
	}
	return found
}

func (t *originTracer) trace(ancestors []*draft, name string) *origin {
	o := &origin{names: []string{name}}
	// Each round finds the makers of the names that the last one added.
	for known := 0; known < len(o.names); {
		known = len(o.names)
		*o = origin{names: o.names}
		for _, d := range ancestors {
			t.addMaker(o, d)
		}
	}
	// Messages that were another device's have passed that device's nodes, and hold its points.
	for _, d := range ancestors {
		if d.moves {
			for i := range o.steps {
				o.steps[i].places = nil
			}
			for place := range d.applied.all() {
				o.steps = append(o.steps, originStep{how: t.meaningAt(place, o.names)})
			}
		}
	}
	slices.SortFunc(o.steps, func(a, b originStep) int { return cmp.Compare(a.how, b.how) })
	for _, name := range o.names {
		t.wanted[name] = true
	}
	t.opaque = t.opaque || o.opaque
	return o
}

// meaningAt describes those of the names that are points of the device in a place.
func (t *originTracer) meaningAt(place int, names []string) (meaning string) {
	if place >= len(t.site.Devices) || t.site.Devices[place].Meaning == nil {
		return ""
	}
	d := t.site.Devices[place]
	for _, name := range names {
		if d.More || slices.Contains(d.Points, name) {
			meaning += d.Meaning(name)
		}
	}
	return meaning
}

// addMaker adds what d does to the values of o, if anything.
func (t *originTracer) addMaker(o *origin, d *draft) {
	add := func(made, how string, from ...string) bool {
		if !slices.Contains(o.names, made) {
			return false
		}
		o.steps = append(o.steps, originStep{d.applied, made + " = " + how})
		for _, name := range from {
			if name != "" && !slices.Contains(o.names, name) {
				o.names = append(o.names, name)
			}
		}
		return true
	}
	switch step := d.step.(type) {
	case compute:
		for _, out := range step {
			add(out.name, strings.Join(strings.Fields(out.Source), ""), out.Names...)
		}
	case reshape:
		for _, u := range d.uses {
			if renamed := step(u.name); !u.makes && renamed != u.name {
				add(renamed, u.name, u.name)
			}
		}
	case lookups:
		for _, l := range step {
			how := l.Attribute + l.Point
			if l.Device != nil {
				how += " of " + *l.Device + t.meaningAt(t.place(*l.Device), []string{l.Point})
			}
			if add(l.name, how, l.Point) && l.Attribute != "" {
				o.factors = append(o.factors, l.name)
			}
		}
	case *deltaNode:
		if add(step.As, d.settingsDigest(), step.Point) {
			o.deltas = append(o.deltas, step)
		}
	default:
		var needs []string
		for _, u := range d.uses {
			if !u.makes {
				needs = append(needs, u.name)
			}
		}
		for _, u := range d.uses {
			if u.makes {
				add(u.name, d.settingsDigest(), needs...)
			}
		}
		if d.opaque {
			o.opaque = true
			add(o.names[0], d.settingsDigest())
		}
	}
}

// settingsDigest is the node's identity without its place.
func (n *node) settingsDigest() string { return strings.Join(strings.Fields(n.identity)[:2], " ") }

// meaning sums up all in the config that decides what the value stands for at a device.
func (o *origin) meaning(p *Program, d *device) string {
	hash := sha256.New()
	if declared, ok := p.Device(d.name); ok {
		for _, point := range slices.Sorted(maps.Keys(declared.meanings)) {
			if point == "" || o.opaque || slices.Contains(o.names, point) {
				_, _ = fmt.Fprintln(hash, declared.meanings[point])
			}
		}
	}
	for _, step := range o.steps {
		if step.how != "" && (step.places == nil || step.places.has(d.place)) {
			_, _ = fmt.Fprintln(hash, step.how)
		}
	}
	return hex.EncodeToString(hash.Sum(nil)[:8])
}
