package rollout

import (
	"encoding/json"
	"fmt"
	"strings"

	"tidegate/hub"
)

// Restored is the reason of a roll-out that PauseAll has paused.
const Restored = "restored from a backup"

// PauseAll pauses the running roll-outs of a snapshot that is about to be restored.
// One that has been undone, halted or replaced since would otherwise be sent again.
func PauseAll(snapshot *hub.Snapshot) error {
	for subject, data := range snapshot.Entries {
		if !strings.HasPrefix(subject, string(rolloutOf)) {
			continue
		}
		var r rollout
		if err := json.Unmarshal(data, &r); err != nil {
			return fmt.Errorf("%s: %w", subject, err)
		}
		if r.Mode != running {
			continue
		}
		r.Mode = paused
		r.Reason = Restored
		changed, err := json.Marshal(r)
		if err != nil {
			return err
		}
		snapshot.Entries[subject] = changed
	}
	return nil
}

// attemptPrefix begins the id of each attempt of the roll-out on a site, and so the tag of a config that it took.
// It has the roll-out's time, since numbers are used again after a restore; and the site, since a card can be copied.
func (r *rollout) attemptPrefix(s *site) string {
	return fmt.Sprintf("rollout-%d-%x-%s-", r.ID, r.Started.UnixMilli(), s.ID)
}

// noteConfigSinceBackup recognises a config that a roll-out sent after the backup that the registry is restored from.
// That would otherwise count as drift, which an undo leaves alone.
func (v *visit) noteConfigSinceBackup() {
	s := &v.site
	if !s.drifted(config) || s.Config.Attempt != nil {
		return
	}
	last := s.Config.last()
	for _, r := range v.rollouts {
		if r.ID > last.Rollout && strings.HasPrefix(s.Facts.Tag, r.attemptPrefix(s)) {
			s.Config.push(change{Rollout: r.ID, Before: last.After, After: s.Facts.Tag, Found: true})
		}
	}
}
