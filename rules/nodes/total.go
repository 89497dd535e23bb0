package nodes

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"time"

	"tidegate/internal/clock"
	"tidegate/internal/conf"
	"tidegate/internal/counter"
	"tidegate/internal/exact"
	"tidegate/internal/message"
	"tidegate/internal/state"
	"tidegate/rules"
)

// maxPreset bounds a preset, beyond which small steps would be lost in rounding.
const maxPreset = 1e15

type totalSettings struct {
	rateSettings
	Of string `yaml:"of" enum:"increase,value,integral" doc:"What to add up; the counter's increase if left out."`
}

type totalNode struct {
	*counterNode
	of  string
	per time.Duration
	// key says what the total means, so that it outlasts edits of the rules around it.
	key string
}

func buildTotal(b *rules.Builder, at conf.Node) rules.Step {
	s := totalSettings{rateSettings{Per: time.Hour}, "increase"}
	at.Decode(&s)
	n := &totalNode{counterNode: newCounterNode(b, at, s.deltaSettings), of: s.Of, per: s.Per}
	n.key = fmt.Sprintf("%s: %s of %s", n.As, s.Of, s.Point)
	b.Claim = "total `" + n.As + "`"
	return n
}

// totalRecord is what a total knows of one device.
type totalRecord struct {
	trackedCounter
	total   message.Value
	ceiling state.Ceiling
	behind  bool // a power cut may have lost part of it, and no message has said so

	doubted bool // the counter's last reading was not believed; not stored

	// These are for an integral.
	area    message.Value // in half milliseconds, in which it stays exact
	height  message.Value // the last value, or Absent after a break
	read    clock.Stamp   // when that was read. It stays as it is over a run of zeros, which then costs no writes
	outages int
}

// Fields implements state.Record.
func (r *totalRecord) Fields(c *state.Codec) {
	r.Counter.Fields(c)
	c.Value(&r.total)
	r.ceiling.Fields(c)
	c.Bool(&r.behind)
	r.behind = r.behind || c.Behind()
	c.Value(&r.area)
	c.Value(&r.height)
	c.Stamp(&r.read)
}

func upgradeTotal(old rules.LegacyCounter) state.Record {
	return &totalRecord{
		trackedCounter: trackedCounter{Counter: counter.Known(old.Last)},
		total:          old.Total,
		area:           old.Area,
		behind:         old.Behind,
	}
}

// Start notes when the node began to run.
func (n *totalNode) Start(node *rules.Node) {
	if began := rules.PerNode[clock.Stamp](node); *began == (clock.Stamp{}) {
		*began = node.Now()
	}
}

func (n *totalNode) Run(node *rules.Node, msg *rules.Message) rules.Outcome {
	r := rules.KeptAs[totalRecord](node, msg.DeviceState(), n.key)
	v, err := n.number(msg, &r.trackedCounter)
	if err != nil {
		r.height = message.Value{}
	}
	if !v.Good() {
		return rules.Failed(err)
	}
	r.total = cmp.Or(r.total, message.IntValue(0))
	var unsure bool
	switch n.of {
	case "increase":
		wasCounting := r.Last().Good()
		result := n.read(node, msg, &r.trackedCounter, v)
		r.add(result.Change)
		// What was used between the old baseline and a new one is not known.
		newBaseline := result.Verdict == counter.Rebased || wasCounting && result.Verdict == counter.Started
		unsure = result.Unsure || newBaseline
		r.doubted = !result.Verdict.Believed()
		if r.behind && !result.Verdict.Believed() {
			return rules.Passed // the total is not known until the counter is believed
		}
		// A counter that is on its track has made up for whatever a power cut lost.
		if r.behind && result.Verdict == counter.Counted {
			r.behind = false
			r.ceiling.CaughtUp()
		}
	case "value":
		r.add(v)
	default:
		n.integrate(node, msg, r, v)
	}
	r.timed = true
	r.at = msg.ReadAt
	shown, estimated := r.ceiling.Show(r.total, node.Now().Mono)
	msg.Set(n.As, shown)
	if estimated || unsure || r.behind {
		msg.Set(n.estimated, message.BoolValue(true))
	}
	r.behind = false
	return rules.Passed
}

// TotalName implements rules.Totaller.
func (n *totalNode) TotalName() string { return n.As }

// SetTotal implements rules.Totaller.
func (n *totalNode) SetTotal(node *rules.Node, d *rules.DeviceState, v message.Value) (message.Value, error) {
	if n.of == "increase" && !n.settings.Signed && exact.Sign(v) < 0 {
		return message.Value{}, errors.New("the total of a counter cannot be below 0")
	}
	if math.Abs(v.Float()) >= maxPreset {
		return message.Value{}, fmt.Errorf("a total can only be set to less than %g", maxPreset)
	}
	r := rules.KeptAs[totalRecord](node, d, n.key)
	before, _ := r.ceiling.Show(cmp.Or(r.total, message.IntValue(0)), node.Now().Mono)
	// What a counter did unseen, or before it was replaced, must not be added to the new total.
	if !r.timed || r.doubted || node.Now().Mono-r.at > maxAge(d, n.Point).Milliseconds() {
		r.Counter = counter.Counter{}
		r.origin = nil
	}
	r.ForgetFormerTrack()
	r.total = v
	if n.of == "integral" {
		r.area = exact.Mul(v, message.IntValue(2*n.per.Milliseconds()))
	}
	r.behind = false
	r.ceiling = state.Ceiling{}
	r.ceiling.Show(v, node.Now().Mono)
	return before, nil
}

func (r *totalRecord) add(v message.Value) {
	if !v.Good() {
		return
	}
	if sum := exact.Add(r.total, v); sum.Good() {
		r.total = sum
	}
}

func (n *totalNode) integrate(node *rules.Node, msg *rules.Message, r *totalRecord, v message.Value) {
	from := r.at
	joined := r.outages == msg.DeviceState().Outages()
	if !r.timed {
		// A restart is no break if the last reading was still fresh when the gateway was back.
		var known bool
		from, known = r.read.MonoAt(node.Now())
		away := rules.PerNode[clock.Stamp](node).Mono - from
		joined = joined && known && from <= msg.ReadAt && away <= maxAge(msg.DeviceState(), n.Point).Milliseconds()
	}
	if joined && r.height.Good() {
		strip := exact.Mul(exact.Add(r.height, v), message.IntValue(msg.ReadAt-from))
		if area := exact.Add(cmp.Or(r.area, message.IntValue(0)), strip); area.Good() {
			r.area = area
			r.total = exact.Div(area, message.IntValue(2*n.per.Milliseconds()))
		}
	}
	if exact.Sign(v) != 0 || !exact.Same(v, r.height) {
		r.read = stampAt(node, msg.ReadAt)
	}
	r.height = v
	r.outages = msg.DeviceState().Outages()
}
