package nodes

import (
	"maps"
	"slices"

	"tidegate/internal/state"
)

// maxStoredConverts bounds the names in a conversions record.
const maxStoredConverts = 1000

// conversions is the stored form of what a script has been seen to change in a device's messages.
// Without it, a failure just after a start would pass those values on as they came.
type conversions struct {
	known bool
	names []string
}

// Fields implements state.Record.
func (r *conversions) Fields(c *state.Codec) {
	c.Bool(&r.known)
	state.List(c, &r.names, c.Text)
}

func (r *conversions) set(converts map[string]bool) {
	*r = conversions{known: len(converts) <= maxStoredConverts}
	if r.known {
		r.names = slices.Sorted(maps.Keys(converts))
	}
}

// get returns nil if they are not known.
func (r *conversions) get() map[string]bool {
	if !r.known {
		return nil
	}
	converts := map[string]bool{}
	for _, name := range r.names {
		converts[name] = true
	}
	return converts
}
