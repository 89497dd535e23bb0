package rules

import (
	"maps"
	"slices"
)

// running is a program with the instances of its nodes.
type running struct {
	*Program
	instances []*Node // by node
}

var (
	dropInstance   = &Node{compiledNode: dropTarget}
	bufferInstance = &Node{compiledNode: bufferTarget}
)

func (r *running) nodeFor(n *compiledNode) *Node {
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
func (e *Engine) Swap(p *Program) { e.inTurn(func(w *worker) { w.swap(p) }) }

func (w *worker) swap(p *Program) {
	starting := w.running.Load().instances == nil
	leaving := map[string]*Node{}
	for _, node := range w.running.Load().instances {
		leaving[node.identity] = node
	}
	r := &running{Program: p, instances: make([]*Node, len(p.nodes))}
	newMayMakeAny := false
	for i, n := range p.nodes {
		r.instances[i] = leaving[n.identity]
		if r.instances[i] == nil {
			r.instances[i] = &Node{worker: w}
			newMayMakeAny = newMayMakeAny || n.makesAny
		}
		delete(leaving, n.identity)
	}
	w.flush(func(node *Node) bool { return leaving[node.identity] == node })
	for _, node := range leaving {
		node.retired = true
	}
	for i, node := range r.instances {
		node.compiledNode = p.nodes[i]
		node.then = r.nodeFor(node.following)
		node.links = map[string][]*Node{}
		for relation, targets := range node.next {
			for _, target := range targets {
				node.links[relation] = append(node.links[relation], r.nodeFor(target))
			}
		}
	}
	w.running.Store(r)
	w.plans = plans{}
	w.scripts.Reset()
	// A reload has flushed its nodes, and the store does not know of that until the turn ends.
	var orphaned []leavingMessage
	if starting {
		orphaned = w.reportOrphanedRecords()
		w.restoreHeld()
	}
	w.stopCoroutines()
	w.placeDevices(r)
	w.withdrawResults(leaving, p, newMayMakeAny)
	w.forgetOrphans()
	w.restoreAttributes()
	for _, node := range r.instances {
		if s, ok := node.step.(Starter); ok {
			s.Start(node)
		}
	}
	for _, s := range orphaned {
		w.resume(s.msg, s.outcome)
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
		maps.DeleteFunc(d.kept, func(name string, k *keptState) bool {
			return k.key.Owner == nodeOwner && !identities[name]
		})
		maps.DeleteFunc(d.gates, func(node *Node, g *gate) bool { return node.retired && !g.busy })
		maps.DeleteFunc(d.auditQuietUntil, func(node *Node, _ int64) bool { return node.retired })
		maps.DeleteFunc(d.states, func(node *Node, _ any) bool { return node.retired })
		if d.gone || len(r.nodes) == 0 {
			w.forgetValues(d)
		}
	}
	maps.DeleteFunc(w.points, func(key pointKey, line *pointLine) bool {
		return len(line.waiting) == 0 && (w.devices[key.device] == nil || len(r.nodes) == 0)
	})
}

// find returns the first node that matches, or nil.
func (r *running) find(matches func(*Node) bool) *Node {
	if i := slices.IndexFunc(r.instances, matches); i >= 0 {
		return r.instances[i]
	}
	return nil
}
