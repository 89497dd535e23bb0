package rules

import (
	"fmt"
	"slices"

	"tidegate/internal/conf"
	"tidegate/internal/message"
)

// writeTarget is what a write node is known to write to.
type writeTarget struct {
	at     conf.Node
	device string        // empty for the message's
	point  string        // empty if a template gives it
	value  message.Value // Absent if an expression gives it
	always bool
}

// check finds the mistakes that only show in the graph as a whole.
func (c *compiler) check() {
	order, ok := c.sorted()
	c.site.Amounts = amounts(c.site.Devices, order)
	if !ok || len(order) == 0 {
		return
	}
	markActions(order)
	c.site.Marks = marksByValue(order)
	a := c.analyse(order)
	a.checkChains()
	a.checkNames(order)
	a.checkLookups()
	a.checkNamedAlarms()
	writable := a.index(func(d Device) []string { return d.Writable }, a.writtenPoints())
	claimed := map[string]set{}
	for _, b := range c.builders {
		if b.write != nil {
			a.checkGuards(b)
			a.checkTarget(b, writable[b.write.point])
		}
		if b.Patience > 0 {
			a.checkPatience(b)
		}
		b.checkUnmatched()
		if b.Claim == "" {
			continue
		}
		if both := claimed[b.Claim].and(b.applied); !both.empty() {
			b.at.Errorf("another node already keeps the %s for %s; give this one another name or other devices",
				b.Claim, a.nameOne(both))
		}
		claimed[b.Claim] = claimed[b.Claim].or(b.applied)
	}
}

// nameOne names a device of a set that is not empty.
func (a *analysis) nameOne(s set) string {
	for place := range s.without(a.others).all() {
		return "`" + a.site.Devices[place].Name + "`"
	}
	return "the same devices"
}

// checkChains warns of chains that no message can reach.
func (a *analysis) checkChains() {
	used := map[string]bool{"main": true}
	for _, d := range a.site.Devices {
		used[d.Chain] = true
	}
	for _, b := range a.builders {
		used[b.chain] = used[b.chain] || b.Source
		for _, next := range b.successors() {
			used[next.chain] = used[next.chain] || next.chain != b.chain
		}
	}
	for name, at := range a.chains {
		if !used[name] && a.targets[name] != nil {
			at.Warnf("nothing leads to chain `%s`; messages start in `main`", name)
		}
	}
}

// index finds which devices list each of the wanted names.
func (a *analysis) index(list func(Device) []string, wanted map[string]set) map[string]set {
	for place, d := range a.site.Devices {
		for _, name := range list(d) {
			if places, ok := wanted[name]; ok {
				wanted[name] = places.with(place)
			}
		}
	}
	return wanted
}

func (a *analysis) writtenPoints() map[string]set {
	points := map[string]set{}
	for _, b := range a.builders {
		if b.write != nil {
			points[b.write.point] = nil
		}
	}
	return points
}

// checkGuards finds readings that reach a write without meeting the node that is meant to guard it.
func (a *analysis) checkGuards(b *Builder) {
	f := a.flows[b.index]
	if bypassed := f.bypassed.without(a.others); !bypassed.empty() && !f.intended.and(f.reach).empty() {
		b.at.Errorf("%s reaches this write by passing its guard by; give the write the same `for` as the guard", a.nameOne(bypassed))
	}
	if both := f.certain.and(f.decided); !both.empty() && a.followsItsGuard(b) {
		b.at.Errorf("a relation leads to this write, but every reading also reaches it by passing its guard by; " +
			"move it to a chain of its own")
	}
}

// followsItsGuard reports whether a decision leads to the write by way of a node
// that messages reach anyway, just by carrying on from that decision.
func (a *analysis) followsItsGuard(write *Builder) bool {
	before := map[*compiledNode]bool{write.compiledNode: true}
	for _, b := range slices.Backward(a.order) {
		if slices.ContainsFunc(b.successors(), func(next *compiledNode) bool { return before[next] }) {
			before[b.compiledNode] = true
		}
	}
	for _, b := range a.order {
		for relation, targets := range b.next {
			if relation == Inner || relation == Success || relation == Failure {
				continue
			}
			if slices.ContainsFunc(targets, func(target *compiledNode) bool { return before[target] && a.carriesOn(b, target) }) {
				return true
			}
		}
	}
	return false
}

