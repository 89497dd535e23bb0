package rules

import (
	"bytes"
	"slices"

	"tidegate/internal/message"
	"tidegate/internal/state"
)

// The owners of what nodes keep for each device.
const (
	nodeOwner  = "rules.node"  // under the node's identity, and forgotten with the node
	namedOwner = "rules.named" // under a name that says what it means, and never forgotten
)

// keptState is a record that a node keeps for a device.
type keptState struct {
	key     state.Key
	record  state.Record
	encoded []byte // as last handed on; nil if it has only been read back
	durable bool   // its next change must be on the card before its message is sent
}

// recordOf is a pointer to T that the store can keep.
type recordOf[T any] interface {
	*T
	state.Record
}

// kept returns what a node keeps for a device, across restarts and crashes. What
// the running node or timer changes in it is saved with the messages that come of that.
func kept[T any, P recordOf[T]](w *worker, in *instance, d *device) P {
	return useRecord[T, P](w, d, nodeOwner, in.identity)
}

// keptAs is kept for a record that outlasts edits of its node, as a total does.
func keptAs[T any, P recordOf[T]](w *worker, d *device, name string) P {
	return useRecord[T, P](w, d, namedOwner, name)
}

func useRecord[T any, P recordOf[T]](w *worker, d *device, owner, name string) P {
	k := d.kept[name]
	if k == nil {
		k = &keptState{key: state.Key{Owner: owner, Device: d.name, Name: name}, record: P(new(T))}
		if !w.host.Store.Load(k.key, k.record) {
			k.record = P(new(T))
			k.encoded = append([]byte{}, w.codec.Encode(k.record)...)
		}
		if d.kept == nil {
			d.kept = map[string]*keptState{}
		}
		d.kept[name] = k
	}
	if w.host.Store != nil && !slices.Contains(w.used, k) {
		w.used = append(w.used, k)
	}
	return k.record.(P)
}

// keptDevices lists the devices for which the store has a record of the node.
func (w *worker) keptDevices(in *instance) (devices []*device) {
	for _, key := range w.host.Store.Keys(nodeOwner) {
		if key.Name == in.identity {
			devices = append(devices, w.device(key.Device))
		}
	}
	return devices
}

// makeDurable has the records that the running node has used written to the
// card before its messages are sent. That costs the card a write.
func (w *worker) makeDurable() {
	for _, k := range w.used {
		k.durable = true
	}
}

// carryChanges gives what the running node has changed to f, and to the flights
// that it has spawned from an index on. Whichever of them ends first saves it.
func (w *worker) carryChanges(f *flight, spawnedFrom int) {
	if len(w.used) == 0 {
		return
	}
	changes := w.takeChanges(f != nil && f.request != nil)
	if len(changes) == 0 {
		return
	}
	if f != nil && f.request != nil {
		f.request.stored.Store(true)
	}
	spawned := w.spawned[spawnedFrom:]
	for _, s := range spawned {
		s.flight.carry(changes)
	}
	if f != nil {
		f.carry(changes)
	} else if len(spawned) == 0 {
		w.out = append(w.out, message.Carrier("", message.Normal, changes))
	}
}

func (w *worker) takeChanges(durable bool) (changes []message.Change) {
	for _, k := range w.used {
		if data := w.codec.Encode(k.record); k.encoded == nil || !bytes.Equal(data, k.encoded) {
			change := w.host.Store.Encoded(k.key, &w.codec)
			change.Durable = durable || k.durable
			changes = append(changes, change)
			k.encoded = change.Data
		}
		k.durable = false
	}
	w.used = emptied(w.used)
	return changes
}

// carry adds to f's changes, which its copies may share.
func (f *flight) carry(changes []message.Change) {
	if f.Changes == nil {
		f.Changes = changes
	} else {
		f.Changes = slices.Concat(f.Changes, changes)
	}
}

// releaseChanges saves f's changes without f, which has ended unbuffered or may wait for long.
func (w *worker) releaseChanges(f *flight) {
	if f.Changes != nil {
		w.inTurn(f, message.Carrier(f.Device, f.Lane, f.Changes))
		f.Changes = nil
	}
}
