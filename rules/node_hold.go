package rules

import (
	"fmt"
	"time"

	"tidegate/internal/conf"
	"tidegate/internal/message"
)

type delaySettings struct {
	Period time.Duration `yaml:"period,required" range:"1ms," doc:"How long to hold each message."`
	Limit  int           `yaml:"limit" range:"1,1000000" doc:"Most messages held for each device."`
	Early  bool          `yaml:"early" doc:"Lets a message that a stop, reload or crash keeps from its time drive writes."`
}

func parseDelay(d *draft, at conf.Node) step {
	s := &delaySettings{Limit: 1000}
	if at.IsMapping() {
		at.Decode(s)
	} else {
		s.Period = d.period(at)
	}
	d.describe("%v", s.Period)
	return s
}

func errLimit(limit int) error {
	return fmt.Errorf("the limit of %d messages are waiting already", limit)
}

func (n *delaySettings) start(w *worker, in *instance) {
	for _, r := range w.restoreHeld(in) {
		f := r.flight
		f.early = f.early || r.overdue && !n.Early
		in.held += f.footprint()
		n.hold(w, f, r.slot, r.due)
	}
}

func (n *delaySettings) run(w *worker, f *flight) outcome {
	if *stateOf[int](f.node, f.device) >= n.Limit {
		return halted(errLimit(n.Limit))
	}
	if err := f.node.reserve(f.footprint()); err != nil {
		return halted(err)
	}
	due := w.now.Mono + n.Period.Milliseconds()
	slot := takeSlot(f.node)
	w.setAside(f, due)
	w.storeHeld(f, slot, due, 1)
	n.hold(w, f, slot, due)
	return taken
}

func (n *delaySettings) hold(w *worker, f *flight, slot int, due int64) {
	holding := stateOf[int](f.node, f.device)
	size := f.footprint()
	*holding++
	f.node.waiting.Add(1)
	w.at(due, f.node, func(w *worker, early bool) {
		*holding--
		f.node.waiting.Add(-1)
		f.node.held -= size
		w.forgetHeld(f, slot)
		// The wait does not age a message, but nor does it freshen one that was stale.
		f.born += w.now.Mono - (due - n.Period.Milliseconds())
		f.early = f.early || early && !n.Early
		w.spawn(f, passed)
	})
}

// setAside is called before f waits for a long time, which nothing else should wait for.
func (w *worker) setAside(f *flight, until int64) {
	w.giveUpPlace(f)
	if f.request != nil && until >= f.request.deadline {
		f.request = nil
		f.Settle()
	}
}

type collectSettings struct {
	Period time.Duration `yaml:"period,required" range:"1ms," doc:"How long to collect, from the first message."`
	Keep   string        `yaml:"keep" enum:"first,last,all,count" doc:"What to pass on; last if left out."`
	Limit  int           `yaml:"limit" range:"1,100000" doc:"Most messages in a list of all."`
}

func parseCollect(d *draft, at conf.Node) step {
	s := &collectSettings{Keep: "last", Limit: 1000}
	at.Decode(s)
	d.thins = true
	d.opaque = s.Keep == "all" || s.Keep == "count"
	d.describe("%s in %v", s.Keep, s.Period)
	return s
}

type collection struct {
	kept  *flight
	count int
	list  []byte
	due   int64
	slots []int // of its stored messages: each one for a list, and otherwise the one that is kept
	bytes int
}

func (n *collectSettings) start(w *worker, in *instance) {
	for _, r := range w.restoreHeld(in) {
		f := r.flight
		f.early = f.early || r.overdue
		c := thinningState[collection](f)
		c.slots = append(c.slots, r.slot)
		c.count = r.count
		c.bytes += f.footprint()
		in.held += f.footprint()
		n.add(w, c, f, r.due)
	}
}

func (n *collectSettings) run(w *worker, f *flight) outcome {
	c := thinningState[collection](f)
	growth := f.footprint()
	switch {
	case n.Keep == "first" && c.kept != nil:
		return outcome{otherwise: drop}
	case n.Keep != "all":
		growth -= c.bytes
	case c.count >= n.Limit:
		return halted(errLimit(n.Limit))
	}
	if err := f.node.reserve(growth); err != nil {
		return halted(err)
	}
	c.bytes += growth
	c.count++
	if n.Keep == "all" || c.kept == nil {
		c.slots = append(c.slots, takeSlot(f.node))
	}
	n.add(w, c, f, w.now.Mono+n.Period.Milliseconds())
	w.setAside(f, c.due)
	w.storeHeld(f, c.slots[len(c.slots)-1], c.due, c.count)
	return taken
}

// add makes f the message that is kept. due counts only for the first of a period.
func (n *collectSettings) add(w *worker, c *collection, f *flight, due int64) {
	if n.Keep == "all" {
		c.list = fmt.Appendf(c.list, `,{"msg":%s,"metadata":%s}`, f.body(), message.Marshal(f.meta()).Text())
	}
	if c.kept != nil {
		w.discard(c.kept)
	} else {
		c.due = due
		f.node.waiting.Add(1)
		w.at(due, f.node, func(w *worker, early bool) { n.release(w, c, early) })
	}
	c.kept = f
}

func (n *collectSettings) release(w *worker, c *collection, early bool) {
	f := c.kept
	switch n.Keep {
	case "count":
		f.fill(f.Schema.Type, []message.Field{message.IntField("count", int64(c.count))})
		f.Stamp = w.now
		f.at = w.now.Mono
		f.received = w.now.Mono
		f.born = w.now.Mono
	case "all":
		var list message.Value
		_ = list.UnmarshalJSON(fmt.Appendf(nil, "[%s]", c.list[1:]))
		f.fill(f.Schema.Type, []message.Field{{Name: wholeBody, Value: list}})
	}
	w.forgetHeld(f, c.slots...)
	f.early = f.early || early
	f.node.held -= c.bytes
	f.node.waiting.Add(-1)
	*c = collection{}
	w.spawn(f, passed)
}
