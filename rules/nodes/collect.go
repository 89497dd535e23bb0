package nodes

import (
	"fmt"
	"time"

	"tidegate/internal/conf"
	"tidegate/internal/message"
	"tidegate/rules"
	"tidegate/rules/script"
)

type collectSettings struct {
	Period time.Duration `yaml:"period,required" range:"1ms," doc:"How long to collect, from the first message."`
	Keep   string        `yaml:"keep" enum:"first,last,all,count" doc:"What to pass on; last if left out."`
	Limit  int           `yaml:"limit" range:"1,100000" doc:"Most messages in a list of all."`
}

func buildCollect(b *rules.Builder, at conf.Node) rules.Step {
	s := &collectSettings{Keep: "last", Limit: 1000}
	at.Decode(s)
	b.Thins = true
	b.MakesAnyValue = s.Keep == "all" || s.Keep == "count"
	b.Describe("%s in %v", s.Keep, s.Period)
	return s
}

// collection is one device's messages of a period.
type collection struct {
	hold  rules.Hold     // has each message for a list, and otherwise the one that is kept
	kept  *rules.Message // the one that will go on
	count int
	list  []byte
	due   int64
}

func (n *collectSettings) Restore(node *rules.Node, r rules.Restored) {
	msg := r.Message
	msg.Early = msg.Early || r.Overdue
	c := thinningState[collection](node, msg)
	c.hold.AddRestored(r)
	c.count = r.Count
	n.add(node, c, msg, r.Due)
}

func (n *collectSettings) Run(node *rules.Node, msg *rules.Message) rules.Outcome {
	c := thinningState[collection](node, msg)
	var err error
	switch {
	case n.Keep == "first" && c.kept != nil:
		return rules.Drop("")
	case n.Keep != "all":
		err = c.hold.Replace(msg)
	case c.count >= n.Limit:
		err = errLimit(n.Limit)
	default:
		err = c.hold.Add(msg)
	}
	if err != nil {
		return rules.Restricted(err)
	}
	c.count++
	n.add(node, c, msg, node.Now().Mono+n.Period.Milliseconds())
	c.hold.Save(msg, c.due, c.count)
	return rules.Held
}

// add makes msg the message that is kept. due counts only for the first of a period.
func (n *collectSettings) add(node *rules.Node, c *collection, msg *rules.Message, due int64) {
	if n.Keep == "all" {
		c.list = fmt.Appendf(c.list, `,{"msg":%s,"metadata":%s}`, valuesJSON(msg), message.Marshal(msg.Metadata()).Text())
	}
	if c.kept != nil {
		c.kept.Continue(rules.Drop(""))
	} else {
		c.due = due
		node.At(due, func(early bool) { n.release(node, c, early) })
	}
	c.kept = msg
}

func (n *collectSettings) release(node *rules.Node, c *collection, early bool) {
	msg := c.kept
	before := msg.Schema
	switch n.Keep {
	case "count":
		now := node.Now()
		fill(msg, msg.Schema.Type, []message.Field{message.IntField("count", int64(c.count))})
		msg.Stamp = now
		msg.ReadAt = now.Mono
		msg.ReceivedAt = now.Mono
		msg.FreshFrom = now.Mono
	case "all":
		var list message.Value
		_ = list.UnmarshalJSON(fmt.Appendf(nil, "[%s]", c.list[1:]))
		fill(msg, msg.Schema.Type, []message.Field{{Name: script.WholeBody, Value: list}})
	}
	msg.NoteAdded(before)
	c.hold.Release(msg)
	*c = collection{}
	msg.Early = msg.Early || early
	msg.Continue(rules.Passed)
}
