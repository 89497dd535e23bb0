package rules

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"tidegate/internal/conf"
	"tidegate/internal/message"
	"tidegate/internal/state"
	"tidegate/rules/formula"
)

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

// keeps declares the type of alarm that the node raises.
func (d *draft) keeps(at conf.Node, alarmType string) {
	conf.Entry{Name: cmp.Or(alarmType, "?"), Key: at}.CheckName("type's")
	d.alarm = &alarmType
	d.claim = "alarm `" + alarmType + "`"
}

func parseAlarm(d *draft, at conf.Node) step {
	s := alarmSettings{Repeat: 1}
	if !at.Decode(&s) {
		return nil
	}
	d.relations = []string{success, created, updated, cleared, standing}
	d.patient = s.Hold > 0 || s.Repeat > 1 || d.settings.Next.Get(standing).Present()
	d.keeps(at, s.Type)
	n := &alarmNode{alarmType: s.Type, hold: s.Hold, repeat: s.Repeat}
	if !s.When.IsMapping() {
		n.levels = []output{{cmp.Or(s.Severity, "major"), d.condition(s.When)}}
	} else if entries := s.When.Entries(); s.Severity != "" || len(entries) == 0 {
		s.When.Errorf("give one condition and a `severity`, or a condition for each severity")
		return nil
	} else {
		for _, e := range entries {
			n.levels = append(n.levels, output{strings.ToLower(e.Name), d.condition(e.Value)})
			if !IsSeverity(strings.ToLower(e.Name)) {
				e.Key.Unknown("severity", e.Name, severities)
			}
		}
	}
	slices.SortFunc(n.levels, func(a, b output) int { return slices.Index(severities, a.name) - slices.Index(severities, b.name) })
	if given := at.Get("clear"); given.Blank() {
		given.Errorf("`clear` has no value; give it one, or leave the key out")
	} else if s.Clear.Present() {
		n.clear = d.condition(s.Clear)
	}
	for _, e := range s.Details.Entries() {
		n.details = append(n.details, output{e.Name, d.expression(e.Value)})
	}
	for _, level := range n.levels {
		n.inputs = append(n.inputs, level.Names...)
	}
	d.describe("%s when %s", s.Type, n.levels[len(n.levels)-1].Source)
	return n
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
	patient bool   // the node has a `hold` or a `repeat`
	resumed bool   // no reading has come since it was read back
}

