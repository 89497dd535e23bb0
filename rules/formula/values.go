package formula

import (
	"encoding/json"
	"fmt"
	"math"
	"strings"
	"time"

	"tidegate/internal/exact"
	"tidegate/internal/message"
)

var variables = []string{"$device", "$profile", "$type", "$ts", "$meta"}

func variable(args ...any) (any, error) {
	switch s := args[0].(*Machine).scope; args[1] {
	case "$device":
		return s.Message.Device, nil
	case "$profile":
		return s.Profile, nil
	case "$type":
		return s.Message.Schema.Type, nil
	case "$ts":
		return plain(new(message.IntValue(s.Message.Stamp.Unix))), nil
	default:
		// A map of strings would give "" for a key that it lacks.
		metadata := map[string]any{}
		for key, value := range s.Metadata() {
			metadata[key] = value
		}
		return metadata, nil
	}
}

// peek returns a value of the message, or nil if it is missing or bad.
func peek(args ...any) (any, error) {
	m := args[0].(*Machine).scope.Message
	name, _ := args[1].(string)
	slot, ok := m.Schema.Slot(name)
	if !ok {
		return nil, nil
	}
	return operand(&m.Values[slot])
}

// given returns a variable of Scope.Given, or nil if it is missing or bad.
func given(args ...any) (any, error) {
	name, _ := args[1].(string)
	return operand(new(args[0].(*Machine).scope.Given(name)))
}

func operand(v *message.Value) (any, error) {
	switch v.Kind() {
	case message.Absent, message.Bad:
		return nil, nil
	case message.Bool:
		return v.Bool(), nil
	case message.Text:
		return v.Text(), nil
	case message.JSON:
		return fromJSON(v.Text())
	default:
		return v, nil
	}
}

func read(args ...any) (any, error) {
	if v, err := peek(args...); v != nil || err != nil {
		return v, err
	}
	m := args[0].(*Machine)
	name := fmt.Sprint(args[1])
	m.err = unusable(name, m.scope.Message.Get(name))
	return nil, m.err
}

func unusable(name string, v message.Value) error {
	if v.Kind() == message.Bad {
		return fmt.Errorf("`%s` is bad: %s", name, v.Text())
	}
	return MissingError(name)
}

func fromJSON(text string) (decoded any, err error) {
	decoder := json.NewDecoder(strings.NewReader(text))
	decoder.UseNumber()
	err = decoder.Decode(&decoded)
	return plainNumbers(decoded), err
}

func plainNumbers(x any) any {
	switch x := x.(type) {
	case json.Number:
		if v, err := message.ParseNumber(string(x)); err == nil {
			return plain(&v)
		}
	case []any:
		for i := range x {
			x[i] = plainNumbers(x[i])
		}
	case map[string]any:
		for key := range x {
			x[key] = plainNumbers(x[key])
		}
	}
	return x
}

// plain turns a number into a type that expr's own functions know. An integer
// that no such type holds stays as it is, so that they fail rather than round it.
func plain(x any) any {
	v, ok := x.(*message.Value)
	if value, followed := x.(message.Value); followed {
		v = &value
		ok = true
	}
	switch {
	case !ok:
		return x
	case !exact.IsWhole(*v):
		return v.Float()
	case v.Kind() == message.Int && int64(int(v.Int())) == v.Int():
		return int(v.Int())
	case math.Abs(v.Float()) < 1<<53:
		return v.Float()
	default:
		return v
	}
}

// number returns x as a Value if it is a finite number.
func number(x any) (message.Value, bool) {
	switch x := x.(type) {
	case *message.Value:
		return *x, true
	case message.Value: // expr follows pointers in places
		return x, true
	case int:
		return message.IntValue(int64(x)), true
	case int64:
		return message.IntValue(x), true
	case time.Weekday:
		return message.IntValue(int64(x)), true
	case time.Month:
		return message.IntValue(int64(x)), true
	case float64:
		v := message.Float64Value(x)
		return v, v.Good()
	default:
		return message.Value{}, false
	}
}

func toValue(x any) (v message.Value) {
	switch x := x.(type) {
	case nil:
		return v
	case bool:
		return message.BoolValue(x)
	case string:
		return message.TextValue(x)
	case float64:
		return message.Float64Value(x)
	}
	if n, ok := number(x); ok {
		return n
	}
	return message.Marshal(x)
}
