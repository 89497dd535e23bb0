package sparkplug

import (
	"encoding/json"
	"sync"
)

// gate says whether data may be sent. It may not while the primary host is away, or while births are due.
type gate struct {
	changed chan struct{} // receives when a birth or a death may be due

	mu         sync.Mutex
	hostOnline bool
	hostHeard  bool
	hostLeft   bool  // it went offline after it was online
	hostTime   int64 // of the last STATE that counted
	birthsDue  bool
	open       chan struct{} // closed while no births are due
}

func newGate(hasHost bool) *gate {
	return &gate{changed: make(chan struct{}, 1), hostOnline: !hasHost, birthsDue: true, open: make(chan struct{})}
}

func (g *gate) notify() {
	select {
	case g.changed <- struct{}{}:
	default:
	}
}

// takeState takes the primary host's STATE, unless it is older than the last. It reports whether it could be read.
func (g *gate) takeState(payload []byte) bool {
	var state struct {
		Online    *bool
		Timestamp *int64
	}
	if json.Unmarshal(payload, &state) != nil || state.Online == nil || state.Timestamp == nil {
		return false
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	if *state.Timestamp < g.hostTime {
		return true
	}
	g.hostHeard = true
	g.hostTime = *state.Timestamp
	if g.hostOnline && !*state.Online {
		g.hostLeft = true
		g.shut()
	}
	g.hostOnline = *state.Online
	g.notify()
	return true
}

func (g *gate) askRebirth() {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.shut()
	g.notify()
}

func (g *gate) shut() {
	if !g.birthsDue {
		g.birthsDue = true
		g.open = make(chan struct{})
	}
}

// beginBirths opens the gate. The caller holds the node, so no data can go before the births.
func (g *gate) beginBirths() {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.birthsDue && !g.hostLeft {
		g.birthsDue = false
		close(g.open)
	}
}

type gateState struct {
	hostOnline, hostHeard, hostLeft bool
	birthsDue                       bool
	open                            <-chan struct{}
}

func (g *gate) state() gateState {
	g.mu.Lock()
	defer g.mu.Unlock()
	return gateState{hostOnline: g.hostOnline, hostHeard: g.hostHeard, hostLeft: g.hostLeft, birthsDue: g.birthsDue, open: g.open}
}
