package drivers

import (
	"sync"
	"time"
)

// BusMeter adds up a BusUse. It is safe for concurrent use.
type BusMeter struct {
	mu        sync.Mutex
	use       BusUse
	busySince time.Time // zero while the line is free
}

// Begin marks the line as busy, until End.
func (m *BusMeter) Begin() {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.busySince = time.Now()
}

// End marks the line as free.
func (m *BusMeter) End() {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.use.Busy += time.Since(m.busySince)
	m.busySince = time.Time{}
}

// Count counts a request.
func (m *BusMeter) Count(answered bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.use.Requests++
	if !answered {
		m.use.Failures++
	}
}

// Use returns the totals up to now, for a line of that name.
func (m *BusMeter) Use(name string) BusUse {
	m.mu.Lock()
	defer m.mu.Unlock()
	use := m.use
	use.Name = name
	if !m.busySince.IsZero() {
		use.Busy += time.Since(m.busySince)
	}
	return use
}
