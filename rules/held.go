package rules

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"tidegate/internal/clock"
	"tidegate/internal/message"
	"tidegate/internal/order"
	"tidegate/internal/state"
)

const (
	// maxHeldBytes bounds the messages that one node holds, for all its devices.
	maxHeldBytes = 32 << 20
	// nameBytes is about what a value's name takes in a schema or a map, besides its text.
	nameBytes = 128
	// heldOwner's records are the messages that nodes hold, each under its node's identity and a slot.
	heldOwner = "rules.held"
)

var errFull = fmt.Errorf("the node holds the limit of %d MiB of messages already", maxHeldBytes>>20)

// footprint estimates the memory that msg takes while it waits, stored copy included.
func (msg *Message) footprint() int {
	size := 512 + 2*msg.Size()
	if msg.device.freeForm {
		size += nameBytes * len(msg.Values) // it may have its schema to itself
	}
	return size
}

// heldMessage is the stored form of a message that a node holds, from which it goes on after a crash.
type heldMessage struct {
	serial uint64 // orders a node's messages
	taken  clock.Stamp
	wait   int64 // the milliseconds from then until it is due
	age    int64 // of its reading then
	count  int   // of the messages that it stands for

	device      string
	messageType string
	names       []string
	values      []message.Value
	stamp       clock.Stamp
	lane        message.Lane
	uplinks     []string
	callers     []string
	metadata    []string // keys and values in turn
	restriction restriction
	side        bool
	directed    bool
	early       bool
	unconverted bool
	summary     bool
}

// Fields implements state.Record.
func (h *heldMessage) Fields(c *state.Codec) {
	c.Uint64(&h.serial)
	c.Stamp(&h.taken)
	c.Int64(&h.wait)
	c.Int64(&h.age)
	c.Int(&h.count)
	c.Text(&h.device)
	c.Text(&h.messageType)
	state.List(c, &h.names, c.Text)
	state.List(c, &h.values, c.Value)
	c.Stamp(&h.stamp)
	state.Byte(c, &h.lane)
	state.List(c, &h.uplinks, c.Text)
	state.List(c, &h.callers, c.Text)
	state.List(c, &h.metadata, c.Text)
	state.Byte(c, &h.restriction)
	c.Bool(&h.side)
	c.Bool(&h.directed)
	c.Bool(&h.early)
	c.Bool(&h.unconverted)
	c.Bool(&h.summary)
	// It may have gone on and acted just before the power was cut.
	h.early = h.early || c.Behind()
}

func (h *heldMessage) message() *message.Message {
	schema := message.NewSchema(h.messageType, h.names...)
	return &message.Message{
		Schema:  schema,
		Device:  h.device,
		Values:  h.values,
		Stamp:   h.stamp,
		Lane:    h.lane,
		Summary: h.summary,
		Uplinks: h.uplinks,
	}
}

// heldSlots names the records of one node's messages. Names are used again, which keeps the store small.
type heldSlots struct {
	serial uint64
	next   int
	free   []int
}

// takeSlot returns an unused slot of the node.
func takeSlot(node *Node) int {
	s := &node.slots
	if len(s.free) == 0 {
		s.next++
		return s.next - 1
	}
	slot := s.free[len(s.free)-1]
	s.free = s.free[:len(s.free)-1]
	return slot
}

func heldKey(msg *Message, slot int) state.Key {
	return state.Key{Owner: heldOwner, Name: msg.node.identity + "#" + strconv.Itoa(slot)}
}