func (s *alarmState) Fields(c *state.Codec) {
	running := slices.ContainsFunc(s.streaks, func(run streak) bool { return run.count > 0 })
	if !c.Reading() && !(running && s.patient) {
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

// stateFor returns the node's state for f's device, with no streak that a break in the readings has ended.
func (n *alarmNode) stateFor(w *worker, f *flight) *alarmState {
	s := kept[alarmState](w, f.node, f.device)
	missedSome := s.resumed && (s.boot != w.now.Boot || f.received-s.last > f.device.maxAge.Milliseconds())
	if missedSome {
		s.last = 0
	}
	if missedSome || len(s.streaks) != len(n.levels) || s.outages != f.device.outages {
		s.streaks = make([]streak, len(n.levels))
	}
	s.outages = f.device.outages
	s.boot = w.now.Boot
	s.patient = n.hold > 0 || n.repeat > 1
	s.resumed = false
	return s
}

func (n *alarmNode) run(w *worker, f *flight) outcome {
	if w.justLeft(f.device) {
		return passed
	}
	s := n.stateFor(w, f)
	if err := f.stale(w.now.Mono); err != nil {
		clear(s.streaks)
		return failed(err)
	}
	// A reading that was overtaken on its way here is no news.
	if f.received < s.last {
		return passed
	}
	s.last = f.received
	a, active := w.alarms.get(f.Device, n.alarmType)
	severity, holding, err := n.evaluate(w, f, s)
	switch {
	case severity != "" && !active:
		a = Alarm{Device: f.Device, Type: n.alarmType, Severity: severity, Since: f.Stamp.Unix, Details: n.report(w, f)}
		active = true
		w.alter(f, a, created)
	case severity != "" && moreSevere(severity, a.Severity):
		a.Severity, a.Details = severity, n.report(w, f)
		w.alter(f, a, updated)
	case active && !holding && err == nil:
		ends := n.clear == nil
		if !ends {
			ends, err = w.machine.Test(n.clear, w.scope(f))
		}
		active = !ends
		if ends {
			a.Details = n.report(w, f)
			w.alter(f, a, cleared)
		}
	}
	if active {
		w.follow(f, a, standing)
	}
	if missing(err) {
		return passed
	}
	return failed(err)
}

// evaluate returns the highest severity that is due, and whether any condition is true.
func (n *alarmNode) evaluate(w *worker, f *flight, s *alarmState) (severity string, holding bool, first error) {
	for i, level := range n.levels {
		holds, err := w.machine.Test(level.Formula, w.scope(f))
		run := &s.streaks[i]
		first = cmp.Or(first, err)
		switch {
		case err != nil && missing(err):
			continue
		case !holds:
			*run = streak{}
			continue
		case run.count == 0:
			run.since = f.received
		}
		run.count = min(run.count, n.repeat-1) + 1
		holding = true
		if severity == "" && run.count == n.repeat && f.received-run.since >= n.hold.Milliseconds() {
			severity = level.name
		}
	}
	return severity, holding, first
}

func (n *alarmNode) report(w *worker, f *flight) message.Value {
	details := map[string]message.Value{}
	for _, out := range n.details {
		details[out.name], _ = w.machine.Eval(out.Formula, w.scope(f))
	}
	for _, name := range n.inputs {
		if n.details == nil {
			details[name] = f.Get(name)
		}
	}
	return message.Marshal(details)
}

type clearSettings struct {
	Type    string    `yaml:"type,required" doc:"Names the alarm; a template."`
	Details conf.Code `yaml:"details" doc:"JavaScript that returns the details."`
	Drop    bool      `yaml:"drop" doc:"Drops the message that came in, instead of buffering it."`
}

type raiseSettings struct {
	clearSettings
	Severity string `yaml:"severity" doc:"One of critical, major, minor, warning and indeterminate; a template."`
}

// alarmAction raises or clears an alarm, as ThingsBoard's nodes do.
type alarmAction struct {
	alarmType, severity formula.Template
	details             *scriptNode
	drop                bool
}

func newAlarmAction(d *draft, at conf.Node, s clearSettings) *alarmAction {
	n := &alarmAction{alarmType: d.template(at.Get("type"), s.Type), drop: s.Drop}
	if s.Details != "" {
		n.details = d.script(at.Get("details"), s.Details, scriptParams, scriptTimeout)
	}
	d.opaque = true
	d.onward = d.relations
	d.describe("%s", s.Type)
	return n
}

func parseRaise(d *draft, at conf.Node) step {
	s := raiseSettings{Severity: "major"}
	at.Decode(&s)
	d.relations = []string{created, updated}
	n := newAlarmAction(d, at, s.clearSettings)
	n.severity = d.template(at.Get("severity"), s.Severity)
	if fixed, ok := n.severity.Fixed(); ok && !IsSeverity(strings.ToLower(fixed)) {
		at.Get("severity").Unknown("severity", fixed, severities)
	}
	fixed, _ := n.alarmType.Fixed()
	d.alarm = &fixed
	return action(n.raise)
}

func parseClear(d *draft, at conf.Node) step {
	var s clearSettings
	at.Decode(&s)
	d.relations = []string{cleared, "false"}
	return action(newAlarmAction(d, at, s).clear)
}

// find returns the alarm that f is about, which has only its device and type if it is not active.
func (n *alarmAction) find(w *worker, f *flight) (a Alarm, active bool, _ error) {
	alarmType, err := w.machine.Expand(n.alarmType, w.scope(f), nil)
	a, active = w.alarms.get(f.Device, alarmType)
	a.Device = f.Device
	a.Type = alarmType
	return a, active, cmp.Or(f.stale(w.now.Mono), err, checkName("type", alarmType))
}

func (n *alarmAction) rebuild(w *worker, f *flight, a *Alarm) (err error) {
	if n.details == nil {
		return nil
	}
	m := f.forScript()
	if a.Details.Good() {
		m.Metadata = maps.Clone(m.Metadata)
		m.Metadata["prevAlarmDetails"] = string(a.Details.AppendJSON(nil))
	}
	a.Details, err = n.details.valueOf(w, f, m)
	return err
}

func (n *alarmAction) raise(w *worker, f *flight) outcome {
	a, active, err := n.find(w, f)
	severity, templateErr := w.machine.Expand(n.severity, w.scope(f), strings.ToLower)
	severity = strings.ToLower(severity)
	if !IsSeverity(severity) {
		templateErr = cmp.Or(templateErr, fmt.Errorf("%.40q is no severity", severity))
	}
	if !active && w.alarms.full() {
		err = errAlarms
	}
	if w.justLeft(f.device) {
		err = errLeft
	}
	if err = cmp.Or(err, templateErr); err == nil {
		err = n.rebuild(w, f, &a)
	}
	if err != nil {
		return halted(err)
	}
	changed := severity != a.Severity
	a.Severity = severity
	if !active {
		a.Since = f.Stamp.Unix
		w.announce(a, created, f.Stamp)
		return n.leave(w, f, a, created, "isNewAlarm")
	}
	if changed {
		w.announce(a, updated, f.Stamp)
	} else {
		f.carry(w.store(a, updated))
	}
	return n.leave(w, f, a, updated, "isExistingAlarm")
}

func (n *alarmAction) clear(w *worker, f *flight) outcome {
	a, active, err := n.find(w, f)
	if err == nil && !active {
		return outcome{relation: "false"}
	} else if err == nil {
		err = n.rebuild(w, f, &a)
	}
	if err != nil {
		return halted(err)
	}
	w.announce(a, cleared, f.Stamp)
	return n.leave(w, f, a, cleared, "isClearedAlarm")
}

// leave turns f into ThingsBoard's form of the alarm.
func (n *alarmAction) leave(w *worker, f *flight, a Alarm, relation, flag string) outcome {
	if !n.drop && !f.side {
		w.send(f)
	}
	status := map[bool]string{false: "ACTIVE", true: "CLEARED"}[relation == cleared] + map[bool]string{false: "_UNACK", true: "_ACK"}[a.Acknowledged]
	f.setMeta(flag, "true")
	f.fill(AlarmEvent, []message.Field{
		message.TextField("type", a.Type), message.TextField("name", a.Type), message.TextField("originatorName", a.Device),
		message.TextField("severity", strings.ToUpper(a.Severity)), message.TextField("status", status),
		message.IntField("startTs", a.Since), message.IntField("endTs", f.Stamp.Unix),
		{Name: "acknowledged", Value: message.BoolValue(a.Acknowledged)}, {Name: "cleared", Value: message.BoolValue(relation == cleared)},
		{Name: "details", Value: a.Details},
	})
	f.side = true
	f.directed = true
	return outcome{relation: relation}
}
