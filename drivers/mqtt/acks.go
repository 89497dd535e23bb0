package mqtt

import (
	"sync"
	"sync/atomic"

	"tidegate/internal/mqttconn"
)

// receipt acknowledges a message once all who hold it have let go.
type receipt struct {
	holders atomic.Int32
	ack     func()
	queue   *ackQueue
}

func (r *receipt) hold() (release func()) {
	r.holders.Add(1)
	return sync.OnceFunc(func() {
		if r.holders.Add(-1) == 0 {
			r.queue.add(r.ack)
		}
	})
}

// ackQueue sends acknowledgements, which may wait for the network, on behalf of the pipeline, which may not.
type ackQueue struct {
	ready chan struct{}
	mu    sync.Mutex
	due   []func()
}

func (q *ackQueue) add(ack func()) {
	q.mu.Lock()
	q.due = append(q.due, ack)
	q.mu.Unlock()
	select {
	case q.ready <- struct{}{}:
	default:
	}
}

func (q *ackQueue) run(conn *mqttconn.Conn) {
	for {
		select {
		case <-q.ready:
		case <-conn.Done():
			return
		}
		q.mu.Lock()
		due := q.due
		q.due = nil
		q.mu.Unlock()
		conn.Together(func() {
			for _, ack := range due {
				ack()
			}
		})
	}
}
