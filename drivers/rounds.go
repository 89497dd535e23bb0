package drivers

import (
	"sync"
	"time"
)

// quickPoll is how soon a device must have answered to be waited for, and how long it is waited for.
const quickPoll = 5 * time.Millisecond

// Batcher gathers the messages that are pushed between Hold and Release. Holds may overlap.
type Batcher interface {
	Hold()
	Release()
}

// Rounds gathers the readings of quick devices that are polled at the same moment, so that they
// share a write to the buffer and a publication. It holds a Batcher from the start of such a
// round of polls until the last has ended, or for quickPoll at most.
type Rounds struct {
	batcher Batcher

	mu     sync.Mutex
	rounds map[time.Duration]*round // by their place on the grid
}

// round is the polls that fall due at one moment. A nil *round stands for a poll that is in none.
type round struct {
	*Rounds
	due     time.Duration
	polls   int         // that have not ended
	timeout *time.Timer // releases the hold; nil until that is taken
}

// NewRounds returns rounds that hold the batcher.
func NewRounds(batcher Batcher) *Rounds {
	return &Rounds{batcher: batcher, rounds: map[time.Duration]*round{}}
}

// join adds a poll to the round that is due then, if the poll before it was quick.
func (r *Rounds) join(due time.Time, lastTook time.Duration) *round {
	if r == nil || lastTook >= quickPoll {
		return nil
	}
	place := due.Sub(gridStart)
	r.mu.Lock()
	defer r.mu.Unlock()
	joined := r.rounds[place]
	if joined == nil {
		joined = &round{Rounds: r, due: place}
		r.rounds[place] = joined
	}
	joined.polls++
	return joined
}

// begin is called as each poll starts.
func (r *round) begin() {
	if r == nil {
		return
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.polls > 1 && r.timeout == nil {
		r.batcher.Hold()
		r.timeout = time.AfterFunc(quickPoll, r.batcher.Release)
	}
}

// leave is called when a poll has reported its result, or will not be made.
func (r *round) leave() {
	if r == nil {
		return
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.polls--
	if r.polls > 0 {
		return
	}
	delete(r.rounds, r.due)
	if r.timeout != nil && r.timeout.Stop() {
		r.batcher.Release()
	}
}
