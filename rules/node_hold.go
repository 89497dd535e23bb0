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
	Early  bool          `yaml:"early" doc:"Lets a message that a stop or reload releases early drive writes."`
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

func (n *delaySettings) run(w *worker, f *flight) outcome {
	holding := stateOf[int](f.node, f.device)
	if *holding >= n.Limit {
		return halted(fmt.Errorf("the limit of %d messages are waiting already", n.Limit))
	}
	*holding++
	due := w.now.Mono + n.Period.Milliseconds()
	w.setAside(f, due)
	f.node.waiting.Add(1)
	w.at(due, f.node, func(w *worker, early bool) {
		*holding--
		f.node.waiting.Add(-1)
		// The wait does not age a message, but nor does it freshen one that was stale.
		f.born += w.now.Mono - (due - n.Period.Milliseconds())
		f.early = f.early || early && !n.Early
		w.spawn(f, passed)
	})
	return taken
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
	d.thins, d.opaque = true, s.Keep == "all" || s.Keep == "count"
	d.describe("%s in %v", s.Keep, s.Period)
	return s
}

type collection struct {
	kept  *flight
	count int
	list  []byte
}

func (n *collectSettings) run(w *worker, f *flight) outcome {
	c := thinningState[collection](f)
	if n.Keep == "all" {
		if c.count >= n.Limit {
			return halted(fmt.Errorf("the limit of %d messages are waiting already", n.Limit))
		}
		c.list = fmt.Appendf(c.list, `,{"msg":%s,"metadata":%s}`, f.body(), message.Marshal(f.meta()).Text())
	}
	due := w.now.Mono + n.Period.Milliseconds()
	if c.count++; c.kept == nil {
		f.node.waiting.Add(1)
		w.at(due, f.node, func(w *worker, early bool) { n.release(w, c, early) })
	} else if n.Keep == "first" {
		return outcome{otherwise: drop}
	} else {
		w.discard(c.kept)
	}
	w.setAside(f, due)
	c.kept = f
	return taken
}

func (n *collectSettings) release(w *worker, c *collection, early bool) {
	f := c.kept
	switch n.Keep {
	case "count":
		f.fill(f.Schema.Type, []message.Field{message.IntField("count", int64(c.count))})
		f.Stamp, f.at, f.born = w.now, w.now.Mono, w.now.Mono
	case "all":
		var list message.Value
		_ = list.UnmarshalJSON(fmt.Appendf(nil, "[%s]", c.list[1:]))
		f.fill(f.Schema.Type, []message.Field{{Name: wholeBody, Value: list}})
	}
	*c, f.early = collection{}, f.early || early
	f.node.waiting.Add(-1)
	w.spawn(f, passed)
}
