package edge

import (
	"runtime"
	"runtime/metrics"
	"sync"
	"time"
)

const (
	// lull is the time without a message after which a round of polls is taken to be over.
	lull = 5 * time.Millisecond
	// heapPeriod is the least time between looks at the heap.
	heapPeriod = 50 * time.Millisecond
	// unseenBytes allows for the spans in use, which the runtime counts as full and its metrics as empty.
	unseenBytes = 384 << 10
	// The runtime lets any heap grow to leastGoal, though a usual site's holds a
	// quarter of that. While there are lulls, such a heap gets only smallRoom.
	leastGoal = 4 << 20
	smallRoom = 1536 << 10
)

// collector collects garbage between rounds of polls. The runtime starts a
// collection on an allocation, so always within a round, whose delay it triples.
// Under a load that has no lulls, the runtime collects as usual.
// docs/performance.md gives what this saves and costs.
type collector struct {
	mu     sync.Mutex // held during a collection
	timer  *time.Timer
	looked time.Time
	due    bool
	heap   [3]metrics.Sample
}

func newCollector() *collector {
	return &collector{heap: [...]metrics.Sample{
		{Name: "/gc/heap/live:bytes"},
		{Name: "/memory/classes/heap/objects:bytes"},
		{Name: "/gc/heap/goal:bytes"},
	}}
}

// worked notes that messages were handled at now. It never waits.
func (c *collector) worked(now time.Time) {
	if !c.mu.TryLock() {
		return
	}
	defer c.mu.Unlock()
	if now.Sub(c.looked) >= heapPeriod {
		c.looked = now
		c.due = c.nearGoal()
	}
	if c.due && c.timer == nil {
		c.timer = time.AfterFunc(lull, c.collect)
	} else if c.due {
		c.timer.Reset(lull)
	}
}

// nearGoal keeps ahead of the runtime, which starts when 70% to 95% of the room to its goal has gone.
func (c *collector) nearGoal() bool {
	metrics.Read(c.heap[:])
	live := float64(c.heap[0].Value.Uint64())
	used := float64(c.heap[1].Value.Uint64())
	goal := float64(c.heap[2].Value.Uint64())
	room := goal - live
	if goal <= leastGoal {
		room = min(room, smallRoom)
	}
	return used+unseenBytes-live > 0.7*room
}

// stop waits for a collection that is under way, and starts no more.
func (c *collector) stop() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.due = false
	if c.timer != nil {
		c.timer.Stop()
	}
}

func (c *collector) collect() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.due {
		runtime.GC()
	}
	c.due = false
}
