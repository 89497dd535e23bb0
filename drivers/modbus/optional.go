package modbus

import (
	"errors"
	"math"

	"tidegate/drivers"
	"tidegate/drivers/modbus/wire"
	"tidegate/drivers/register"
	"tidegate/internal/message"
)

var notANumber = message.Float64Value(math.NaN())

// refused is f's value when the device refuses a read of s, which f needs.
func (f *field) refused(why error, s span) message.Value {
	if f.optional && errors.Is(why, wire.IllegalAddress) {
		return register.NoValue
	}
	return message.BadValue(readError(why, s).Error())
}

// unimplemented reports whether v is one of the ways in which a device says that it lacks a point.
func unimplemented(v message.Value) bool {
	return v == register.NoValue || v == notANumber || v.Kind() == message.Text && v.Text() == ""
}

// omitUnimplemented takes out the optional points that the device lacks. If had
// is given, it is kept up to date, and a point that had a value is Unavailable once.
func (p *profile) omitUnimplemented(values []message.Value, had []bool) {
	for i, f := range p.optional {
		v := &values[f.slot]
		if v.Kind() == message.Absent {
			continue // it was not due
		}
		lacking := unimplemented(*v)
		if lacking {
			*v = message.Value{}
		}
		if had == nil {
			continue
		}
		if lacking && had[i] {
			*v = drivers.Unavailable
		}
		had[i] = !lacking
	}
}
