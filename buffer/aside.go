package buffer

import (
	"context"
	"fmt"
	"time"

	"tidegate/internal/block"
	"tidegate/internal/message"
)

// SetAside keeps a message that the server will never take, and reports it.
// The caller then acknowledges it.
func (c *Cursor) SetAside(m *message.Message, reason string) {
	b := c.buffer
	b.mu.Lock()
	defer b.mu.Unlock()
	// The first refusal of an alarm's latest event has been kept and reported.
	if again := b.missedAlarmEvent(m, c.name, true); again {
		return
	}
	// A server that refuses the report too must not cause an endless row of them.
	if m.Schema.Type != typeSetAside {
		b.noteOne(cause{SetAside: true, Reason: reason, Lane: m.Lane, Uplink: c.name}, m)
	}
	kept := *m
	kept.Uplinks = []string{c.name}
	b.appendAside(&kept)
	b.sendReports(false)
}

func (b *Buffer) appendAside(m *message.Message) {
	l := b.lanes[aside]
	// It has been sent with this timestamp, so it is never dated again.
	m.Stamp.Boot = 0
	b.nextIdentity(m)
	l.append(m, time.Now())
	b.secure(l)
	b.touch(false)
}

// Replay queues the messages that were set aside again, with new sequence
// numbers, for their own uplinks or else for the one named. Those whose uplink
// is gone stay aside. It returns how many it queued, which if ctx ends is not all.
func (b *Buffer) Replay(ctx context.Context, to string) (count int64, _ error) {
	if to != "" && b.Cursor(to) == nil {
		return 0, fmt.Errorf("there is no uplink `%.60s`", to)
	}
	err := b.emptyAside(ctx, func(m *message.Message) {
		again := *m
		if to != "" {
			again.Uplinks = []string{to}
		}
		if b.orphaned(&again) {
			b.appendAside(&again)
			return
		}
		b.appendLocked(b.withLastWord(&again)...)
		count++
	})
	return count, err
}

// Discard deletes the messages that were set aside, and reports them as dropped.
func (b *Buffer) Discard(ctx context.Context) (count int64, _ error) {
	err := b.emptyAside(ctx, func(m *message.Message) {
		b.lose(b.lanes[aside], m, reasonDiscarded)
		count++
	})
	return count, err
}

// emptyAside calls take, under the lock, with each message that is aside now.
// They are let go only once what take has appended is on disk.
func (b *Buffer) emptyAside(ctx context.Context, take func(*message.Message)) error {
	b.replaying.Lock()
	defer b.replaying.Unlock()
	l := b.lanes[aside]
	b.mu.Lock()
	after := l.floor
	end := l.newest
	b.mu.Unlock()
	err := b.Flush()
	r := new(reader)
	for err == nil && after < end && ctx.Err() == nil {
		var e extract
		e, err = b.readAfter(r, l, after)
		if err != nil {
			break
		}
		b.mu.Lock()
		for _, m := range e.messages {
			if m.Seq <= end {
				take(m)
			}
		}
		if e.lost.Count > 0 {
			b.dropped[reasonDamaged] += e.lost.Count
			b.note(cause{Reason: reasonDamaged}, e.lost)
		}
		b.mu.Unlock()
		if err = b.Flush(); err != nil {
			break
		}
		after = min(e.through, end)
		b.mu.Lock()
		l.floor = after
		l.trim(after)
		b.mu.Unlock()
	}
	if err != nil {
		return err
	}
	return b.Flush()
}

// readAfter returns the next part of a log, without any cursor's view of it.
func (b *Buffer) readAfter(r *reader, l *lane, seq uint64) (extract, error) {
	b.mu.Lock()
	s := l.holding(seq)
	if s == nil {
		defer b.mu.Unlock()
		if messages, _ := l.take(nil, seq, block.Bytes); len(messages) > 0 {
			return past(seq, messages), nil
		}
		return extract{through: l.newest}, nil
	}
	total := s.summary
	b.mu.Unlock()
	return r.next(s, total, seq)
}
