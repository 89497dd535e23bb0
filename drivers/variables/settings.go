// Package variables is the driver for values that the gateway itself keeps, such as a mode or a setpoint.
//
// A variable's value is its record in the state store, read through its Spec. The open device,
// the rules and `rules test` all ask the Spec, so none of them can hold a copy that is out of date.
package variables

import (
	"fmt"
	"slices"
	"time"
	"unicode/utf8"

	"tidegate/drivers"
	"tidegate/drivers/register"
	"tidegate/internal/conf"
	"tidegate/internal/message"
)

// Driver is the `variables` driver.
var Driver = drivers.Driver{Name: "variables", Settings: settings{}, Point: pointSettings{}, Parse: parse}

const (
	// defaultPoll is how often values that have not changed are sent again.
	defaultPoll = 15 * time.Minute
	// maxText is the longest text, in bytes. The catalog keeps that much whole.
	maxText = 256
)

type settings struct{}

type pointSettings struct {
	drivers.Point
	Initial    message.Value `yaml:"initial,required" doc:"The value until one is written, and after it lapses."`
	Enum       []string      `yaml:"enum" doc:"The names that it may hold."`
	Type       string        `yaml:"type" enum:"number,integer,bool,text" doc:"What it holds; that of initial if left out."`
	LapseAfter time.Duration `yaml:"lapse_after" range:"1ms," doc:"It goes back to initial this long after the last write."`
}

// Spec is the variables of one device.
type Spec struct {
	device    string
	poll      time.Duration
	points    []drivers.Point
	variables []*variable
	schema    *message.Schema
}

type variable struct {
	pointSettings
}

func parse(d *drivers.Declaration) drivers.Spec {
	d.Settings.Decode(&settings{})
	s := &Spec{device: d.Name, poll: d.PollOr(defaultPoll)}
	for _, e := range d.Points.Entries() {
		v := parseVariable(e)
		s.variables = append(s.variables, v)
		s.points = append(s.points, v.Point)
	}
	if len(s.points) == 0 {
		d.At.Errorf("a `variables` device needs `points`, such as `setpoint: {initial: 60, writable: true}`")
	}
	s.schema = drivers.Schema(s.points)
	return s
}

func parseVariable(e conf.Entry) *variable {
	v := &variable{}
	decoded := e.Value.Decode(&v.pointSettings)
	v.Declare(e)
	v.Held = true
	if !decoded || !v.chooseKind(e.Value) {
		return v
	}
	v.ReadsAs = func(value message.Value) (read, held message.Value, err error) {
		read, err = v.convert(value)
		return read, read, err
	}
	if v.Kind != drivers.Number && (v.Min.Good() || v.Max.Good()) {
		e.Value.Errorf("`min` and `max` are only for a number")
		return v
	}
	if v.LapseAfter != 0 && !v.Writable {
		e.Value.Get("lapse_after").Errorf("`lapse_after` is about writing, and needs `writable: true`")
	}
	asWritable := v.Point
	asWritable.Writable = true
	initial, err := asWritable.Try(v.Initial)
	if err != nil {
		e.Value.Get("initial").Errorf("`initial` does not fit the variable: %v", err)
	}
	v.Initial = initial
	return v
}

// chooseKind sets Kind, and reads `initial` as that. It reports whether it could.
func (v *variable) chooseKind(at conf.Node) bool {
	initial := at.Get("initial")
	_, isSwitchWord := conf.ReadBool(v.Initial.Text())
	switch {
	case at.Get("enum").Present():
		v.Kind = drivers.Enum
		v.Names = v.Enum
		return v.checkEnum(at) && v.readInitialText(initial)
	case v.Type == "text":
		v.Kind = drivers.Text
		return v.readInitialText(initial)
	case v.Type == "bool":
		var on bool
		v.Kind = drivers.Bool
		ok := initial.Decode(&on)
		v.Initial = message.BoolValue(on)
		return ok
	case v.Type != "":
		v.Kind = drivers.Number
	case isSwitchWord:
		initial.Errorf("`%s` could be a bool or text; write true or false without quotes, or add `type: text`", v.Initial.Text())
		return false
	default:
		v.Kind = drivers.KindOf(v.Initial.Kind())
	}
	return true
}

func (v *variable) readInitialText(at conf.Node) bool {
	var text string
	ok := at.Decode(&text)
	v.Initial = message.TextValue(text)
	return ok
}

func (v *variable) checkEnum(at conf.Node) bool {
	names := at.Get("enum")
	switch {
	case v.Type != "":
		at.Errorf("give `enum` or `type`, not both")
	case !names.IsList() || len(v.Enum) == 0:
		names.Errorf("`enum` must be a list of names, such as [stop, auto, manual]")
	case slices.ContainsFunc(v.Enum, func(name string) bool { return !conf.ValidName(name) }):
		names.Errorf("each name in `enum` must be 1 to %d bytes long, with no control characters", conf.MaxName)
	case len(slices.Compact(slices.Sorted(slices.Values(v.Enum)))) != len(v.Enum):
		names.Errorf("`enum` has a name twice")
	default:
		return true
	}
	return false
}

// convert returns value as the variable holds it.
func (v *variable) convert(value message.Value) (message.Value, error) {
	var wanted string
	switch v.Kind {
	case drivers.Number:
		if value.IsNumber() && (v.Type != "integer" || value.Rat().IsInt()) {
			return value, nil
		}
		wanted = "a number"
		if v.Type == "integer" {
			wanted = "a whole number"
		}
	case drivers.Bool:
		if on, err := register.Bool(value); err == nil {
			return message.BoolValue(on), nil
		}
		wanted = "true or false"
	case drivers.Enum:
		if slices.Contains(v.Enum, value.String()) {
			return message.TextValue(value.String()), nil
		}
		return message.Value{}, fmt.Errorf("%w: `%.60s` is not in the `enum` of point %q%s",
			drivers.ErrInvalidValue, value, v.Name, conf.Suggest(value.String(), v.Enum))
	default:
		if value.Kind() == message.Text && len(value.Text()) <= maxText && utf8.ValidString(value.Text()) {
			return value, nil
		}
		wanted = fmt.Sprintf("text of at most %d bytes", maxText)
		if value.IsNumber() || value.Kind() == message.Bool {
			wanted = "text, which needs double quotes if it looks like a number or a bool"
		}
	}
	return message.Value{}, fmt.Errorf("%w: point %q takes %s, not %.60s",
		drivers.ErrInvalidValue, v.Name, wanted, value.AppendJSON(nil))
}

// Points implements drivers.Spec.
func (s *Spec) Points() ([]drivers.Point, bool) { return s.points, false }

// find returns the named variable, or nil.
func (s *Spec) find(name string) *variable {
	if slot, ok := s.schema.Slot(name); ok {
		return s.variables[slot]
	}
	return nil
}
