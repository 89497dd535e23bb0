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

// NamesAlarm declares that the node calls Node.Alarms. at is where the type is given.
func (b *Builder) NamesAlarm(at conf.Node, device *string, alarmType string) {
	b.c.namedAlarms = append(b.c.namedAlarms, namedAlarm{by: b, at: at, device: device, alarmType: alarmType})
}

// checkNamedAlarms finds names that no alarm will ever have, for which a horn would stay silent.
func (a *analysis) checkNamedAlarms() {
	moves := slices.Contains(a.moves, true)
	for _, named := range a.namedAlarms {
		places := named.by.applied
		anyDevice := named.device != nil && *named.device == AnyName
		if named.device != nil && !anyDevice {
			_, hasPlace := a.places[*named.device]
			if !hasPlace && !moves && !named.by.KnownDevice(named.at, *named.device) {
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

// Alarms lists the active alarms of a device and a type, either of which may be AnyName.
func (node *Node) Alarms(device, alarmType string) (found []Alarm) {
	if device != AnyName && alarmType != AnyName {
		if a, active := node.Alarm(device, alarmType); active {
			return []Alarm{a}
		}
		return nil
	}
	for _, a := range node.worker.alarms.list() {
		if (device == AnyName || a.Device == device) && (alarmType == AnyName || a.Type == alarmType) {
			found = append(found, a.Alarm)
		}
	}
	return found
}

// checkMadeEnum finds a comparison with a text that a value never has, if all that make it have declared its texts.
func (a *analysis) checkMadeEnum(compared use) {
	var texts []string
	for _, b := range a.builders {
		makes := slices.ContainsFunc(b.uses, func(u use) bool { return u.makes && u.name == compared.name })
		if makes && b.enums[compared.name] == nil {
			return
		}
		texts = append(texts, b.enums[compared.name]...)
	}
	compared.checkEnum(texts)
}
