package rules

import (
	"maps"
	"slices"
	"strings"
)

// flow says which devices' messages can arrive at a node, and in what condition.
type flow struct {
	reach    set
	readings set // with the device's declared points
	open     set // with values that cannot be known in advance
	certain  set // every reading does, with no decision on the way
	decided  set // by the relation of a decision

	unselected set // having met no guard that has a `for`
	bypassed   set // having passed such a guard by
	intended   set // the devices that the guards passed by are for
}

func (f flow) merge(g flow) flow {
	return flow{
		reach:      f.reach.or(g.reach),
		readings:   f.readings.or(g.readings),
		open:       f.open.or(g.open),
		certain:    f.certain.or(g.certain),
		decided:    f.decided.or(g.decided),
		unselected: f.unselected.or(g.unselected),
		bypassed:   f.bypassed.or(g.bypassed),
		intended:   f.intended.or(g.intended),
	}
}

func (f flow) only(s set) flow {
	return flow{
		reach:      f.reach.and(s),
		readings:   f.readings.and(s),
		open:       f.open.and(s),
		certain:    f.certain.and(s),
		decided:    f.decided.and(s),
		unselected: f.unselected.and(s),
		bypassed:   f.bypassed.and(s),
		intended:   f.intended,
	}
}

// analysis follows devices through the graph.
type analysis struct {
	*compiler
	order    []*Builder // each before all that it leads to
	everyone set
	others   set    // the place of devices that the config does not declare
	flows    []flow // by node
	// By node: whether it or a later node may make values of any name, and may give a message another device.
	opaque, moves []bool
}

// successors lists where n leads, in a fixed order.
func (n *compiledNode) successors() []*compiledNode {
	all := []*compiledNode{n.following}
	for _, relation := range slices.Sorted(maps.Keys(n.next)) {
		all = append(all, n.next[relation]...)
	}
	return slices.DeleteFunc(all, func(n *compiledNode) bool { return !n.isNode() })
}

// sorted returns the nodes with each before all that it leads to, or reports their cycles.
func (c *compiler) sorted() (order []*Builder, ok bool) {
	onPath := make([]bool, len(c.nodes))
	done := make([]bool, len(c.nodes))
	var path []string
	var visit func(*compiledNode)
	ok = true
	visit = func(n *compiledNode) {
		onPath[n.index] = true
		path = append(path, n.id)
		for _, next := range n.successors() {
			if onPath[next.index] {
				ok = false
				cycle := strings.Join(path[max(0, slices.Index(path, next.id)):], " → ")
				c.builders[n.index].at.Errorf("messages would go round in a cycle: %.300s → %s", cycle, next.id)
			} else if !done[next.index] {
				visit(next)
			}
		}
		onPath[n.index] = false
		done[n.index] = true
		path = path[:len(path)-1]
		order = append(order, c.builders[n.index])
	}
	for _, n := range c.nodes {
		if !done[n.index] {
			visit(n)
		}
	}
	slices.Reverse(order)
	return order, ok
}

func (c *compiler) analyse(order []*Builder) *analysis {
	a := &analysis{
		compiler: c,
		flows:    make([]flow, len(order)),
		opaque:   make([]bool, len(order)),
		moves:    make([]bool, len(order)),
		order:    order,
	}
	a.others = a.others.with(len(c.site.Devices))
	for place, root := range c.roots {
		a.everyone = a.everyone.with(place)
		if root != nil {
			f := &a.flows[root.index]
			f.reach = f.reach.with(place)
			if place == len(c.site.Devices) || c.site.Devices[place].More {
				f.open = f.open.with(place)
			}
			f.readings = f.reach
			f.certain = f.reach
			f.unselected = f.reach
		}
	}
	for _, b := range slices.Backward(order) {
		a.opaque[b.index] = b.MakesAnyValue
		a.moves[b.index] = b.ChangesDevice
		for _, next := range b.successors() {
			a.opaque[b.index] = a.opaque[b.index] || a.opaque[next.index]
			a.moves[b.index] = a.moves[b.index] || a.moves[next.index]
		}
	}
	for rank, b := range order {
		b.rank = rank
		a.spread(b)
	}
	return a
}

