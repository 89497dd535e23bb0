package wire

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"tidegate/internal/conf"
)

// ObjectType is the kind of an object.
type ObjectType uint16

// The types that callers tell apart.
const (
	AnalogInput          ObjectType = 0
	AnalogOutput         ObjectType = 1
	AnalogValue          ObjectType = 2
	BinaryInput          ObjectType = 3
	BinaryOutput         ObjectType = 4
	BinaryValue          ObjectType = 5
	Device               ObjectType = 8
	MultiStateInput      ObjectType = 13
	MultiStateOutput     ObjectType = 14
	MultiStateValue      ObjectType = 19
	Accumulator          ObjectType = 23
	PulseConverter       ObjectType = 24
	CharacterStringValue ObjectType = 40
	IntegerValue         ObjectType = 45
	LargeAnalogValue     ObjectType = 46
	PositiveIntegerValue ObjectType = 48
	LightingOutput       ObjectType = 54
)

// ValueTag is the type of such an object's present value, or Null if only the device can tell. Enumerated means on or off.
func (t ObjectType) ValueTag() Tag {
	switch t {
	case AnalogInput, AnalogOutput, AnalogValue, PulseConverter, LightingOutput:
		return Real
	case BinaryInput, BinaryOutput, BinaryValue:
		return Enumerated
	case MultiStateInput, MultiStateOutput, MultiStateValue, Accumulator, PositiveIntegerValue:
		return Unsigned
	case CharacterStringValue:
		return CharacterString
	case IntegerValue:
		return Signed
	case LargeAnalogValue:
		return Double
	}
	return Null
}

// Object identifies an object by its type and its instance number.
type Object uint32

const (
	instanceBits = 22
	maxType      = 1<<10 - 1
	maxProperty  = 1<<22 - 1

	// AnyInstance stands, in a read of a device object, for whichever device gets the request.
	AnyInstance = 1<<instanceBits - 1
)

// NewObject returns the identifier of an object.
func NewObject(t ObjectType, instance uint32) Object {
	return Object(uint32(t)<<instanceBits | instance)
}

// Type is the object's type.
func (o Object) Type() ObjectType { return ObjectType(o >> instanceBits) }

// Instance is the object's number among those of its type.
func (o Object) Instance() uint32 { return uint32(o) & AnyInstance }

func (o Object) String() string {
	return fmt.Sprintf("%s:%d", nameOf(objectTypeNames[:], uint32(o.Type())), o.Instance())
}

// UnmarshalText reads what String gives. The type may also be spelt as analogInput or ANALOG_INPUT.
func (o *Object) UnmarshalText(text []byte) error {
	typeName, digits, _ := strings.Cut(string(text), ":")
	instance, err := strconv.ParseUint(strings.TrimSpace(digits), 10, instanceBits)
	if err != nil {
		return errors.New(`expected a type and an instance from 0 to 4194303, such as "analog-input:1"`)
	}
	number, err := numberOf(objectTypeNames[:], "object type", typeName, maxType)
	*o = NewObject(ObjectType(number), uint32(instance))
	return err
}

// Property identifies a property.
type Property uint32

// The properties that callers tell apart.
const (
	MaxAPDULength Property = 62
	ModelName     Property = 70
	ObjectID      Property = 75
	ObjectList    Property = 76
	ObjectName    Property = 77
	PresentValue  Property = 85
	PriorityArray Property = 87
	StateText     Property = 110
	StatusFlags   Property = 111
	Units         Property = 117
	VendorName    Property = 121
)

func (p Property) String() string { return nameOf(propertyNames[:], uint32(p)) }

// UnmarshalText reads a property's name, in any of the usual spellings, or its number.
func (p *Property) UnmarshalText(text []byte) error {
	const all, optional, required = 8, 80, 105
	number, err := numberOf(propertyNames[:], "property", string(text), maxProperty)
	if number == all || number == optional || number == required {
		return fmt.Errorf("%d stands for several properties, and a point has one", number)
	}
	*p = Property(number)
	return err
}

// IsList reports whether the whole of an array is meant, as far as that can be told without the device.
func (ref Ref) IsList() bool {
	return !ref.Indexed && (ref.Property == ObjectList || ref.Property == PriorityArray || ref.Property == StateText)
}

func (ref Ref) String() string {
	if ref.Indexed {
		return fmt.Sprintf("%v %v[%d]", ref.Object, ref.Property, ref.Index)
	}
	return fmt.Sprintf("%v %v", ref.Object, ref.Property)
}

func (r Refusal) Error() string {
	switch r.Type {
	case Reject:
		return "reject " + nameOf(rejectNames[:], r.Code)
	case Abort:
		return "abort " + nameOf(abortNames[:], r.Code)
	}
	return "error " + nameOf(errorNames[:], r.Code)
}

func (r RouterRefusal) Error() string {
	switch r.Reason {
	case NoRoute:
		return fmt.Sprintf("the router has no way to network %d", r.Network)
	case RouterBusy:
		return fmt.Sprintf("the router is too busy to take requests for network %d", r.Network)
	case MessageTooLong:
		return fmt.Sprintf("the request is too long for network %d", r.Network)
	}
	return fmt.Sprintf("the router refused a request for network %d, with reason %d", r.Network, r.Reason)
}

// UnitSymbol is the symbol of an engineering unit, or empty if it has none that is known.
func UnitSymbol(unit uint64) string {
	if unit >= uint64(len(unitSymbols)) {
		return ""
	}
	return unitSymbols[unit]
}

func nameOf(names []string, number uint32) string {
	if number < uint32(len(names)) && names[number] != "" {
		return names[number]
	}
	return strconv.FormatUint(uint64(number), 10)
}

func numberOf(names []string, what, text string, highest uint64) (uint32, error) {
	text = strings.TrimSpace(text)
	if number, err := strconv.ParseUint(text, 10, 32); err == nil && number <= highest {
		return uint32(number), nil
	}
	wanted := withoutSeparators(text)
	for number, name := range names {
		if name != "" && strings.EqualFold(withoutSeparators(name), wanted) {
			return uint32(number), nil
		}
	}
	known := slices.DeleteFunc(slices.Clone(names), func(name string) bool { return name == "" })
	return 0, fmt.Errorf("`%.60s` is not a known %s, or a number up to %d%s", text, what, highest, conf.Suggest(text, known))
}

func withoutSeparators(name string) string {
	return strings.Map(func(r rune) rune {
		if r == '-' || r == '_' || r == ' ' {
			return -1
		}
		return r
	}, name)
}
