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
	namedOwner = "rules.named" // under a name that says what it means, and kept when its node goes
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

// PerDevice returns what a node keeps in memory for a device, which starts as a zero T. It lasts
// through reloads that leave the node alone. A node must always ask for the same type.
func PerDevice[T any](node *Node, d *DeviceState) *T {
	s, ok := d.states[node].(*T)
	if !ok {
		s = new(T)
		d.states[node] = s
	}
	return s
}

// PerNode is PerDevice for what belongs to no one device.
func PerNode[T any](node *Node) *T {
	if node.own == nil {
		node.own = new(T)
	}
	return node.own.(*T)
}

// Kept is PerDevice for a record that outlasts restarts and crashes. It is deleted when the node is edited or removed.
// What the step or timer that called it changes is saved together with the messages
// that come of that, so each timer must call it again.
func Kept[T any, P recordOf[T]](node *Node, d *DeviceState) P {
	return useRecord[T, P](node.worker, d, nodeOwner, node.identity)
}

// KeptAs is Kept for a record that outlasts edits of its node, as a total does.
// The name says what the record means. It is deleted only when too many discovered devices have come and gone.
func KeptAs[T any, P recordOf[T]](node *Node, d *DeviceState, name string) P {
	return useRecord[T, P](node.worker, d, namedOwner, name)
}

func useRecord[T any, P recordOf[T]](w *worker, d *DeviceState, owner, name string) P {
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

// EachKept calls visit for each device for which Kept has a stored record. It is for Start.
func (node *Node) EachKept(visit func(*DeviceState)) {
	w := node.worker
	for _, key := range w.host.Store.Keys(nodeOwner) {
		if key.Name == node.identity {
			visit(w.device(key.Device))
			w.carryChanges(nil, len(w.leaving))
		}
	}
}

// WillResume reports whether the gateway is stopping, and its next start will find what the node has Kept.
func (node *Node) WillResume() bool { return node.worker.closed && node.worker.host.Store != nil }

// AddPending counts something that the node has yet to send for a device, such as an open period: 1 when it
// begins and -1 when it ends. It shows in status as waiting, and keeps an offline device from being forgotten.
func (node *Node) AddPending(d *DeviceState, delta int) {
	d.pending += delta
	node.waiting.Add(int64(delta))
}

// MakeDurable has the records that the running node has used written to the
// card before its messages are sent. That costs the card a write.
func (node *Node) MakeDurable() {
	for _, k := range node.worker.used {
		k.durable = true
	}
}

// SaveNow saves what the running node has changed without waiting for its messages, and has it written to the card.
// It is for what must not be done twice if those are lost. To change a record further, ask for it again.
func (node *Node) SaveNow() {
	w := node.worker
	w.host.Store.Apply(w.takeChanges(true))
}

// carryChanges gives what the running node has changed to msg, and to the messages
// that it has sent on from an index on. Whichever of them ends first saves it.
func (w *worker) carryChanges(msg *Message, leavingFrom int) {
	if len(w.used) == 0 {
		return
	}
	changes := w.takeChanges(msg != nil && msg.request != nil)
	if len(changes) == 0 {
		return
	}
	if msg != nil && msg.request != nil {
		msg.request.stored.Store(true)
	}
	leaving := w.leaving[leavingFrom:]
	for _, s := range leaving {
		s.msg.carry(changes)
	}
	if msg != nil {
		msg.carry(changes)
	} else if len(leaving) == 0 {
		w.out = append(w.out, message.Carrier("", message.Normal, changes))
	}
}

func (w *worker) takeChanges(durable bool) (changes []message.Change) {
	for _, k := range w.used {
		data := w.codec.Encode(k.record)
		if k.encoded == nil || !bytes.Equal(data, k.encoded) {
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

// carry adds to msg's changes, which its copies may share.
func (msg *Message) carry(changes []message.Change) {
	if msg.Changes == nil {
		msg.Changes = changes
	} else {
		msg.Changes = slices.Concat(msg.Changes, changes)
	}
}

// releaseChanges saves msg's changes without msg, which has ended unbuffered or may wait for long.
func (w *worker) releaseChanges(msg *Message) {
	if msg.Changes != nil {
		w.emitInOrder(msg, message.Carrier(msg.Device, msg.Lane, msg.Changes))
		msg.Changes = nil
	}
}

// save changes a record with no message. A nil r deletes it.
func (w *worker) save(key state.Key, r state.Record, durable bool) {
	if w.host.Store != nil {
		change := w.host.Store.Change(key, r)
		change.Durable = durable
		w.out = append(w.out, message.Carrier("", message.Normal, []message.Change{change}))
	}
}

func (w *worker) saveNow(key state.Key, r state.Record) { w.save(key, r, true) }
