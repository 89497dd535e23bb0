package rules

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"tidegate/internal/clock"
	"tidegate/internal/message"
	"tidegate/internal/order"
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
	errAlarms = fmt.Errorf("the limit of %d alarms are active already", maxAlarms)
	errLeft   = errors.New("the device has left the config")
)

type alarmKey struct{ device, alarmType string }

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

// alarmTable is the active alarms. They change only within a turn, and can be read at any time.
type alarmTable struct {
	mu        sync.RWMutex
	active    map[alarmKey]activeAlarm
	lastEvent map[alarmKey]int64 // the time of the latest event, also of some that have been cleared

	shelvedUntil map[alarmKey]int64        // also of alarms that are not active
	shelves      map[alarmKey]*shelfRecord // used only within a turn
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

func (t *alarmTable) list() []activeAlarm {
	t.mu.RLock()
	all := make([]activeAlarm, 0, len(t.active))
	for _, a := range t.active {
		all = append(all, a)
	}
	t.mu.RUnlock()
	order.Sort(all, func(a, b activeAlarm) int {
		return cmp.Or(slices.Index(severities, a.Severity)-slices.Index(severities, b.Severity),
			cmp.Compare(a.Since, b.Since), strings.Compare(a.Device, b.Device), strings.Compare(a.Type, b.Type))
	})
	return all
}

func (t *alarmTable) restore(store *state.Store) {
	t.active = map[alarmKey]activeAlarm{}
	t.lastEvent = map[alarmKey]int64{}
	t.shelvedUntil = map[alarmKey]int64{}
	for _, key := range store.Keys(alarmOwner) {
		var a activeAlarm
		if store.Load(key, &a) {
			t.active[alarmKey{a.Device, a.Type}] = a
			t.lastEvent[alarmKey{a.Device, a.Type}] = a.Since
		}
	}
}

// put records an alarm's new state.
func (t *alarmTable) put(a Alarm, change string, declared bool) activeAlarm {
	t.mu.Lock()
	defer t.mu.Unlock()
	key := alarmKey{a.Device, a.Type}
	stored := activeAlarm{a, declared || t.active[key].Declared}
	if change == AlarmCleared {
		delete(t.active, key)
	} else {
		t.active[key] = stored
	}
	return stored
}

// date returns the time for an alarm's next event. A cloud takes the event with the
// latest time for the last word, so a sensor's clock must not put them out of order.
func (t *alarmTable) date(a Alarm, at, now clock.Stamp) clock.Stamp {
	t.mu.Lock()
	defer t.mu.Unlock()
	key := alarmKey{a.Device, a.Type}
	earliest := min(t.lastEvent[key], now.Unix)
	dated := min(max(at.Unix, earliest), now.Unix)
	at = at.Shifted(dated - at.Unix)
	if len(t.lastEvent) > 2*len(t.active)+maxRemembered {
		clear(t.lastEvent)
	}
	t.lastEvent[key] = at.Unix
	return at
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
	m := a.event(change, w.alarms.date(a, at, w.now))
	m.Changes = w.storeAlarm(a, change)
	for i := range m.Changes {
		m.Changes[i].Durable = true
	}
	w.out = append(w.out, m)
}

// clearOrphans clears the alarms that no rule would ever clear.
func (w *worker) clearOrphans(p *Program) {
	kept := map[string]set{}
	for _, n := range p.nodes {
		if n.alarm != nil {
			kept[*n.alarm] = kept[*n.alarm].or(n.applied)
		}
	}
	for _, a := range w.alarms.list() {
		_, declared := p.Device(a.Device)
		place := p.place(a.Device)
		hasRule := kept[a.Type].has(place) || kept[""].has(place)
		if a.Declared && !declared || !hasRule {
			a.Details = message.Marshal(map[string]string{"reason": "its rule or device left the config"})
			w.announce(a.Alarm, AlarmCleared, w.now)
		}
	}
}

// Alarm returns a device's alarm of a type, and whether that is active.
func (node *Node) Alarm(device, alarmType string) (Alarm, bool) {
	return node.worker.alarms.get(device, alarmType)
}

// lingerFor is how long readings of a device may still come after a reload has removed it.
const lingerFor = time.Minute

// MayRaise returns an error if the message must not raise an alarm of that type for its device.
func (msg *Message) MayRaise(alarmType string) error {
	w := msg.node.worker
	// Nothing would clear an alarm that the last readings of a removed device raised.
	if at, departed := w.departed[msg.Device]; departed && !msg.device.declared && w.now.Mono-at < lingerFor.Milliseconds() {
		return errLeft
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
