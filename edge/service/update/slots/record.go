// Package slots keeps installed releases in the state directory, and chooses which one runs.
//
// The packaged binary is never changed. It is the launcher, which replaces itself with the chosen slot, and the
// last resort. One record names the slots. It is replaced whole, and only after the files that it names are on
// disk, so a power cut at any moment leaves a version that starts. A trial gets one start: it is marked as
// begun before it runs, and a launcher that finds that mark goes back.
package slots

import (
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"tidegate/edge/service/update/release"
	"tidegate/internal/state"
)

const (
	recordDocument = "slots"
	slotPrefix     = "tidegate-"
)

// How an update can end.
const (
	Accepted   = "accepted"
	RolledBack = "rolled_back"
	Failed     = "failed"     // before anything changed
	Superseded = "superseded" // by a newer package
)

// Record is all that is stored about updates. The oldest launcher in the field reads and rewrites it,
// so what only the daemon needs is kept in raw fields.
type Record struct {
	Current *Slot `json:"current,omitempty"` // nil if the packaged binary is the accepted version
	// Previous was current before. Config identifies the config under which Current took its place; it is empty after going back.
	Previous *Slot            `json:"previous,omitempty"`
	Config   string           `json:"config,omitempty"`
	Trial    *Trial           `json:"trial,omitempty"`
	Over     release.Manifest `json:"over,omitzero"` // the packaged binary at the last trial
	Outcome  *Outcome         `json:"outcome,omitempty"`
	Job      json.RawMessage  `json:"job,omitempty"` // the update that is under way, or whose outcome is yet to be told
}

// Slot is an installed release.
type Slot struct {
	Version   string `json:"version"`
	Sum       string `json:"sha256"`
	Signature []byte `json:"signature"`
}

// Trial is a slot that has yet to be accepted.
type Trial struct {
	Slot
	Begun bool `json:"begun,omitempty"`
	// Patience is how long it may give no sign of life.
	Patience time.Duration `json:"patience"`
}

// Outcome is how the last update ended.
type Outcome struct {
	State   string `json:"state"`
	Version string `json:"version,omitempty"`
	Reason  string `json:"reason,omitempty"`
	// Died says that the version ended without a verdict, so that the reason for the restart tells more.
	Died bool `json:"died,omitempty"`
	Told bool `json:"told,omitempty"`
	// Kept says that the version is still the current one, and runs again at a start that can verify it.
	Kept bool `json:"kept,omitempty"`
}

// GoBack gives up the trial.
func (r *Record) GoBack(reason string) {
	r.Outcome = &Outcome{State: RolledBack, Version: r.Trial.Version, Reason: reason}
	r.Trial = nil
}

// Accept makes the trial the current version.
func (r *Record) Accept(config string) {
	r.Previous = r.Current
	r.Config = config
	r.Outcome = &Outcome{State: Accepted, Version: r.Trial.Version}
	r.Current = &r.Trial.Slot
	r.Trial = nil
}

// dropCurrent gives up the accepted version for the one before it.
func (r *Record) dropCurrent(reason string) {
	r.Outcome = &Outcome{State: RolledBack, Version: r.Current.Version, Reason: reason}
	r.Current = r.Previous
	r.Previous = nil
	r.Config = ""
}

func (r *Record) slots() (all []Slot) {
	for _, slot := range []*Slot{r.Previous, r.Current} {
		if slot != nil {
			all = append(all, *slot)
		}
	}
	if r.Trial != nil {
		all = append(all, r.Trial.Slot)
	}
	return all
}

// Dir is the folder of the slots and their record.
type Dir struct{ state.Dir }

// In returns the folder of the update service in a state directory.
func In(stateDir string) Dir { return Dir{state.Dir(stateDir).Sub("services").Sub("update")} }

// File is the path of a file in the folder.
func (d Dir) File(name string) string { return filepath.Join(string(d.Dir), name) }

// Binary is the path of a slot.
func (d Dir) Binary(s Slot) string { return d.File(slotPrefix + filepath.Base(s.Sum)) }

// Read returns the record, which is empty if there is none.
func (d Dir) Read() (Record, error) {
	var r Record
	if err := d.Load(recordDocument, &r); err != nil {
		return Record{}, err
	}
	return r, nil
}

// Write replaces the record, and then deletes the slots that it does not name.
func (d Dir) Write(r Record) error {
	if err := d.Save(recordDocument, r); err != nil {
		return err
	}
	entries, _ := os.ReadDir(string(d.Dir))
	for _, entry := range entries {
		path := d.File(entry.Name())
		named := slices.ContainsFunc(r.slots(), func(s Slot) bool { return path == d.Binary(s) })
		if !named && strings.HasPrefix(entry.Name(), slotPrefix) {
			_ = os.Remove(path)
		}
	}
	return nil
}

// goBack gives up the stored trial, if there is one.
func (d Dir) goBack(reason string) error {
	r, err := d.Read()
	if err != nil || r.Trial == nil {
		return err
	}
	r.GoBack(reason)
	return d.Write(r)
}

// GiveUpAccepted goes back from a version that keeps crashing, and reports whether it has. It does so only if
// the config is the one that the version was accepted with. Otherwise the config is the later change.
func GiveUpAccepted(stateDir, config string, reason error) bool {
	lock, err := state.Lock(stateDir)
	if err != nil {
		return false
	}
	defer lock.Close()
	dir := In(stateDir)
	r, _ := dir.Read()
	if r.Current == nil || r.Trial != nil || r.Config != config {
		return false
	}
	r.dropCurrent(reason.Error())
	return dir.Write(r) == nil
}
