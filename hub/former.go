package hub

import (
	"context"
	"maps"
	"slices"
)

// FormerNames returns the earlier names of a gateway under which the data stream still has messages.
// Another gateway may have been given such a name since.
func (f *Fleet) FormerNames(ctx context.Context, gateway string) (names []string, _ error) {
	c, err := f.credentials(ctx, gateway)
	if err != nil {
		return nil, err
	}
	for _, name := range slices.Sorted(maps.Keys(c.Former)) {
		stored, err := f.HasRecords(ctx, name)
		if err != nil {
			return nil, err
		}
		if stored {
			names = append(names, name)
		}
	}
	return names, nil
}
