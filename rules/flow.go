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
		f.reach.or(g.reach), f.readings.or(g.readings), f.open.or(g.open), f.certain.or(g.certain), f.decided.or(g.decided),
		f.unselected.or(g.unselected), f.bypassed.or(g.bypassed), f.intended.or(g.intended),
	}
}

func (f flow) only(s set) flow {
	return flow{
		f.reach.and(s), f.readings.and(s), f.open.and(s), f.certain.and(s), f.decided.and(s),
		f.unselected.and(s), f.bypassed.and(s), f.intended,
	}
}

// analysis follows devices through the graph.
type analysis struct {
	*compiler
	order    []*draft // each before all that it leads to
	everyone set
	others   set    // the place of devices that the config does not declare
	flows    []flow // by node
	// opaque and moves say, by node, whether it leads to a node that is so.
	opaque, moves []bool
}

// successors lists where n leads, in a fixed order.
func (n *node) successors() []*node {
	all := []*node{n.following}
	for _, relation := range slices.Sorted(maps.Keys(n.next)) {
		all = append(all, n.next[relation]...)
	}
	return slices.DeleteFunc(all, func(n *node) bool { return !n.real() })
}

// sorted returns the nodes with each before all that it leads to, or reports their cycles.
func (c *compiler) sorted() (order []*draft, ok bool) {
	onPath := make([]bool, len(c.nodes))
	done := make([]bool, len(c.nodes))
	var path []string
	var visit func(*node)
	ok = true
	visit = func(n *node) {
		onPath[n.index], path = true, append(path, n.id)
		for _, next := range n.successors() {
			if onPath[next.index] {
				ok = false
				c.drafts[n.index].at.Errorf("messages would go round in a cycle: %.300s → %s", strings.Join(path[max(0, slices.Index(path, next.id)):], " → "), next.id)
			} else if !done[next.index] {
				visit(next)
			}
		}
		onPath[n.index], done[n.index], path = false, true, path[:len(path)-1]
		order = append(order, c.drafts[n.index])
	}
	for _, n := range c.nodes {
		if !done[n.index] {
			visit(n)
		}
	}
	slices.Reverse(order)
	return order, ok
}

func (c *compiler) analyse(order []*draft) *analysis {
	a := &analysis{compiler: c, flows: make([]flow, len(order)), opaque: make([]bool, len(order)), moves: make([]bool, len(order))}
	a.order = order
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
	for _, d := range slices.Backward(order) {
		a.opaque[d.index], a.moves[d.index] = d.opaque, d.moves
		for _, next := range d.successors() {
			a.opaque[d.index], a.moves[d.index] = a.opaque[d.index] || a.opaque[next.index], a.moves[d.index] || a.moves[next.index]
		}
	}
	for rank, d := range order {
		d.rank = rank
		a.spread(d)
	}
	return a
}

// split divides what arrives at a node into what it sees and what passes it by.
func (a *analysis) split(d *draft, in flow) (seen, passing flow) {
	seen = in
	if d.selection != nil {
		seen, passing = in.only(d.selected), in.only(a.everyone.without(d.selected))
		if d.guards {
			passing.bypassed, passing.intended = passing.bypassed.or(passing.unselected), passing.intended.or(d.selected)
		}
	}
	if d.types != nil && !slices.Equal(d.types, []string{"telemetry"}) {
		if !d.takes("telemetry") {
			passing = passing.merge(seen)
			seen.certain = nil
		}
		seen.open = seen.reach
	}
	return seen, passing
}

// through is what leaves a node, given what it sees.
func (a *analysis) through(d *draft, f flow) flow {
	opaque := d.opaque
	moves := d.moves
	if callee := d.callee(); callee != nil {
		opaque = a.opaque[callee.index]
		moves = a.moves[callee.index]
		f.certain = nil
	}
	if d.guards {
		f.bypassed = nil
		f.certain = nil
		if d.selection != nil {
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

func (d *draft) callee() *node {
	if targets := d.next[inner]; d.kind == "call" && len(targets) > 0 && targets[0].real() {
		return targets[0]
	}
	return nil
}

// guardsOf applies the guards along a called chain to what comes back from it.
func (a *analysis) guardsOf(callee *node, f flow, budget *int) flow {
	for n := callee; n != nil && *budget > 0; n, *budget = n.following, *budget-1 {
		d := a.drafts[n.index]
		if nested := d.callee(); d.guards || nested != nil {
			seen, passing := a.split(d, f)
			f = a.guardsOf(nested, a.through(d, seen), budget).merge(passing)
		}
	}
	return f
}

func (a *analysis) spread(d *draft) {
	if d.source {
		a.flows[d.index] = flow{reach: a.origins(d)}
		a.flows[d.index].unselected = a.flows[d.index].reach
	}
	seen, passing := a.split(d, a.flows[d.index])
	a.flows[d.index], d.applied, d.certain = seen, seen.reach, seen.certain
	out := a.guardsOf(d.callee(), a.through(d, seen), new(maxSteps))
	lead := func(f flow, targets ...*node) {
		for _, n := range targets {
			if n.real() {
				a.flows[n.index] = a.flows[n.index].merge(f)
			}
		}
	}
	lead(passing, d.following)
	if slices.ContainsFunc(d.onward, func(relation string) bool { return d.next[relation] == nil }) {
		lead(out, d.following)
	}
	for relation, targets := range d.next {
		branch := out
		switch {
		case relation == inner:
			branch = seen
		case relation == failure:
			branch.certain = nil
		case relation != success:
			branch.certain = nil
			branch.unselected = nil
			branch.bypassed = nil
			branch.decided = branch.reach
		}
		lead(branch, targets...)
	}
}

// origins is the devices that a source makes messages for.
func (a *analysis) origins(d *draft) set {
	if t, ok := d.step.(*timerNode); ok && d.selection == nil {
		return set{}.with(a.place(t.Device))
	}
	return a.everyone
}
