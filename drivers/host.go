package drivers

import (
	"fmt"
	"io"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"tidegate/internal/secret"
	"tidegate/internal/state"
)

// Host is what the gateway lends to all its devices.
type Host struct {
	Log   *slog.Logger
	State state.Dir // for documents that seldom change
	// Store holds what must outlast the process. It is nil for a command that runs without the daemon.
	Store *state.Store
	Home  string    // the state_dir, which may not exist yet; only for asking about its disk
	Trace io.Writer // if set, gets the bytes that are sent and received

	handingOver atomic.Bool

	mu     sync.Mutex
	shared map[any]*shared
}

// Tracef writes one line, with the time, to a Host's Trace.
func Tracef(trace io.Writer, format string, args ...any) {
	_, _ = fmt.Fprintln(trace, time.Now().Format("15:04:05.000"), secret.Hide(fmt.Sprintf(format, args...)))
}

type shared struct {
	resource interface{ Close() }
	users    int
}

// Share returns the one resource, such as a bus, that key stands for. It is
// made by open for its first user and closed when the last has released it.
// Give keys a type of their own.
func Share[K comparable, R interface{ Close() }](h *Host, key K, open func() R) (resource R, release func()) {
	h.mu.Lock()
	defer h.mu.Unlock()
	s := h.shared[key]
	if s == nil {
		if h.shared == nil {
			h.shared = map[any]*shared{}
		}
		s = &shared{resource: open()}
		h.shared[key] = s
	}
	s.users++
	return s.resource.(R), func() {
		h.mu.Lock()
		defer h.mu.Unlock()
		s.users--
		if s.users == 0 {
			delete(h.shared, key)
			s.resource.Close()
		}
	}
}
