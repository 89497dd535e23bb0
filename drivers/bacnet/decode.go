//go:build !slim

package bacnet

import (
	"errors"
	"fmt"

	"tidegate/drivers/bacnet/wire"
	"tidegate/drivers/register"
	"tidegate/internal/message"
)

// selection is some points, and the plan that reads them.
type selection struct {
	fields []*field // one for each group of the plan
	plan
}

func newSelection(fields []*field) *selection {
	s := &selection{fields: fields}
	for _, f := range fields {
		if f.spoiling != 0 {
			s.add(f.ref, wire.Ref{Object: f.ref.Object, Property: wire.StatusFlags})
		} else {
			s.add(f.ref)
		}
	}
	return s
}

// decode puts the results of the plan in their points' slots.
func (s *selection) decode(results []wire.Result, values []message.Value) {
	for i, f := range s.fields {
		values[f.slot] = f.decode(results[s.start(i)], results[s.ends[i]-1])
	}
}

var (
	faulty       = message.BadValue("the device reports a fault in the object")
	outOfService = message.BadValue("the object is out of service; if that is usual for it, add `accept: out_of_service`")
)

// decode gives a point's value. status is looked at only if flags can spoil it.
func (f *field) decode(r, status wire.Result) message.Value {
	if r.Err != nil {
		return message.BadValue(fmt.Sprintf("%v: %v", f.ref, r.Err))
	}
	if f.flag != 0 {
		flags, err := wire.ParseFlags(r.Value)
		if err != nil {
			return message.BadValue(err.Error())
		}
		return message.BoolValue(flags&f.flag != 0)
	}
	if bad := f.judge(status); bad.Kind() == message.Bad {
		return bad
	}
	v := wire.Decode(r.Value, f.ref.IsList())
	switch {
	case f.isRelease() && (v.Good() || v == wire.NullValue):
		return message.BoolValue(v == wire.NullValue)
	case !v.Good():
		return v
	case f.numeric && v.Kind() == message.Bool:
		return f.number.Decode(message.UintValue(v.Bits()))
	case f.numeric && !v.IsNumber():
		return message.BadValue("the point's settings are for a number, and the property is not one")
	case f.numeric:
		return f.number.Decode(v)
	case f.isBinary:
		on, err := register.Bool(v)
		if err != nil {
			return message.BadValue(fmt.Sprintf("%.40s is neither active nor inactive", v))
		}
		return message.BoolValue(on)
	}
	return v
}

// judge returns a bad value if the status flags spoil the point's, or else an absent one. An object need not have flags.
func (f *field) judge(status wire.Result) message.Value {
	if f.spoiling == 0 || errors.Is(status.Err, wire.ErrUnknownProperty) {
		return message.Value{}
	}
	flags, err := wire.ParseFlags(status.Value)
	switch {
	case status.Err != nil:
		return message.BadValue("its status flags cannot be read: " + status.Err.Error())
	case err != nil:
		return message.BadValue("its status flags are malformed")
	case flags&f.spoiling&wire.Fault != 0:
		return faulty
	case flags&f.spoiling != 0:
		return outOfService
	}
	return message.Value{}
}
