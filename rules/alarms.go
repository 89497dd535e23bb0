package rules

import (
	"errors"
	"fmt"
	"time"

	"tidegate/internal/clock"
	"tidegate/internal/message"
	"tidegate/internal/state"
)

// severities are in order, the most severe first.
var severities = []string{"critical", "major", "minor", "warning", "indeterminate"}

// Severities lists the severities of alarms, the most severe first. The list must not be changed.
func Severities() []string { return severities }

// The changes of an alarm, which are also relations.
const (
	AlarmCreated      = "created"
	AlarmUpdated      = "updated"
	AlarmAcknowledged = "acknowledged"
	AlarmCleared      = "cleared"
)

// maxAlarms bounds the alarms that templates can make up.
const maxAlarms = 100_000

var (
	errAlarms        = fmt.Errorf("the limit of %d alarms are active already", maxAlarms)
	errDeviceRemoved = errors.New("the device has left the config")
)

type activeAlarm struct {
	Alarm
	Declared bool `json:"declared"` // its device was in the config
}

const alarmOwner = "rules.alarm"

func (a *activeAlarm) key(owner string) state.Key {
	return state.Key{Owner: owner, Device: a.Device, Name: a.Type}
}

func (a *activeAlarm) Fields(c *state.Codec) {
	c.Text(&a.Device)
	c.Text(&a.Type)
	c.Text(&a.Severity)
	c.Int64(&a.Since)
	c.Bool(&a.Acknowledged)
	c.Value(&a.Details)
	c.Bool(&a.Declared)
}

// Alarms lists the active alarms, the most severe first.
func (e *Engine) Alarms() []Alarm {
	alarms := []Alarm{}
	for _, a := range e.alarms.list() {
		alarms = append(alarms, a.Alarm)
	}
	return alarms
}

// AlarmEvents returns an event for each active alarm, for an uplink that has not heard of them. It takes no turn.
func (e *Engine) AlarmEvents() (events []*message.Message) {
	for _, a := range e.alarms.list() {
		change := AlarmCreated
		if a.Acknowledged {
			change = AlarmAcknowledged
		}
		events = append(events, a.event(change, e.clock()))
	}
	return events
}

func (a Alarm) event(change string, at clock.Stamp) *message.Message {
	fields := []message.Field{
		message.TextField("alarm", a.Type),
		message.TextField("state", change),
		message.TextField("severity", a.Severity),
		message.IntField("since", a.Since),
		{Name: "acknowledged", Value: message.BoolValue(a.Acknowledged)},
		{Name: "details", Value: a.Details},
	}
	if a.ShelvedUntil != 0 {
		fields = append(fields, message.IntField("shelved_until", a.ShelvedUntil))
	}
	m := message.NewEvent(AlarmEvent, a.Device, message.High, fields...)
	m.Stamp = at
	return m
}

// Acknowledge marks an active alarm as seen, and reports whether there is one.
// The mark is on the card once the store has been synced.
func (e *Engine) Acknowledge(device, alarmType string) (a Alarm, ok bool) {
	e.inTurn(func(w *worker) {
		a, ok = e.alarms.get(device, alarmType)
		if ok && !a.Acknowledged {
			a.Acknowledged = true
			w.announce(a, AlarmAcknowledged, w.now)
		}
	})
	return a, ok
}

// storeAlarm records an alarm's new state, and returns the changes that save it.
func (w *worker) storeAlarm(a Alarm, change string) []message.Change {
	_, declared := w.running.Load().Device(a.Device)
	stored := w.alarms.put(a, change, declared)
	if w.host.Store == nil {
		return nil
	}
	var record state.Record
	if change != AlarmCleared {
		record = &stored
	}
	return append(w.trialChanges(stored, change), w.host.Store.Change(stored.key(alarmOwner), record))
}

// announce records a change and sends its event, which no rule can filter or reroute.
func (w *worker) announce(a Alarm, change string, at clock.Stamp) {
	a = w.alarms.withShelf(a)
	m := a.event(change, w.alarms.eventTime(a, at, w.now))
	m.Changes = w.storeAlarm(a, change)
	for i := range m.Changes {
		m.Changes[i].Durable = true
	}
	w.out = append(w.out, m)
}

// Alarm returns a device's alarm of a type, and whether that is active.
func (node *Node) Alarm(device, alarmType string) (Alarm, bool) {
	return node.worker.alarms.get(device, alarmType)
}

// lateReadingsFor is how long readings of a device may still come after a reload has removed it.
const lateReadingsFor = time.Minute

// MayRaise returns an error if the message must not raise an alarm of that type for its device.
func (msg *Message) MayRaise(alarmType string) error {
	w := msg.node.worker
	// Nothing would clear an alarm that the last readings of a removed device raised.
	if at, departed := w.departed[msg.Device]; departed && !msg.device.declared && w.now.Mono-at < lateReadingsFor.Milliseconds() {
		return errDeviceRemoved
	}
	if templated := *msg.node.alarm == ""; templated && w.alarms.full() {
		if _, active := w.alarms.get(msg.Device, alarmType); !active {
			return errAlarms
		}
	}
	return nil
}

// ChangeAlarm records a change that the message has caused, such as AlarmCreated, and buffers its event. An update that
// leaves the severity as it is has no event. A node that creates alarms must have Traits.Alarm.
func (msg *Message) ChangeAlarm(a Alarm, change string) {
	w := msg.node.worker
	before, active := w.alarms.get(a.Device, a.Type)
	if change == AlarmUpdated && active && a.Severity == before.Severity {
		msg.carry(w.storeAlarm(a, change))
		return
	}
	w.announce(a, change, msg.Stamp)
}
