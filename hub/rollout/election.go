package rollout

import (
	"context"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go"

	"tidegate/internal/link"
)

const (
	electionSubject = "tidegate-hub.rollouts.runner"
	announcePeriod  = 500 * time.Millisecond
	// silence is how long the others wait before one of them takes over.
	silence = 4 * announcePeriod
)

// election picks the hub that has run the longest. It only saves work: nothing goes wrong while two lead.
type election struct {
	nc            *nats.Conn
	subscription  *nats.Subscription
	id            string
	heardOlderHub atomic.Pointer[time.Time]
}

func joinElection(nc *nats.Conn) (e *election, err error) {
	e = &election{nc: nc, id: fmt.Sprintf("%020d %s", time.Now().UnixNano(), nats.NewInbox())}
	e.subscription, err = nc.Subscribe(electionSubject, func(m *nats.Msg) {
		if string(m.Data) < e.id {
			e.heardOlderHub.Store(new(time.Now()))
		}
	})
	return e, err
}

func (e *election) run(ctx context.Context) {
	defer func() { _ = e.subscription.Unsubscribe() }()
	for ok := true; ok; ok = link.Sleep(ctx, announcePeriod) {
		if e.nc.IsConnected() {
			_ = e.nc.Publish(electionSubject, []byte(e.id))
		}
	}
}

func (e *election) leads() bool {
	heard := e.heardOlderHub.Load()
	return heard == nil || time.Since(*heard) > silence
}
