package mqttconn

import (
	"context"
	"sync"

	"golang.org/x/sync/semaphore"
)

// intake bounds the bytes of the messages that have been read and not yet handled.
// The MQTT 5 library queues them by count, whatever their size.
type intake struct {
	ended context.Context
	room  *semaphore.Weighted

	mu    sync.Mutex
	sizes []int64 // oldest first
}

func newIntake(ended context.Context) *intake {
	return &intake{ended: ended, room: semaphore.NewWeighted(2 * maxPacket)}
}

// admit waits until there is room for the next message.
func (i *intake) admit(size int) error {
	if err := i.room.Acquire(i.ended, int64(size)); err != nil {
		return err
	}
	i.mu.Lock()
	defer i.mu.Unlock()
	i.sizes = append(i.sizes, int64(size))
	return nil
}

// handled frees the room of the oldest message.
func (i *intake) handled() {
	i.mu.Lock()
	defer i.mu.Unlock()
	i.room.Release(i.sizes[0])
	i.sizes = i.sizes[1:]
}
