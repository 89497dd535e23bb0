package hub

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/nats-io/nats-server/v2/server"
)

// restoringOf has an entry while a restore is under way, whose key is the time of its snapshot.
const restoringOf = OfFleet + "restoring."

// Snapshot is all that the hubs know, other than records and releases.
type Snapshot struct {
	Taken     time.Time                  `json:"taken"`
	Retention time.Duration              `json:"retention_ns"`
	Entries   map[string]json.RawMessage `json:"entries"` // by subject
	Audit     []Action                   `json:"audit"`
}

// Snapshot reads the registry and the audit. It adds each gateway's positions, which are otherwise kept with its records.
func (f *Fleet) Snapshot(ctx context.Context) (*Snapshot, error) {
	s := &Snapshot{
		Taken:     time.Now().UTC(),
		Retention: f.data.CachedInfo().Config.MaxAge,
		Entries:   map[string]json.RawMessage{},
	}
	err := f.eachEntry(ctx, "", func(subject string, data []byte) error {
		if restoreStep(subject) >= 0 {
			s.Entries[subject] = data
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	for subject, data := range s.Entries {
		if strings.HasPrefix(subject, presenceOf) {
			s.Entries[subject], err = f.departedPresence(ctx, lastName(subject), data, s.Taken)
			if err != nil {
				return nil, err
			}
		}
	}
	s.Audit, err = f.Actions(ctx, time.Time{})
	if own, ok := ctx.Value(actionKey{}).(*Action); ok {
		for i := range s.Audit {
			if s.Audit[i].ID == own.ID {
				s.Audit[i].Outcome = Done // as it must be, if anyone reads this snapshot
			}
		}
	}
	return s, err
}

// departedPresence is the entry as it would be if the gateway had disconnected now.
func (f *Fleet) departedPresence(ctx context.Context, gateway string, data []byte, now time.Time) ([]byte, error) {
	var p presence
	if err := json.Unmarshal(data, &p); err != nil {
		return nil, fmt.Errorf("the entry of %q: %w", gateway, err)
	}
	live, _, err := f.livePositions(ctx, gateway)
	if err != nil {
		return nil, err
	}
	p.Positions = live
	p.Session = ""
	if p.Online {
		p.Online = false
		p.Since = now
	}
	return json.Marshal(p)
}

// restoreStep orders the entries for hubs that are running meanwhile: a token admits its gateway only once the
// positions and all the roll-outs are there, and enrolment begins last. It is -1 for what does not belong in a snapshot.
func restoreStep(subject string) int {
	if strings.HasPrefix(subject, string(restoringOf)) || !server.IsValidLiteralSubject(subject) {
		return -1
	}
	steps := []Kind{pastOf, presenceOf, OfGateway, OfFleet, credentialsOf}
	if strings.HasPrefix(subject, string(enrolmentTokenOf)) {
		return len(steps)
	}
	return slices.IndexFunc(steps, func(kind Kind) bool { return strings.HasPrefix(subject, string(kind)) })
}

// Check reports what would keep the snapshot from being restored.
func (s *Snapshot) Check() error {
	if s.Taken.IsZero() {
		return errors.New("it has no date")
	}
	for subject := range s.Entries {
		if restoreStep(subject) < 0 {
			return fmt.Errorf("it has an entry %.80q, which this version does not know", subject)
		}
	}
	return nil
}

// Restore puts a checked snapshot into a fleet that has no tokens, since it would otherwise bring back revoked ones.
// It calls addReleases before it writes any entry. If it is cut short, it can be run again with the same snapshot.
func (f *Fleet) Restore(ctx context.Context, s *Snapshot, addReleases func() error) error {
	id := s.Taken.Format(time.RFC3339Nano)
	resumed, err := f.has(ctx, restoringOf.Subject(id))
	if err != nil {
		return err
	}
	for _, kind := range []Kind{credentialsOf, enrolmentTokenOf} {
		used, err := f.has(ctx, string(kind)+"*")
		if err != nil {
			return err
		}
		if used && !resumed {
			return errors.New("this NATS has a fleet with tokens already, and a restore could bring back revoked ones; " +
				"restore into a new NATS, or a new --state-dir")
		}
	}
	if err := create(ctx, f, restoringOf.Subject(id), true); err != nil {
		return err
	}
	if err := addReleases(); err != nil {
		return err
	}
	inOrder := func(a, b string) int { return cmp.Compare(restoreStep(a), restoreStep(b)) }
	for _, subject := range slices.SortedFunc(maps.Keys(s.Entries), inOrder) {
		if err := create(ctx, f, subject, s.Entries[subject]); err != nil {
			return fmt.Errorf("%s: %w", subject, err)
		}
	}
	for _, action := range s.Audit {
		if err := f.record(ctx, action); err != nil {
			return err
		}
	}
	return f.Delete(ctx, restoringOf, id)
}
