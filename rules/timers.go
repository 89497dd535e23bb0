package rules

import (
	"cmp"
	"container/heap"
	"slices"
	"time"

	"tidegate/internal/order"
)

// timer is something that a node will do at a time on the monotonic clock. It
// fires early, and must then set no other, if the node stops before that.
type timer struct {
	due    int64
	serial int64
	owner  *Node
	fire   func(early bool)
}

type timers struct {
	heap   timerHeap
	serial int64
}

type timerHeap []timer

func byDue(a, b timer) int { return cmp.Or(cmp.Compare(a.due, b.due), cmp.Compare(a.serial, b.serial)) }

func (h timerHeap) Len() int           { return len(h) }
func (h timerHeap) Less(i, j int) bool { return byDue(h[i], h[j]) < 0 }
func (h timerHeap) Swap(i, j int)      { h[i], h[j] = h[j], h[i] }
func (h *timerHeap) Push(t any)        { *h = append(*h, t.(timer)) }

func (h *timerHeap) Pop() any {
	last := len(*h) - 1
	t := (*h)[last]
	*h = slices.Delete(*h, last, last+1)
	return t
}

// at sets a timer.
func (e *Engine) at(due int64, owner *Node, fire func(early bool)) {
	e.timers.serial++
	heap.Push(&e.timers.heap, timer{due: due, serial: e.timers.serial, owner: owner, fire: fire})
}

// setWake has the engine woken for the work that a turn has left, or else for its next timer.
func (e *Engine) setWake() {
	var due int64
	switch {
	case e.sim != nil:
		return
	case e.backlog.anyReady() || e.openJobs > 0 && e.hasEndedJobs():
		due = e.now.Mono
	case !e.closed && len(e.timers.heap) > 0:
		due = e.timers.heap[0].due
	default:
		return
	}
	if due == e.wakeAt {
		return
	}
	e.wakeAt = due
	wait := time.Duration(due-e.clock().Mono) * time.Millisecond
	if e.wake == nil {
		e.wake = time.AfterFunc(wait, func() { e.inTurn(func(*worker) { e.wakeAt = 0 }) })
	} else {
		e.wake.Reset(wait)
	}
}

// stopWake cancels the wake that was set before a stop.
func (e *Engine) stopWake() {
	e.turn.Lock()
	defer e.turn.Unlock()
	if e.wake != nil {
		e.wake.Stop()
	}
}

// fireNext fires the first timer, if that is due.
func (w *worker) fireNext() bool {
	if w.closed || len(w.timers.heap) == 0 || w.timers.heap[0].due > w.now.Mono {
		return false
	}
	w.fire(heap.Pop(&w.timers.heap).(timer), false)
	return true
}

func (w *worker) fireDue() {
	for w.fireNext() {
	}
}

func (w *worker) fire(t timer, early bool) {
	if err := w.catchPanic(func() { t.fire(early) }); err != nil {
		w.countFailure(t.owner, "", err)
	}
	w.carryChanges(nil, 0)
	w.runLeaving(0)
	w.finishMoves()
}

// flush fires the timers of the chosen nodes now. Nodes go in the order of the
// graph, so that each has been given what those before it were holding.
func (w *worker) flush(chosen func(*Node) bool) {
	for {
		var first *Node
		for _, t := range w.timers.heap {
			if chosen(t.owner) && (first == nil || t.owner.rank < first.rank) {
				first = t.owner
			}
		}
		if first == nil {
			return
		}
		var taken []timer
		w.timers.heap = slices.DeleteFunc(w.timers.heap, func(t timer) bool {
			if t.owner == first {
				taken = append(taken, t)
			}
			return t.owner == first
		})
		heap.Init(&w.timers.heap)
		order.Sort(taken, byDue)
		for _, t := range taken {
			w.fire(t, true)
		}
	}
}

// Elapsed reports whether a period has gone by, allowing for the jitter of polls that are a period apart.
func Elapsed(from, to int64, period time.Duration) bool {
	ms := period.Milliseconds()
	return to-from >= ms-min(ms/50, 50)
}
