package nodes

import (
	"maps"
	"slices"

	"tidegate/internal/exact"
	"tidegate/internal/message"
	"tidegate/internal/state"
	"tidegate/rules"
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

// maxConverts bounds what is learnt from a device whose names keep changing.
const maxConverts = 10_000

// learn notes the values that a call has changed, and reports whether there is more to store.
func (s *scriptState) learn(before, after *message.Message) (learnt bool) {
	first := s.converts == nil
	known := len(s.converts)
	if first {
		s.converts = map[string]bool{}
	}
	for slot, old := range before.Values {
		name := before.Schema.Names[slot]
		if slot < len(after.Values) && after.Values[slot] == old && after.Schema.Names[slot] == name {
			continue
		}
		if v := after.Get(name); v.Good() && !exact.Same(old, v) && len(s.converts) < maxConverts {
			s.converts[name] = true
		}
	}
	return first || len(s.converts) > known
}

// markConvertedBad marks bad the values that a failed script would have changed in place.
func (s *scriptState) markConvertedBad(node *rules.Node, msg *rules.Message, err error) rules.Outcome {
	if s.converts == nil {
		return failedToConvert(node, msg, err)
	}
	for slot, name := range msg.Schema.Names {
		if s.converts[name] && msg.Values[slot].Good() {
			msg.Put(slot, message.BadValue(err.Error()))
		}
	}
	return rules.Failed(err)
}
