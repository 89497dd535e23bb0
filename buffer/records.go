package buffer

import (
	"slices"
	"time"

	"tidegate/internal/message"
	"tidegate/internal/state"
)

// holdLimit is the longest that a slow card may hold a message back.
const holdLimit = 2 * time.Second

// hold keeps the end of a lane from being read or committed until the state
// that it tells of is on the card. A power cut then cannot leave the cloud ahead of the gateway.
type hold struct {
	from  uint64 // the first message that waits
	write uint64 // of the store
	until time.Time
}

// Records returns the durable state that moves with the buffer's messages.
func (b *Buffer) Records() *state.Store { return b.records }

// openRecords returns what was lost of them, if anything.
func (b *Buffer) openRecords(stateDir string) (lost, err error) {
	b.records, lost, err = state.Open(state.Site{
		Dir:          stateDir,
		Tmpfs:        b.mirrorDir,
		PrepareTmpfs: func() error { return makePrivate(b.mirrorDir) },
		Newest:       func(id message.Lane) uint64 { return b.lanes[min(id, aside)].newest },
		Log:          b.log,
	})
	return lost, err
}

// takeChanges moves m's changes to those that the next mirroring commits. They
// count once l has been mirrored as far as it goes now. began is the last seq before the batch.
func (b *Buffer) takeChanges(l *lane, m *message.Message, began uint64) {
	for _, c := range m.Changes {
		riding := state.Riding{Change: c, Lane: l.id}
		if l.newest > began {
			riding.Seq = l.newest
		}
		b.riding = append(b.riding, riding)
	}
	m.Changes = nil
}

// mirrorAll puts the new messages and their changes on tmpfs.
func (b *Buffer) mirrorAll() {
	if len(b.riding) == 0 {
		b.secureLanes()
		return
	}
	write := b.records.Commit(b.riding, b.secureLanes)
	for _, c := range b.riding {
		if c.Durable && c.Seq != 0 {
			b.holdBack(b.lanes[c.Lane], c.Seq, write)
		}
	}
	clear(b.riding)
	b.riding = b.riding[:0]
}

// secureLanes reports whether everything has been mirrored.
func (b *Buffer) secureLanes() (ok bool) {
	ok = true
	for _, name := range message.BufferLanes {
		l := b.lanes[name]
		b.secure(l)
		ok = ok && l.mirror.failed.IsZero()
	}
	return ok
}

func (b *Buffer) holdBack(l *lane, from, write uint64) {
	if n := len(l.holds); n > 0 && l.holds[n-1].write == write {
		return
	}
	l.holds = append(l.holds, hold{from: from, write: write, until: time.Now().Add(holdLimit)})
	if len(l.holds) == 1 {
		b.setHoldTimer()
	}
}

// release ends the holds that a write of the store has met, or that have lasted too long.
func (b *Buffer) release(written uint64) {
	b.mu.Lock()
	defer b.mu.Unlock()
	released := false
	for _, l := range b.lanes {
		before := len(l.holds)
		l.holds = slices.DeleteFunc(l.holds, func(h hold) bool { return h.write <= written || time.Until(h.until) <= 0 })
		released = released || len(l.holds) < before
	}
	b.setHoldTimer()
	if released {
		b.signalCursors()
		b.touch(true)
	}
}

// setHoldTimer has release called when the oldest hold runs out.
func (b *Buffer) setHoldTimer() {
	if b.holdTimer != nil {
		b.holdTimer.Stop()
		b.holdTimer = nil
	}
	var first time.Time
	for _, l := range b.lanes {
		if len(l.holds) > 0 && (first.IsZero() || l.holds[0].until.Before(first)) {
			first = l.holds[0].until
		}
	}
	if !first.IsZero() {
		b.holdTimer = time.AfterFunc(time.Until(first), func() { b.release(0) })
	}
}

// released is the last message of the lane that may be read or committed.
func (l *lane) released() uint64 {
	if len(l.holds) > 0 {
		return l.holds[0].from - 1
	}
	return l.newest
}
