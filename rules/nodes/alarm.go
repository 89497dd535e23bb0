package nodes

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"tidegate/internal/conf"
	"tidegate/internal/message"
	"tidegate/internal/order"
	"tidegate/internal/state"
	"tidegate/rules"
	"tidegate/rules/formula"
)

// standing is the relation that is followed for as long as an alarm is active.
const standing = "active"

func isSeverity(name string) bool { return severityRank(name) >= 0 }

// severityRank is 0 for the most severe.
func severityRank(severity string) int { return slices.Index(rules.Severities(), severity) }

// changeAndFollow records a change of an alarm, and sends a side copy along the relation of that name.
func changeAndFollow(msg *rules.Message, a rules.Alarm, change string) {
	msg.ChangeAlarm(a, change)
	followAlarm(msg, a, change)
}

// followAlarm sends a side copy along one of an alarm's relations.
func followAlarm(msg *rules.Message, a rules.Alarm, relation string) {
	msg.Branch(relation, "alarm", a.Type, "severity", a.Severity)
}

type alarmSettings struct {
	Type     string        `yaml:"type,required" doc:"Names the alarm; a device has one of each type."`
	When     conf.Node     `yaml:"when,required" doc:"The condition, or one for each severity."`
	Severity string        `yaml:"severity" enum:"critical,major,minor,warning,indeterminate" doc:"For a single condition; major if left out."`
	Clear    conf.Node     `yaml:"clear" doc:"The condition that clears it; that when is false, if left out."`
	Hold     time.Duration `yaml:"hold" doc:"How long the condition must have been true."`
	Repeat   int           `yaml:"repeat" range:"1," doc:"How many readings in a row it must have been true for."`
	Details  conf.Node     `yaml:"details" doc:"Expressions to report, by name; the values that when uses, if left out."`
}

type alarmNode struct {
	alarmType string
	levels    []output // named by severity, the most severe first
	clear     *formula.Formula
	hold      time.Duration
	repeat    int
	details   []output
	inputs    []string
}

// ownsAlarm declares a type of alarm that only this node may raise for its devices.
func ownsAlarm(b *rules.Builder, at conf.Node, alarmType string) {
	conf.Entry{Name: cmp.Or(alarmType, "?"), Key: at}.CheckName("type's")
	b.Alarm = &alarmType
	b.Claim = "alarm `" + alarmType + "`"
}

func buildAlarm(b *rules.Builder, at conf.Node) rules.Step {
	s := alarmSettings{Repeat: 1}
	if !at.Decode(&s) {
		return nil
	}
	b.Relations = []string{rules.Success, rules.AlarmCreated, rules.AlarmUpdated, rules.AlarmCleared, standing}
	b.NeedsEveryReading = s.Hold > 0 || s.Repeat > 1 || b.Links(standing)
	ownsAlarm(b, at, s.Type)
	n := &alarmNode{alarmType: s.Type, hold: s.Hold, repeat: s.Repeat}
	n.levels = readLevels(b, s)
	if n.levels == nil {
		return nil
	}
	if given := at.Get("clear"); given.Blank() {
		given.Errorf("`clear` has no value; give it one, or leave the key out")
	} else if s.Clear.Present() {
		n.clear = readCondition(b, s.Clear)
	}
	for _, e := range s.Details.Entries() {
		n.details = append(n.details, output{e.Name, b.Expression(e.Value)})
	}
	for _, level := range n.levels {
		n.inputs = append(n.inputs, level.Names...)
	}
	b.Describe("%s", n.summary())
	return n
}

// readLevels returns the conditions by severity, the most severe first. It returns nil if they are not in either form.
func readLevels(b *rules.Builder, s alarmSettings) (levels []output) {
	if !s.When.IsMapping() {
		return []output{{cmp.Or(s.Severity, "major"), readCondition(b, s.When)}}
	}
	entries := s.When.Entries()
	if s.Severity != "" || len(entries) == 0 {
		s.When.Errorf("give one condition and a `severity`, or a condition for each severity")
		return nil
	}
	for _, e := range entries {
		severity := strings.ToLower(e.Name)
		levels = append(levels, output{severity, readCondition(b, e.Value)})
		if !isSeverity(severity) {
			e.Key.Unknown("severity", e.Name, rules.Severities())
		}
	}
	order.Sort(levels, func(x, y output) int { return severityRank(x.name) - severityRank(y.name) })
	return levels
}

func (n *alarmNode) summary() string {
	if len(n.levels) == 1 {
		return n.alarmType + " when " + n.levels[0].Source
	}
	var levels []string
	for _, level := range slices.Backward(n.levels) {
		levels = append(levels, level.name+" when "+level.Source)
	}
	return n.alarmType + ": " + strings.Join(levels, ", ")
}

