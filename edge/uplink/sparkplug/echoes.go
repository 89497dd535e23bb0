package sparkplug

import (
	"hash/maphash"
	"slices"
	"sync"
	"time"

	"tidegate/internal/mqttconn"
)

// awaited is a publication that has yet to come back or, with done set, the end of a Send.
type awaited struct {
	topic  string
	sum    uint64
	bytes  int
	sentAt time.Time
	back   bool
	done   func(error)
}

// echoes confirms Sends in order, each once it and all before it have come back. Data means nothing without its birth.
type echoes struct {
	seed maphash.Seed

	mu      sync.Mutex
	waiting []awaited
}

// expect is called before the publications are written. done may be nil.
func (e *echoes) expect(publications []mqttconn.Publication, done func(error)) {
	now := time.Now()
	e.mu.Lock()
	for _, p := range publications {
		sum := maphash.Bytes(e.seed, p.Payload)
		e.waiting = append(e.waiting, awaited{topic: p.Topic, sum: sum, bytes: len(p.Payload), sentAt: now})
	}
	if done != nil {
		e.waiting = append(e.waiting, awaited{back: true, done: done})
	}
	e.mu.Unlock()
	e.confirm()
}

// take returns when a message that has come back was sent, or zero if it is not awaited.
func (e *echoes) take(topic string, payload []byte) (sentAt time.Time) {
	sum := maphash.Bytes(e.seed, payload)
	e.mu.Lock()
	i := slices.IndexFunc(e.waiting, func(a awaited) bool { return !a.back && a.sum == sum && a.topic == topic })
	if i >= 0 {
		e.waiting[i].back = true
		sentAt = e.waiting[i].sentAt
	}
	e.mu.Unlock()
	e.confirm()
	return sentAt
}

func (e *echoes) confirm() {
	e.mu.Lock()
	defer e.mu.Unlock()
	for len(e.waiting) > 0 && e.waiting[0].back {
		if done := e.waiting[0].done; done != nil {
			done(nil)
		}
		e.waiting = e.waiting[1:]
	}
}

// oldest returns the publication that has been awaited for longest.
func (e *echoes) oldest() (a awaited, found bool) {
	e.mu.Lock()
	defer e.mu.Unlock()
	i := slices.IndexFunc(e.waiting, func(a awaited) bool { return !a.back })
	if i < 0 {
		return awaited{}, false
	}
	return e.waiting[i], true
}

// giveUp refuses every Send that waits, and returns the publications that have not come back.
func (e *echoes) giveUp(refusal error) (missing []awaited) {
	e.mu.Lock()
	defer e.mu.Unlock()
	for _, a := range e.waiting {
		if a.done != nil {
			a.done(refusal)
		}
		if !a.back {
			missing = append(missing, a)
		}
	}
	e.waiting = nil
	return missing
}
