package buffer

import (
	"slices"
	"time"

	"tidegate/internal/message"
	"tidegate/internal/state"
)

// The server of an uplink that has been removed may go on showing alarms as active. The buffer
// keeps a record of each such alarm, and sends its present state if an uplink of that name comes back.

// removedUplink is one whose alarms are still being recorded.
type removedUplink struct {
	*Cursor
	// until leaves time for an event that the rules had made, and not yet buffered, when it was removed.
	until time.Time
}

// removedOwner owns the records of the alarms that an uplink's server may show.
func removedOwner(uplink string) string { return wordOwner + ".removed." + uplink }

// recordRemoved stores the alarms that stand, and those whose last event a removed uplink has not delivered.
func (b *Buffer) recordRemoved() {
	if b.alarms.standing == nil {
		return
	}
	for _, u := range b.alarms.removed {
		record := func(event *message.Message) {
			key, _ := wordKey(event)
			key.Owner = removedOwner(u.name)
			if !b.records.Load(key, &lastWord{}) {
				b.records.PutDurably(key, &lastWord{event: *event})
			}
		}
		for _, event := range b.alarms.standing() {
			record(event)
		}
		for _, w := range b.alarms.words {
			if w.last > u.acked[w.lane] || slices.Contains(w.owed, u.name) {
				record(&w.event)
			}
		}
	}
	b.alarms.removed = slices.DeleteFunc(b.alarms.removed, func(u removedUplink) bool {
		return b.cursors[u.name] != nil || time.Now().After(u.until)
	})
}

// oweRecorded owes a new uplink the present state of the alarms that were recorded when one of its name was removed.
func (b *Buffer) oweRecorded(uplink string, coming map[state.Key]*lastWord) {
	for _, recordKey := range b.records.Keys(removedOwner(uplink)) {
		var old lastWord
		if b.records.Load(recordKey, &old) {
			old.event.Device = recordKey.Device
			key, _ := wordKey(&old.event)
			if b.alarms.words[key] == nil {
				b.addWord(key, b.presentState(&old.event))
			}
			if coming[key] == nil {
				b.owe(key, b.alarms.words[key], uplink)
			}
		}
		b.records.Put(recordKey, nil)
	}
}
