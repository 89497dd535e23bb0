package rules

import (
	"maps"
	"slices"
	"sync/atomic"
)

// running is a program with the instances of its nodes.
type running struct {
	*Program
	instances []*instance // by node
}

// instance is a node at work. It outlasts reloads that leave the node's
// settings alone, and is then given the new node and its links, so that a
// message that was waiting goes on by the new rules.
type instance struct {
	*node
	then    *instance
	links   map[string][]*instance
	retired bool
	held    int // the bytes of the messages that wait in it
	slots   heldSlots

	messages, failures, dropped, waiting, nanoseconds atomic.Int64
	lastError                                         atomic.Pointer[string]
	quietUntil                                        atomic.Int64 // no failure is logged before this
	// own is state that is not any one device's.
	own any
}

var (
	dropInstance   = &instance{node: dropTarget}
	bufferInstance = &instance{node: bufferTarget}
)

// starter is a step with something to do each time that a program with it starts.
type starter interface{ start(*worker, *instance) }

func (r *running) instance(n *node) *instance {
	switch n {
	case nil:
		return nil
	case dropTarget:
		return dropInstance
	case bufferTarget:
		return bufferInstance
	default:
		return r.instances[n.index]
	}
}

// Swap replaces the program. Nodes that did not change keep their state, and
// the others pass on what they were holding.
func (e *Engine) Swap(p *Program) { e.act(func(w *worker) { w.swap(p) }) }

func (w *worker) swap(p *Program) {
	starting := w.running.Load().instances == nil
	leaving := map[string]*instance{}
	for _, in := range w.running.Load().instances {
		leaving[in.identity] = in
	}
	r := &running{Program: p, instances: make([]*instance, len(p.nodes))}
	for i, n := range p.nodes {
		r.instances[i] = leaving[n.identity]
		if r.instances[i] == nil {
			r.instances[i] = &instance{}
		}
		delete(leaving, n.identity)
	}
	w.flush(func(in *instance) bool { return leaving[in.identity] == in })
	for _, in := range leaving {
		in.retired = true
	}
	for i, in := range r.instances {
		in.node = p.nodes[i]
		in.then = r.instance(in.following)
		in.links = map[string][]*instance{}
		for relation, targets := range in.next {
			for _, target := range targets {
				in.links[relation] = append(in.links[relation], r.instance(target))
			}
		}
	}
	w.running.Store(r)
	w.plans = plans{}
	w.scripts.Reset()
	// A reload has flushed its nodes, and the store does not know of that until the turn ends.
	var summaries []departure
	if starting {
		summaries = w.endOrphanedPeriods()
		w.sendOrphanedMessages()
	}
	w.stopCoroutines()
	w.placeDevices(r)
	w.forgetOrphans()
	w.restoreAttributes()
	for _, in := range r.instances {
		if s, ok := in.step.(starter); ok {
			s.start(w, in)
		}
	}
	for _, s := range summaries {
		w.resume(s.flight, s.outcome)
	}
}

// placeDevices finds each device in a new program, and forgets what that has no use for.
func (w *worker) placeDevices(r *running) {
	identities := r.identities()
	for name, d := range w.devices {
		declared := d.declared
		d.locate(r.Program)
		if declared && !d.declared {
			d.gone = true
			w.departed[name] = w.now.Mono
			delete(w.devices, name)
		}
		maps.DeleteFunc(d.kept, func(name string, k *keptState) bool { return k.key.Owner == nodeOwner && !identities[name] })
		maps.DeleteFunc(d.gates, func(in *instance, g *gate) bool { return in.retired && !g.busy })
		maps.DeleteFunc(d.states, func(in *instance, _ any) bool { return in.retired })
		if d.gone || len(r.nodes) == 0 {
			w.forgetValues(d)
		}
	}
	maps.DeleteFunc(w.points, func(key pointKey, line *pointLine) bool {
		return len(line.waiting) == 0 && (w.devices[key.device] == nil || len(r.nodes) == 0)
	})
}

// sees reports whether the node applies to a message.
func (in *instance) sees(f *flight) bool {
	switch d := f.device; {
	case in.selection == nil:
	case in.retired: // its places are those of another program
		if !slices.Contains(in.selection, d.name) && !slices.Contains(in.selection, d.profile) {
			return false
		}
	case !in.selected.has(d.place):
		return false
	}
	return f.directed && in.types == nil || in.takes(f.Schema.Type)
}
