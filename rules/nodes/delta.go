package nodes

import (
	"tidegate/internal/clock"
	"tidegate/internal/conf"
	"tidegate/internal/counter"
	"tidegate/internal/message"
	"tidegate/internal/state"
	"tidegate/rules"
)

type deltaNode struct {
	*counterNode
	windowed bool // a window takes a value that is made from it
}

func buildDelta(b *rules.Builder, at conf.Node) rules.Step {
	var s deltaSettings
	at.Decode(&s)
	n := &deltaNode{counterNode: newCounterNode(b, at, s)}
	b.Derivations = []rules.Derivation{{Name: n.As, From: []string{n.Point}}}
	b.Amounts = []string{n.As}
	return n
}

// deltaRecord is what a delta knows of one device.
type deltaRecord struct {
	trackedCounter
	booked clock.Stamp // the time of the last believed reading; kept only for a window
	behind bool        // a power cut may have lost readings whose deltas were delivered

	unbroken bool // each reading since booked was believed, in this process
	outages  int
}

// Fields implements state.Record.
func (r *deltaRecord) Fields(c *state.Codec) {
	r.Counter.Fields(c)
	c.Stamp(&r.booked)
	c.Bool(&r.behind)
	r.behind = r.behind || c.Behind()
}

func upgradeDelta(old rules.LegacyCounter) state.Record {
	return &deltaRecord{trackedCounter: trackedCounter{Counter: counter.Known(old.Last)}, behind: old.Behind}
}

func (n *deltaNode) Run(node *rules.Node, msg *rules.Message) rules.Outcome {
	c := rules.Kept[deltaRecord](node, msg.DeviceState())
	v, err := n.number(msg, &c.trackedCounter)
	if isAbsent(v) {
		return rules.Passed
	}
	r := counter.Result{Verdict: counter.DoubtedFall}
	if err == nil {
		r = n.read(node, msg, &c.trackedCounter, v)
	}
	estimated := r.Change.Good() && (c.behind || r.Unsure || r.Verdict == counter.Rebased || r.Verdict == counter.Returned)
	if n.windowed {
		msg.Spans = n.span(node, msg, c, r, estimated)
	}
	c.unbroken = r.Verdict.Believed()
	c.outages = msg.DeviceState().Outages()
	c.behind = c.behind && !r.Verdict.Believed()
	switch {
	case err != nil:
		return rules.Failed(err)
	case r.Verdict == counter.DoubtedFall:
		return n.fell(msg)
	case !isAbsent(r.Change):
		msg.Set(n.As, r.Change)
	}
	if estimated {
		msg.Set(n.estimated, message.BoolValue(true))
	}
	return rules.Passed
}

func (n *deltaNode) span(node *rules.Node, msg *rules.Message, c *deltaRecord, r counter.Result, estimated bool) *rules.Span {
	s := &rules.Span{Delta: n.As, Point: n.Point, Believed: r.Verdict.Believed(), Next: msg.Spans}
	if !s.Believed {
		return s
	}
	from, known := c.booked.MonoAt(node.Now())
	s.From = min(from, msg.ReadAt)
	s.Unseen = r.Unseen
	s.Broken = !c.unbroken || c.outages != msg.DeviceState().Outages()
	s.Estimated = estimated || !known && r.Verdict != counter.Started
	if r.Verdict == counter.Started {
		s.From = msg.ReadAt
	}
	if r.Verdict == counter.Started || r.Verdict == counter.Rebased {
		s.Unseen = forever
	}
	c.booked = stampAt(node, msg.ReadAt)
	return s
}
