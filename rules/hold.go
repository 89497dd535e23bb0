package rules

import "tidegate/internal/message"

// Hold accounts for the messages that a node keeps until one of them goes on: for their memory, which is bounded
// for each node, and for their stored copies. It shows in status as one waiting. The zero Hold is empty.
type Hold struct {
	// Brief is for a short wait: later messages of the device run, but are buffered after the one that is held.
	// Otherwise they do not wait for it once it is saved, and nor does a request that would time out first.
	Brief bool

	messages int
	bytes    int
	slots    []int // of the stored copies
}

// Add counts one more message, or returns an error if the node has no room for it.
func (h *Hold) Add(msg *Message) error {
	return h.resize(msg, h.messages+1, h.bytes+msg.footprint())
}

// Replace is Add for a message that takes the place of the one before.
func (h *Hold) Replace(msg *Message) error { return h.resize(msg, 1, msg.footprint()) }

func (h *Hold) resize(msg *Message, messages, bytes int) error {
	node := msg.node
	if node.held+bytes-h.bytes > maxHeldBytes {
		return errFull
	}
	h.account(node, messages, bytes)
	if h.Brief {
		node.worker.keepPlace(msg)
	}
	return nil
}

func (h *Hold) account(node *Node, messages, bytes int) {
	if h.messages == 0 {
		node.waiting.Add(1)
	}
	node.held += bytes - h.bytes
	h.messages = messages
	h.bytes = bytes
}

// Save stores a copy of the message that was added last, which a Restorer is given after a crash, with due and count.
func (h *Hold) Save(msg *Message, due int64, count int) {
	w := msg.node.worker
	if !h.Brief {
		w.giveUpPlace(msg)
		if msg.request != nil && due >= msg.request.deadline {
			msg.request = nil
			msg.Settle()
		}
	}
	if len(h.slots) < h.messages {
		h.slots = append(h.slots, takeSlot(msg.node))
	}
	w.storeHeld(msg, h.slots[len(h.slots)-1], due, count)
	// The copy is saved at once, and not when the message has had its turn to be buffered.
	if msg.reservation != nil && msg.Changes != nil {
		w.out = append(w.out, message.Carrier(msg.Device, msg.Lane, msg.Changes))
		msg.Changes = nil
	}
}

// AddRestored is Add and Save for a message that a Restorer is given.
func (h *Hold) AddRestored(r Restored) {
	h.account(r.Message.node, h.messages+1, h.bytes+r.Message.footprint())
	h.slots = append(h.slots, r.slot)
}

// Release empties the hold, just before a message goes on.
// The stored copies are deleted together with whatever comes of that message.
func (h *Hold) Release(msg *Message) {
	node := msg.node
	node.waiting.Add(-1)
	node.held -= h.bytes
	if len(h.slots) > 0 {
		node.worker.forgetHeld(msg, h.slots...)
	}
	*h = Hold{Brief: h.Brief}
}
