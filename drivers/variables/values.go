package variables

import (
	"context"
	"fmt"
	"sync"
	"time"

	"tidegate/drivers"
	"tidegate/internal/clock"
	"tidegate/internal/message"
	"tidegate/internal/state"
)

const owner = "variables"

// changing is held from reading a record until it has been replaced. A device that a reload is
// closing, its successor and the end of a trial may all change the same one.
var changing sync.Mutex

// written is a value with the time of its write. The zero written means that there has been none.
type written struct {
	value message.Value
	at    clock.Stamp
}

func (w *written) Fields(c *state.Codec) {
	c.Value(&w.value)
	c.Stamp(&w.at)
}

// record is what the store holds for a variable.
type record struct {
	written
	// onTrial says that it has changed during a trial, and that the fields below are in use.
	onTrial     bool
	beforeTrial written
	byCaller    written // the last write of the trial that was not a rule's
}

func (r *record) Fields(c *state.Codec) {
	r.written.Fields(c)
	c.Bool(&r.onTrial)
	if r.onTrial {
		r.beforeTrial.Fields(c)
		r.byCaller.Fields(c)
	}
}

// replace changes the value, and during a trial keeps the one from before that.
func (r *record) replace(store *state.Store, next written) {
	if !r.onTrial && inTrial(store) {
		r.onTrial = true
		r.beforeTrial = r.written
	}
	r.written = next
}

func (s *Spec) key(v *variable) state.Key {
	return state.Key{Owner: owner, Device: s.device, Name: v.Name}
}

// load returns a variable's record, which is empty if there is none.
func (s *Spec) load(store *state.Store, v *variable) record {
	var r record
	if !store.Load(s.key(v), &r) {
		return record{}
	}
	return r
}

// remaining is the time until w lapses. If a reboot has left that unknown it is 0, since the power may have been off for days.
func (v *variable) remaining(w written, now clock.Stamp) time.Duration {
	at, known := w.at.MonoAt(now)
	if !known {
		return 0
	}
	return max(0, v.LapseAfter-time.Duration(now.Mono-at)*time.Millisecond)
}

// valueOf returns what the variable holds, given its last write.
func (v *variable) valueOf(w written, now clock.Stamp) message.Value {
	if !w.value.Good() || !v.Writable || v.LapseAfter != 0 && v.remaining(w, now) == 0 {
		return v.Initial
	}
	value, err := v.Try(w.value)
	if err != nil {
		return message.BadValue(fmt.Sprintf("the config rules out the stored value, so write a new one: %v", err))
	}
	return value
}

// Value implements drivers.Held.
func (s *Spec) Value(store *state.Store, point string, now clock.Stamp) message.Value {
	v := s.find(point)
	if v == nil {
		return message.Value{}
	}
	return v.valueOf(s.load(store, v).written, now)
}

// Reading returns every variable's value.
func (s *Spec) Reading(store *state.Store, now clock.Stamp) *message.Message {
	changing.Lock()
	defer changing.Unlock()
	values := make([]message.Value, len(s.variables))
	for i, v := range s.variables {
		values[i] = v.valueOf(s.load(store, v).written, now)
	}
	return &message.Message{Schema: s.schema, Device: s.device, Values: values, Stamp: now}
}

// Set changes a variable. A rule's change goes to the card with the next checkpoint. Anyone else's
// sets out for it at once, and is there when the store's Sync returns.
func (s *Spec) Set(store *state.Store, point string, value message.Value, now clock.Stamp, byRule bool) error {
	v := s.find(point)
	if v == nil {
		return fmt.Errorf("%w: there is no variable %q", drivers.ErrNotWritable, point)
	}
	value, err := v.Try(value)
	if err != nil {
		return err
	}
	changing.Lock()
	defer changing.Unlock()
	r := s.load(store, v)
	if byRule && v.LapseAfter == 0 && r.value == value {
		return nil
	}
	r.replace(store, written{value: value, at: now})
	if byRule {
		store.Put(s.key(v), &r)
		return nil
	}
	if r.onTrial {
		r.byCaller = r.written
	}
	store.PutDurably(s.key(v), &r)
	return nil
}

// Save returns once all that rules have written is on the card. It is for a chain that answers a caller.
func Save(ctx context.Context, store *state.Store) error {
	keys := store.Keys(owner)
	if keys == nil {
		return nil
	}
	changing.Lock()
	for _, key := range keys {
		var r record
		if store.Load(key, &r) {
			store.PutDurably(key, &r)
		}
	}
	changing.Unlock()
	return store.Sync(ctx)
}

// Lapse forgets the writes whose time is up, so that no later clock or config can bring one back.
// It returns the time until the next one's is, or 0 if no other will lapse.
func (s *Spec) Lapse(store *state.Store, now clock.Stamp) (next time.Duration) {
	changing.Lock()
	defer changing.Unlock()
	for _, v := range s.variables {
		if v.LapseAfter == 0 {
			continue
		}
		r := s.load(store, v)
		if !r.value.Good() {
			continue
		}
		left := v.remaining(r.written, now)
		if left == 0 {
			r.replace(store, written{})
			store.Put(s.key(v), &r)
			continue
		}
		if r.at.Boot != now.Boot {
			// From here on the monotonic clock counts, which nothing can set.
			r.at = now.Shifted((left - v.LapseAfter).Milliseconds())
			store.Put(s.key(v), &r)
		}
		if next == 0 || left < next {
			next = left
		}
	}
	return next
}
