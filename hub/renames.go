package hub

import (
	"context"
	"maps"
	"slices"
	"time"
)

const renameOf = OfFleet + "rename." // by credentials.RenameID

// rename is the registry's note of one change of name.
type rename struct {
	From string `json:"from"`
	To   string `json:"to"`
	// At is by NATS's clock, and lies between the last record under the old name and the first under the new.
	At time.Time `json:"at"`
}

// noteRename follows the fence under the old name, and takes its time.
func (f *Fleet) noteRename(ctx context.Context, from string, leaving credentials) error {
	fence, err := f.lastOf(ctx, from)
	if err != nil {
		return err
	}
	return create(ctx, f, renameOf.Subject(leaving.RenameID), rename{From: from, To: leaving.Leaving, At: fence.Time.UTC()})
}

// Renames tells which names each gateway has had. The zero value knows of no rename.
type Renames struct {
	// Latest is the time of the last rename, by NATS's clock, or zero.
	Latest time.Time
	byName map[string][]rename // those from or to the name, newest first
}

// Renames reads all the fleet's renames.
func (f *Fleet) Renames(ctx context.Context) (Renames, error) {
	entries, err := List[rename](ctx, f, renameOf)
	if err != nil || len(entries) == 0 {
		return Renames{}, err
	}
	all := slices.SortedFunc(maps.Values(entries), func(a, b rename) int { return b.At.Compare(a.At) })
	r := Renames{Latest: all[0].At, byName: map[string][]rename{}}
	for _, one := range all {
		r.byName[one.From] = append(r.byName[one.From], one)
		r.byName[one.To] = append(r.byName[one.To], one)
	}
	return r, nil
}

// Period is a time in which a name was one gateway's. A zero time sets no limit.
type Period struct {
	Name         string
	After, Until time.Time
}

// Holds reports whether a message of the data stream was stored under the name in that time.
func (p Period) Holds(batch Batch) bool {
	return batch.Gateway == p.Name && batch.Stored.After(p.After) && (p.Until.IsZero() || !batch.Stored.After(p.Until))
}

// Periods lists the names that a gateway has had, ending with its present one.
// A gateway that took a name over from a removed or replaced one has that one's time too.
func (r Renames) Periods(gateway string) (periods []Period) {
	p := Period{Name: gateway}
	for {
		earlier := slices.DeleteFunc(slices.Clone(r.byName[p.Name]), func(one rename) bool {
			return !p.Until.IsZero() && !one.At.Before(p.Until)
		})
		if i := slices.IndexFunc(earlier, func(one rename) bool { return one.From == p.Name }); i >= 0 {
			p.After = earlier[i].At // when another gateway gave the name up
		}
		periods = append(periods, p)
		if len(earlier) == 0 || earlier[0].To != p.Name {
			slices.Reverse(periods)
			return periods
		}
		p = Period{Name: earlier[0].From, Until: earlier[0].At}
	}
}

// NameAt returns the name that a gateway had at a time or, if it has joined since, the one that it joined with.
func (r Renames) NameAt(gateway string, at time.Time) string {
	for _, p := range r.Periods(gateway) {
		if p.Until.After(at) {
			return p.Name
		}
	}
	return gateway
}
