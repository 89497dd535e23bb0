package httpdevice

import (
	"sync"
	"time"
)

// longestHold is how long a reading may wait for those of other devices.
const longestHold = 10 * time.Millisecond

// roundKey is that of the one round that all devices share.
type roundKey struct{}

// round lets the readings of polls that began together go on together. They then share a write
// to the buffer and a publication, which cost about as much as a request does.
type round struct {
	mu      sync.Mutex
	polling int
	held    chan struct{} // closed to let the held readings go; nil if there are none
	holdEnd *time.Timer
}

func (*round) Close() {}

func (r *round) beginPoll() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.polling++
}

// endPoll returns once no other poll is under way, or after longestHold. The poll's reading has its time already.
func (r *round) endPoll() {
	r.mu.Lock()
	r.polling--
	last := r.polling == 0
	if !last && r.held == nil {
		r.held = make(chan struct{})
		r.holdEnd = time.AfterFunc(longestHold, r.release)
	}
	held := r.held
	r.mu.Unlock()
	if last {
		r.release()
		return
	}
	<-held
}

func (r *round) release() {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.held != nil {
		r.holdEnd.Stop()
		close(r.held)
		r.held = nil
	}
}
