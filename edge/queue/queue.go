// Package queue is the bounded two-lane queue between drivers and rules.
//
// Within a lane each device has a line of its own. The lines are served in
// rotation, and a full lane drops the oldest message of its longest line. So a
// driver never waits, and a flood from one device costs only that device.
package queue

import (
	"sync"

	"tidegate/internal/message"
)

const (
	// laneBytes bounds the memory of each lane, whatever its limit in messages.
	laneBytes = 16 << 20
	// highRun is the most high messages in a row while a normal one waits. Without it, a flood
	// from a high-priority device would stop the rules of all the others.
	highRun = 32
	// spareLines bounds the empty lines that are kept for their devices' next messages.
	spareLines = 4096
	// mostHeld is how many messages a Hold keeps from the consumer.
	mostHeld = 32
)

// Limits is the most messages that each lane holds.
type Limits struct {
	High   int `yaml:"high" range:"1,10000000" doc:"Most messages waiting in the high lane."`
	Normal int `yaml:"normal" range:"1,10000000" doc:"Most messages waiting in the normal lane."`
}

// Stats describes one lane.
type Stats struct {
	Length, Limit   int
	Pushed, Dropped int64
}

// Queue is safe for many producers and one consumer.
type Queue struct {
	ready chan struct{}

	mu    sync.Mutex
	lanes [len(message.Lanes)]lane
	run   int // high messages taken since a normal one began to wait
	holds int
}

type lane struct {
	Stats
	bytes int
	loss  message.Loss

	lines map[string]*line
	// first and last are the ends of the rotation, which holds every line that has messages.
	first, last *line
	// longest is the line to drop from. It is compared with each line that is added to or served.
	longest *line
}

// line is one device's messages, oldest first.
type line struct {
	device         string
	ring           []entry
	head, length   int
	bytes          int
	previous, next *line
}

type entry struct {
	message *message.Message
	size    int
}

// New returns an empty queue.
func New(limits Limits) *Queue {
	q := &Queue{ready: make(chan struct{}, 1)}
	for i := range q.lanes {
		q.lanes[i].lines = map[string]*line{}
	}
	q.Resize(limits)
	return q
}

// Resize changes the limits. A lane that is over its new one sheds the excess at its next push.
func (q *Queue) Resize(limits Limits) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.lanes[message.High].Limit = limits.High
	q.lanes[message.Normal].Limit = limits.Normal
}

// Push adds m to its lane.
func (q *Queue) Push(m *message.Message) {
	e := entry{m, m.Size()}
	var dropped []*message.Message
	q.mu.Lock()
	l := &q.lanes[m.Lane]
	for l.Length > 0 && (l.Length >= l.Limit || l.bytes+e.size > laneBytes) {
		dropped = append(dropped, l.drop())
	}
	l.push(e)
	held := q.holds > 0 && m.Lane == message.Normal && l.Length < min(mostHeld, l.Limit/2) && l.bytes < laneBytes/2
	q.mu.Unlock()
	for _, m := range dropped {
		m.Settle()
	}
	if !held {
		q.signal()
	}
}

// Hold keeps a few normal messages from waking the consumer until Release, so that it takes them together.
func (q *Queue) Hold() {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.holds++
}

// Release ends one Hold, and wakes the consumer for whatever waits.
func (q *Queue) Release() {
	q.mu.Lock()
	q.holds--
	waiting := q.lanes[message.Normal].Length > 0
	q.mu.Unlock()
	if waiting {
		q.signal()
	}
}

func (q *Queue) signal() {
	select {
	case q.ready <- struct{}{}:
	default:
	}
}

// Ready receives after a push, or its release. Call Next until it returns nil before waiting again.
func (q *Queue) Ready() <-chan struct{} { return q.ready }

