package nodes

import (
	"cmp"
	"time"

	"tidegate/internal/calendar"
	"tidegate/internal/conf"
	"tidegate/internal/counter"
	"tidegate/internal/message"
	"tidegate/internal/state"
	"tidegate/rules"
)

type intervalsSettings struct {
	deltaSettings
	Every  calendar.Period `yaml:"every,required" doc:"The period: day, week, month, or a part of a day such as 15m."`
	MaxGap time.Duration   `yaml:"max_gap" range:"1ms," doc:"Readings further apart make a boundary between them an estimate; three polls plus 10s if left out."`
	SoFar  string          `yaml:"so_far" doc:"Adds the use in the period so far to each reading, under this name."`
}

type intervalsNode struct {
	*counterNode
	every  calendar.Period
	maxGap time.Duration
	soFar  string
	// key names the series, which goes on through any edit that leaves its name alone.
	key string
}

func buildIntervals(b *rules.Builder, at conf.Node) rules.Step {
	var s intervalsSettings
	if !at.Decode(&s) {
		return nil
	}
	if !s.Every.FitsDay() || s.Every.Length%time.Second != 0 {
		at.Get("every").Errorf("`every` must be `day`, `week`, `month`, or whole seconds that divide a day, such as 15m")
	}
	s.As = cmp.Or(s.As, s.Point+"_use")
	n := &intervalsNode{counterNode: newCounterNode(b, at, s.deltaSettings), every: s.Every, maxGap: s.MaxGap, soFar: s.SoFar}
	n.key = "intervals: " + n.As
	b.Claim = "intervals `" + n.As + "`"
	b.MayMake(n.As + "_quality")
	b.MayMake(n.As + "_from")
	if s.SoFar != "" {
		b.Makes(at.Get("so_far"), s.SoFar)
	}
	if n.As == s.Point || s.SoFar == s.Point || s.SoFar == n.As {
		at.Errorf("`point`, `as` and `so_far` must be three different names")
	}
	b.Relations = []string{rules.Success, "summary"}
	b.Onward = b.Relations
	b.Describe("%s every %v", n.As, s.Every)
	return n
}

// intervalsRecord is what the node knows of one device.
type intervalsRecord struct {
	trackedCounter
	point string
	meter counter.Intervals
}

// Fields implements state.Record.
func (r *intervalsRecord) Fields(c *state.Codec) {
	r.Counter.Fields(c)
	c.Text(&r.point)
	r.meter.Fields(c)
}

func (n *intervalsNode) Run(node *rules.Node, msg *rules.Message) rules.Outcome {
	// A bad reading is a gap like any other, for which the counter makes up.
	if !msg.Get(n.Point).Good() {
		return rules.Passed
	}
	d := msg.DeviceState()
	r := rules.KeptAs[intervalsRecord](node, d, n.key)
	if r.point != n.Point {
		r.point = n.Point
		r.trackedCounter = trackedCounter{}
	}
	v, err := n.number(msg, &r.trackedCounter)
	if !v.Good() {
		return rules.Failed(err)
	}
	result := n.read(node, msg, &r.trackedCounter, v)
	if result.Verdict == counter.DoubtedFall {
		return rules.Failed(errFell)
	}
	if !result.Verdict.Believed() {
		return rules.Passed
	}
	grid := counter.Grid{Every: n.every, Zone: node.Zone(), MaxGap: cmp.Or(n.maxGap, d.MaxAge())}
	ended := r.meter.Add(grid, result, v, node.StampAt(msg.ReadAt))
	if len(ended) > 0 {
		// Without this, a power cut could make a period come out a second time.
		node.MakeDurable()
	}
	for i, interval := range ended {
		summary := n.summary(node, msg, interval)
		// Only the latest period is news on which to act.
		summary.Early = i < len(ended)-1 || msg.Stale() != nil
		summary.Continue(summarised(node))
	}
	if n.soFar != "" && !node.Now().Unsynced {
		msg.Set(n.soFar, r.meter.SoFar())
	}
	return rules.Passed
}

func (n *intervalsNode) summary(node *rules.Node, msg *rules.Message, interval counter.Interval) *rules.Message {
	m := message.NewEvent(message.Telemetry, msg.Device, message.Normal,
		message.Field{Name: n.As, Value: interval.Use},
		message.TextField(n.As+"_quality", interval.Quality.String()),
		message.IntField(n.As+"_from", interval.Start))
	m.Stamp = node.Now().Shifted(interval.End - node.Now().Unix)
	route := msg.Route()
	summary := route.NewMessage(node, msg.DeviceState(), m)
	summary.ReceivedAt = msg.ReceivedAt
	summary.NextIn = interval.End - interval.Start
	return summary
}
