package selection

import (
	"encoding/json"
	"maps"
	"slices"

	"tidegate/internal/message"
)

// takesSubject reports whether an event is about no point, or about one that is taken. An audit holds that point's value.
func (o *Only) takesSubject(event *message.Message) bool {
	point := event.Get("point")
	return point.Kind() != message.Text || o.TakesPoint(point.Text())
}

// Alarm returns an alarm event as the uplink may have it, or nil if it may not.
// It is for the time of sending, since the buffer itself repeats alarm events for any uplink that may lack them.
func (o *Only) Alarm(m *message.Message) *message.Message {
	if !o.TakesAlarmsOf(m.Device) {
		return nil
	}
	slot, hasDetails := m.Schema.Slot("details")
	if o.Points == nil || !hasDetails {
		return m
	}
	own := *m
	own.Values = slices.Clone(m.Values)
	own.Values[slot] = o.details(m.Values[slot])
	return &own
}

// details keeps those that are named like a point that is taken. Any other may hold the value of one that is not.
func (o *Only) details(all message.Value) message.Value {
	var byName map[string]json.RawMessage
	if json.Unmarshal([]byte(all.Text()), &byName) != nil {
		return message.Value{}
	}
	maps.DeleteFunc(byName, func(name string, _ json.RawMessage) bool { return !o.TakesPoint(name) })
	if len(byName) == 0 {
		return message.Value{}
	}
	return message.Marshal(byName)
}
