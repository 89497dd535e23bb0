package rules

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"sync"

	"tidegate/internal/message"
)

// severities are in order, the most severe first.
var severities = []string{"critical", "major", "minor", "warning", "indeterminate"}

// IsSeverity reports whether a name, in lower case, is that of an alarm's severity.
func IsSeverity(name string) bool { return slices.Contains(severities, name) }

func moreSevere(a, b string) bool { return slices.Index(severities, a) < slices.Index(severities, b) }

// The changes of an alarm, which are also relations.
const (
	created      = "created"
	updated      = "updated"
	acknowledged = "acknowledged"
	cleared      = "cleared"
)

// standing is the relation that is followed for as long as an alarm is active.
const standing = "active"

// maxAlarms bounds the alarms that templates can make up.
const maxAlarms = 100_000

var errAlarms = fmt.Errorf("the limit of %d alarms are active already", maxAlarms)

type alarmKey struct{ device, alarmType string }

type activeAlarm struct {
	Alarm
	Declared bool `json:"declared"` // its device was in the config
}

// alarmTable is the active alarms. They change only within a turn, and can be read at any time.
type alarmTable struct {
	mu     sync.RWMutex
	active map[alarmKey]activeAlarm
}

func (t *alarmTable) get(device, alarmType string) (Alarm, bool) {
	t.mu.RLock()
	defer t.mu.RUnlock()
	a, ok := t.active[alarmKey{device, alarmType}]
	return a.Alarm, ok
}

func (t *alarmTable) full() bool {
	t.mu.RLock()
	defer t.mu.RUnlock()
	return len(t.active) >= maxAlarms
}

func (t *alarmTable) snapshot(bool) []activeAlarm {
	t.mu.RLock()
	all := make([]activeAlarm, 0, len(t.active))
	for _, a := range t.active {
		all = append(all, a)
	}
	t.mu.RUnlock()
	slices.SortFunc(all, func(a, b activeAlarm) int {
		return cmp.Or(slices.Index(severities, a.Severity)-slices.Index(severities, b.Severity),
			cmp.Compare(a.Since, b.Since), strings.Compare(a.Device, b.Device), strings.Compare(a.Type, b.Type))
	})
	return all
}

func (t *alarmTable) restore(saved []activeAlarm) {
	t.active = map[alarmKey]activeAlarm{}
	for _, a := range saved {
		t.active[alarmKey{a.Device, a.Type}] = a
	}
}

// Alarms lists the active alarms, the most severe first.
func (e *Engine) Alarms() []Alarm {
	alarms := []Alarm{}
	for _, a := range e.alarms.snapshot(false) {
		alarms = append(alarms, a.Alarm)
	}
	return alarms
}

// Acknowledge marks an active alarm as seen, and reports whether there is one.
func (e *Engine) Acknowledge(device, alarmType string) (a Alarm, ok bool) {
	e.act(func(w *worker) {
		if a, ok = e.alarms.get(device, alarmType); ok && !a.Acknowledged {
			a.Acknowledged = true
			w.announce(a, acknowledged)
		}
	})
	return a, ok
}

// store records an alarm's new state.
func (w *worker) store(a Alarm, change string) {
	_, declared := w.running.Load().Device(a.Device)
	w.alarms.mu.Lock()
	defer w.alarms.mu.Unlock()
	if key := (alarmKey{a.Device, a.Type}); change == cleared {
		delete(w.alarms.active, key)
	} else {
		w.alarms.active[key] = activeAlarm{a, declared}
	}
}

// announce records a change and sends its event.
func (w *worker) announce(a Alarm, change string) *message.Message {
	w.store(a, change)
	w.keeper.alarms.touch(promptly)
	return w.report(AlarmEvent, a.Device,
		message.TextField("alarm", a.Type), message.TextField("state", change), message.TextField("severity", a.Severity),
		message.IntField("since", a.Since), message.Field{Name: "acknowledged", Value: message.BoolValue(a.Acknowledged)},
		message.Field{Name: "details", Value: a.Details})
}

// alter announces a change that f has caused, and sends a side copy along its relation.
func (w *worker) alter(f *flight, a Alarm, change string) {
	w.announce(a, change).Stamp = f.Stamp
	w.follow(f, a, change)
}

// follow sends a side copy of f along one of an alarm's relations.
func (w *worker) follow(f *flight, a Alarm, relation string) {
	w.branch(f, relation, "alarm", a.Type, "severity", a.Severity)
}

// clearOrphans clears the alarms that no rule would ever clear.
func (w *worker) clearOrphans(p *Program) {
	kept := map[string]set{}
	for _, n := range p.nodes {
		if n.alarm != nil {
			kept[*n.alarm] = kept[*n.alarm].or(n.applied)
		}
	}
	for _, a := range w.alarms.snapshot(false) {
		_, declared := p.Device(a.Device)
		if place := p.place(a.Device); a.Declared && !declared || !kept[a.Type].has(place) && !kept[""].has(place) {
			a.Details = message.Marshal(map[string]string{"reason": "its rule or device left the config"})
			w.announce(a.Alarm, cleared)
		}
	}
}
