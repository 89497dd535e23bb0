package rules

import (
	"strings"
	"time"

	"tidegate/internal/clock"
	"tidegate/internal/conf"
	"tidegate/internal/exact"
	"tidegate/internal/message"
	"tidegate/internal/state"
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

func parseStuck(d *draft, at conf.Node) step {
	s := stuckSettings{Tolerance: message.IntValue(0)}
	if !at.Decode(&s) {
		return nil
	}
	if !s.Tolerance.IsNumber() || exact.Sign(s.Tolerance) < 0 {
		at.Get("tolerance").Errorf("`tolerance` must be a number, at least 0")
	}
	d.relations = []string{success, "stuck"}
	d.patient = true
	n := &stuckNode{points: d.points(s.Points), after: s.After.Milliseconds(), tolerance: s.Tolerance}
	d.describe("%s for %v", strings.Join(n.points, ", "), s.After)
	return n
}

// stuckRecord is how long each of a device's values has been still.
type stuckRecord struct {
	rests   []rest // by point
	outages int
}

type rest struct {
	value message.Value
	since clock.Stamp
	// long says that it has lasted a quarter of the time allowed. Only such a rest is stored, so a sound sensor costs no writes.
	long bool
}

// Fields implements state.Record.
func (r *stuckRecord) Fields(c *state.Codec) {
	state.List(c, &r.rests, func(rest *rest) {
		c.Bool(&rest.long)
		if rest.long {
			c.Value(&rest.value)
			c.Stamp(&rest.since)
		}
	})
}

func (n *stuckNode) same(a, b message.Value) bool {
	return exact.Same(a, b) || a.IsNumber() && b.IsNumber() && exact.Compare(exact.Abs(exact.Sub(a, b)), n.tolerance) <= 0
}

func (n *stuckNode) run(w *worker, f *flight) outcome {
	r := kept[stuckRecord](w, f.node, f.device)
	if r.rests == nil || r.outages != f.device.outages {
		r.rests = make([]rest, len(n.points))
		r.outages = f.device.outages
	}
	out := passed
	for i, name := range n.points {
		slot, ok := f.Schema.Slot(name)
		if !ok || !f.Values[slot].Good() {
			continue
		}
		since, known := r.rests[i].since.MonoAt(w.now)
		if v := f.Values[slot]; !known || !n.same(v, r.rests[i].value) {
			r.rests[i] = rest{value: v, since: w.stampAt(f.received)}
			continue
		}
		r.rests[i].long = f.received-since >= n.after/4
		if f.received-since >= n.after {
			f.put(slot, stuckValue)
			if f.node.links["stuck"] != nil {
				out.relation = "stuck"
			}
		}
	}
	return out
}