// storeHeld saves msg, which its node is about to hold until a time.
func (w *worker) storeHeld(msg *Message, slot int, due int64, count int) {
	if w.host.Store == nil {
		return
	}
	slots := &msg.node.slots
	slots.serial++
	h := &heldMessage{
		serial:      slots.serial,
		taken:       w.now,
		wait:        due - w.now.Mono,
		age:         w.now.Mono - msg.FreshFrom,
		count:       count,
		device:      msg.Device,
		messageType: msg.Schema.Type,
		names:       msg.Schema.Names,
		values:      msg.Values,
		stamp:       msg.Stamp,
		lane:        msg.Lane,
		summary:     msg.Summary,
		uplinks:     msg.Uplinks,
		callers:     msg.callers.identities(),
		restriction: msg.restriction,
		side:        msg.Side,
		directed:    msg.Directed,
		early:       msg.Early,
		unconverted: msg.Unconverted,
	}
	for _, key := range slices.Sorted(maps.Keys(msg.metadata)) {
		h.metadata = append(h.metadata, key, msg.metadata[key])
	}
	msg.carry([]message.Change{w.host.Store.Change(heldKey(msg, slot), h)})
}

// forgetHeld has the records in slots deleted together with whatever comes of msg, which is leaving its node.
func (w *worker) forgetHeld(msg *Message, used ...int) {
	slots := &msg.node.slots
	slots.free = append(slots.free, used...)
	if w.host.Store == nil {
		return
	}
	changes := make([]message.Change, len(used))
	for i, slot := range used {
		changes[i] = w.host.Store.Change(heldKey(msg, slot), nil)
	}
	msg.carry(changes)
}

// Restored is a message that an earlier process was holding.
type Restored struct {
	Message *Message
	Due     int64
	Count   int
	// Overdue says that it is too late for the message to be acted on, or that there is no telling.
	Overdue bool

	slot int
}

func splitHeldKey(key state.Key) (identity string, slot int) {
	mark := strings.LastIndexByte(key.Name, '#')
	slot, _ = strconv.Atoi(key.Name[mark+1:])
	return key.Name[:max(mark, 0)], slot
}

// restoreHeld gives the messages that were held at a crash back to their nodes, in order.
// Those of nodes that have been edited since are buffered as they stand.
func (w *worker) restoreHeld() {
	type stored struct {
		key state.Key
		heldMessage
	}
	var all []*stored
	for _, key := range w.host.Store.Keys(heldOwner) {
		s := &stored{key: key}
		if w.host.Store.Load(key, s) {
			all = append(all, s)
		} else {
			w.save(key, nil, false)
		}
	}
	order.Sort(all, func(a, b *stored) int { return cmp.Compare(a.serial, b.serial) })
	restorers := map[string]*Node{}
	for _, node := range w.running.Load().instances {
		if _, ok := node.step.(Restorer); ok {
			restorers[node.identity] = node
		}
	}
	for _, s := range all {
		identity, slot := splitHeldKey(s.key)
		switch node := restorers[identity]; {
		case node != nil:
			node.step.(Restorer).Restore(node, w.restored(node, &s.heldMessage, slot))
		case s.side:
			w.save(s.key, nil, false)
		default:
			m := s.message()
			m.Changes = []message.Change{w.host.Store.Change(s.key, nil)}
			w.out = append(w.out, m)
		}
	}
	w.runLeaving(0)
}

// restored makes a stored message one of the node's again.
func (w *worker) restored(node *Node, h *heldMessage, slot int) Restored {
	node.slots.next = max(node.slots.next, slot+1)
	node.slots.serial = max(node.slots.serial, h.serial)
	taken, known := h.taken.MonoAt(w.now)
	msg := w.newMessage(node, w.device(h.device), h.message())
	msg.ReadAt = taken - h.age
	msg.ReceivedAt = taken - h.age
	msg.FreshFrom = taken - h.age
	msg.callers = w.findCallers(h.callers)
	msg.restriction = h.restriction
	msg.Side = h.side
	msg.Directed = h.directed
	msg.Early = h.early
	msg.Unconverted = h.unconverted
	if len(h.metadata) > 0 {
		msg.SetMetadata(h.metadata...)
	}
	due := taken + h.wait
	overdue := !known || w.now.Mono-due > FreshFor.Milliseconds()
	return Restored{Message: msg, Due: due, Count: h.count, Overdue: overdue, slot: slot}
}
