package rules

import (
	"cmp"
	"slices"
	"strings"
	"sync"

	"tidegate/internal/clock"
	"tidegate/internal/order"
	"tidegate/internal/state"
)

type alarmKey struct{ device, alarmType string }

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

// eventTime returns the time for an alarm's next event. A server takes the event with the
// latest time as the alarm's present state, so a sensor's clock must not put them out of order.
func (t *alarmTable) eventTime(a Alarm, at, now clock.Stamp) clock.Stamp {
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

func (t *alarmTable) matching(device, alarmType string) (found []Alarm) {
	if device != AnyName && alarmType != AnyName {
		if a, active := t.get(device, alarmType); active {
			return []Alarm{a}
		}
		return nil
	}
	for _, a := range t.list() {
		if (device == AnyName || a.Device == device) && (alarmType == AnyName || a.Type == alarmType) {
			found = append(found, a.Alarm)
		}
	}
	return found
}

// shelve notes until when an alarm is shelved, or with 0 that it is not.
func (t *alarmTable) shelve(key alarmKey, until int64) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if until == 0 {
		delete(t.shelvedUntil, key)
	} else {
		t.shelvedUntil[key] = until
	}
	if a, active := t.active[key]; active {
		a.ShelvedUntil = until
		t.active[key] = a
	}
}

// withShelf returns an alarm with its ShelvedUntil.
func (t *alarmTable) withShelf(a Alarm) Alarm {
	t.mu.RLock()
	defer t.mu.RUnlock()
	a.ShelvedUntil = t.shelvedUntil[alarmKey{a.Device, a.Type}]
	return a
}
