package rules

import (
	"maps"
	"sync/atomic"
)

// Activity is which ways messages have taken out of a node, and which of its alarms stand.
type Activity struct {
	Taken    map[string]int64 // messages, by the relation of a GraphEdge
	Alarms   int
	Severity string // the worst of those
}

// relationCounts counts the messages that follow each link. It is written in
// turns only. A new relation replaces the map, so that reading needs no lock.
type relationCounts struct {
	counts atomic.Pointer[map[string]*atomic.Int64]
}

func (r *relationCounts) all() map[string]*atomic.Int64 {
	if counts := r.counts.Load(); counts != nil {
		return *counts
	}
	return nil
}

func (r *relationCounts) add(relation string) {
	count := r.all()[relation]
	if count == nil {
		count = &atomic.Int64{}
		counts := map[string]*atomic.Int64{relation: count}
		maps.Copy(counts, r.all())
		r.counts.Store(&counts)
	}
	count.Add(1)
}

// Activity describes the nodes, by their IDs. It takes no turn.
func (e *Engine) Activity() map[string]Activity {
	r := e.running.Load()
	alarms := e.Alarms()
	activities := map[string]Activity{}
	for i, node := range r.instances {
		n := r.nodes[i]
		a := Activity{Taken: map[string]int64{}}
		for relation, count := range node.taken.all() {
			if relation == Inner {
				relation = n.kind
			}
			a.Taken[relation] = count.Load()
		}
		for _, alarm := range alarms {
			if n.alarm == nil || *n.alarm != alarm.Type || !n.applied.has(r.place(alarm.Device)) {
				continue
			}
			if a.Alarms == 0 {
				a.Severity = alarm.Severity
			}
			a.Alarms++
		}
		activities[n.id] = a
	}
	return activities
}
