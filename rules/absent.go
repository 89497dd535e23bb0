package rules

import (
	"slices"
	"time"

	"tidegate/internal/message"
	"tidegate/internal/state"
)

const (
	// maxAbsent bounds the devices whose records are stored although the config does not name them and they have gone.
	maxAbsent = 10_000
	// absentAfter is how long the devices of an earlier process have to be heard again before they count as gone.
	absentAfter = time.Hour
	// maxNamesReported bounds the devices that an event names.
	maxNamesReported = 20
)

// unnamedRecords lists the stored records of the devices that the config does not name, the longest unchanged first.
func (e *Engine) unnamedRecords() []state.DeviceRecords {
	places := e.running.Load().places
	all := e.host.Store.ByDevice(nodeOwner, namedOwner, attributesOwner, alarmOwner)
	return slices.DeleteFunc(all, func(r state.DeviceRecords) bool {
		_, named := places[r.Device]
		return named
	})
}

// dropAbsent deletes the records of the devices that have been gone for longest, if there are too many,
// and reports that. It leaves those of the device that is just arriving.
func (w *worker) dropAbsent(arriving string) {
	w.lookedForAbsent = w.now.Mono
	if w.onTrial {
		return
	}
	found := w.unnamedRecords()
	stored := len(found)
	absent := slices.DeleteFunc(found, func(r state.DeviceRecords) bool {
		d := w.devices[r.Device]
		return r.Device == arriving || d != nil && !d.neverHeard()
	})
	excess := len(absent) - maxAbsent
	if w.now.Mono-w.startedAt < absentAfter.Milliseconds() {
		excess = min(excess, stored-w.unnamedAtStart)
	}
	if excess <= 0 {
		return
	}
	var names []string
	var changes []message.Change
	for _, r := range absent[:excess] {
		if len(names) < maxNamesReported {
			names = append(names, r.Device)
		}
		for _, key := range r.Keys {
			if key.Owner == alarmOwner {
				w.clearAbsentAlarm(key)
			} else {
				changes = append(changes, w.host.Store.Change(key, nil))
			}
		}
		var a attributes
		w.host.Store.Load(attributesKey(r.Device), &a)
		w.unnamedAttributeBytes -= a.bytes()
		if d := w.devices[r.Device]; d != nil {
			w.forgetDevice(d)
		}
	}
	w.host.Log.Warn("too many devices have come and gone, so the totals and other state of the oldest were deleted",
		"count", excess, "oldest", names[0])
	event := w.report("state_dropped", "",
		message.IntField("count", int64(excess)),
		message.Field{Name: "devices", Value: message.Marshal(names)})
	event.Changes = changes
}

// clearAbsentAlarm clears an alarm of a device that is being dropped, so that the cloud hears of it.
func (w *worker) clearAbsentAlarm(key state.Key) {
	if a, active := w.alarms.get(key.Device, key.Name); active {
		a.Details = message.Marshal(map[string]string{"reason": "its device has gone, and too many others have come since"})
		w.announce(a, AlarmCleared, w.now)
	}
}

// neverHeard reports whether d is known only from the store, and has nothing under way.
func (d *DeviceState) neverHeard() bool {
	return d.polled == nil && d.made == nil && d.outages == 0 && d.idle()
}
