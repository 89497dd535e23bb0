package rules

import (
	"maps"
	"slices"

	"tidegate/internal/conf"
)

// outputs is what the rules may add to readings.
type outputs struct {
	made     map[string]bool
	anyValue bool // some node makes values whose names are not known in advance
}

func (c *compiler) noteOutputs() {
	c.outputs.made = map[string]bool{}
	for _, b := range c.builders {
		b.makesAny = b.MakesAnyValue
		c.outputs.anyValue = c.outputs.anyValue || b.MakesAnyValue
		for _, u := range b.uses {
			if u.makes {
				c.outputs.made[u.name] = true
			}
		}
	}
}

// CheckOutput records a problem at a place that names a point which no device declares and no rule makes.
// It is only a warning if a device or a script may give values of any name.
func (p *Program) CheckOutput(at conf.Node, point string) { p.checkOutput(at, p.site.Devices, point) }

// CheckOutputOf is CheckOutput for a point of one device.
func (p *Program) CheckOutputOf(at conf.Node, device Device, point string) {
	p.checkOutput(at, []Device{device}, point)
}

func (p *Program) checkOutput(at conf.Node, devices []Device, point string) {
	declares := func(d Device) bool { return slices.Contains(d.Points, point) }
	if p.outputs.made[point] || slices.ContainsFunc(devices, declares) {
		return
	}
	names := map[string]bool{}
	maps.Copy(names, p.outputs.made)
	anyValue := p.outputs.anyValue || len(devices) == 0
	for _, d := range devices {
		anyValue = anyValue || d.More
		for _, name := range d.Points {
			names[name] = true
		}
	}
	known := slices.Sorted(maps.Keys(names))
	if anyValue {
		at.Warnf("the config declares no point `%s`, so it is sent only if a device or a rule gives it", point)
		return
	}
	at.Unknown("point", point, known)
}

// Made lists the values that the rules are known to make, with their marks.
func (p *Program) Made() []string {
	names := slices.Sorted(maps.Keys(p.outputs.made))
	for _, name := range names {
		names = append(names, p.site.Marks[name]...)
	}
	return names
}

// Marks returns Site.Marks, which must not be changed.
func (p *Program) Marks() map[string][]string { return p.site.Marks }

// Amounts returns Site.Amounts, which must not be changed.
func (p *Program) Amounts() map[string]bool { return p.site.Amounts }

// amounts makes Site.Amounts. order has each node before those that it leads to.
func amounts(devices []Device, order []*Builder) map[string]bool {
	found := map[string]bool{}
	add := func(names ...string) {
		for _, name := range names {
			found[name] = true
		}
	}
	for _, d := range devices {
		add(d.Amounts...)
	}
	for _, b := range order {
		add(b.Amounts...)
		for _, made := range b.Derivations {
			if slices.ContainsFunc(made.From, func(from string) bool { return found[from] }) {
				add(made.Name)
			}
		}
	}
	return found
}

// marksByValue gives each value the marks of the node that makes it, and those
// of the values that it is made from. order has each node before those that it leads to.
func marksByValue(order []*Builder) map[string][]string {
	marks := map[string][]string{}
	add := func(value string, more []string) {
		for _, mark := range more {
			if !slices.Contains(marks[value], mark) {
				marks[value] = append(marks[value], mark)
			}
		}
	}
	for _, b := range order {
		for _, result := range b.results {
			if !slices.Contains(b.Marks, result) {
				add(result, b.Marks)
			}
		}
		for _, made := range b.Derivations {
			for _, from := range made.From {
				add(made.Name, marks[from])
			}
		}
	}
	return marks
}
