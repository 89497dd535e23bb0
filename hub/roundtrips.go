package hub

import (
	"context"
	"sync"
	"time"

	"github.com/nats-io/nats.go"

	"tidegate/internal/link"
)

const (
	beatPeriod = 250 * time.Millisecond
	// beats is how many round trips a message is given to come out of NATS. One would do for the
	// connection, which keeps the order. The rest are for a server that wakes and reads its clients in any order.
	beats = 4
)

// pulse bounds how long a request has waited in NATS, which does not date it.
// While the hub, the server or the link between them stalls, the bound grows.
type pulse struct {
	mu    sync.Mutex
	began [beats]time.Time // of the latest round trips, oldest first
}

func newPulse(now time.Time) *pulse {
	p := &pulse{}
	for i := range p.began {
		p.began[i] = now
	}
	return p
}

func (p *pulse) run(ctx context.Context, nc *nats.Conn) {
	for link.Sleep(ctx, beatPeriod) {
		began := time.Now()
		limited, cancel := context.WithTimeout(ctx, natsTimeout)
		err := nc.FlushWithContext(limited)
		cancel()
		if err == nil {
			p.mu.Lock()
			copy(p.began[:], p.began[1:])
			p.began[beats-1] = began
			p.mu.Unlock()
		}
	}
}

// earliest is the first moment at which a request that arrives now can have reached the server.
func (p *pulse) earliest() time.Time {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.began[0]
}
