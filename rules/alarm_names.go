package rules

import (
	"slices"

	"tidegate/internal/conf"
)

// AnyName stands for every device, or every type of alarm.
const AnyName = "*"

// namedAlarm is an alarm that a node looks at, which is checked once all that rules raise is known.
type namedAlarm struct {
	by        *Builder
	at        conf.Node
	device    *string // nil for the message's
	alarmType string
}

// AlarmsFunc lists active alarms, the most severe first.
type AlarmsFunc func(*Message) []Alarm

// Alarms declares that the node looks at the alarms of a type: of the device named, or of the message's
// if that is nil. Either may be AnyName. at is where the type is given.
func (b *Builder) Alarms(at conf.Node, device *string, alarmType string) AlarmsFunc {
	b.c.namedAlarms = append(b.c.namedAlarms, namedAlarm{by: b, at: at, device: device, alarmType: alarmType})
	return func(msg *Message) []Alarm { return msg.node.worker.alarms.matching(msg.deviceOr(device), alarmType) }
}

// checkNamedAlarms finds names that no alarm will ever have. A rule that waited for such an alarm would never act.
func (a *analysis) checkNamedAlarms() {
	moves := slices.Contains(a.moves, true)
	for _, named := range a.namedAlarms {
		places := named.by.applied
		anyDevice := named.device != nil && *named.device == AnyName
		if named.device != nil && !anyDevice {
			_, hasPlace := a.places[*named.device]
			if !hasPlace && !moves && !named.by.knownDevice(named.at, *named.device) {
				continue
			}
			places = set{}.with(a.place(*named.device))
		}
		var raised []string
		for _, b := range a.builders {
			if b.alarm != nil && (anyDevice || !b.applied.and(places).empty()) {
				raised = append(raised, *b.alarm)
			}
		}
		switch {
		case len(raised) == 0:
			named.at.Errorf("no rule raises an alarm for this device; name another with `device`, or all with `device: \"*\"`")
		case named.alarmType != AnyName && !slices.Contains(raised, named.alarmType) && !slices.Contains(raised, ""):
			named.at.Unknown("alarm", named.alarmType, raised)
		}
	}
}
