// Package gpio reads inputs, counts pulses and drives outputs through the
// kernel's GPIO character device.
//
// An output is requested together with its first level, is held across
// reloads, and is put in its safe state before it is let go. A command that
// runs without the daemon never touches an output that it was not asked to write.
package gpio

import (
	"cmp"
	"slices"
	"strconv"
	"time"

	"tidegate/drivers"
	"tidegate/drivers/register"
	"tidegate/internal/conf"
	"tidegate/internal/message"
)

// Driver is the `gpio` driver.
var Driver = drivers.Driver{
	Name:     "gpio",
	Settings: settings{},
	Point:    pointSettings{},
	Parse:    parse,
	Check:    checkClashes,
	Needs:    needs,
}

type settings struct {
	Chip string `yaml:"chip" doc:"Label or name of the chip, for lines that are given by number or whose names repeat."`
}

type pointSettings struct {
	drivers.Point
	Line     string        `yaml:"line" doc:"Name of the line, such as GPIO17, or its number on the chip."`
	Chip     string        `yaml:"chip" doc:"Chip of this line, in place of the device's."`
	Invert   bool          `yaml:"invert" doc:"Makes a low level true."`
	Pull     string        `yaml:"pull" enum:"up,down,none" doc:"Internal resistor of an input; left as it is by default."`
	Debounce time.Duration `yaml:"debounce" range:",10s" doc:"How long an input must be steady for a change to count."`
	Count    string        `yaml:"count" enum:"rising,falling,both" doc:"Makes the point a total of these edges; rising is from false to true."`
	Rate     string        `yaml:"rate" doc:"Makes the point the rate of the named counting point."`
	Per      time.Duration `yaml:"per" range:"1ms," doc:"Time that a rate is given per; 1s by default."`
	Idle     time.Duration `yaml:"idle" range:"1s," doc:"Time without a pulse after which a rate is 0; 5m by default."`
	Scale    message.Value `yaml:"scale,number" doc:"Worth of one pulse, or a further factor for a rate."`
	Offset   message.Value `yaml:"offset,number" doc:"Is added to a total, to match the meter's dial."`
	Initial  bool          `yaml:"initial" doc:"State of an output when the gateway starts; by default its safe state."`
	Safe     bool          `yaml:"safe" doc:"State of an output when the gateway stops or the point is removed."`
	Pulse    time.Duration `yaml:"pulse" range:"1ms,24h" doc:"An output that is set to true returns to false after this long."`
	Drive    string        `yaml:"drive" enum:"push-pull,open-drain,open-source" doc:"How an output is driven."`
}

type role uint8

const (
	input role = iota
	output
	counter
	rate
)

// roles gives the keys that make sense for each.
var roles = [...]struct {
	name string
	keys []string
}{
	input:   {"an input", []string{"line", "chip", "invert", "pull", "debounce"}},
	output:  {"an output (`writable: true`)", []string{"line", "chip", "invert", "initial", "safe", "pulse", "drive"}},
	counter: {"a counter (`count`)", []string{"line", "chip", "invert", "pull", "debounce", "count", "scale", "offset"}},
	rate:    {"a rate (`rate`)", []string{"rate", "per", "idle", "scale"}},
}

type point struct {
	pointSettings
	role    role
	scaling *register.Scaling
	factor  float64 // of a rate: its value at one pulse a second
}

type spec struct {
	name     string
	poll     time.Duration
	points   []point
	declared []drivers.Point
	schema   *message.Schema
	kernel   kernel
}

func parse(d *drivers.Declaration) drivers.Spec {
	var device settings
	d.Settings.Decode(&device)
	entries := d.Points.Entries()
	if len(entries) == 0 {
		d.At.Errorf("a GPIO device needs `points`, such as `open: {line: GPIO17}`")
	}
	s := &spec{name: d.Name, poll: d.Poll, kernel: chardev{}}
	for _, e := range entries {
		p := parsePoint(e, device)
		s.points = append(s.points, p)
		s.declared = append(s.declared, p.Point)
	}
	s.schema = drivers.Schema(s.declared)
	for i := range s.points {
		if p := &s.points[i]; p.role == rate {
			s.linkRate(p, entries[i].Value)
		}
	}
	return s
}

