package nodes

import (
	"time"

	"tidegate/internal/clock"
	"tidegate/internal/conf"
	"tidegate/internal/state"
	"tidegate/rules"
)

type throttle time.Duration

// throttled is when a message last passed, or the zero Stamp.
type throttled struct{ at clock.Stamp }

// Fields implements state.Record.
func (t *throttled) Fields(c *state.Codec) { c.Stamp(&t.at) }

func buildThrottle(b *rules.Builder, at conf.Node) rules.Step {
	b.Relations = []string{rules.Success, "throttled"}
	b.Thins = true
	return throttle(readPeriod(b, at))
}

func (n throttle) Run(node *rules.Node, msg *rules.Message) rules.Outcome {
	var s *throttled
	// A restart must not let an action through a second time. Sending one more reading is cheaper than storing the time.
	if node.LeadsToAction() && !msg.Restricted() {
		s = rules.Kept[throttled](node, msg.DeviceState())
	} else {
		s = rules.PerDevice[throttled](node, msg.DeviceState())
	}
	if last, known := s.at.MonoAt(node.Now()); known && !rules.Elapsed(last, msg.ReceivedAt, time.Duration(n)) {
		return rules.Drop("throttled")
	}
	s.at = stampAt(node, msg.ReceivedAt)
	return rules.Passed
}
