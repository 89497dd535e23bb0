package nodes

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"time"

	"tidegate/internal/conf"
	"tidegate/internal/counter"
	"tidegate/internal/exact"
	"tidegate/internal/message"
	"tidegate/rules"
)

type deltaSettings struct {
	Point      string        `yaml:"point,required" doc:"The counter."`
	As         string        `yaml:"as" doc:"The name of the result; the point's, with the node's kind after it, if left out."`
	Rollover   message.Value `yaml:"rollover,number" doc:"The value at which the counter is 0 again, such as 65536."`
	Signed     bool          `yaml:"signed" doc:"The value is no counter, and may fall."`
	MaxRate    counter.Rate  `yaml:"max_rate" doc:"The fastest that the counter can really rise, such as 30/h. A faster jump is never booked."`
	ResetAfter time.Duration `yaml:"reset_after" range:"1ms," doc:"Believes a fall once it has lasted this long, even if the counter does not count on."`
}

type rateSettings struct {
	deltaSettings
	Per time.Duration `yaml:"per" range:"1ms," doc:"The unit of time: 1s for a rate and 1h for an integral if left out."`
}

var (
	errFell    = errors.New("the counter fell, and has not yet shown that it was reset")
	errRebased = errors.New("the counter jumped by more than it can have counted, so it has a new baseline")
)

// counterNode is what delta, rate and total have in common.
type counterNode struct {
	Point     string
	As        string
	estimated string // the name of the value that marks a result as an estimate
	settings  counter.Settings
	origin    *rules.Origin
}

func newCounterNode(b *rules.Builder, at conf.Node, s deltaSettings) *counterNode {
	n := &counterNode{Point: s.Point, As: cmp.Or(s.As, s.Point+"_"+b.Kind())}
	n.settings = counter.Settings{
		Signed:     s.Signed,
		Rollover:   s.Rollover,
		MaxRate:    s.MaxRate,
		ResetAfter: s.ResetAfter,
		TrustLow:   true,
	}
	if s.Point == "" {
		return n
	}
	if s.Rollover.Good() && (!s.Rollover.IsNumber() || exact.Sign(s.Rollover) <= 0 || s.Signed) {
		at.Get("rollover").Errorf("`rollover` must be a number above 0, and cannot go with `signed`")
	}
	if s.Signed && (s.MaxRate.IsSet() || s.ResetAfter != 0) {
		at.Errorf("`max_rate` and `reset_after` are for a counter, and cannot go with `signed`")
	}
	n.estimated = n.As + "_estimated"
	b.Needs(at.Get("point"), s.Point)
	b.Makes(at.Get("as"), n.As)
	b.Marks = []string{n.estimated}
	b.Describe("%s", n.As)
	b.TraceOrigin(n.Point, func(o *rules.Origin) { n.origin = o })
	return n
}

// trackedCounter is one device's counter. Only the Counter is stored.
type trackedCounter struct {
	counter.Counter
	meaning string        // what the config makes the value stand for
	origin  *rules.Origin // from which that was worked out
	timed   bool          // there has been a reading since the start, and at is its time
	at      int64
}

// number returns the node's point as a number. It is Absent if the node has nothing to do, and Bad with an error.
func (n *counterNode) number(msg *rules.Message, c *trackedCounter) (message.Value, error) {
	v := msg.Get(n.Point)
	var err error
	switch {
	case isAbsent(v), msg.Repeat, c.timed && msg.ReadAt < c.at:
		return message.Value{}, nil
	case msg.Unconverted:
		err = rules.ErrUnconverted
	case v.Kind() == message.Bool:
		return message.IntValue(v.Int()), nil
	case v.IsNumber():
		return v, nil
	default:
		err = fmt.Errorf("`%s` is not a number: %.100s", n.Point, v)
	}
	v = message.BadValue(err.Error())
	msg.Set(n.As, v)
	return v, err
}

// read gives the counter a reading. One that a reload has overtaken may mean something else, and is doubted.
func (n *counterNode) read(node *rules.Node, msg *rules.Message, c *trackedCounter, v message.Value) counter.Result {
	if c.origin != n.origin {
		c.origin = n.origin
		c.meaning = n.origin.Meaning(msg)
	}
	meaning := c.meaning
	for _, name := range n.origin.Factors {
		meaning += " " + msg.Get(name).String()
	}
	needsBaseline := !c.Means(meaning) || !c.Last().Good()
	if needsBaseline && fromOldSetup(node, msg) {
		return counter.Result{Verdict: counter.DoubtedRise}
	}
	c.Mean(meaning)
	c.timed = true
	c.at = msg.ReadAt
	r := c.Read(&n.settings, v, stampAt(node, msg.ReadAt))
	if r.Verdict == counter.Rebased {
		node.CountFailure(msg.Device, errRebased)
	}
	return r
}

// fromOldSetup reports whether a reload has changed the settings of the message's device since it was read.
func fromOldSetup(node *rules.Node, msg *rules.Message) bool {
	sameSetup := func(d rules.Device) bool { return rules.SetupOf(d.Digest) == msg.Setup }
	return msg.Setup != 0 && !slices.ContainsFunc(node.Site().Devices, sameSetup)
}

// fell fails a reading that is below the counter's track.
func (n *counterNode) fell(msg *rules.Message) rules.Outcome {
	msg.Set(n.As, message.BadValue(errFell.Error()))
	return rules.Failed(errFell)
}
