package rules

import (
	"cmp"
	"errors"
	"fmt"
	"time"

	"tidegate/internal/clock"
	"tidegate/internal/order"
	"tidegate/internal/state"
)

// A shelved alarm asks for no one's attention for a time. It is still raised, cleared and
// reported, and its relations are still followed, so that shelving never defeats an interlock.

// MaxShelf is the longest that an alarm can be shelved for.
const MaxShelf = 30 * 24 * time.Hour

const (
	shelfOwner = "rules.shelf"
	// shelfCheck is the milliseconds between looks at a clock that a shelf from before a reboot waits for.
	shelfCheck = 5000
)

// ErrNoAlarm says that there is no alarm, or no shelf, for a command to act on.
var ErrNoAlarm = errors.New("no such alarm")

// Shelf says until when an alarm is shelved, whether or not it is active.
type Shelf struct {
	Device string `json:"device"`
	Type   string `json:"type"`
	Until  int64  `json:"until,omitempty"` // Unix milliseconds; 0 if it is not shelved
}

type shelfRecord struct {
	began  clock.Stamp
	length int64 // in milliseconds
}

// Fields implements state.Record.
func (r *shelfRecord) Fields(c *state.Codec) {
	c.Stamp(&r.began)
	c.Int64(&r.length)
}

func (k alarmKey) shelfKey() state.Key {
	return state.Key{Owner: shelfOwner, Device: k.device, Name: k.alarmType}
}

// Shelve shelves an alarm for a time from now. It need not be active. The change is on the card once the store has been synced.
func (e *Engine) Shelve(device, alarmType string, length time.Duration) (shelf Shelf, err error) {
	if length < time.Second || length > MaxShelf {
		return shelf, fmt.Errorf("an alarm can be shelved for 1s to %gh", MaxShelf.Hours())
	}
	e.inTurn(func(w *worker) {
		if !w.mayHaveAlarm(device, alarmType) {
			err = fmt.Errorf("%w: no rule raises `%.200s` for device `%.200s`", ErrNoAlarm, alarmType, device)
			return
		}
		key := alarmKey{device, alarmType}
		r := &shelfRecord{began: w.now, length: length.Milliseconds()}
		w.saveNow(key.shelfKey(), r)
		w.alarms.shelves[key] = r
		shelf = Shelf{Device: device, Type: alarmType, Until: w.now.Unix + r.length}
		w.setShelved(key, shelf.Until)
		w.watchShelf(key, r, w.now.Mono+r.length)
	})
	return shelf, err
}

// Unshelve ends a shelf before its time. The change is on the card once the store has been synced.
func (e *Engine) Unshelve(device, alarmType string) (err error) {
	e.inTurn(func(w *worker) {
		key := alarmKey{device, alarmType}
		if w.alarms.shelves[key] == nil {
			err = fmt.Errorf("%w: `%.200s` of device `%.200s` is not shelved", ErrNoAlarm, alarmType, device)
			return
		}
		w.endShelf(key)
	})
	return err
}

// Shelves lists the shelved alarms, the first to return first.
func (e *Engine) Shelves() []Shelf {
	e.alarms.mu.RLock()
	defer e.alarms.mu.RUnlock()
	shelves := []Shelf{}
	for key, until := range e.alarms.shelvedUntil {
		shelves = append(shelves, Shelf{Device: key.device, Type: key.alarmType, Until: until})
	}
	order.Sort(shelves, func(a, b Shelf) int {
		return cmp.Or(cmp.Compare(a.Until, b.Until), cmp.Compare(a.Device, b.Device), cmp.Compare(a.Type, b.Type))
	})
	return shelves
}

// mayHaveAlarm reports whether an alarm is active, or a rule names its type for the device.
func (w *worker) mayHaveAlarm(device, alarmType string) bool {
	if _, active := w.alarms.get(device, alarmType); active {
		return true
	}
	r := w.running.Load()
	raises := func(node *Node) bool {
		return node.alarm != nil && *node.alarm == alarmType && node.applied.has(r.place(device))
	}
	return alarmType != "" && w.knows(device) && r.find(raises) != nil
}

// restoreShelves takes up the shelves of an earlier process.
func (w *worker) restoreShelves() {
	w.alarms.shelves = map[alarmKey]*shelfRecord{}
	for _, stored := range w.host.Store.Keys(shelfOwner) {
		r := &shelfRecord{}
		if w.host.Store.Load(stored, r) {
			key := alarmKey{stored.Device, stored.Name}
			w.alarms.shelves[key] = r
			w.reviewShelf(key, r)
		}
	}
}

// reviewShelf ends a shelf whose time is up, or cannot be told. After a reboot, one has no effect until the clock is set.
func (w *worker) reviewShelf(key alarmKey, r *shelfRecord) {
	began, known := r.began.MonoAt(w.now)
	left := began + r.length - w.now.Mono
	switch {
	case !known && w.now.Unsynced:
		w.watchShelf(key, r, w.now.Mono+shelfCheck)
	case !known || left <= 0:
		w.endShelf(key)
	default:
		w.alarms.shelve(key, w.now.Unix+left)
		w.watchShelf(key, r, w.now.Mono+left)
	}
}

func (w *worker) watchShelf(key alarmKey, r *shelfRecord, due int64) {
	// No reload ends the timer of a node that is in no program.
	owner := &Node{compiledNode: &compiledNode{}, worker: w}
	w.at(due, owner, func(early bool) {
		if !early && w.alarms.shelves[key] == r {
			w.reviewShelf(key, r)
		}
	})
}

func (w *worker) endShelf(key alarmKey) {
	delete(w.alarms.shelves, key)
	w.setShelved(key, 0)
	w.saveNow(key.shelfKey(), nil)
}

// setShelved changes until when an alarm is shelved, and reports that if it is active.
func (w *worker) setShelved(key alarmKey, until int64) {
	w.alarms.shelve(key, until)
	if a, active := w.alarms.get(key.device, key.alarmType); active {
		w.announce(a, AlarmUpdated, w.now)
	}
}
