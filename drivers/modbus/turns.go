package modbus

import (
	"context"
	"slices"
	"sync"
	"time"

	"tidegate/drivers"
)

// rank orders those who wait for a bus.
type rank uint8

const (
	command rank = iota
	highPoll
	normalPoll
	ranks
)

const (
	// A rank goes ahead of those below it for this many turns in a row, or until
	// it is this much time ahead of them. Under a flood it gets about half of the bus.
	maxStreak = 4
	maxLead   = 250 * time.Millisecond
	// longestTurn is how long a poll of many requests keeps the bus from its equals.
	longestTurn = 250 * time.Millisecond
	// progressEvery is how often waiting polls are told that the bus is moving.
	progressEvery = 5 * time.Second
)

// turns gives a bus to one user at a time. Users do their own I/O, so an
// uncontended poll costs no goroutine switch.
type turns struct {
	mu         sync.Mutex
	holder     *ticket
	since      time.Time // when the holder's turn began
	waiting    [ranks][]*ticket
	streak     [ranks]int
	lead       [ranks]time.Duration
	progressAt time.Time
	busy       time.Duration // the length of all turns that have ended
}

// ticket is a user's place in the queue. It can be used again after leave.
type ticket struct {
	rank rank
	feed *drivers.Feed // of a poll; nil for a command
	wake chan struct{}
}

func newTicket(r rank, feed *drivers.Feed) ticket {
	return ticket{rank: r, feed: feed, wake: make(chan struct{}, 1)}
}

// take waits for the bus, unless ctx ends first.
func (q *turns) take(ctx context.Context, t *ticket) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	q.mu.Lock()
	if q.holder == nil {
		q.holder = t
		q.since = time.Now()
		q.mu.Unlock()
		return nil
	}
	q.waiting[t.rank] = append(q.waiting[t.rank], t)
	q.mu.Unlock()
	select {
	case <-t.wake:
		return nil
	case <-ctx.Done():
	}
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.holder == t {
		<-t.wake
		q.pass()
	} else {
		q.waiting[t.rank] = slices.DeleteFunc(q.waiting[t.rank], func(w *ticket) bool { return w == t })
	}
	return ctx.Err()
}

// leave ends the holder's turn.
func (q *turns) leave() {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.pass()
}

// yield lets others in between two of the holder's requests, if it is their turn.
func (q *turns) yield() {
	q.mu.Lock()
	t := q.holder
	q.reportProgress(time.Now())
	switch {
	case time.Since(q.since) > longestTurn:
		q.waiting[t.rank] = append(q.waiting[t.rank], t)
	case q.anyWaiting(0, t.rank):
		q.waiting[t.rank] = slices.Insert(q.waiting[t.rank], 0, t)
	default:
		q.mu.Unlock()
		return
	}
	q.pass()
	q.mu.Unlock()
	<-t.wake
}

// keepTurn stands in for yield where the holder cannot let others in.
func (q *turns) keepTurn() {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.reportProgress(time.Now())
}

func (q *turns) anyWaiting(from, to rank) bool {
	return slices.ContainsFunc(q.waiting[from:to], func(w []*ticket) bool { return len(w) > 0 })
}

// pass hands the bus to the first in the highest rank that has not had more than its share.
func (q *turns) pass() {
	held := time.Since(q.since)
	q.busy += held
	if !q.anyWaiting(0, ranks) {
		q.holder = nil
		q.streak = [ranks]int{}
		q.lead = [ranks]time.Duration{}
		return
	}
	was := q.holder.rank
	now := q.since.Add(held)
	q.reportProgress(now)
	for r := range was {
		q.streak[r] = 0
		q.lead[r] = max(0, q.lead[r]-held)
	}
	if q.anyWaiting(was+1, ranks) {
		q.streak[was]++
		q.lead[was] += held
	} else {
		q.streak[was] = 0
		q.lead[was] = 0
	}
	for r := range ranks {
		spent := q.streak[r] >= maxStreak || q.lead[r] > maxLead
		if len(q.waiting[r]) > 0 && (!spent || !q.anyWaiting(r+1, ranks)) {
			q.holder = q.waiting[r][0]
			q.since = now
			q.waiting[r] = slices.Delete(q.waiting[r], 0, 1)
			q.holder.wake <- struct{}{}
			return
		}
	}
}

// used is how long the bus has been held in all.
func (q *turns) used() time.Duration {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.holder != nil {
		return q.busy + time.Since(q.since)
	}
	return q.busy
}

// reportProgress keeps the watchdog from taking a crowded bus for a stuck one.
func (q *turns) reportProgress(now time.Time) {
	if now.Sub(q.progressAt) < progressEvery {
		return
	}
	q.progressAt = now
	for _, t := range slices.Concat(q.waiting[highPoll], q.waiting[normalPoll], []*ticket{q.holder}) {
		if t.feed != nil {
			t.feed.Progress()
		}
	}
}
