package nodes

import (
	"slices"
	"time"

	"tidegate/internal/conf"
	"tidegate/internal/message"
	"tidegate/rules"
)

type staleSettings struct {
	After    time.Duration `yaml:"after,required" range:"1ms," doc:"How long a device may go without a good value."`
	Points   conf.Node     `yaml:"points" doc:"Values that must each be good; any one will do if left out."`
	Type     string        `yaml:"type" doc:"Names the alarm; stale if left out."`
	Severity string        `yaml:"severity" enum:"critical,major,minor,warning,indeterminate" doc:"The alarm's severity; warning if left out."`
}

type staleNode struct {
	after     int64
	points    []string
	alarmType string
	severity  string
}

func buildStale(b *rules.Builder, at conf.Node) rules.Step {
	s := staleSettings{Type: "stale", Severity: "warning"}
	if !at.Decode(&s) {
		return nil
	}
	b.Relations = []string{rules.Success, rules.AlarmCreated, rules.AlarmCleared, standing}
	b.NeedsEveryReading = true
	b.Patience = s.After
	ownsAlarm(b, at, s.Type)
	b.Describe("after %v", s.After)
	return &staleNode{after: s.After.Milliseconds(), points: readPoints(b, s.Points), alarmType: s.Type, severity: s.Severity}
}

type staleState struct {
	began     int64   // when the watch began, which counts as good until a value is
	good      []int64 // when each point was last good; one entry if no points are named
	watching  bool    // a timer is set
	reminding bool    // a timer is set that follows `active`
}

func (n *staleNode) state(node *rules.Node, d *rules.DeviceState) *staleState {
	s := rules.PerDevice[staleState](node, d)
	if s.good == nil {
		s.began = node.Now().Mono
		s.good = slices.Repeat([]int64{never}, max(1, len(n.points)))
	}
	return s
}

// unwatchedDevices are those whose values the gateway itself holds, so that their silence means nothing.
type unwatchedDevices map[string]bool

// Start watches the devices that are sure to come this way, since one that is dead never does.
func (n *staleNode) Start(node *rules.Node) {
	renewal := node.Site().ShortestRenewal
	unwatched := unwatchedDevices{}
	for _, d := range node.Site().Devices {
		if d.Held != nil {
			unwatched[d.Name] = true
		}
	}
	*rules.PerNode[unwatchedDevices](node) = unwatched
	for _, d := range node.Devices() {
		if unwatched[d.Name()] {
			continue
		}
		s := n.state(node, d)
		n.watch(node, d, s)
		// A command that lapses cannot wait a whole period for an alarm that stands already.
		if _, active := node.Alarm(d.Name(), n.alarmType); active && renewal > 0 {
			node.At(node.Now().Mono+min(renewal, time.Second).Milliseconds(), func(early bool) {
				if !early && node.MaySee(d) {
					n.remind(node, d, s)
				}
			})
		}
	}
}

func (n *staleNode) watch(node *rules.Node, d *rules.DeviceState, s *staleState) {
	if s.watching {
		return
	}
	s.watching = true
	due := func() int64 { return max(s.began, slices.Min(s.good)) + n.after }
	node.At(due(), func(early bool) {
		s.watching = false
		if early || !node.MaySee(d) {
			return
		}
		if due() > node.Now().Mono {
			n.watch(node, d, s)
			return
		}
		if _, active := node.Alarm(d.Name(), n.alarmType); !active {
			n.raise(node, emptyMessage(node, d, message.Telemetry), s)
		}
		n.remind(node, d, s)
	})
}

// remind follows `active` now and after each period while the alarm stands, so
// that a fail-safe write is made again even if no reading comes.
func (n *staleNode) remind(node *rules.Node, d *rules.DeviceState, s *staleState) {
	a, active := node.Alarm(d.Name(), n.alarmType)
	if !active || !node.Links(standing) {
		return
	}
	n.followActive(emptyMessage(node, d, message.Telemetry), a)
	if s.reminding {
		return
	}
	s.reminding = true
	node.At(node.Now().Mono+n.after, func(early bool) {
		s.reminding = false
		if !early && node.MaySee(d) {
			n.remind(node, d, s)
		}
	})
}

// followActive sends a side copy along `active`. The next is sure to come within a period.
func (n *staleNode) followActive(msg *rules.Message, a rules.Alarm) {
	nextIn := msg.NextIn
	msg.NextIn = n.after
	followAlarm(msg, a, standing)
	msg.NextIn = nextIn
}

func (n *staleNode) raise(node *rules.Node, msg *rules.Message, s *staleState) {
	a := rules.Alarm{Device: msg.Device, Type: n.alarmType, Severity: n.severity, Since: node.Now().Unix}
	var late []string
	for i, name := range n.points {
		if s.good[i]+n.after <= node.Now().Mono {
			late = append(late, name)
		}
	}
	if late != nil {
		a.Details = message.Marshal(map[string][]string{"points": late})
	}
	changeAndFollow(msg, a, rules.AlarmCreated)
}

func (n *staleNode) Run(node *rules.Node, msg *rules.Message) rules.Outcome {
	if unwatched := *rules.PerNode[unwatchedDevices](node); unwatched[msg.Device] {
		return rules.Passed
	}
	s := n.state(node, msg.DeviceState())
	for i := range s.good {
		if n.isGood(msg, i) {
			s.good[i] = max(s.good[i], msg.FreshFrom)
		}
	}
	a, active := node.Alarm(msg.Device, n.alarmType)
	if active && slices.Min(s.good)+n.after > node.Now().Mono {
		a.Details = message.Value{}
		active = false
		changeAndFollow(msg, a, rules.AlarmCleared)
	}
	if active && msg.Stale() == nil {
		n.followActive(msg, a)
	}
	// After a restart, a device that Start does not know has an alarm and no timer.
	if !active || !s.reminding && node.Links(standing) {
		n.watch(node, msg.DeviceState(), s)
	}
	return rules.Passed
}

// isGood reports whether the message has a good value for one of the points, or any good value if none are named.
func (n *staleNode) isGood(msg *rules.Message, point int) bool {
	if n.points == nil {
		return slices.ContainsFunc(msg.Values, message.Value.Good)
	}
	return msg.Get(n.points[point]).Good()
}
