package nodes

import (
	"time"

	"tidegate/internal/conf"
	"tidegate/internal/counter"
	"tidegate/internal/exact"
	"tidegate/internal/message"
	"tidegate/rules"
)

type rateNode struct {
	*counterNode
	per message.Value // in milliseconds
}

func buildRate(b *rules.Builder, at conf.Node) rules.Step {
	s := rateSettings{Per: time.Second}
	at.Decode(&s)
	return &rateNode{newCounterNode(b, at, s.deltaSettings), message.IntValue(s.Per.Milliseconds())}
}

// rateRecord is what a rate knows of one device. It has no rate for the first reading after a start.
type rateRecord struct {
	trackedCounter
	based bool  // a reading has been believed since the start
	since int64 // the time of the last such reading
}

func (n *rateNode) Run(node *rules.Node, msg *rules.Message) rules.Outcome {
	c := rules.Kept[rateRecord](node, msg.DeviceState())
	if c.timed && msg.ReadAt == c.at {
		return rules.Passed
	}
	v, err := n.number(msg, &c.trackedCounter)
	if !v.Good() {
		return rules.Failed(err)
	}
	r := n.read(node, msg, &c.trackedCounter, v)
	switch r.Verdict {
	case counter.DoubtedFall:
		return n.fell(msg)
	case counter.DoubtedRise:
		return rules.Passed
	case counter.Counted, counter.Reset:
		if c.based {
			msg.Set(n.As, exact.Div(exact.Mul(r.Change, n.per), message.IntValue(msg.ReadAt-c.since)))
		}
	case counter.Started, counter.Rebased, counter.Returned:
	}
	c.based = true
	c.since = msg.ReadAt
	return rules.Passed
}
