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

// footprint estimates the memory that f takes while it waits, stored copy included.
func (f *flight) footprint() int {
	size := 512 + 2*f.Size()
	if f.device.freeForm {
		size += nameBytes * len(f.Values) // it may have its schema to itself
	}
	return size
}

// reserve counts bytes towards what the node holds, if it has room for them.
func (in *instance) reserve(bytes int) error {
	if in.held+bytes > maxHeldBytes {
		return errFull
	}
	in.held += bytes
	return nil
}

// heldMessage is the stored form of a message that a node holds, from which it goes on after a crash.
type heldMessage struct {
	serial uint64 // orders a node's messages
	taken  clock.Stamp
	wait   int64 // the milliseconds from then until it is due
	age    int64 // of its reading then
	count  int   // of the messages that it stands for

	device                       string
	messageType                  string
	names                        []string
	values                       []message.Value
	stamp                        clock.Stamp
	lane                         message.Lane
	uplinks, callers             []string
	metadata                     []string // keys and values in turn
	restraint                    restraint
	side, directed, early, unfit bool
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
	smallField(c, &h.lane)
	state.List(c, &h.uplinks, c.Text)
	state.List(c, &h.callers, c.Text)
	state.List(c, &h.metadata, c.Text)
	smallField(c, &h.restraint)
	c.Bool(&h.side)
	c.Bool(&h.directed)
	c.Bool(&h.early)
	c.Bool(&h.unfit)
	// It may have gone on and acted just before the power was cut.
	h.early = h.early || c.Behind()
}

func (h *heldMessage) message() *message.Message {
	schema := message.NewSchema(h.messageType, h.names...)
	return &message.Message{Schema: schema, Device: h.device, Values: h.values, Stamp: h.stamp, Lane: h.lane, Uplinks: h.uplinks}
}

// heldSlots names the records of one node's messages. Names are used again, which keeps the store small.
type heldSlots struct {
	restored bool
	serial   uint64
	next     int
	free     []int
}

// takeSlot returns an unused slot of the node.
func takeSlot(in *instance) int {
	s := &in.slots
	if len(s.free) == 0 {
		s.next++
		return s.next - 1
	}
	slot := s.free[len(s.free)-1]
	s.free = s.free[:len(s.free)-1]
	return slot
}

func heldKey(f *flight, slot int) state.Key {
	return state.Key{Owner: heldOwner, Name: f.node.identity + "#" + strconv.Itoa(slot)}
}

// storeHeld saves f, which its node is about to hold until a time.
func (w *worker) storeHeld(f *flight, slot int, due int64, count int) {
	if w.host.Store == nil {
		return
	}
	slots := &f.node.slots
	slots.serial++
	h := &heldMessage{
		serial: slots.serial, taken: w.now, wait: due - w.now.Mono, age: w.now.Mono - f.born, count: count, device: f.Device,
		messageType: f.Schema.Type, names: f.Schema.Names, values: f.Values, stamp: f.Stamp, lane: f.Lane, uplinks: f.Uplinks,
		callers: f.callers.identities(), restraint: f.restraint, side: f.side, directed: f.directed, early: f.early, unfit: f.unfit,
	}
	for _, key := range slices.Sorted(maps.Keys(f.metadata)) {
		h.metadata = append(h.metadata, key, f.metadata[key])
	}
	f.carry([]message.Change{w.host.Store.Change(heldKey(f, slot), h)})
}

// forgetHeld has the records in slots deleted together with whatever comes of f, which is leaving its node.
func (w *worker) forgetHeld(f *flight, used ...int) {
	slots := &f.node.slots
	slots.free = append(slots.free, used...)
	if w.host.Store == nil {
		return
	}
	changes := make([]message.Change, len(used))
	for i, slot := range used {
		changes[i] = w.host.Store.Change(heldKey(f, slot), nil)
	}
	f.carry(changes)
}

// restoredMessage is a message that an earlier process was holding.
type restoredMessage struct {
	flight      *flight
	slot, count int
	serial      uint64
	due         int64
	overdue     bool // it is too late for it to be acted on, or there is no telling
}

// restoreHeld returns the messages that a node was holding at a crash, in their order. It does so once.
func (w *worker) restoreHeld(in *instance) (restored []restoredMessage) {
	slots := &in.slots
	if slots.restored {
		return nil
	}
	slots.restored = true
	for _, key := range w.host.Store.Keys(heldOwner) {
		identity, slot := splitHeldKey(key)
		var h heldMessage
		if identity != in.identity || !w.host.Store.Load(key, &h) {
			continue
		}
		taken, known := h.taken.MonoAt(w.now)
		f := w.originate(in, w.device(h.device), h.message())
		f.at = taken - h.age
		f.received = taken - h.age
		f.born = taken - h.age
		f.callers = w.findCallers(h.callers)
		f.restraint = h.restraint
		f.side = h.side
		f.directed = h.directed
		f.early = h.early
		f.unfit = h.unfit
		if len(h.metadata) > 0 {
			f.setMeta(h.metadata...)
		}
		r := restoredMessage{flight: f, slot: slot, count: h.count, serial: h.serial, due: taken + h.wait}
		r.overdue = !known || w.now.Mono-r.due > freshFor.Milliseconds()
		restored = append(restored, r)
		slots.next = max(slots.next, slot+1)
		slots.serial = max(slots.serial, h.serial)
	}
	slices.SortFunc(restored, func(a, b restoredMessage) int { return cmp.Compare(a.serial, b.serial) })
	return restored
}

func splitHeldKey(key state.Key) (identity string, slot int) {
	mark := strings.LastIndexByte(key.Name, '#')
	slot, _ = strconv.Atoi(key.Name[mark+1:])
	return key.Name[:max(mark, 0)], slot
}

// sendOrphanedMessages buffers, as they stand, the messages held at a crash by nodes that have been edited since.
func (w *worker) sendOrphanedMessages() {
	identities := w.running.Load().identities()
	for _, key := range w.host.Store.Keys(heldOwner) {
		var h heldMessage
		if identity, _ := splitHeldKey(key); identities[identity] {
			continue
		}
		if !w.host.Store.Load(key, &h) || h.side {
			w.save(key, nil, false)
			continue
		}
		m := h.message()
		m.Changes = []message.Change{w.host.Store.Change(key, nil)}
		w.out = append(w.out, m)
	}
}
