package rules

import "tidegate/internal/message"

// reservation is the place, among its device's messages, of one that has had to
// wait. It keeps later ones from being buffered first.
type reservation struct {
	device  *DeviceState
	lane    message.Lane
	holders int                // messages that may yet buffer something here
	own     []*message.Message // what its holders have buffered
	next    []*message.Message // what came after them
}

// keepPlace reserves msg's place in the order of its device's messages, before it waits for a short time.
func (w *worker) keepPlace(msg *Message) {
	if msg.reservation == nil && !msg.Side {
		msg.reservation = &reservation{device: msg.device, lane: msg.Lane, holders: 1}
		msg.device.reservations[msg.Lane] = append(msg.device.reservations[msg.Lane], msg.reservation)
	}
}

// giveUpPlace lets out the messages that were behind msg.
func (w *worker) giveUpPlace(msg *Message) {
	r := msg.reservation
	if r == nil {
		return
	}
	msg.reservation = nil
	r.holders--
	line := &r.device.reservations[r.lane]
	for len(*line) > 0 && (*line)[0].holders == 0 {
		first := takeFirst(line)
		w.out = append(w.out, first.own...)
		w.out = append(w.out, first.next...)
	}
}

// finish ends a message that has reached the end of its way.
func (w *worker) finish(msg *Message) {
	if msg.Side {
		msg.trace.end(msg, "ended")
		w.end(msg)
	} else {
		w.buffer(msg)
	}
	w.giveUpPlace(msg)
}

// discard drops a message.
func (w *worker) discard(msg *Message) {
	if msg.node != nil {
		msg.node.dropped.Add(1)
	}
	msg.trace.end(msg, "dropped")
	w.end(msg)
	w.giveUpPlace(msg)
}

func (w *worker) buffer(msg *Message) {
	if msg.Schema.Type == SharedAttributes || msg.group != nil && msg.group.alreadyBuffered(msg.Message) {
		msg.trace.end(msg, "ended")
		w.end(msg)
		return
	}
	msg.trace.end(msg, "buffered")
	if msg.restriction != afterFailedDecision {
		w.noteBuffered(msg)
	}
	w.emitInOrder(msg, msg.Message)
}

// end settles a message that is not buffered.
func (w *worker) end(msg *Message) {
	w.releaseChanges(msg)
	msg.Settle()
}

// emitInOrder lets m out at msg's place among the messages of its device.
func (w *worker) emitInOrder(msg *Message, m *message.Message) {
	switch line := msg.device.reservations[msg.Lane]; {
	case msg.reservation != nil && msg.reservation.lane == msg.Lane:
		msg.reservation.own = append(msg.reservation.own, m)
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
