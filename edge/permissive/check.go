package permissive

import (
	"slices"
	"time"

	"tidegate/drivers"
	"tidegate/drivers/modbus"
	"tidegate/internal/conf"
	"tidegate/internal/message"
	"tidegate/rules/formula"
)

// Declared is a device of a config that is being loaded.
type Declared struct {
	Name   string
	Spec   drivers.Spec // nil if it has a problem
	Points conf.Node
}

type checker struct {
	site    *Site
	devices []Declared
	names   []string
}

// Parse checks the permissives of a config's devices, and records their mistakes. It returns nil if there are none.
func Parse(devices []Declared, zone *time.Location) *Site {
	var c *checker
	for _, d := range devices {
		if d.Spec == nil {
			continue
		}
		points, _ := d.Spec.Points()
		for i := range points {
			if points[i].Permissive == nil {
				continue
			}
			if c == nil {
				c = newChecker(devices)
			}
			c.add(d, &points[i])
		}
	}
	if c == nil {
		return nil
	}
	c.site.zone = zone
	return c.site
}

func newChecker(devices []Declared) *checker {
	c := &checker{site: &Site{specs: map[string]drivers.Spec{}, inputs: map[string]bool{}}, devices: devices}
	for _, d := range devices {
		c.names = append(c.names, d.Name)
		c.site.specs[d.Name] = d.Spec
	}
	return c
}

func (c *checker) add(d Declared, point *drivers.Point) {
	at := d.Points.Get(point.Name).Get("permissive")
	p := point.Permissive
	c.site.guarded = append(c.site.guarded, guardedPoint{Point: formula.Point{Device: d.Name, Name: point.Name}, point: point})
	switch {
	case !point.Writable:
		at.Errorf("a `permissive` is about writing, and needs `writable: true`")
		return
	case p.When == "" && !p.LimitsSwitching():
		at.Errorf("a `permissive` needs `when`, `min_on`, `min_off` or `max_starts_per_hour`")
	case p.When == "" && len(p.Safe) > 0:
		at.Get("safe").Errorf("`safe` lists the values that need not wait for `when`, which is missing")
	case at.Get("when").Present() || at.Get("when").Blank():
		c.checkCondition(at, d.Name, point)
	}
	for _, safe := range p.Safe {
		checkValue(at.Get("safe"), "safe", point, safe)
	}
	checkStopped(at, point)
	c.checkAliases(at, d, point)
}

func checkValue(at conf.Node, key string, point *drivers.Point, v message.Value) {
	if _, err := point.Try(v); err != nil {
		at.Errorf("`%s` must be a value that the point takes: %v", key, err)
	}
}

func checkStopped(at conf.Node, point *drivers.Point) {
	p := point.Permissive
	switch {
	case p.Stopped.Good() && !p.LimitsSwitching():
		at.Get("stopped").Errorf("`stopped` is only for `min_on`, `min_off` and `max_starts_per_hour`")
	case p.Stopped.Good():
		checkValue(at.Get("stopped"), "stopped", point, p.Stopped)
	case p.LimitsSwitching():
		_, errFalse := point.Try(message.BoolValue(false))
		_, errZero := point.Try(message.IntValue(0))
		if point.Names != nil || point.Kind == drivers.Text || errFalse != nil && errZero != nil {
			at.Errorf("add `stopped` with the value that means off, so that a start can be told from a stop")
		}
	}
}

func (c *checker) checkCondition(at conf.Node, device string, point *drivers.Point) {
	p := point.Permissive
	when := at.Get("when")
	type sourceKey string
	f := conf.Shared(when, sourceKey(p.When), func() *formula.Formula {
		f, err := compile(p)
		if err != nil {
			when.Errorf("in this condition: %v", err)
		}
		return f
	})
	if f == nil {
		return
	}
	if f.Numeric {
		when.Errorf("`%.60s` gives a number, not true or false; compare it with something", f.Source)
	}
	if f.Unbounded() {
		when.Errorf("a condition is checked while the bus waits, so it cannot loop, or choose a point by an expression")
	}
	for _, input := range inputsOf(f, device) {
		c.site.inputs[input.Name] = true
		c.checkInput(when, input)
	}
	for _, m := range f.Matches {
		c.checkMatch(when, device, m)
	}
	if !at.Get("safe").Present() && len(f.Given) == 0 && (point.Kind == drivers.Bool || p.LimitsSwitching()) {
		at.Warnf("with no `safe`, `%s` cannot be switched off while its condition fails; "+
			"add `safe: false`, or `safe: []` if that is meant", point.Name)
	}
}

// points returns what a device declares. more says that it may have others.
func (c *checker) points(device string) (points []drivers.Point, more bool) {
	entry := c.site.entryOf(device)
	if entry == "" {
		return nil, true
	}
	return c.site.specs[entry].Points()
}

func (c *checker) checkInput(at conf.Node, input formula.Point) {
	points, more := c.points(input.Device)
	if !slices.Contains(c.names, input.Device) && c.site.entryOf(input.Device) == "" {
		at.Unknown("device", input.Device, c.names)
		return
	}
	if names := drivers.Schema(points).Names; !more && !slices.Contains(names, input.Name) {
		at.Errorf("`%s` has no point `%s`%s", input.Device, input.Name, conf.Suggest(input.Name, names))
	}
	for _, p := range points {
		if p.Name == input.Name && p.Unpolled {
			at.Errorf("`%s` of `%s` is not polled, so the condition would never see its value; take away its `send: never`",
				input.Name, input.Device)
		}
	}
}

// checkMatch finds a comparison with a name that the point never reads as. With != it would always hold.
func (c *checker) checkMatch(at conf.Node, device string, m formula.Match) {
	if m.Device != "" {
		device = m.Device
	}
	if _, err := message.ParseNumber(m.Text); err == nil {
		return // a number with no name reads as its digits
	}
	points, _ := c.points(device)
	for _, p := range points {
		switch {
		case p.Name != m.Name:
		case p.Names != nil && !slices.Contains(p.Names, m.Text):
			at.Errorf("`%.60s` is not in the `enum` of `%s`%s", m.Text, m.Name, conf.Suggest(m.Text, p.Names))
		case p.Names == nil && (p.Kind == drivers.Bool || p.Kind == drivers.Number):
			at.Errorf("`%s` is a %s, so it never equals the text `%.60s`", m.Name, p.Kind, m.Text)
		}
	}
}

// checkAliases finds another point by which the same register could be written unchecked.
func (c *checker) checkAliases(at conf.Node, d Declared, point *drivers.Point) {
	for _, other := range c.devices {
		for _, alias := range modbus.WritableAliases(other.Spec, d.Spec, point.Name) {
			if alias.Permissive == nil {
				at.Warnf("point `%s` of `%s` writes to the same address, and has no `permissive`", alias.Name, other.Name)
			}
		}
	}
}
