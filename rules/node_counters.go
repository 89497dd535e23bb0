package rules

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"math/big"
	"time"

	"tidegate/internal/conf"
	"tidegate/internal/message"
	"tidegate/rules/exact"
)

type deltaSettings struct {
	Point    string        `yaml:"point,required" doc:"The counter."`
	As       string        `yaml:"as" doc:"The name of the result; the point's, with the node's kind after it, if left out."`
	Rollover message.Value `yaml:"rollover,number" doc:"The value at which the counter is 0 again, such as 65536."`
	Signed   bool          `yaml:"signed" doc:"The value is no counter, and may fall."`
}

type rateSettings struct {
	deltaSettings
	Per time.Duration `yaml:"per" range:"1ms," doc:"The unit of time: 1s for a rate and 1h for an integral if left out."`
}

type totalSettings struct {
	rateSettings
	Of string `yaml:"of" enum:"increase,value,integral" doc:"What to add up; the counter's increase if left out."`
}

// counter is what a delta, rate or total knows of one device.
type counter struct {
	Last  message.Value `json:"last,omitzero"`
	Total message.Value `json:"total,omitzero"`
	// Area is an integral in half milliseconds, in which it stays exact.
	Area message.Value `json:"area,omitzero"`

	timed   bool // at is the time of Last, on this boot's clock
	at      int64
	outages int
	behind  bool // readings after Last were processed before a crash
}

func (d *device) counter(key string) *counter {
	if d.counters[key] == nil {
		if d.counters == nil {
			d.counters = map[string]*counter{}
		}
		d.counters[key] = &counter{}
	}
	return d.counters[key]
}

func (s *deltaSettings) declare(d *draft, at conf.Node) {
	if s.Point == "" {
		return
	}
	if s.Rollover.Good() && (!s.Rollover.IsNumber() || exact.Sign(s.Rollover) <= 0 || s.Signed) {
		at.Get("rollover").Errorf("`rollover` must be a number above 0, and cannot go with `signed`")
	}
	s.As = cmp.Or(s.As, s.Point+"_"+d.kind)
	d.needs(at.Get("point"), s.Point)
	d.makes(at.Get("as"), s.As)
	d.describe("%s", s.As)
}

var errReset = errors.New("the counter fell, so it was reset")

// change is how far the counter has gone from last to v.
func (s *deltaSettings) change(last, v message.Value) (message.Value, error) {
	if s.Signed || exact.Compare(v, last) >= 0 {
		return exact.Sub(v, last), nil
	}
	if !s.Rollover.Good() {
		return message.Value{}, errReset
	}
	span := s.Rollover.Rat()
	if s.Rollover.Float() == math.MaxUint64+1 { // which no Value prints exactly
		span.SetFloat64(math.MaxUint64 + 1)
	}
	rise := new(big.Rat).Sub(v.Rat(), last.Rat())
	if rise.Add(rise, span); rise.Sign() < 0 || new(big.Rat).Add(rise, rise).Cmp(span) >= 0 {
		return message.Value{}, errReset
	}
	return exact.FromRat(rise, exact.IsWhole(v) && exact.IsWhole(last)), nil
}

// advance gives next the counter's new value, and sets the result that it returns.
func (s *deltaSettings) advance(w *worker, f *flight, c *counter, next func(v message.Value) (message.Value, error)) outcome {
	v := f.Get(s.Point)
	if isAbsent(v) || c.timed && f.at < c.at {
		return passed
	}
	if v.Kind() == message.Bool {
		v = message.IntValue(v.Int())
	}
	var result message.Value
	var err error
	if v.IsNumber() {
		result, err = next(v)
		c.Last, c.at, c.timed, c.outages, c.behind = v, f.at, true, f.device.outages, false
	} else {
		err, c.outages = fmt.Errorf("`%s` is not a number: %.100s", s.Point, v), -1
	}
	if err != nil {
		result = message.BadValue(err.Error())
	}
	if !isAbsent(result) {
		w.set(f, s.As, result)
	}
	return failed(err)
}

// keep has a counter saved if it is about to change.
func (w *worker) keep(c *counter, v message.Value) {
	if !exact.Same(c.Last, v) {
		w.keeper.counters.touch(slowly)
	}
}

func parseDelta(d *draft, at conf.Node) step {
	s := &deltaSettings{}
	at.Decode(s)
	s.declare(d, at)
	return action(func(w *worker, f *flight) outcome {
		c := f.device.counter(f.node.identity)
		return s.advance(w, f, c, func(v message.Value) (message.Value, error) {
			// After a crash, part of the change since Last may have been sent already.
			if w.keep(c, v); !c.Last.Good() || c.behind {
				return message.Value{}, nil
			}
			return s.change(c.Last, v)
		})
	})
}

func parseRate(d *draft, at conf.Node) step {
	s := &rateSettings{Per: time.Second}
	at.Decode(s)
	s.declare(d, at)
	per := message.IntValue(s.Per.Milliseconds())
	return action(func(w *worker, f *flight) outcome {
		c := stateOf[counter](f.node, f.device)
		if c.timed && f.at == c.at {
			return passed
		}
		return s.advance(w, f, c, func(v message.Value) (message.Value, error) {
			if !c.timed {
				return message.Value{}, nil
			}
			change, err := s.change(c.Last, v)
			if err != nil {
				return change, err
			}
			return exact.Div(exact.Mul(change, per), message.IntValue(f.at-c.at)), nil
		})
	})
}

func parseTotal(d *draft, at conf.Node) step {
	s := &totalSettings{rateSettings{Per: time.Hour}, "increase"}
	at.Decode(s)
	s.declare(d, at)
	d.claim = "total `" + s.As + "`"
	// A total is known by what it means, so that it survives edits of the rules around it.
	key := fmt.Sprintf("%s: %s of %s", s.As, s.Of, s.Point)
	return action(func(w *worker, f *flight) outcome {
		c := f.device.counter(key)
		return s.advance(w, f, c, func(v message.Value) (message.Value, error) {
			before := c.Total
			if total := s.add(c, v, f); total.Good() {
				c.Total = total
			}
			if w.keep(c, v); !exact.Same(before, c.Total) {
				w.keeper.counters.touch(slowly)
			}
			return c.Total, nil
		})
	})
}

// add returns the total with a new value of its point.
func (s *totalSettings) add(c *counter, v message.Value, f *flight) message.Value {
	zero := message.IntValue(0)
	total := cmp.Or(c.Total, zero)
	switch {
	case s.Of == "value":
		return exact.Add(total, v)
	case s.Of == "increase" && c.Last.Good():
		if change, _ := s.change(c.Last, v); change.Good() {
			return exact.Add(total, change)
		}
	case s.Of == "integral" && c.timed && c.outages == f.device.outages:
		strip := exact.Mul(exact.Add(c.Last, v), message.IntValue(f.at-c.at))
		if area := exact.Add(cmp.Or(c.Area, zero), strip); area.Good() {
			c.Area = area
			return exact.Div(area, message.IntValue(2*s.Per.Milliseconds()))
		}
	}
	return total
}
