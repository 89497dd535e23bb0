package nodes

import (
	"tidegate/internal/conf"
	"tidegate/internal/message"
	"tidegate/rules"
)

type ackSettings struct {
	Type   string  `yaml:"type,required" doc:"The alarm's type, or * for all."`
	Device *string `yaml:"device" doc:"Whose alarm, or * for every device's; the message's device if left out."`
}

type ackNode ackSettings

func buildAck(b *rules.Builder, at conf.Node) rules.Step {
	var s ackSettings
	if !at.Decode(&s) {
		return nil
	}
	b.NamesAlarm(at.Get("type"), s.Device, s.Type)
	b.Describe("%s", s.Type)
	return ackNode(s)
}

func (n ackNode) Run(node *rules.Node, msg *rules.Message) rules.Outcome {
	if err := msg.Stale(); err != nil {
		return rules.Restricted(err)
	}
	for _, a := range node.Alarms(deviceOf(msg, n.Device), n.Type) {
		// A shelved alarm is not sounding, and must do so when its shelf ends.
		if !a.Acknowledged && (a.ShelvedUntil == 0 || n.Type != rules.AnyName) {
			a.Acknowledged = true
			msg.ChangeAlarm(a, rules.AlarmAcknowledged)
		}
	}
	return rules.Passed
}

// deviceOf returns the device that a node's settings name, or else the message's.
func deviceOf(msg *rules.Message, named *string) string {
	if named != nil {
		return *named
	}
	return msg.Device
}

// alarmStates are what a lookup gives for an alarm, from the one that asks for least attention.
var alarmStates = []string{"none", "shelved", "acknowledged", "unacknowledged"}

// alarmStateOf is the state of whichever of some active alarms asks for most attention.
func alarmStateOf(alarms []rules.Alarm) message.Value {
	const shelved, acknowledged, unacknowledged = 1, 2, 3
	most := 0
	for _, a := range alarms {
		switch {
		case a.ShelvedUntil != 0:
			most = max(most, shelved)
		case a.Acknowledged:
			most = max(most, acknowledged)
		default:
			most = unacknowledged
		}
	}
	return message.TextValue(alarmStates[most])
}
