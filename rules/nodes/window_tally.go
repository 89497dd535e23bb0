package nodes

import (
	"tidegate/internal/exact"
	"tidegate/internal/message"
	"tidegate/internal/state"
)

var figureNames = []string{"min", "max", "mean", "sum", "count", "last"}

// tally sums up one value over a period.
type tally struct {
	count int64
	min   message.Value
	max   message.Value
	sum   message.Value
	last  message.Value
	bad   message.Value // the last value that could not be counted

	// These are for a value that is made from a delta.
	spanned bool
	covered int64 // the milliseconds that its deltas stand for
}

func (t *tally) fields(c *state.Codec) {
	c.Int64(&t.count)
	c.Value(&t.min)
	c.Value(&t.max)
	c.Value(&t.sum)
	c.Value(&t.last)
	c.Value(&t.bad)
	c.Bool(&t.spanned)
	c.Int64(&t.covered)
}

// add reports whether v could be counted.
func (t *tally) add(v message.Value, numeric bool) bool {
	switch {
	case !v.Good():
		t.bad = v
		return false
	case !numeric:
	case v.Kind() == message.Bool:
		t.addNumber(message.IntValue(v.Int()))
	case v.IsNumber():
		t.addNumber(v)
	default:
		t.bad = message.BadValue("not a number")
		return false
	}
	t.count++
	t.last = v
	return true
}

func (t *tally) addNumber(v message.Value) {
	if t.count == 0 {
		t.min = v
		t.max = v
		t.sum = v
		return
	}
	if exact.Compare(v, t.min) < 0 {
		t.min = v
	} else if exact.Compare(v, t.max) > 0 {
		t.max = v
	}
	if t.sum.Good() {
		t.sum = exact.Add(t.sum, v)
	}
}

func (t *tally) figure(name string) message.Value {
	switch {
	case name == "count":
		return message.IntValue(t.count)
	case t.count == 0:
		return t.bad
	case name == "min":
		return t.min
	case name == "max":
		return t.max
	case name == "last":
		return t.last
	case name == "sum" || !t.sum.Good():
		return t.sum
	default:
		return exact.Div(t.sum, message.IntValue(t.count))
	}
}
