package rules

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"tidegate/internal/conf"
	"tidegate/internal/message"
)

// writeTarget is what a write node is known to write to.
type writeTarget struct {
	at            conf.Node
	device, point string        // empty for the message's device, and for a point that a template gives
	value         message.Value // Absent if an expression gives it
}

// check finds the mistakes that only show in the graph as a whole.
func (c *compiler) check() {
	order, ok := c.sorted()
	if !ok || len(order) == 0 {
		return
	}
	markActions(order)
	a := c.analyse(order)
	a.checkChains()
	a.checkNames(order)
	a.checkLookups()
	writable := a.index(func(d Device) []string { return d.Writable }, a.writtenPoints())
	claimed := map[string]set{}
	for _, d := range c.drafts {
		if d.write != nil {
			a.checkGuards(d)
			a.checkTarget(d, writable[d.write.point])
		}
		d.checkUnmatched()
		if d.claim == "" {
			continue
		}
		if both := claimed[d.claim].and(d.applied); !both.empty() {
			d.at.Errorf("another node already keeps the %s for %s; give this one another name or other devices", d.claim, a.some(both))
		}
		claimed[d.claim] = claimed[d.claim].or(d.applied)
	}
}

// some names a device of a set that is not empty.
func (a *analysis) some(s set) string {
	for place := range s.without(a.others).all() {
		return "`" + a.site.Devices[place].Name + "`"
	}
	return "the same devices"
}

