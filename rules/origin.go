package rules

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"maps"
	"slices"
	"strings"

	"tidegate/internal/order"
)

// Origin says what a value that a node reads is made of. A node that keeps a baseline uses
// it to tell when an edit of the config has given the value another meaning.
type Origin struct {
	// Factors are the values that it is made from and that may change without any edit, such as attributes.
	Factors []string
	// Makers are the steps on the way whose Derivations say that they make it, or a value that it is made from.
	Makers []Step

	names  []string     // the values that it may be made from, itself included
	steps  []originStep // the nodes on the way that may make it
	opaque bool         // one of them may make it from any value
}

// Derivation says how a node makes one value.
type Derivation struct {
	Name string
	From []string // the values that it is made from
	// How describes the way. Counters store a digest of it, so it must stay the same from
	// release to release. If it is empty, any edit of the node's settings counts as another way.
	How string
	// Device, if set, is the device whose points From names.
	Device *string
	// Factor says that the value may change its meaning without any edit.
	Factor bool
}

type originRequest struct {
	name  string
	found func(*Origin)
}

// TraceOrigin has found called with the origin of a value, once all nodes are linked and before any runs.
func (b *Builder) TraceOrigin(name string, found func(*Origin)) {
	b.traces = append(b.traces, originRequest{name, found})
}

// originStep is what one node does to a value. It applies to the devices in places, or to all if that is nil.
type originStep struct {
	places set
	how    string
}

// originTracer follows values back through the graph.
type originTracer struct {
	*compiler
	before [][]*Builder    // by node, those that lead to it
	wanted map[string]bool // the names in any origin
	opaque bool            // some origin may be made from any value
}

// traceOrigins tells nodes where their values come from, and notes the meanings of the points among those.
func (c *compiler) traceOrigins() {
	t := &originTracer{compiler: c, wanted: map[string]bool{}}
	for _, b := range c.builders {
		if len(b.traces) == 0 {
			continue
		}
		ancestors := t.ancestors(b)
		for _, request := range b.traces {
			request.found(t.trace(ancestors, request.name))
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

// ancestors lists the nodes that a message may have passed before b, the nearest first.
func (t *originTracer) ancestors(b *Builder) (found []*Builder) {
	if t.before == nil {
		t.before = make([][]*Builder, len(t.builders))
		for _, from := range t.builders {
			for _, to := range from.successors() {
				t.before[to.index] = append(t.before[to.index], from)
			}
		}
	}
	seen := set{}.with(b.index)
	add := func(n *Builder) {
		if !seen.has(n.index) {
			seen = seen.with(n.index)
			found = append(found, n)
		}
	}
	for _, n := range t.before[b.index] {
		add(n)
	}
	for i := 0; i < len(found); i++ {
		for _, n := range t.before[found[i].index] {
			add(n)
		}
	}
	// A called chain has run before what follows its call, unless b is itself in that chain.
	earlier := len(found)
	for i := 0; i < len(found); i++ {
		if i >= earlier {
			for _, n := range found[i].successors() {
				add(t.builders[n.index])
			}
		} else if callee := found[i].callee(); callee != nil {
			add(t.builders[callee.index])
		}
	}
	return found
}

func (t *originTracer) trace(ancestors []*Builder, name string) *Origin {
	o := &Origin{names: []string{name}}
	// Each round finds the makers of the names that the last one added.
	for known := 0; known < len(o.names); {
		known = len(o.names)
		*o = Origin{names: o.names}
		for _, b := range ancestors {
			t.addMaker(o, b)
		}
	}
	// Messages that were another device's have passed that device's nodes, and hold its points.
	for _, b := range ancestors {
		if b.ChangesDevice {
			for i := range o.steps {
				o.steps[i].places = nil
			}
			for place := range b.applied.all() {
				o.steps = append(o.steps, originStep{how: t.meaningAt(place, o.names)})
			}
		}
	}
	order.Sort(o.steps, func(a, b originStep) int { return cmp.Compare(a.how, b.how) })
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

// addMaker adds what b does to the values of o, if anything.
func (t *originTracer) addMaker(o *Origin, b *Builder) {
	if b.Derivations == nil {
		o.addUndeclared(b)
		return
	}
	for _, each := range b.Derivations {
		how := cmp.Or(each.How, b.settingsDigest())
		if each.Device != nil {
			how += " of " + *each.Device + t.meaningAt(t.place(*each.Device), each.From)
		}
		added := o.add(b, each.Name, how, each.From)
		if !added {
			continue
		}
		o.Makers = append(o.Makers, b.step)
		if each.Factor {
			o.Factors = append(o.Factors, each.Name)
		}
	}
}

// addUndeclared adds a node that has not said how it makes its values.
func (o *Origin) addUndeclared(b *Builder) {
	var needs []string
	for _, u := range b.uses {
		if !u.makes {
			needs = append(needs, u.name)
		}
	}
	for _, u := range b.uses {
		if u.makes {
			o.add(b, u.name, b.settingsDigest(), needs)
		}
	}
	if b.MakesAnyValue {
		o.opaque = true
		o.add(b, o.names[0], b.settingsDigest(), nil)
	}
}

// add notes how a node makes a value, if that is one of the origin's.
func (o *Origin) add(b *Builder, made, how string, from []string) bool {
	if !slices.Contains(o.names, made) {
		return false
	}
	o.steps = append(o.steps, originStep{b.applied, made + " = " + how})
	for _, name := range from {
		if name != "" && !slices.Contains(o.names, name) {
			o.names = append(o.names, name)
		}
	}
	return true
}

// settingsDigest is the node's identity without its place.
func (n *compiledNode) settingsDigest() string {
	return strings.Join(strings.Fields(n.identity)[:2], " ")
}

// Meaning sums up all in the config that decides what the value stands for at the message's device.
func (o *Origin) Meaning(msg *Message) string {
	p := msg.node.worker.running.Load()
	d := msg.device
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
