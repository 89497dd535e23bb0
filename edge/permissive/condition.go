package permissive

import (
	"fmt"
	"slices"
	"strings"

	"tidegate/drivers"
	"tidegate/internal/message"
	"tidegate/rules/formula"
)

// valueVariable stands in a condition for the value that is to be written.
const valueVariable = "$value"

func compile(p *drivers.Permissive) (*formula.Formula, error) {
	return formula.Compile(string(p.When), valueVariable)
}

// inputsOf lists the points that a condition on a point of device reads: first its bare names, then its Points.
func inputsOf(f *formula.Formula, device string) []formula.Point {
	var inputs []formula.Point
	for _, name := range f.Names {
		inputs = append(inputs, formula.Point{Device: device, Name: name})
	}
	return append(inputs, f.Points...)
}

// checkWhen returns nil if the write's condition is true of the site at this moment. The caller holds the gate's lock.
func (g *Gate) checkWhen(w *write) error {
	p := w.point.Permissive
	if p == nil || p.When == "" {
		return nil
	}
	f, err := g.formula(p)
	if err != nil {
		return w.refuse("has a condition that cannot be read: %v", err)
	}
	inputs := inputsOf(f, w.Device)
	values := make([]message.Value, len(inputs))
	for i, input := range inputs {
		if input == w.Point && w.own.Kind() != message.Absent {
			values[i] = w.own
		} else {
			values[i] = g.input(input, p.MaxAge)
		}
	}
	own := &message.Message{
		Schema: message.NewSchema(message.Telemetry, f.Names...),
		Device: w.Device,
		Values: values[:len(f.Names)],
		Stamp:  g.env.Now(),
	}
	ok, err := g.machine.Test(f, formula.Scope{
		Message:  own,
		Zone:     g.site.Load().localZone(),
		Metadata: func() map[string]string { return nil },
		Given:    func(string) message.Value { return w.value.shown },
		Points:   values[len(f.Names):],
	})
	source := strings.Join(strings.Fields(f.Source), " ")
	switch {
	case err != nil:
		return w.refuse("cannot be checked, because %v; it needs `%.300s`", err, source)
	case !ok:
		return w.refuse("needs `%.300s`%s", source, describe(inputs, values))
	}
	return nil
}

// describe lists the inputs of a condition that is false.
func describe(inputs []formula.Point, values []message.Value) string {
	if len(inputs) == 0 {
		return ""
	}
	parts := make([]string, len(inputs))
	for i, input := range inputs {
		text := "bad"
		if values[i].Good() {
			text = string(values[i].AppendJSON(nil))
		}
		parts[i] = fmt.Sprintf("%s.%s is %.40s", input.Device, input.Name, text)
	}
	return ", but " + strings.Join(parts, ", ")
}

func (g *Gate) formula(p *drivers.Permissive) (*formula.Formula, error) {
	if f := g.formulas[string(p.When)]; f != nil {
		return f, nil
	}
	f, err := compile(p)
	if err == nil {
		g.formulas[string(p.When)] = f
	}
	return f, err
}

// setting is a value as a point takes it, so that 1, true and an enum's name for 1 can be compared.
type setting struct {
	shown message.Value // as the point will read, but with no rounding for display
	held  message.Value // the number behind that, if the driver tells
}

func settingOf(point *drivers.Point, v message.Value) setting {
	s := setting{shown: v}
	if point.ReadsAs != nil {
		if read, held, err := point.ReadsAs(v); err == nil {
			s = setting{shown: read, held: held}
		}
	}
	// A point with a command for each value finds that by its text, so "false" is false to it.
	var literal message.Value
	isText := point.Kind == drivers.Text || point.Names != nil
	if !isText && literal.UnmarshalJSON([]byte(s.shown.Text())) == nil && asNumber(literal).IsNumber() {
		s = setting{shown: literal}
	}
	switch {
	case s.shown.IsNumber() && s.held.IsNumber():
		s.shown = s.held
	case point.Kind == drivers.Bool && s.shown.IsNumber():
		s.shown = message.BoolValue(s.shown.Float() != 0)
	}
	return s
}

// is tells apart the numbers of an enum that share a name.
func (s setting) is(other setting) bool {
	if s.held.IsNumber() && other.held.IsNumber() {
		return s.held.Equal(other.held)
	}
	return s.readsAs(other.shown)
}

func (s setting) readsAs(v message.Value) bool { return asNumber(s.shown).Equal(asNumber(v)) }

func asNumber(v message.Value) message.Value {
	if v.Kind() == message.Bool {
		return message.IntValue(v.Int())
	}
	return v
}

// IsSafe reports whether a value may be written to a point whatever its condition gives.
func IsSafe(point *drivers.Point, v message.Value) bool {
	value := settingOf(point, v)
	return slices.ContainsFunc(point.Permissive.Safe, func(safe message.Value) bool { return value.is(settingOf(point, safe)) })
}

// stopped is the setting in which the equipment behind a point is off.
func stopped(point *drivers.Point) setting {
	if v := point.Permissive.Stopped; v.Good() {
		return settingOf(point, v)
	}
	return settingOf(point, message.IntValue(0))
}
