package nodes

import (
	"tidegate/internal/conf"
	"tidegate/rules"
)

type ackSettings struct {
	Type   string  `yaml:"type,required" doc:"The alarm's type, or * for all."`
	Device *string `yaml:"device" doc:"Whose alarm, or * for every device's; the message's device if left out."`
}

type ackNode struct {
	alarms  rules.AlarmsFunc
	anyType bool
}

func buildAck(b *rules.Builder, at conf.Node) rules.Step {
	var s ackSettings
	if !at.Decode(&s) {
		return nil
	}
	b.Describe("%s", s.Type)
	return ackNode{alarms: b.Alarms(at.Get("type"), s.Device, s.Type), anyType: s.Type == rules.AnyName}
}

func (n ackNode) Run(_ *rules.Node, msg *rules.Message) rules.Outcome {
	if err := msg.Stale(); err != nil {
		return rules.Restricted(err)
	}
	for _, a := range n.alarms(msg) {
		// A shelved alarm is not sounding, and must do so when its shelf ends.
		if !a.Acknowledged && (a.ShelvedUntil == 0 || !n.anyType) {
			a.Acknowledged = true
			msg.ChangeAlarm(a, rules.AlarmAcknowledged)
		}
	}
	return rules.Passed
}
