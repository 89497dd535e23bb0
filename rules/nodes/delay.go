package nodes

import (
	"time"

	"tidegate/internal/conf"
	"tidegate/rules"
)

type delaySettings struct {
	Period time.Duration `yaml:"period,required" range:"1ms," doc:"How long to hold each message."`
	Limit  int           `yaml:"limit" range:"1,1000000" doc:"Most messages held for each device."`
	Early  bool          `yaml:"early" doc:"Lets a message that a stop, reload or crash keeps from its time drive writes."`
}

func buildDelay(b *rules.Builder, at conf.Node) rules.Step {
	s := &delaySettings{Limit: 1000}
	if at.IsMapping() {
		at.Decode(s)
	} else {
		s.Period = readPeriod(b, at)
	}
	b.Describe("%v", s.Period)
	return s
}

func (n *delaySettings) Restore(node *rules.Node, r rules.Restored) {
	if r.Overdue && !n.Early {
		r.Message.Early = true
	}
	var hold rules.Hold
	hold.AddRestored(r)
	n.wait(node, r.Message, &hold, r.Due)
}

func (n *delaySettings) Run(node *rules.Node, msg *rules.Message) rules.Outcome {
	waiting := rules.PerDevice[int](node, msg.DeviceState())
	if *waiting >= n.Limit {
		return rules.Restricted(errLimit(n.Limit))
	}
	var hold rules.Hold
	if err := hold.Add(msg); err != nil {
		return rules.Restricted(err)
	}
	due := node.Now().Mono + n.Period.Milliseconds()
	hold.Save(msg, due, 1)
	n.wait(node, msg, &hold, due)
	return rules.Held
}

// wait has msg go on when it is due.
func (n *delaySettings) wait(node *rules.Node, msg *rules.Message, hold *rules.Hold, due int64) {
	waiting := rules.PerDevice[int](node, msg.DeviceState())
	*waiting++
	node.At(due, func(early bool) {
		*waiting--
		hold.Release(msg)
		// The wait does not age a message, but nor does it freshen one that was stale.
		began := due - n.Period.Milliseconds()
		msg.FreshFrom += node.Now().Mono - began
		if early && !n.Early {
			msg.Early = true
		}
		msg.Continue(rules.Passed)
	})
}
