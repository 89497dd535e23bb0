package rules

import "slices"

// restriction says what a message may still do, after a failure that the config does not deal with.
type restriction uint8

const (
	unrestricted restriction = iota
	// afterFailedWrite keeps a message from the actions that may have depended on the write.
	afterFailedWrite
	// afterFailedDecision keeps a message from all that a failed or unmatched decision may have guarded.
	afterFailedDecision
)

// skips reports whether a message under r passes a node by.
func (r restriction) skips(n *compiledNode) bool {
	switch n.role {
	case Acts, Discards:
		return r != unrestricted
	case Watches:
		return r == afterFailedDecision
	default:
		return false
	}
}

// restrict returns where msg goes after a failure or an unmatched switch that has no relation to follow.
func (w *worker) restrict(msg *Message) (next *Node, going bool) {
	node := msg.node
	if node.writes {
		msg.restriction = max(msg.restriction, afterFailedWrite)
		if msg.heldAt != 0 {
			msg.writeWait = w.now.Mono - msg.heldAt
		}
		return w.onward(msg)
	}
	// A side copy exists only to drive actions, which it now may not. So it ends here.
	if msg.Side {
		return bufferInstance, true
	}
	if msg.restriction != afterFailedDecision {
		// Lookups drive writes, so they do not see what is computed from here on.
		w.noteBuffered(msg)
		msg.owned = false
		msg.restriction = afterFailedDecision
	}
	return w.onward(msg)
}

// onward returns where msg goes when its node has done nothing.
func (w *worker) onward(msg *Message) (next *Node, going bool) {
	node := msg.node
	if node.role == Discards {
		return bufferInstance, true
	}
	if targets := node.links[Success]; targets != nil && !node.guards {
		return w.fanOut(msg, targets)
	}
	return node.then, true
}

// exemptFromDrop reports whether msg is buffered although it has been led to `drop`. A
// failure never costs a reading, unless a later node has itself chosen to drop it.
func (msg *Message) exemptFromDrop() bool {
	return msg.restriction != unrestricted && msg.node.role != Filters
}

// markActions finds the nodes after which a restricted message skips one.
// order has each node before those that it leads to.
func markActions(order []*Builder) {
	// What follows a called chain is not among its successors.
	called := map[string]bool{}
	for _, b := range order {
		if callee := b.callee(); callee != nil {
			called[callee.chain] = true
		}
	}
	for _, b := range slices.Backward(order) {
		b.leadsToAction = called[b.chain]
		for _, next := range b.successors() {
			b.leadsToAction = b.leadsToAction || next.leadsToAction || afterFailedDecision.skips(next)
		}
	}
}
