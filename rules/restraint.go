package rules

// restraint says what a message may still do, after a failure that the config does not deal with.
type restraint uint8

const (
	unrestrained restraint = iota
	// afterFailedWrite keeps a message from the actions that may have depended on the write.
	afterFailedWrite
	// undecided keeps a message from all that a failed or unmatched decision may have guarded.
	undecided
)

// role says what a kind of node does, as far as a restrained message is concerned.
type role uint8

const (
	acts    role = iota // it has an effect outside the message
	watches             // it raises alarms or keeps a total
	shapes              // it changes the message, or where that goes
	sifts               // it chooses among messages, and may drop them
)

// roleOf takes a kind that it does not know for an action.
func roleOf(kind string) role {
	switch kind {
	case "alarm", "stale", "raise_alarm", "total":
		return watches
	case "compute", "rename", "remove", "keep", "set", "lookup", "delta", "rate", "stuck", "script",
		"lane", "uplinks", "pass", "fork", "call", "return":
		return shapes
	case "filter", "switch", "deadband", "on_change", "throttle", "window", "collect":
		return sifts
	default:
		return acts
	}
}

// skips reports whether a message under r passes a node by.
func (r restraint) skips(n *node) bool {
	return r != unrestrained && n.role == acts || r == undecided && n.role == watches
}

// restrain returns where f goes after a failure or an unmatched switch that has no relation to follow.
func (w *worker) restrain(f *flight) (next *instance, going bool) {
	in := f.node
	if in.writes {
		f.restraint = max(f.restraint, afterFailedWrite)
		if f.heldAt != 0 {
			f.excused = w.now.Mono - f.heldAt
		}
		return w.onward(f)
	}
	// A side copy is not buffered, so it exists only for what it must not do.
	if f.side {
		return bufferInstance, true
	}
	if f.restraint != undecided {
		// Lookups drive writes, so they do not see what is computed from here on.
		w.noteBuffered(f)
		f.owned = false
		f.restraint = undecided
	}
	return w.onward(f)
}

// onward returns where f goes when its node has done nothing.
func (w *worker) onward(f *flight) (next *instance, going bool) {
	in := f.node
	if in.kind == "drop" {
		return bufferInstance, true
	}
	if targets := in.links[success]; targets != nil && !in.guards {
		return w.fanOut(f, targets)
	}
	return in.then, true
}

// spared reports whether f is buffered although it has been led to `drop`. A
// failure never costs a reading, unless a later node has itself chosen to drop it.
func (f *flight) spared() bool {
	return f.restraint != unrestrained && f.node.role != sifts && f.node.kind != "remove" && f.node.kind != "keep"
}

// thinningState is stateOf for a node that holds messages back by comparing them with earlier
// ones. If an action follows it, a message that may not act must not use up the turn of one that may.
func thinningState[T any](f *flight) *T {
	both := stateOf[[2]T](f.node, f.device)
	if f.thinnedApart() {
		return &both[1]
	}
	return &both[0]
}

// thinnedApart reports whether f must be thinned apart from the messages that may act.
func (f *flight) thinnedApart() bool { return f.restraint != unrestrained && f.node.leadsToAction }

// markActions finds the nodes after which a restrained message skips one. order has each node before those that it leads to.
func markActions(order []*draft) {
	// What follows a called chain is not among its successors.
	called := map[string]bool{}
	for _, d := range order {
		if callee := d.callee(); callee != nil {
			called[callee.chain] = true
		}
	}
	for i := len(order) - 1; i >= 0; i-- {
		d := order[i]
		d.leadsToAction = called[d.chain]
		for _, next := range d.successors() {
			d.leadsToAction = d.leadsToAction || next.leadsToAction || undecided.skips(next)
		}
	}
}
