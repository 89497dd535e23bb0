//go:build !slim

package bacnet

import (
	"slices"

	"tidegate/drivers"
	"tidegate/drivers/bacnet/wire"
	"tidegate/drivers/register"
	"tidegate/internal/conf"
	"tidegate/internal/message"
)

type pointSettings struct {
	drivers.Point
	register.Format
	Object   wire.Object   `yaml:"object" doc:"The object's type and instance, such as analog-input:1."`
	Property wire.Property `yaml:"property" doc:"The property's name or number. The default is present-value."`
	Index    *uint32       `yaml:"index" range:"0,1000000" doc:"Takes this element of an array; 1 is the first, and 0 is its length."`
	Flag     string        `yaml:"flag" enum:"in_alarm,fault,overridden,out_of_service" doc:"Makes the point one of the object's status flags."`
	Accept   []string      `yaml:"accept" enum:"fault,out_of_service" doc:"Status flags in spite of which the value counts as good."`
	Priority uint32        `yaml:"priority" range:"1,16" doc:"The priority of writes, from 1, which wins over all, to 16."`
	Releases string        `yaml:"releases" doc:"The point whose priority this one gives up when true is written to it."`
	Send     string        `yaml:"send" enum:"telemetry,attribute,never" doc:"An attribute is sent when it changes; never leaves the point out of polls."`
}

// profile is a device's checked points. It is immutable, and shared by the devices that have the same ones.
type profile struct {
	points     []drivers.Point
	schema     *message.Schema
	fields     []*field // by slot
	polled     *selection
	attributes []string
}

// field is a checked point.
type field struct {
	*drivers.Point
	slot     int
	ref      wire.Ref // what is read
	target   wire.Ref // what is written
	priority uint32
	flag     wire.Flags // if set, the point is this flag
	spoiling wire.Flags // those that make the value bad
	isBinary bool       // its 0 and 1 are off and on
	number   register.Number
	numeric  bool // it has settings that only a number can take
}

// minimumOnOff is the priority that devices keep for their own minimum on and off times (clause 19.2.3).
const minimumOnOff = 6

func flagNamed(name string) wire.Flags {
	switch name {
	case "in_alarm":
		return wire.InAlarm
	case "fault":
		return wire.Fault
	case "overridden":
		return wire.Overridden
	case "out_of_service":
		return wire.OutOfService
	}
	return 0
}

func newProfile(entries []conf.Entry) *profile {
	p := &profile{points: make([]drivers.Point, len(entries))}
	var polled []*field
	released := map[*field]string{}
	for slot, e := range entries {
		settings := pointSettings{Property: wire.PresentValue}
		decoded := e.Value.Decode(&settings)
		settings.Declare(e)
		p.points[slot] = settings.Point
		f := &field{Point: &p.points[slot], slot: slot}
		if decoded && settings.Releases != "" {
			checkRelease(e.Value, f)
			released[f] = settings.Releases
		} else if decoded {
			settings.check(e.Value, f)
		}
		f.Unpolled = settings.Send == "never"
		if !f.Unpolled {
			polled = append(polled, f)
		}
		if settings.Send == "attribute" {
			p.attributes = append(p.attributes, f.Name)
		}
		p.fields = append(p.fields, f)
	}
	p.schema = drivers.Schema(p.points)
	for _, f := range p.fields {
		if name := released[f]; name != "" {
			p.linkRelease(entries[f.slot].Value.Get("releases"), f, name)
		}
	}
	p.polled = newSelection(polled)
	return p
}

func (f *field) isRelease() bool { return f.Releases != nil }

func (s *pointSettings) check(n conf.Node, f *field) {
	f.ref = wire.Ref{Object: s.Object, Property: s.Property}
	if s.Index != nil {
		f.ref = f.ref.At(*s.Index)
	}
	f.target = f.ref
	f.priority = s.Priority
	f.number = s.Number(n)
	f.numeric = s.Numeric() || s.NoValue != nil
	f.Names = s.EnumNames()
	isPresentValue := s.Property == wire.PresentValue && s.Index == nil && s.Flag == ""
	tag := wire.Null
	if isPresentValue {
		tag = s.Object.Type().ValueTag()
		f.isBinary = tag == wire.Enumerated
		f.spoiling = wire.Fault | wire.OutOfService
	}
	for _, name := range s.Accept {
		f.spoiling &^= flagNamed(name)
	}
	if s.Flag != "" {
		f.flag = flagNamed(s.Flag)
		f.ref.Property = wire.StatusFlags
	}
	f.Commanded = s.Writable && isPresentValue
	f.Kind = f.kind(tag)
	if f.Kind == drivers.Bool || f.Kind == drivers.Number || f.Kind == drivers.Enum {
		f.ReadsAs = f.readsAs
	}
	switch {
	case !n.Get("object").Present():
		n.Errorf("the point needs an `object`, such as analog-input:1")
	case s.HasLayout():
		n.Errorf("`type`, `order`, `length`, `bit`, `bits` and `bit_list` are for binary fields; " +
			"a property has a type of its own")
	case s.Flag != "" && (n.Get("property").Present() || s.Index != nil || s.Writable || f.numeric):
		n.Errorf("a `flag` is true or false, and takes no `property`, `index`, `writable` or settings for numbers")
	case s.Accept != nil && !isPresentValue:
		n.Errorf("`accept` is for a present value, since only that is judged by the status flags")
	case s.Writable && isPresentValue && s.Priority == 0:
		n.Errorf("a writable present value needs a `priority`: 16 yields to every other writer, and 8 is an operator's")
	case s.Writable && f.ref.IsList():
		n.Errorf("a whole array cannot be written; give an `index`")
	case !s.Writable && s.Priority != 0:
		n.Errorf("`priority` needs `writable: true`")
	case s.Priority == minimumOnOff:
		n.Get("priority").Errorf("devices keep priority 6 for their minimum on and off times")
	}
}

// kind takes the type of the property, or Null if that is not known.
func (f *field) kind(tag wire.Tag) drivers.Kind {
	switch {
	case f.Names != nil:
		return drivers.Enum
	case f.numeric:
		return drivers.Number
	case f.isBinary, f.flag != 0:
		return drivers.Bool
	case f.ref.IsList():
		return drivers.JSON
	case tag == wire.CharacterString:
		return drivers.Text
	case tag != wire.Null:
		return drivers.Number
	}
	return ""
}

func checkRelease(n conf.Node, f *field) {
	f.Kind = drivers.Bool
	f.ReadsAs = f.readsAs
	if f.Permissive.LimitsSwitching() {
		n.Get("permissive").Errorf("give limits on switching to the point that is released; they hold for its release too")
	}
	for _, e := range n.Entries() {
		if !slices.Contains([]string{"releases", "writable", "permissive", "shared", "send"}, e.Name) {
			e.Key.Errorf("a point with `releases` takes no `%s`; its object and priority are the other point's", e.Name)
		}
	}
}

// linkRelease makes f read and empty the other point's place in the priority array.
func (p *profile) linkRelease(n conf.Node, f *field, name string) {
	slot, ok := p.schema.Slot(name)
	if !ok {
		n.Unknown("point", name, p.schema.Names)
		return
	}
	other := p.fields[slot]
	if !other.Commanded {
		n.Errorf("`%s` must be a writable present value, with a `priority`", name)
		return
	}
	f.Releases = other.Point
	f.target = other.target
	f.priority = other.priority
	f.ref = wire.Ref{Object: other.ref.Object, Property: wire.PriorityArray}.At(other.priority)
}