func (a *analysis) checkChains() {
	used := map[string]bool{"main": true}
	for _, d := range a.site.Devices {
		used[d.Chain] = true
	}
	for _, d := range a.drafts {
		used[d.chain] = used[d.chain] || d.source
		for _, next := range d.successors() {
			used[next.chain] = used[next.chain] || next.chain != d.chain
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
	for _, d := range a.drafts {
		if d.write != nil {
			points[d.write.point] = nil
		}
	}
	return points
}

func (a *analysis) checkNames(order []*draft) {
	declared := map[string]set{}
	made := map[string]set{}
	// A called chain runs before nodes that may sort ahead of it.
	calls := slices.ContainsFunc(order, func(d *draft) bool { return d.callee() != nil })
	for _, d := range order {
		for _, u := range d.uses {
			declared[u.name] = nil
			if u.makes && calls {
				made[u.name] = made[u.name].or(d.applied)
			}
		}
	}
	a.index(func(d Device) []string { return d.Points }, declared)
	for _, d := range order {
		f := a.flows[d.index]
		closed := f.reach.without(f.open)
		for _, u := range d.uses {
			if u.makes {
				made[u.name] = made[u.name].or(d.applied)
				continue
			}
			if u.text != nil {
				if made[u.name].and(f.reach).empty() && f.open.without(a.others).empty() {
					a.checkEnum(u, declared[u.name].and(f.readings))
				}
				continue
			}
			having := declared[u.name].and(f.readings).or(made[u.name]).and(f.reach)
			switch lacking := closed.without(having); {
			case lacking.empty():
			case having.empty() && f.open.without(a.others).empty():
				u.at.Errorf("%s", a.unknownName(u.name, f, made))
			case having.empty() && !lacking.and(f.certain).empty():
				u.at.Warnf("%s", a.unknownName(u.name, f, made))
			case d.guards && !lacking.and(f.certain).empty():
				u.at.Warnf("%s has no `%s`, so this %s fails for it; add `for`", a.some(lacking.and(f.certain)), u.name, d.kind)
			}
		}
	}
}

// checkEnum finds a comparison with a name that the point never reads as, which always has the same result.
func (a *analysis) checkEnum(u use, devices set) {
	if _, err := strconv.ParseInt(*u.text, 10, 64); err == nil {
		return // a number with no name reads as its digits
	}
	var names []string
	for place := range devices.all() {
		names = a.site.Devices[place].Enums[u.name]
		if names == nil || slices.Contains(names, *u.text) {
			return
		}
	}
	if names != nil {
		u.at.Errorf("`%.60s` is not in the `enum` of `%s`%s", *u.text, u.name, conf.Suggest(*u.text, names))
	}
}

func (a *analysis) unknownName(name string, f flow, made map[string]set) string {
	const enough = 2000
	var known []string
	for place := range f.readings.without(a.others).all() {
		points := a.site.Devices[place].Points
		known = append(known, points[:min(len(points), enough)]...)
		if len(known) >= enough {
			break
		}
	}
	for other, places := range made {
		if len(known) < 2*enough && !places.and(f.reach).empty() {
			known = append(known, other)
		}
	}
	slices.Sort(known)
	known = slices.Compact(known)
	odd := func(r rune) bool { return r != '_' && !unicode.IsLetter(r) && !unicode.IsDigit(r) }
	for _, k := range known {
		if slices.Contains(strings.FieldsFunc(k, odd), name) {
			return fmt.Sprintf("unknown point `%s`; in an expression, write `%s` as $env[%[2]q]", name, k)
		}
	}
	if f.readings.empty() {
		return fmt.Sprintf("a message of a timer or rpc has no `%s`; fetch it with `lookup`", name)
	}
	return fmt.Sprintf("unknown point `%s`%s", name, conf.Suggest(name, known))
}

func (a *analysis) checkGuards(d *draft) {
	f := a.flows[d.index]
	if bypassed := f.bypassed.without(a.others); !bypassed.empty() && !f.intended.and(f.reach).empty() {
		d.at.Errorf("%s reaches this write by passing its guard by; give the write the same `for` as the guard", a.some(bypassed))
	}
	if both := f.certain.and(f.decided); !both.empty() && a.followsItsGuard(d) {
		d.at.Errorf("a relation leads to this write, but every reading also reaches it by passing its guard by; move it to a chain of its own")
	}
}

// followsItsGuard reports whether a decision leads to the write by way of a node
// that messages reach anyway, just by carrying on from that decision.
func (a *analysis) followsItsGuard(write *draft) bool {
	before := map[*node]bool{write.node: true}
	for _, d := range slices.Backward(a.order) {
		if slices.ContainsFunc(d.successors(), func(next *node) bool { return before[next] }) {
			before[d.node] = true
		}
	}
	for _, d := range a.order {
		for relation, targets := range d.next {
			if relation == inner || relation == success || relation == failure {
				continue
			}
			if slices.ContainsFunc(targets, func(target *node) bool { return before[target] && a.carriesOn(d, target) }) {
				return true
			}
		}
	}
	return false
}

// carriesOn reports whether a message that leaves a node in the ordinary way comes to target.
func (a *analysis) carriesOn(from *draft, target *node) bool {
	reached := map[*node]bool{from.node: true}
	for _, d := range a.order {
		if !reached[d.node] {
			continue
		}
		if d.next[success] == nil {
			reached[d.following] = true
		}
		for _, next := range d.next[success] {
			reached[next] = true
		}
		if callee := d.callee(); callee != nil {
			reached[callee] = true
		}
	}
	return reached[target]
}

// checkUnmatched finds values that are made for some cases of a switch, and that a message of no case would get too.
func (d *draft) checkUnmatched() {
	all, ok := d.step.(cases)
	if !ok || d.next[other] != nil || d.following == nil || !slices.Contains([]string{"compute", "set", "script"}, d.following.kind) {
		return
	}
	if slices.ContainsFunc(all, func(c output) bool { return strings.TrimSpace(c.Source) == "true" }) {
		return
	}
	if i := slices.IndexFunc(all, func(c output) bool { return d.next[c.name] == nil }); i >= 0 {
		d.at.Warnf("a message that matches no case goes on to the %s, as one of case `%s` does; if it should not, add `other: buffer` to `next`",
			d.following.kind, all[i].name)
	}
}

// checkTypes finds types of message that pass a guard by and reach the write after it.
func (d *draft) checkTypes(guard *draft) {
	types := d.types
	if types == nil && guard.kind == "filter" {
		types = []string{"telemetry"}
	}
	if i := slices.IndexFunc(types, func(t string) bool { return !guard.takes(t) }); i >= 0 {
		d.at.Errorf("messages of type `%s` reach this write by passing its guard by; give both the same `types`", types[i])
	}
}

func (a *analysis) checkTarget(d *draft, writable set) {
	t := d.write
	f := a.flows[d.index]
	targets := f.reach.without(a.others)
	certain := f.certain
	if t.device != "" {
		targets = set{}.with(a.place(t.device)).without(a.others)
		certain = targets
	} else if targets.empty() && !f.reach.empty() && f.readings.empty() && len(a.site.Devices) > 0 {
		t.at.Errorf("this message has no device, so the write needs `device`, or the timer needs `for`")
	}
	a.checkValue(t, targets.and(writable))
	lacking := targets.without(writable)
	if t.point == "" || lacking.empty() {
		return
	}
	if !targets.and(writable).empty() {
		lacking = lacking.and(certain.or(f.decided))
		if !lacking.empty() {
			t.at.Warnf("%s has no writable point `%s`, so the write would fail for it; add `for`", a.some(lacking), t.point)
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
