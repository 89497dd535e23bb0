package drivers

import (
	"tidegate/internal/clock"
	"tidegate/internal/message"
	"tidegate/internal/state"
)

// Held is a Spec whose values the gateway itself holds. They never go stale.
type Held interface {
	// Value returns a point's value without waiting. It is Absent if there is no such point.
	Value(store *state.Store, point string, now clock.Stamp) message.Value
}

// Keep makes m's values the device's latest, and sends nothing.
func (f *Feed) Keep(m *message.Message) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.remember(m)
}