// split divides what arrives at a node into what it sees and what passes it by.
func (a *analysis) split(b *Builder, in flow) (seen, passing flow) {
	seen = in
	if b.selection != nil {
		seen = in.only(b.selected)
		passing = in.only(a.everyone.without(b.selected))
		if b.guards {
			passing.bypassed = passing.bypassed.or(passing.unselected)
			passing.intended = passing.intended.or(b.selected)
		}
	}
	if b.types != nil && !slices.Equal(b.types, []string{"telemetry"}) {
		if !b.takes("telemetry") {
			passing = passing.merge(seen)
			seen.certain = nil
		}
		seen.open = seen.reach
	}
	return seen, passing
}

// through is what leaves a node, given what it sees.
func (a *analysis) through(b *Builder, f flow) flow {
	opaque := b.MakesAnyValue
	moves := b.ChangesDevice
	if callee := b.callee(); callee != nil {
		opaque = a.opaque[callee.index]
		moves = a.moves[callee.index]
		f.certain = nil
	}
	if b.guards {
		f.bypassed = nil
		f.certain = nil
		if b.selection != nil {
			f.unselected = nil
		}
	}
	if moves && !f.reach.empty() {
		f.reach = a.everyone
		f.certain = nil
		if !f.bypassed.empty() {
			f.bypassed = a.everyone
			f.intended = a.everyone
		}
	}
	if opaque || moves {
		f.open = f.reach
	}
	return f
}

func (b *Builder) callee() *compiledNode {
	if targets := b.next[Inner]; b.Calls && len(targets) > 0 && targets[0].isNode() {
		return targets[0]
	}
	return nil
}

// guardsOf applies the guards along a called chain to what comes back from it. budget counts down the nodes to look at.
func (a *analysis) guardsOf(callee *compiledNode, f flow, budget *int) flow {
	for n := callee; n != nil && *budget > 0; n = n.following {
		b := a.builders[n.index]
		if nested := b.callee(); b.guards || nested != nil {
			seen, passing := a.split(b, f)
			f = a.guardsOf(nested, a.through(b, seen), budget).merge(passing)
		}
		*budget--
	}
	return f
}

// spread passes what arrives at a node on to the nodes that it leads to.
func (a *analysis) spread(b *Builder) {
	if b.Source {
		a.flows[b.index] = flow{reach: a.origins(b)}
		a.flows[b.index].unselected = a.flows[b.index].reach
	}
	seen, passing := a.split(b, a.flows[b.index])
	a.flows[b.index] = seen
	b.applied = seen.reach
	b.certain = seen.certain
	out := a.guardsOf(b.callee(), a.through(b, seen), new(maxSteps))
	lead := func(f flow, targets ...*compiledNode) {
		for _, n := range targets {
			if n.isNode() {
				a.flows[n.index] = a.flows[n.index].merge(f)
			}
		}
	}
	lead(passing, b.following)
	if slices.ContainsFunc(b.Onward, func(relation string) bool { return b.next[relation] == nil }) {
		lead(out, b.following)
	}
	for relation, targets := range b.next {
		branch := out
		switch {
		case relation == Inner:
			branch = seen
		case relation == Failure:
			branch.certain = nil
		case relation != Success:
			branch.certain = nil
			branch.unselected = nil
			branch.bypassed = nil
			branch.decided = branch.reach
		}
		lead(branch, targets...)
	}
}

// origins is the devices that a source makes messages for.
func (a *analysis) origins(b *Builder) set {
	if b.SourceDevice != nil && b.selection == nil {
		return set{}.with(a.place(*b.SourceDevice))
	}
	return a.everyone
}