// carriesOn reports whether a message that leaves a node in the ordinary way comes to target.
func (a *analysis) carriesOn(from *Builder, target *compiledNode) bool {
	reached := map[*compiledNode]bool{from.compiledNode: true}
	for _, b := range a.order {
		if !reached[b.compiledNode] {
			continue
		}
		if b.next[Success] == nil {
			reached[b.following] = true
		}
		for _, next := range b.next[Success] {
			reached[next] = true
		}
		if callee := b.callee(); callee != nil {
			reached[callee] = true
		}
	}
	return reached[target]
}

// checkUnmatched finds values that are made for some cases of a switch, and that a message of no case would get too.
func (b *Builder) checkUnmatched() {
	if b.next[Other] != nil || b.following == nil || !slices.Contains([]string{"compute", "set", "script"}, b.following.kind) {
		return
	}
	for _, name := range b.Cases {
		if b.next[name] == nil {
			b.at.Warnf("a message that matches no case goes on to the %s, as one of case `%s` does; "+
				"if it should not, add `other: buffer` to `next`", b.following.kind, name)
			return
		}
	}
}

// checkTypes finds types of message that pass a guard by and reach the write after it.
func (b *Builder) checkTypes(guard *Builder) {
	types := b.types
	if types == nil && guard.kind == "filter" {
		types = []string{"telemetry"}
	}
	if i := slices.IndexFunc(types, func(t string) bool { return !guard.takes(t) }); i >= 0 {
		b.at.Errorf("messages of type `%s` reach this write by passing its guard by; give both the same `types`", types[i])
	}
}

// checkTarget finds a write to a point that is missing or not writable. writable is the devices that can take it.
func (a *analysis) checkTarget(b *Builder, writable set) {
	t := b.write
	f := a.flows[b.index]
	targets := f.reach.without(a.others)
	certain := f.certain
	if t.device != "" {
		targets = set{}.with(a.place(t.device)).without(a.others)
		certain = targets
	} else if targets.empty() && !f.reach.empty() && f.readings.empty() && len(a.site.Devices) > 0 {
		t.at.Errorf("this message has no device, so the write needs `device`, or the timer needs `for`")
	}
	a.checkValue(t, targets.and(writable))
	a.checkCall(t, targets.and(writable))
	lacking := targets.without(writable)
	if t.point == "" || lacking.empty() {
		return
	}
	if !targets.and(writable).empty() {
		lacking = lacking.and(certain.or(f.decided))
		if !lacking.empty() {
			t.at.Warnf("%s has no writable point `%s`, so the write would fail for it; add `for`", a.nameOne(lacking), t.point)
		}
		return
	}
	var known []string
	for place := range targets.all() {
		device := a.site.Devices[place]
		if slices.Contains(device.Points, t.point) {
			t.at.Errorf("point `%s` of `%s` is not declared `writable: true`", t.point, device.Name)
			return
		}
		known = append(known, device.Writable...)
	}
	slices.Sort(known)
	t.at.Unknown("writable point", t.point, slices.Compact(known))
}

// checkCall finds a write that would keep a method at a value. That would call it again at each restart, and not when asked twice.
func (a *analysis) checkCall(t *writeTarget, targets set) {
	for place := range targets.all() {
		if device := a.site.Devices[place]; !t.always && device.write(t.point).Call {
			t.at.Errorf("`%s` of `%s` is a method, which holds no value to compare with; "+
				"add `always: true` to call it for each message, and let only those through that ask for a call", t.point, device.Name)
			return
		}
	}
}

// checkPatience finds a device whose readings are too rare for a node that takes silence for a fault.
func (a *analysis) checkPatience(b *Builder) {
	var watched []string
	for _, u := range b.uses {
		watched = append(watched, u.name)
	}
	for place := range b.applied.without(a.others).all() {
		device := a.site.Devices[place]
		if period := device.longestSilence(watched); period >= b.Patience && device.Held == nil {
			b.at.Warnf("`%s` may be silent for %v while it is well, so this would raise a false alarm; "+
				"give it longer, or have the device read more often", device.Name, period)
			return
		}
	}
}

// checkValue finds a fixed value that would be refused, which otherwise shows only when the write is needed.
func (a *analysis) checkValue(t *writeTarget, targets set) {
	if !t.value.Good() {
		return
	}
	var refusal string
	report := t.at.Errorf
	for place := range targets.all() {
		device := a.site.Devices[place]
		if _, err := device.write(t.point).ReadsAs(t.value, message.Value{}); err == nil {
			report = t.at.Warnf
		} else if refusal == "" {
			refusal = fmt.Sprintf("`%s` of `%s` cannot be set to %.60s: %v", t.point, device.Name, t.value.AppendJSON(nil), err)
		}
	}
	if refusal != "" {
		report("%s", refusal)
	}
}