func readsAs(v message.Value) (read, held message.Value, _ error) {
	on, err := register.Bool(v)
	return message.BoolValue(on), v, err
}

func parsePoint(e conf.Entry, device settings) point {
	n := e.Value
	p := point{pointSettings: pointSettings{
		Chip:     device.Chip,
		Debounce: 10 * time.Millisecond,
		Per:      time.Second,
		Idle:     5 * time.Minute,
	}}
	ok := n.Decode(&p.pointSettings)
	p.Declare(e)
	if !ok {
		return p
	}
	switch {
	case p.Rate != "":
		p.role = rate
	case p.Count != "":
		p.role = counter
	case p.Writable:
		p.role = output
		p.ReadsAs = readsAs
	}
	p.Kind = drivers.Bool
	if p.role == rate || p.role == counter {
		p.Kind = drivers.Number
	}
	p.checkKeys(n)
	if !n.Get("initial").Present() {
		p.Initial = p.Safe
	}
	p.scaling = register.NewScaling(n, p.Scale, p.Offset)
	_, numberErr := strconv.Atoi(p.Line)
	switch {
	case p.role != rate && p.Line == "":
		n.Errorf("`line` is missing")
	case numberErr == nil && p.Chip == "":
		n.Get("line").Errorf("a bare number could be a header pin or a line; "+
			"write GPIO%s for a Raspberry Pi's line of that number, or give the `chip`", p.Line)
	case p.role == counter && !n.Get("debounce").Present():
		n.Errorf("a counter needs `debounce`: about 10ms for a contact, which bounces, or 0 for an electronic output, " +
			"whose pulses may be shorter than that")
	case p.Writable && p.role != output:
		n.Errorf("%s cannot be written", roles[p.role].name)
	case p.Min.Good() || p.Max.Good():
		n.Errorf("an output is true or false, and has no `min` or `max`")
	case p.Pulse > 0 && (p.Initial || p.Safe):
		n.Errorf("an output with a `pulse` rests at false; use `invert` if that is the high level")
	}
	return p
}

func (p *point) checkKeys(n conf.Node) {
	for _, key := range n.Entries() {
		for _, other := range roles {
			if slices.Contains(other.keys, key.Name) && !slices.Contains(roles[p.role].keys, key.Name) {
				key.Key.Errorf("`%s` is for %s, and this point is %s", key.Name, other.name, roles[p.role].name)
				break
			}
		}
	}
}

func (s *spec) linkRate(p *point, n conf.Node) {
	slot, ok := s.schema.Slot(p.Rate)
	if !ok || s.points[slot].role != counter {
		n.Get("rate").Errorf("`rate` must name a point of this device that has `count`")
		return
	}
	p.factor = p.Per.Seconds()
	for _, scale := range []message.Value{s.points[slot].Scale, p.Scale} {
		p.factor *= cmp.Or(scale, message.IntValue(1)).Float()
	}
}

func checkClashes(devices []drivers.Declared) {
	users := map[[2]string]string{}
	for _, d := range devices {
		for _, p := range d.Spec.(*spec).points {
			key := [2]string{p.Chip, p.Line}
			if user, taken := users[key]; taken && p.Line != "" {
				d.At.Errorf("point `%s` uses line %s, and so does %s", p.Name, p.Line, user)
			}
			users[key] = "`" + p.Name + "` of `" + d.Name + "`"
		}
	}
}

func (s *spec) Points() ([]drivers.Point, bool) { return s.declared, false }

func needs(drivers.Spec) drivers.Needs {
	chips := drivers.File{Path: "/dev/gpiochip*", IfMissing: "`gpiodetect` lists the GPIO chips of this board."}
	return drivers.Needs{Files: []drivers.File{chips}}
}

// mode is how the kernel is to set up the point's line.
func (p *point) mode() mode {
	if p.role == output {
		return mode{output: true, drive: cmp.Or(p.Drive, "push-pull")}
	}
	return mode{invert: p.Invert, pull: p.Pull, debounce: p.Debounce, edges: cmp.Or(p.Count, "both")}
}
