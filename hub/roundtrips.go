package hub

import (
	"context"
	"sync"
	"time"

	"github.com/nats-io/nats.go"

	"tidegate/internal/link"
)

const (
	tripPeriod = 250 * time.Millisecond
	// tripsKept is how many round trips a message is given to come out of NATS. One would do for the
	// connection, which keeps the order. The rest are for a server that wakes and reads its clients in any order.
	tripsKept = 4
)

// roundTrips bounds how long a request has waited in NATS, which does not date it.
// While the hub, the server or the link between them stalls, the bound grows.
type roundTrips struct {
	mu    sync.Mutex
	began [tripsKept]time.Time // of the latest round trips, oldest first
}

func newRoundTrips(now time.Time) *roundTrips {
	r := &roundTrips{}
	for i := range r.began {
		r.began[i] = now
	}
	return r
}

func (r *roundTrips) run(ctx context.Context, nc *nats.Conn) {
	for link.Sleep(ctx, tripPeriod) {
		began := time.Now()
		limited, cancel := context.WithTimeout(ctx, natsTimeout)
		err := nc.FlushWithContext(limited)
		cancel()
		if err == nil {
			r.mu.Lock()
			copy(r.began[:], r.began[1:])
			r.began[tripsKept-1] = began
			r.mu.Unlock()
		}
	}
}

// earliest is the first moment at which a request that arrives now can have reached the server.
func (r *roundTrips) earliest() time.Time {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.began[0]
}