// streak is a run of readings for which a condition was true.
type streak struct {
	count int
	since int64
}

// alarmState is kept, so that a restart that misses no reading does not begin `hold` and `repeat` again.
type alarmState struct {
	streaks []streak // by level
	outages int
	last    int64  // the time of the latest reading
	boot    uint64 // whose clock those times are on
	counts  bool   // the node has a `hold` or a `repeat`
	resumed bool   // no reading has come since it was read back
}

func (s *alarmState) Fields(c *state.Codec) {
	running := slices.ContainsFunc(s.streaks, func(run streak) bool { return run.count > 0 })
	if !c.Reading() && (!running || !s.counts) {
		return
	}
	c.Int64(&s.last)
	c.Uint64(&s.boot)
	state.List(c, &s.streaks, func(run *streak) {
		c.Int(&run.count)
		c.Int64(&run.since)
	})
	if c.Reading() {
		s.resumed = true
	}
}

// stateFor returns the node's state for msg's device, with no streak that a break in the readings has ended.
func (n *alarmNode) stateFor(node *rules.Node, msg *rules.Message) *alarmState {
	s := rules.Kept[alarmState](node, msg.DeviceState())
	late := msg.ReceivedAt-s.last > maxAge(msg.DeviceState(), "").Milliseconds()
	missedSome := s.resumed && (s.boot != node.Now().Boot || late)
	if missedSome {
		s.last = 0
	}
	if missedSome || len(s.streaks) != len(n.levels) || s.outages != msg.DeviceState().Outages() {
		s.streaks = make([]streak, len(n.levels))
	}
	s.outages = msg.DeviceState().Outages()
	s.boot = node.Now().Boot
	s.counts = n.hold > 0 || n.repeat > 1
	s.resumed = false
	return s
}

func (n *alarmNode) Run(node *rules.Node, msg *rules.Message) rules.Outcome {
	if msg.MayRaise(n.alarmType) != nil {
		return rules.Passed
	}
	s := n.stateFor(node, msg)
	if err := msg.Stale(); err != nil {
		clear(s.streaks)
		return rules.Failed(err)
	}
	// A newer reading has passed here already, and this one must not undo it.
	if msg.ReceivedAt < s.last {
		return rules.Passed
	}
	s.last = msg.ReceivedAt
	a, active := node.Alarm(msg.Device, n.alarmType)
	severity, holding, err := n.evaluate(msg, s)
	switch {
	case severity != "" && !active:
		a = rules.Alarm{
			Device:   msg.Device,
			Type:     n.alarmType,
			Severity: severity,
			Since:    msg.Stamp.Unix,
			Details:  n.detailsOf(msg),
		}
		active = true
		changeAndFollow(msg, a, rules.AlarmCreated)
	case severity != "" && severityRank(severity) < severityRank(a.Severity):
		a.Severity = severity
		a.Details = n.detailsOf(msg)
		changeAndFollow(msg, a, rules.AlarmUpdated)
	case active && !holding && err == nil:
		ends := n.clear == nil
		if !ends {
			ends, err = msg.Test(n.clear)
		}
		active = !ends
		if ends {
			a.Details = n.detailsOf(msg)
			changeAndFollow(msg, a, rules.AlarmCleared)
		}
	}
	if active {
		followAlarm(msg, a, standing)
	}
	if lacksValue(err) {
		return rules.Passed
	}
	return rules.Failed(err)
}

// evaluate returns the highest severity that is due, and whether any condition is true.
func (n *alarmNode) evaluate(msg *rules.Message, s *alarmState) (severity string, holding bool, first error) {
	for i, level := range n.levels {
		holds, err := msg.Test(level.Formula)
		run := &s.streaks[i]
		first = cmp.Or(first, err)
		switch {
		case err != nil && lacksValue(err):
			continue
		case !holds:
			*run = streak{}
			continue
		case run.count == 0:
			run.since = msg.ReceivedAt
		}
		run.count = min(run.count, n.repeat-1) + 1
		holding = true
		if severity == "" && run.count == n.repeat && msg.ReceivedAt-run.since >= n.hold.Milliseconds() {
			severity = level.name
		}
	}
	return severity, holding, first
}

func (n *alarmNode) detailsOf(msg *rules.Message) message.Value {
	details := map[string]message.Value{}
	for _, out := range n.details {
		details[out.name], _ = msg.Eval(out.Formula)
	}
	for _, name := range n.inputs {
		if n.details == nil {
			details[name] = msg.Get(name)
		}
	}
	return message.Marshal(details)
}
