package rules

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"tidegate/internal/conf"
)

// checkNames finds values that a node reads, and that no device declares and no earlier node makes.
func (a *analysis) checkNames(order []*Builder) {
	declared := map[string]set{}
	made := map[string]set{}
	// A called chain runs before nodes that may sort ahead of it.
	calls := slices.ContainsFunc(order, func(b *Builder) bool { return b.callee() != nil })
	for _, b := range order {
		for _, u := range b.uses {
			declared[u.name] = nil
			if u.makes && calls {
				made[u.name] = made[u.name].or(b.applied)
			}
		}
	}
	a.index(func(d Device) []string { return d.Points }, declared)
	for _, b := range order {
		f := a.flows[b.index]
		closed := f.reach.without(f.open)
		for _, u := range b.uses {
			if u.makes {
				made[u.name] = made[u.name].or(b.applied)
				continue
			}
			if u.text != nil {
				if made[u.name].and(f.reach).empty() && f.open.without(a.others).empty() {
					a.checkEnum(u, declared[u.name].and(f.readings))
				} else if declared[u.name].empty() && !made[u.name].and(f.reach).empty() {
					a.checkMadeEnum(u)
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
			case b.guards && !lacking.and(f.certain).empty():
				u.at.Warnf("%s has no `%s`, so this %s fails for it; add `for`", a.nameOne(lacking.and(f.certain)), u.name, b.kind)
			}
		}
	}
}

// checkEnum finds a comparison with a name that the point never reads as, which always has the same result.
func (a *analysis) checkEnum(u use, devices set) {
	var names []string
	for place := range devices.all() {
		names = a.site.Devices[place].Enums[u.name]
		if names == nil || slices.Contains(names, *u.text) {
			return
		}
	}
	u.checkEnum(names)
}

// checkEnum is the same for one point, given the names of its enum if it has one.
func (u use) checkEnum(names []string) {
	if _, err := strconv.ParseInt(*u.text, 10, 64); err == nil {
		return // a number with no name reads as its digits
	}
	if names != nil && !slices.Contains(names, *u.text) {
		u.at.Errorf("`%.60s` is not in the `enum` of `%s`%s", *u.text, u.name, conf.Suggest(*u.text, names))
	}
}

// unknownName words the problem of such a value, with the likeliest way to mend it.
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
	switch name {
	case "device", "profile", "type", "ts":
		return fmt.Sprintf("unknown point `%s`; the message's own is `$%[1]s`", name)
	}
	if f.readings.empty() {
		return fmt.Sprintf("a message of a timer or rpc has no `%s`; "+
			"fetch it with `lookup`, or write $devices.DEVICE.%[1]s", name)
	}
	return fmt.Sprintf("unknown point `%s`%s", name, conf.Suggest(name, known))
}

// lookedUp is a point that a node looks up, which is checked once all that rules make is known.
type lookedUp struct {
	by     *Builder
	at     conf.Node
	device *string // nil for the message's
	point  string
}

func (a *analysis) checkLookups() {
	declared := map[string]set{}
	made := map[string]bool{}
	for _, l := range a.lookups {
		declared[l.point] = nil
	}
	a.index(func(d Device) []string { return d.Points }, declared)
	var free set
	for place, d := range a.site.Devices {
		if d.More {
			free = free.with(place)
		}
	}
	opaque := slices.Contains(a.opaque, true)
	moves := slices.Contains(a.moves, true)
	for _, b := range a.builders {
		for _, u := range b.uses {
			made[u.name] = made[u.name] || u.makes && b.kind != "lookup"
		}
	}
	for _, l := range a.lookups {
		places := l.by.applied.without(a.others)
		if l.device != nil && (moves || l.by.knownDevice(l.at, *l.device)) {
			places = set{}.with(a.place(*l.device))
		}
		if !places.and(declared[l.point].or(free).or(a.others)).empty() || made[l.point] || opaque {
			continue
		}
		for place := range places.all() {
			l.at.Unknown("point", l.point, a.site.Devices[place].Points)
			break
		}
	}
}

// checkMadeEnum finds a comparison with a text that a value never has, if all that make it have declared its texts.
func (a *analysis) checkMadeEnum(compared use) {
	var texts []string
	for _, b := range a.builders {
		makes := slices.ContainsFunc(b.uses, func(u use) bool { return u.makes && u.name == compared.name })
		if makes && b.enums[compared.name] == nil {
			return
		}
		texts = append(texts, b.enums[compared.name]...)
	}
	compared.checkEnum(texts)
}
