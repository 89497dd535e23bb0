package buffer

import (
	"slices"
	"time"

	"tidegate/internal/message"
)

// Configure changes the settings and the set of cursors. A new cursor starts
// at the oldest message that is held, so a renamed uplink takes over the
// backlog. What a removed uplink will now never get is reported.
func (b *Buffer) Configure(settings Settings, uplinks []string) {
	b.mu.Lock()
	defer b.mu.Unlock()
	old := b.cursors
	added := false
	b.settings = settings
	b.cursors = map[string]*Cursor{}
	for _, name := range uplinks {
		if old[name] != nil {
			b.cursors[name] = old[name]
		} else if b.cursors[name] == nil {
			b.cursors[name] = b.newCursor(name, b.floors())
			added = true
			delete(b.gone, name)
			b.alarms.newcomers = append(b.alarms.newcomers, name)
		}
	}
	for name, c := range old {
		if b.cursors[name] == nil {
			b.retire(c, added || len(uplinks) == 0)
		}
	}
	for _, name := range message.BufferLanes {
		b.releaseAcknowledged(b.lanes[name])
	}
	b.sendReports(true)
	b.recordRemoved()
	b.greetNewcomers()
	b.touch(true)
}

// retire accounts for a removed cursor. If its backlog is inherited, only the
// messages routed to it by name are lost, and they are reported as they are met.
func (b *Buffer) retire(c *Cursor, inherited bool) {
	accounted := c.acked
	if !inherited {
		for _, name := range message.BufferLanes {
			l := b.lanes[name]
			lost := l.backlog(c.acked[name])
			b.dropped[reasonRemoved] += lost.Count
			b.note(cause{Reason: reasonRemoved, Lane: name, Uplink: c.name}, lost)
			accounted[name] = l.newest
		}
	}
	b.gone[c.name] = accounted
	b.alarms.removed = append(b.alarms.removed, removedUplink{Cursor: c, until: time.Now().Add(reviewPeriod)})
}

// Cursor returns the cursor of a configured uplink.
func (b *Buffer) Cursor(uplink string) *Cursor {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.cursors[uplink]
}

// route reports whether a new message that names its uplinks is to be kept. It
// moves idle cursors past one that is not theirs, so that an uplink that is
// down holds nothing that it does not need.
func (b *Buffer) route(l *lane, m *message.Message) bool {
	if len(b.cursors) > 0 && b.orphaned(m) {
		b.loseOrphan(m)
		return false
	}
	for _, c := range b.cursors {
		if !m.GoesTo(c.name) && c.acked[l.id] >= l.newest {
			c.acked[l.id] = m.Seq
		}
	}
	return true
}

// orphaned reports whether m is routed only to uplinks that are gone.
func (b *Buffer) orphaned(m *message.Message) bool {
	return m.Uplinks != nil && !slices.ContainsFunc(m.Uplinks, func(name string) bool { return b.cursors[name] != nil })
}

func (b *Buffer) loseOrphan(m *message.Message) {
	counted := false
	for _, name := range m.Uplinks {
		if m.Seq > b.gone[name][m.Lane] {
			b.noteOne(cause{Reason: reasonRemoved, Lane: m.Lane, Uplink: name}, m)
			counted = true
		}
	}
	if counted {
		b.dropped[reasonRemoved]++
	}
}

// releaseAcknowledged lets go of what all cursors have acknowledged.
func (b *Buffer) releaseAcknowledged(l *lane) {
	if len(b.cursors) == 0 {
		return
	}
	floor := l.newest
	for _, c := range b.cursors {
		floor = min(floor, c.acked[l.id])
	}
	if floor > l.floor && l.id != message.Normal && len(b.alarms.words) > 0 {
		b.touch(false)
	}
	l.floor = max(l.floor, floor)
	l.trim(l.floor)
	if len(l.segments) > 0 {
		b.touch(l.segments[0].spent(l.floor))
	}
}
