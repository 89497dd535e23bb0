package rules

import (
	"cmp"
	"fmt"
	"time"

	"tidegate/internal/clock"
	"tidegate/internal/conf"
	"tidegate/internal/counter"
	"tidegate/internal/exact"
	"tidegate/internal/message"
	"tidegate/internal/state"
)

type totalSettings struct {
	rateSettings
	Of string `yaml:"of" enum:"increase,value,integral" doc:"What to add up; the counter's increase if left out."`
}

type totalNode struct {
	counterNode
	of  string
	per time.Duration
	// key says what the total means, so that it outlasts edits of the rules around it.
	key string
}

func parseTotal(d *draft, at conf.Node) step {
	s := totalSettings{rateSettings{Per: time.Hour}, "increase"}
	at.Decode(&s)
	n := &totalNode{counterNode: newCounterNode(d, at, s.deltaSettings), of: s.Of, per: s.Per}
	n.key = fmt.Sprintf("%s: %s of %s", n.As, s.Of, s.Point)
	d.claim = "total `" + n.As + "`"
	return n
}

// totalRecord is what a total knows of one device.
type totalRecord struct {
	followed
	total   message.Value
	ceiling state.Ceiling
	behind  bool // a power cut may have lost part of it, and no message has said so

	// These are for an integral.
	area    message.Value // in half milliseconds, in which it stays exact
	height  message.Value // the last value, or Absent after a break
	read    clock.Stamp   // when that was read. It stays as it is over a run of zeros, which then costs no writes
	outages int
}

// Fields implements state.Record.
func (r *totalRecord) Fields(c *state.Codec) {
	r.Counter.Fields(c)
	c.Value(&r.total)
	r.ceiling.Fields(c)
	c.Bool(&r.behind)
	r.behind = r.behind || c.Behind()
	c.Value(&r.area)
	c.Value(&r.height)
	c.Stamp(&r.read)
}

// start notes when the node began to run.
func (n *totalNode) start(w *worker, in *instance) {
	if began := ownOf[clock.Stamp](in); *began == (clock.Stamp{}) {
		*began = w.now
	}
}

func (n *totalNode) run(w *worker, f *flight) outcome {
	r := keptAs[totalRecord](w, f.device, n.key)
	v, err := n.number(w, f, &r.followed)
	if err != nil {
		r.height = message.Value{}
	}
	if !v.Good() {
		return failed(err)
	}
	r.total = cmp.Or(r.total, message.IntValue(0))
	switch n.of {
	case "increase":
		result := n.read(w, f, &r.followed, v)
		r.add(result.Change)
		if r.behind && !result.Verdict.Believed() {
			return passed // the total is not known until the counter is believed
		}
		// A counter that is on its track has made up for whatever a power cut lost.
		if r.behind && result.Verdict == counter.Counted {
			r.behind = false
			r.ceiling.CaughtUp()
		}
	case "value":
		r.add(v)
	default:
		n.integrate(w, f, r, v)
	}
	r.timed = true
	r.at = f.at
	shown, estimated := r.ceiling.Show(r.total, w.now.Mono)
	w.set(f, n.As, shown)
	if estimated || r.behind {
		w.set(f, n.estimated, message.BoolValue(true))
	}
	r.behind = false
	return passed
}

func (r *totalRecord) add(v message.Value) {
	if !v.Good() {
		return
	}
	if sum := exact.Add(r.total, v); sum.Good() {
		r.total = sum
	}
}

func (n *totalNode) integrate(w *worker, f *flight, r *totalRecord, v message.Value) {
	from := r.at
	joined := r.outages == f.device.outages
	if !r.timed {
		// A restart is no break if the last reading was still fresh when the gateway was back.
		var known bool
		from, known = r.read.MonoAt(w.now)
		joined = joined && known && from <= f.at && ownOf[clock.Stamp](f.node).Mono-from <= f.device.maxAge.Milliseconds()
	}
	if joined && r.height.Good() {
		strip := exact.Mul(exact.Add(r.height, v), message.IntValue(f.at-from))
		if area := exact.Add(cmp.Or(r.area, message.IntValue(0)), strip); area.Good() {
			r.area = area
			r.total = exact.Div(area, message.IntValue(2*n.per.Milliseconds()))
		}
	}
	if exact.Sign(v) != 0 || !exact.Same(v, r.height) {
		r.read = w.stampAt(f.at)
	}
	r.height = v
	r.outages = f.device.outages
}
