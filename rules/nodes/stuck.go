package nodes

import (
	"strings"
	"time"

	"tidegate/internal/clock"
	"tidegate/internal/conf"
	"tidegate/internal/exact"
	"tidegate/internal/message"
	"tidegate/internal/state"
	"tidegate/rules"
)

type stuckSettings struct {
	Points    conf.Node     `yaml:"points,required" doc:"The values that should keep moving."`
	After     time.Duration `yaml:"after,required" range:"1ms," doc:"How long one may stay still."`
	Tolerance message.Value `yaml:"tolerance,number" doc:"Movement up to this does not count."`
}

type stuckNode struct {
	points    []string
	after     int64
	tolerance message.Value
}

var stuckValue = message.BadValue("stuck")

func buildStuck(b *rules.Builder, at conf.Node) rules.Step {
	s := stuckSettings{Tolerance: message.IntValue(0)}
	if !at.Decode(&s) {
		return nil
	}
	if !s.Tolerance.IsNumber() || exact.Sign(s.Tolerance) < 0 {
		at.Get("tolerance").Errorf("`tolerance` must be a number, at least 0")
	}
	b.Relations = []string{rules.Success, "stuck"}
	b.NeedsEveryReading = true
	n := &stuckNode{points: readPoints(b, s.Points), after: s.After.Milliseconds(), tolerance: s.Tolerance}
	b.Describe("%s for %v", strings.Join(n.points, ", "), s.After)
	return n
}

// stuckRecord is how long each of a device's values has been still.
type stuckRecord struct {
	points  []stillness // by point
	outages int
}

// stillness is the value at which a point has stayed, and since when.
type stillness struct {
	value message.Value
	since clock.Stamp
	// long says that it has lasted a quarter of the time allowed. Only then is it
	// stored, so a sound sensor costs no writes.
	long bool
}

// Fields implements state.Record.
func (r *stuckRecord) Fields(c *state.Codec) {
	state.List(c, &r.points, func(s *stillness) {
		c.Bool(&s.long)
		if s.long {
			c.Value(&s.value)
			c.Stamp(&s.since)
		}
	})
}

func (n *stuckNode) same(a, b message.Value) bool {
	if exact.Same(a, b) {
		return true
	}
	return a.IsNumber() && b.IsNumber() && exact.Compare(exact.Abs(exact.Sub(a, b)), n.tolerance) <= 0
}

func (n *stuckNode) Run(node *rules.Node, msg *rules.Message) rules.Outcome {
	r := rules.Kept[stuckRecord](node, msg.DeviceState())
	if r.points == nil || r.outages != msg.DeviceState().Outages() {
		r.points = make([]stillness, len(n.points))
		r.outages = msg.DeviceState().Outages()
	}
	out := rules.Passed
	for i, name := range n.points {
		slot, ok := msg.Schema.Slot(name)
		if !ok || !msg.Values[slot].Good() {
			continue
		}
		since, known := r.points[i].since.MonoAt(node.Now())
		if v := msg.Values[slot]; !known || !n.same(v, r.points[i].value) {
			r.points[i] = stillness{value: v, since: stampAt(node, msg.ReceivedAt)}
			continue
		}
		r.points[i].long = msg.ReceivedAt-since >= n.after/4
		if msg.ReceivedAt-since >= n.after {
			msg.Put(slot, stuckValue)
			if node.Links("stuck") {
				out = rules.Leave("stuck")
			}
		}
	}
	return out
}
