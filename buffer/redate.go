package buffer

import (
	"tidegate/internal/message"
)

// boot is what is known of the clock during one boot of the machine.
type boot struct {
	// Origin is when the boot began, in Unix milliseconds. It is 0 until the clock is trusted, and then never changes.
	Origin int64 `json:"origin,omitempty"`
	// Sent is how far messages may have gone out marked as unsynced. Those keep their timestamps.
	Sent position `json:"sent"`
	// Through is a sequence number that none of the boot's messages is above.
	Through uint64 `json:"through"`
}

// learnClock records this boot's origin once the clock is trusted, and reports whether that is news.
func (b *Buffer) learnClock() bool {
	now := b.now()
	known := b.boots[now.Boot]
	if now.Unsynced || known.Origin != 0 {
		return false
	}
	known.Origin = now.Origin()
	b.boots[now.Boot] = known
	return true
}

// dated returns m with the best timestamp that it can have without changing one that has been sent.
func (b *Buffer) dated(m *message.Message) *message.Message {
	known := b.boots[m.Stamp.Boot]
	if !m.Stamp.Unsynced || known.Origin == 0 || m.Seq <= known.Sent[m.Lane] {
		return m
	}
	redated := *m
	redated.Stamp.Unix = known.Origin + m.Stamp.Mono
	redated.Stamp.Unsynced = false
	return &redated
}

// fixDate is dated for a message that is about to be sent. If save is set,
// the ledger must be written first.
func (b *Buffer) fixDate(m *message.Message) (_ *message.Message, save bool) {
	b.learnClock()
	id := m.Stamp.Boot
	known := b.boots[id]
	m = b.dated(m)
	if !m.Stamp.Unsynced {
		return m, b.saved.Boots[id].Origin == 0
	}
	if id != b.boot || m.Seq <= known.Sent[m.Lane] {
		return m, false
	}
	known.Sent[m.Lane] = m.Seq
	b.boots[id] = known
	b.sentUnsynced = true
	return m, m.Seq > b.saved.Boots[id].Sent[m.Lane]
}

// bootsToSave forgets the boots that no held message is from. While unsynced
// messages are going out it claims that all reserved ones have, which spares a
// write for each.
func (b *Buffer) bootsToSave(reserved uint64, closing bool) map[uint64]boot {
	boots := map[uint64]boot{}
	for id, known := range b.boots {
		if id == b.boot {
			known.Through = reserved
			if b.sentUnsynced && known.Origin == 0 && !closing {
				known.Sent = everyLane(reserved)
			}
		} else if !b.holdsUpTo(everyLane(known.Through)) {
			delete(b.boots, id)
			continue
		}
		boots[id] = known
	}
	return boots
}
