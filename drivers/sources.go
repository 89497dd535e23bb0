package drivers

import (
	"tidegate/internal/message"
	"tidegate/internal/state"
)

// Sources remembers where a device's values have come from, if its settings leave that open: a sender, a channel
// or a namespace. Another source can then not take the place of the first unnoticed, even across a restart.
// Without the daemon it remembers nothing.
type Sources struct {
	store  *state.Store
	device string
}

// Sources returns those of the named device.
func (h *Host) Sources(device string) Sources { return Sources{store: h.Store, device: device} }

func (s Sources) key(of string) state.Key {
	return state.Key{Owner: "sources", Device: s.device, Name: of}
}

// Recall returns the source that has been recorded for some values, or an Absent value.
func (s Sources) Recall(of string) message.Value {
	var source state.Value
	if !s.store.Load(s.key(of), &source) {
		return message.Value{}
	}
	return source.Value
}

// Record keeps the source of some values. It does not wait for the card.
func (s Sources) Record(of string, source message.Value) {
	s.store.PutDurably(s.key(of), &state.Value{Value: source})
}
