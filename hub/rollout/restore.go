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
