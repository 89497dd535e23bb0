package variables

import (
	"slices"

	"tidegate/internal/state"
)

// trialKey has a record for as long as a trial lasts.
var trialKey = state.Key{Owner: "variables.trial"}

func inTrial(store *state.Store) bool { return store.Load(trialKey, &state.Value{}) }

// BeginTrial is called before a config that may be rolled back is applied. Until EndTrial,
// even across restarts, each variable that changes keeps the value that it had before.
func BeginTrial(store *state.Store) { store.PutDurably(trialKey, &state.Value{}) }

// Restore undoes what has been written during a trial, if there is one. specs are those of the config from
// before it. A person's write was no doing of the trial, and stays if that config allows its value.
func Restore(store *state.Store, specs []*Spec) {
	eachOnTrial(store, func(key state.Key, r *record) {
		r.written = r.beforeTrial
		i := slices.IndexFunc(specs, func(s *Spec) bool { return s.device == key.Device })
		if i < 0 {
			return
		}
		if v := specs[i].find(key.Name); v != nil {
			if _, err := v.Try(r.byCaller.value); err == nil {
				r.written = r.byCaller
			}
		}
	})
}

// EndTrial leaves the variables as they are.
func EndTrial(store *state.Store) {
	if inTrial(store) {
		store.PutDurably(trialKey, nil)
	}
	eachOnTrial(store, func(_ state.Key, r *record) { *r = record{written: r.written} })
}

// eachOnTrial changes the records that a trial has changed.
func eachOnTrial(store *state.Store, change func(state.Key, *record)) {
	changing.Lock()
	defer changing.Unlock()
	for _, key := range store.Keys(owner) {
		var r record
		if store.Load(key, &r) && r.onTrial {
			change(key, &r)
			store.PutDurably(key, &r)
		}
	}
}
