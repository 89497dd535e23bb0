package rules

import (
	"slices"
	"sync/atomic"

	"tidegate/internal/exact"
	"tidegate/internal/message"
)

// copyGroup is what the copies of one message share.
type copyGroup struct {
	copies    int
	buffered  []message.Message
	unsettled atomic.Int32
	receipt   func() // the original's, which is due once all have settled
}

func (g *copyGroup) copySettled() {
	if g.unsettled.Add(-1) == 0 {
		g.receipt()
	}
}

// alreadyBuffered reports whether the group has already buffered the like of m, and otherwise remembers it.
func (g *copyGroup) alreadyBuffered(m *message.Message) bool {
	for i := range g.buffered {
		if sameRecord(&g.buffered[i], m) {
			return true
		}
	}
	g.buffered = append(g.buffered, *m)
	return false
}

func sameRecord(a, b *message.Message) bool {
	return a.Device == b.Device &&
		a.Stamp == b.Stamp &&
		a.Lane == b.Lane &&
		slices.Equal(a.Uplinks, b.Uplinks) &&
		a.Schema.Type == b.Schema.Type &&
		slices.Equal(a.Schema.Names, b.Schema.Names) &&
		slices.EqualFunc(a.Values, b.Values, exact.Same)
}

// Copies returns messages at the same node, whose Continue must be called, or an error if that would make too many.
func (msg *Message) Copies(count int) ([]*Message, error) {
	if err := msg.roomFor(count); err != nil {
		return nil, err
	}
	copies := make([]*Message, count)
	for i := range copies {
		copies[i] = msg.clone()
	}
	return copies, nil
}

// roomFor returns an error unless the message may make that many more copies.
func (msg *Message) roomFor(copies int) error {
	if msg.group != nil {
		copies += msg.group.copies
	}
	if copies > maxCopies {
		return errCopies
	}
	return nil
}

// clone makes one copy, for which there must be room.
func (msg *Message) clone() *Message {
	if msg.group == nil {
		msg.group = &copyGroup{receipt: msg.Receipt}
		if msg.Receipt != nil {
			msg.Receipt = msg.group.copySettled
			msg.group.unsettled.Store(1)
		}
	}
	msg.group.copies++
	if msg.Receipt != nil {
		msg.group.unsettled.Add(1)
	}
	msg.owned = false
	if msg.reservation != nil {
		msg.reservation.holders++
	}
	c := *msg
	c.Message = new(*msg.Message)
	return &c
}

// sideCopy returns a copy that is not buffered, keeps no place in line and returns to no call.
func (msg *Message) sideCopy() *Message {
	c := msg.clone()
	if c.reservation != nil {
		c.reservation.holders--
	}
	c.Side = true
	c.reservation = nil
	c.callers = nil
	return c
}

// Branch sends a side copy along a relation, if that leads anywhere.
// The copy has more metadata, given as keys and values in turn.
func (msg *Message) Branch(relation string, metadata ...string) {
	if !msg.node.Links(relation) {
		return
	}
	if err := msg.roomFor(1); err != nil {
		msg.node.CountFailure(msg.Device, err)
		return
	}
	c := msg.sideCopy()
	// An alarm makes a decision of its own, so its interlocks do not depend on an earlier write.
	if msg.node.alarm != nil && c.restriction == afterFailedWrite {
		c.restriction = unrestricted
		c.writeWait = 0
	}
	if len(metadata) > 0 {
		c.SetMetadata(metadata...)
	}
	c.Continue(Leave(relation))
}

// Buffer buffers the message as it stands. It then carries on as a side copy.
func (msg *Message) Buffer() {
	w := msg.node.worker
	c := msg.clone()
	c.Side = false
	msg.Side = true
	msg.group.copies--
	w.finish(c)
	w.giveUpPlace(msg)
}
