package rules

import "tidegate/internal/message"

// ticket is the place, among its device's messages, of one that has had to
// wait. It keeps later ones from being buffered first.
type ticket struct {
	device    *device
	lane      message.Lane
	holders   int // flights that may yet buffer something here
	own, next []*message.Message
}

// keepPlace is called before f waits for a short time.
func (w *worker) keepPlace(f *flight) {
	if f.ticket == nil && !f.side {
		f.ticket = &ticket{device: f.device, lane: f.Lane, holders: 1}
		f.device.exits[f.Lane] = append(f.device.exits[f.Lane], f.ticket)
	}
}

// giveUpPlace lets out the messages that were behind f.
func (w *worker) giveUpPlace(f *flight) {
	t := f.ticket
	if t == nil {
		return
	}
	f.ticket = nil
	t.holders--
	line := &t.device.exits[t.lane]
	for ; len(*line) > 0 && (*line)[0].holders == 0; *line = (*line)[1:] {
		w.out = append(append(w.out, (*line)[0].own...), (*line)[0].next...)
		(*line)[0] = nil
	}
}

// finish ends a flight that has reached the end of its way.
func (w *worker) finish(f *flight) {
	if f.side {
		f.trace.end(f, "ended")
		w.end(f)
	} else {
		w.buffer(f)
	}
	w.giveUpPlace(f)
}

// discard drops a flight.
func (w *worker) discard(f *flight) {
	if f.node != nil {
		f.node.dropped.Add(1)
	}
	f.trace.end(f, "dropped")
	w.end(f)
	w.giveUpPlace(f)
}

func (w *worker) buffer(f *flight) {
	if f.Schema.Type == SharedAttributes || f.family != nil && f.family.repeats(f.Message) {
		f.trace.end(f, "ended")
		w.end(f)
		return
	}
	f.trace.end(f, "buffered")
	if f.restraint != undecided {
		w.noteBuffered(f)
	}
	w.inTurn(f, f.Message)
}

// end settles a flight whose message is not buffered.
func (w *worker) end(f *flight) {
	w.releaseChanges(f)
	f.Settle()
}

// inTurn lets m out at f's place among the messages of its device.
func (w *worker) inTurn(f *flight, m *message.Message) {
	switch line := f.device.exits[f.Lane]; {
	case f.ticket != nil && f.ticket.lane == f.Lane:
		f.ticket.own = append(f.ticket.own, m)
	case len(line) > 0:
		line[len(line)-1].next = append(line[len(line)-1].next, m)
	default:
		w.out = append(w.out, m)
	}
}

// report buffers an event of the engine's own.
func (w *worker) report(eventType, device string, fields ...message.Field) *message.Message {
	m := message.NewEvent(eventType, device, message.High, fields...)
	m.Stamp = w.now
	w.out = append(w.out, m)
	return m
}

// send buffers a copy of f, which carries on as a side copy.
func (w *worker) send(f *flight) {
	c := f.copy()
	c.side, f.side = false, true
	f.family.copies--
	w.finish(c)
	w.giveUpPlace(f)
}
