package rules

import (
	"slices"
	"strings"

	"tidegate/internal/message"
	"tidegate/internal/state"
)

// forgetOrphans lets go of what belongs to nodes and devices that have left the config. Totals stay.
func (w *worker) forgetOrphans() {
	if w.onTrial {
		return
	}
	p := w.running.Load().Program
	w.clearOrphans(p)
	identities := p.identities()
	for _, key := range w.host.Store.Keys(nodeOwner) {
		_, declared := p.Device(key.Device)
		_, departed := w.departed[key.Device]
		if !identities[key.Name] || departed && !declared {
			w.save(key, nil, false)
		}
	}
	for _, key := range w.host.Store.Keys(attributesOwner) {
		if w.attributesOrphaned(key) {
			w.save(key, nil, false)
		}
	}
}

// clearOrphans clears the alarms that no rule would ever clear.
func (w *worker) clearOrphans(p *Program) {
	kept := map[string]set{}
	for _, n := range p.nodes {
		if n.alarm != nil {
			kept[*n.alarm] = kept[*n.alarm].or(n.applied)
		}
	}
	for _, a := range w.alarms.list() {
		_, declared := p.Device(a.Device)
		place := p.place(a.Device)
		hasRule := kept[a.Type].has(place) || kept[""].has(place)
		if a.Declared && !declared || !hasRule {
			a.Details = message.Marshal(map[string]string{"reason": "its rule or device left the config"})
			w.announce(a.Alarm, AlarmCleared, w.now)
		}
	}
}

func (w *worker) attributesOrphaned(key state.Key) bool {
	var a attributes
	w.host.Store.Load(key, &a)
	_, declared := w.running.Load().Device(key.Device)
	return a.ofDeclared && !declared
}

// reportOrphanedRecords calls Kind.Orphaned for the records of nodes that were edited or
// removed while the gateway was stopped. It returns the messages that come of that.
func (w *worker) reportOrphanedRecords() (leaving []leavingMessage) {
	p := w.running.Load()
	identities := p.identities()
	for _, key := range w.host.Store.Keys(nodeOwner) {
		name, _, _ := strings.Cut(key.Name, " ")
		kind := p.kind(name)
		if kind.Orphaned == nil || identities[key.Name] {
			continue
		}
		mark := len(w.leaving)
		standIn := &Node{compiledNode: &compiledNode{kind: name, identity: key.Name}, worker: w, retired: true}
		orphan := Orphan{Node: standIn, Device: w.device(key.Device), Successors: map[string]*Node{}}
		for _, node := range p.instances {
			if node.kind == name {
				orphan.Successors[node.id] = node
			}
		}
		if event := kind.Orphaned(orphan); event != nil {
			w.out = append(w.out, event)
		}
		w.carryChanges(nil, mark)
		leaving = append(leaving, w.leaving[mark:]...)
		w.leaving = slices.Delete(w.leaving, mark, len(w.leaving))
	}
	return leaving
}
