package nodes

import (
	"cmp"
	"slices"
	"time"

	"tidegate/internal/calendar"
	"tidegate/internal/clock"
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
	b.Makes(at.Get("as"), n.As+"_quality")
	b.Makes(at.Get("as"), n.As+"_from")
	b.Marks = append(b.Marks, n.As+"_quality", n.As+"_repeat")
	b.Amounts = []string{n.As}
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
	// The record reaches the card before the messages that it has sent. So it keeps those until they are there too.
	recent []sentInterval
	behind bool // a power cut may have taken them
}

type sentInterval struct {
	counter.Interval
	at clock.Stamp
}

// slowCard is how much longer than the buffer's sync a message may take to reach the card.
const slowCard = 5 * time.Second

// isOnCard reports whether a message that was sent at a time is past the reach of a power cut.
func isOnCard(node *rules.Node, sent clock.Stamp) bool {
	now := node.Now()
	return sent.Boot != now.Boot || now.Mono-sent.Mono > (node.Site().BufferSync+slowCard).Milliseconds()
}

// Fields implements state.Record.
func (r *intervalsRecord) Fields(c *state.Codec) {
	r.Counter.Fields(c)
	c.Text(&r.point)
	r.meter.Fields(c)
	state.List(c, &r.recent, func(sent *sentInterval) {
		sent.Fields(c)
		c.Stamp(&sent.at)
	})
	c.Bool(&r.behind)
	r.behind = r.behind || c.Behind()
}

func (n *intervalsNode) Run(node *rules.Node, msg *rules.Message) rules.Outcome {
	// A bad reading is a gap like any other, for which the counter makes up.
	if !msg.Get(n.Point).Good() {
		return rules.Passed
	}
	d := msg.DeviceState()
	r := rules.KeptAs[intervalsRecord](node, d, n.key)
	n.repeatOrForgetRecent(node, msg, r)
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
	grid := counter.Grid{Every: n.every, Zone: node.Site().Zone, MaxGap: cmp.Or(n.maxGap, maxAge(d, n.Point))}
	ended := r.meter.Add(grid, result, v, stampAt(node, msg.ReadAt))
	if len(ended) > 0 || result.Verdict != counter.Counted {
		// Without this, a power cut could make a period come out with another figure, or lose a baseline.
		node.MakeDurable()
	}
	for i, interval := range ended {
		r.recent = append(r.recent, sentInterval{Interval: interval, at: node.Now()})
		summary := n.summary(node, msg, interval)
		// Only the latest period may drive an action.
		summary.Early = i < len(ended)-1 || msg.Stale() != nil
		summary.Continue(summarised(node))
	}
	if n.soFar != "" && !node.Now().Unsynced {
		msg.Set(n.soFar, r.meter.SoFar())
	}
	return rules.Passed
}

// repeatOrForgetRecent sends the periods again that a power cut may have taken, and forgets those that are safe.
func (n *intervalsNode) repeatOrForgetRecent(node *rules.Node, msg *rules.Message, r *intervalsRecord) {
	now := node.Now()
	if r.behind {
		// With no set clock, the buffer would give them another time later.
		if now.Unsynced {
			return
		}
		r.behind = false
		mark := message.Field{Name: n.As + "_repeat", Value: message.BoolValue(true)}
		for i := range r.recent {
			r.recent[i].at = now
			repeat := n.summary(node, msg, r.recent[i].Interval, mark)
			repeat.Early = true
			repeat.Repeat = true
			repeat.Continue(summarised(node))
		}
	}
	before := len(r.recent)
	r.recent = slices.DeleteFunc(r.recent, func(sent sentInterval) bool { return isOnCard(node, sent.at) })
	if len(r.recent) < before {
		node.MakeDurable()
	}
}

func (n *intervalsNode) summary(node *rules.Node, msg *rules.Message, i counter.Interval, marks ...message.Field) *rules.Message {
	fields := []message.Field{
		{Name: n.As, Value: i.Use},
		message.TextField(n.As+"_quality", i.Quality.String()),
		message.IntField(n.As+"_from", i.Start),
	}
	m := message.NewEvent(message.Telemetry, msg.Device, message.Normal, append(fields, marks...)...)
	m.Stamp = node.Now().Shifted(i.End - node.Now().Unix)
	m.Summary = true
	summary := node.NewMessage(msg.DeviceState(), m, msg.Route())
	summary.ReceivedAt = msg.ReceivedAt
	summary.NextIn = i.End - i.Start
	return summary
}
