package register

import (
	"errors"
	"fmt"
	"maps"
	"slices"

	"tidegate/internal/conf"
	"tidegate/internal/exact"
	"tidegate/internal/message"
)

var errNotNumber = errors.New("the point takes a number")

// meaning is what is checked and looked up once a number has been taken out of its bits or digits.
type meaning struct {
	noBits    []uint64        // patterns that stand for no value
	noNumbers []message.Value // likewise, for floats and text
	enum      map[int64]message.Value
	valid     Range
	list      []int
	round     *int
}

// ranged reports whether f has a `valid` range.
func (f Format) ranged() bool { return f.Valid.Min.Good() || f.Valid.Max.Good() }

// Numeric reports whether f has settings that only a number can take.
func (f Format) Numeric() bool { return f.adjusts() || f.Enum != nil }

// HasLayout reports whether f has settings that only a binary field can take.
func (f Format) HasLayout() bool {
	return f.Type != "" || f.Order != "" || f.Length != 0 || f.Bit != nil || f.Bits != 0 || f.BitList != nil
}

// EnumNames lists the names in the enum, or nil if there is none.
func (f Format) EnumNames() []string {
	if f.Enum == nil {
		return nil
	}
	return slices.Sorted(maps.Values(f.Enum))
}

func (f Format) adjusts() bool {
	return f.Scale.Good() || f.Divide.Good() || f.Offset.Good() || f.Round != nil || f.ranged()
}

func (f Format) meaning(n conf.Node) *meaning {
	m := &meaning{valid: f.Valid, round: f.Round}
	low := f.Valid.Min
	high := f.Valid.Max
	if low.Good() && !low.IsNumber() || high.Good() && !high.IsNumber() || low.Float() > high.Float() {
		n.Get("valid").Errorf("`min` and `max` must be numbers, with `min` the lower")
	}
	if f.Enum != nil {
		m.enum = make(map[int64]message.Value, len(f.Enum))
	}
	for number, name := range f.Enum {
		m.enum[number] = message.TextValue(name)
		if name == "" {
			n.Get("enum").Errorf("%d has no name", number)
		}
	}
	return m
}

func (m *meaning) isNoValue(bits uint64, raw message.Value) bool {
	return slices.Contains(m.noBits, bits) || slices.ContainsFunc(m.noNumbers, raw.Equal)
}

// interpret takes a good value that has been scaled.
func (m *meaning) interpret(v message.Value) message.Value {
	if m.round != nil {
		v = round(v, *m.round)
	}
	switch {
	case m.list != nil:
		return m.decodeList(v.Bits())
	case m.enum != nil:
		if name, ok := m.enum[v.Int()]; ok && (v.Kind() == message.Int || v.Kind() == message.Bool) {
			return name
		}
		return message.TextValue(v.String())
	case m.valid.Min.Good() && exact.Compare(v, m.valid.Min) < 0, m.valid.Max.Good() && exact.Compare(v, m.valid.Max) > 0:
		return outOfRange
	}
	return v
}

// admit refuses to write what is no number, or would be read back as bad. m may be nil.
func (m *meaning) admit(v message.Value) error {
	if !v.IsNumber() {
		return errNotNumber
	}
	if m != nil && !m.interpret(v).Good() {
		return fmt.Errorf("%v is outside the point's `valid` range", v)
	}
	return nil
}

// admitHeld is admit for the number that v has been rounded to.
func (m *meaning) admitHeld(held, v message.Value) error {
	if m.admit(held) != nil {
		return fmt.Errorf("%v rounds to %v, which is outside the point's `valid` range", v, held)
	}
	return nil
}

func errMeansNoValue(v message.Value) error {
	return fmt.Errorf("%v is what the device uses for no value", v)
}

// enumNumber takes a name, or a number that has one.
func (m *meaning) enumNumber(v message.Value) (int64, error) {
	var names []string
	var found []int64
	for _, number := range slices.Sorted(maps.Keys(m.enum)) {
		names = append(names, m.enum[number].Text())
		if v.Equal(m.enum[number]) || v.Equal(message.IntValue(number)) {
			found = append(found, number)
		}
	}
	switch len(found) {
	case 0:
		return 0, fmt.Errorf("`%.60s` is not in the point's `enum`%s", v, conf.Suggest(v.String(), names))
	case 1:
		return found[0], nil
	}
	return 0, fmt.Errorf("`%v` is the name of both %d and %d; write the number", v, found[0], found[1])
}

// Bool takes a value that is to be written as true, false, 1 or 0.
func Bool(v message.Value) (bool, error) {
	switch {
	case v.Kind() == message.Bool:
		return v.Bool(), nil
	case v.Equal(message.IntValue(0)), v.Equal(message.IntValue(1)):
		return v.Float() == 1, nil
	}
	return false, errors.New("the point takes true or false")
}