// Next takes a message, from the high lane first. It returns nil if there is none.
func (q *Queue) Next() *message.Message {
	q.mu.Lock()
	defer q.mu.Unlock()
	high := &q.lanes[message.High]
	normal := &q.lanes[message.Normal]
	switch {
	case normal.Length > 0 && (high.Length == 0 || q.run == highRun):
		q.run = 0
		return normal.serve()
	case high.Length > 0:
		if normal.Length > 0 {
			q.run++
		}
		return high.serve()
	default:
		return nil
	}
}

// HasLoss reports whether TakeLoss has anything to return.
func (q *Queue) HasLoss() bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	return q.lanes[message.High].loss.Count+q.lanes[message.Normal].loss.Count > 0
}

// TakeLoss returns what the lane has dropped since the last call.
func (q *Queue) TakeLoss(name message.Lane) message.Loss {
	q.mu.Lock()
	defer q.mu.Unlock()
	loss := q.lanes[name].loss
	q.lanes[name].loss = message.Loss{}
	return loss
}

// Stats describes a lane.
func (q *Queue) Stats(name message.Lane) Stats {
	q.mu.Lock()
	defer q.mu.Unlock()
	return q.lanes[name].Stats
}

func (l *lane) push(e entry) {
	to := l.lines[e.message.Device]
	if to == nil {
		to = &line{device: e.message.Device}
		l.lines[to.device] = to
	}
	if to.length == 0 {
		l.link(to)
	}
	to.push(e)
	l.Length++
	l.Pushed++
	l.bytes += e.size
	l.compare(to)
}

// serve takes a message from the first line, which then goes last.
func (l *lane) serve() *message.Message {
	from := l.first
	m := l.pop(from)
	if from.length > 0 {
		l.unlink(from)
		l.link(from)
		l.compare(from)
	}
	return m
}

// drop takes the oldest message of the longest line, and counts it as lost.
func (l *lane) drop() *message.Message {
	l.compare(l.first)
	m := l.pop(l.longest)
	l.Dropped++
	l.loss.Add(m)
	return m
}

func (l *lane) pop(from *line) *message.Message {
	e := from.pop()
	l.Length--
	l.bytes -= e.size
	if from.length > 0 {
		return e.message
	}
	l.unlink(from)
	if l.longest == from {
		l.longest = nil
	}
	if len(l.lines) > spareLines || len(from.ring) > smallRing {
		delete(l.lines, from.device)
	}
	return e.message
}

// compare makes a line the longest if it takes more of the lane than that does.
func (l *lane) compare(candidate *line) {
	if l.longest == nil || l.share(candidate) > l.share(l.longest) {
		l.longest = candidate
	}
}

// share is how much of the lane a line takes, in messages or in bytes, scaled to a whole number.
func (l *lane) share(of *line) int64 {
	return max(int64(of.length)*laneBytes, int64(of.bytes)*int64(l.Limit))
}

// link puts a line last in the rotation.
func (l *lane) link(added *line) {
	added.previous = l.last
	added.next = nil
	if l.last == nil {
		l.first = added
	} else {
		l.last.next = added
	}
	l.last = added
}

func (l *lane) unlink(removed *line) {
	if removed.previous == nil {
		l.first = removed.next
	} else {
		removed.previous.next = removed.next
	}
	if removed.next == nil {
		l.last = removed.previous
	} else {
		removed.next.previous = removed.previous
	}
	removed.previous = nil
	removed.next = nil
}

// smallRing is the most entries that an empty line keeps room for.
const smallRing = 16

func (l *line) push(e entry) {
	if l.length == len(l.ring) {
		grown := make([]entry, max(2, 2*l.length))
		copied := copy(grown, l.ring[l.head:])
		copy(grown[copied:], l.ring[:l.head])
		l.ring = grown
		l.head = 0
	}
	l.ring[(l.head+l.length)%len(l.ring)] = e
	l.length++
	l.bytes += e.size
}

func (l *line) pop() entry {
	e := l.ring[l.head]
	l.ring[l.head] = entry{}
	l.head = (l.head + 1) % len(l.ring)
	l.length--
	l.bytes -= e.size
	return e
}
