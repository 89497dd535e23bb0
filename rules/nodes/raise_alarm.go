package nodes

import (
	"cmp"
	"fmt"
	"maps"
	"strings"

	"tidegate/internal/conf"
	"tidegate/internal/message"
	"tidegate/rules"
	"tidegate/rules/formula"
)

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
	alarmType formula.Template
	severity  formula.Template
	details   *scriptNode
	drop      bool
}

func newAlarmAction(b *rules.Builder, at conf.Node, s clearSettings) *alarmAction {
	n := &alarmAction{alarmType: b.Template(at.Get("type"), s.Type), drop: s.Drop}
	if s.Details != "" {
		n.details = newScript(b, at.Get("details"), s.Details, scriptParams, scriptTimeout)
	}
	b.MakesAnyValue = true
	b.Onward = b.Relations
	b.Describe("%s", s.Type)
	return n
}

func buildRaise(b *rules.Builder, at conf.Node) rules.Step {
	s := raiseSettings{Severity: "major"}
	at.Decode(&s)
	b.Relations = []string{rules.AlarmCreated, rules.AlarmUpdated}
	n := newAlarmAction(b, at, s.clearSettings)
	n.severity = b.Template(at.Get("severity"), s.Severity)
	if fixed, ok := n.severity.Fixed(); ok && !isSeverity(strings.ToLower(fixed)) {
		at.Get("severity").Unknown("severity", fixed, rules.Severities())
	}
	fixed, _ := n.alarmType.Fixed()
	b.Alarm = &fixed
	return rules.StepFunc(n.raise)
}

func buildClear(b *rules.Builder, at conf.Node) rules.Step {
	var s clearSettings
	at.Decode(&s)
	b.Relations = []string{rules.AlarmCleared, "false"}
	return rules.StepFunc(newAlarmAction(b, at, s).clear)
}

// find returns the alarm that msg is about, which has only its device and type if it is not active.
func (n *alarmAction) find(node *rules.Node, msg *rules.Message) (a rules.Alarm, active bool, _ error) {
	alarmType, err := msg.Expand(n.alarmType, nil)
	a, active = node.Alarm(msg.Device, alarmType)
	a.Device = msg.Device
	a.Type = alarmType
	return a, active, cmp.Or(msg.Stale(), err, checkName("type", alarmType))
}

func (n *alarmAction) updateDetails(node *rules.Node, msg *rules.Message, a *rules.Alarm) (err error) {
	if n.details == nil {
		return nil
	}
	m := forScript(msg)
	if a.Details.Good() {
		m.Metadata = maps.Clone(m.Metadata)
		m.Metadata["prevAlarmDetails"] = string(a.Details.AppendJSON(nil))
	}
	a.Details, err = n.details.valueOf(node, msg, m)
	return err
}

func (n *alarmAction) raise(node *rules.Node, msg *rules.Message) rules.Outcome {
	a, active, err := n.find(node, msg)
	severity, templateErr := msg.Expand(n.severity, strings.ToLower)
	severity = strings.ToLower(severity)
	if !isSeverity(severity) {
		templateErr = cmp.Or(templateErr, fmt.Errorf("%.40q is no severity", severity))
	}
	err = cmp.Or(msg.MayRaise(a.Type), err, templateErr)
	if err == nil {
		err = n.updateDetails(node, msg, &a)
	}
	if err != nil {
		return rules.Restricted(err)
	}
	a.Severity = severity
	if !active {
		a.Since = msg.Stamp.Unix
		msg.ChangeAlarm(a, rules.AlarmCreated)
		return n.leave(msg, a, rules.AlarmCreated, "isNewAlarm")
	}
	msg.ChangeAlarm(a, rules.AlarmUpdated)
	return n.leave(msg, a, rules.AlarmUpdated, "isExistingAlarm")
}

func (n *alarmAction) clear(node *rules.Node, msg *rules.Message) rules.Outcome {
	a, active, err := n.find(node, msg)
	if err == nil && !active {
		return rules.Leave("false")
	}
	if err == nil {
		err = n.updateDetails(node, msg, &a)
	}
	if err != nil {
		return rules.Restricted(err)
	}
	msg.ChangeAlarm(a, rules.AlarmCleared)
	return n.leave(msg, a, rules.AlarmCleared, "isClearedAlarm")
}

// leave turns msg into ThingsBoard's form of the alarm.
func (n *alarmAction) leave(msg *rules.Message, a rules.Alarm, relation, flag string) rules.Outcome {
	if !n.drop && !msg.Side {
		msg.Buffer()
	}
	cleared := relation == rules.AlarmCleared
	status := "ACTIVE"
	if cleared {
		status = "CLEARED"
	}
	if a.Acknowledged {
		status += "_ACK"
	} else {
		status += "_UNACK"
	}
	msg.SetMetadata(flag, "true")
	fill(msg, rules.AlarmEvent, []message.Field{
		message.TextField("type", a.Type),
		message.TextField("name", a.Type),
		message.TextField("originatorName", a.Device),
		message.TextField("severity", strings.ToUpper(a.Severity)),
		message.TextField("status", status),
		message.IntField("startTs", a.Since),
		message.IntField("endTs", msg.Stamp.Unix),
		{Name: "acknowledged", Value: message.BoolValue(a.Acknowledged)},
		{Name: "cleared", Value: message.BoolValue(cleared)},
		{Name: "details", Value: a.Details},
	})
	msg.Side = true
	msg.Directed = true
	return rules.Leave(relation)
}
