package buffer

import (
	"slices"

	"tidegate/internal/block"
	"tidegate/internal/message"
)

// gatherBytes is the memory that Gather reads ahead.
const gatherBytes = 4 * block.Bytes

// Cursor is one uplink's place in each lane. It sees only the messages that
// are routed to that uplink. Ack and SetAside may be called from any goroutine;
// the other methods belong to one.
type Cursor struct {
	buffer *Buffer
	name   string
	ready  chan struct{}
	views  [len(message.BufferLanes)]view

	// Buffer.mu guards these.
	acked position
	given position // the last message for this uplink that has been read
	read  position // the last message of any kind
}

// view is the messages that have been read and not yet passed.
type view struct {
	messages []*message.Message
	bytes    int
	reader   reader
}

func (b *Buffer) newCursor(name string, acked position) *Cursor {
	return &Cursor{buffer: b, name: name, ready: make(chan struct{}, 1), acked: acked}
}

// Ready receives when there may be more to read.
func (c *Cursor) Ready() <-chan struct{} { return c.ready }

// Pending returns the lane's newest sequence number, and whether Peek may have anything.
func (c *Cursor) Pending(name message.Lane) (newest uint64, ok bool) {
	c.buffer.mu.Lock()
	defer c.buffer.mu.Unlock()
	newest = c.buffer.lanes[name].released()
	return newest, len(c.views[name].messages) > 0 || newest > max(c.read[name], c.acked[name])
}

// Peek returns some of the next messages of the lane, which are read-only. If
// there are none, Ready will tell when to ask again.
func (c *Cursor) Peek(name message.Lane) ([]*message.Message, error) {
	return c.peek(name, block.Bytes)
}

// Gather is Peek for a sender that wants as many messages at once as memory allows.
func (c *Cursor) Gather(name message.Lane) ([]*message.Message, error) {
	return c.peek(name, gatherBytes)
}

func (c *Cursor) peek(name message.Lane, want int) ([]*message.Message, error) {
	v := &c.views[name]
	if v.bytes > want/2 {
		return v.messages, nil
	}
	seen := 0
	for v.bytes < want {
		if seen > 4*want { // a long run for other uplinks must not hold up the other lane
			signal(c.ready)
			break
		}
		bytes, more, err := c.readMore(name)
		if err != nil {
			return nil, err
		}
		seen += bytes
		if !more {
			break
		}
	}
	return v.messages, nil
}

// readMore adds a block, or a block's worth of the tail, to the view.
func (c *Cursor) readMore(name message.Lane) (bytes int, more bool, err error) {
	b := c.buffer
	l := c.buffer.lanes[name]
	v := &c.views[name]
	b.mu.Lock()
	from := max(c.read[name], c.acked[name])
	known := len(v.messages)
	through := max(from, l.released())
	if s := l.holding(from); s == nil {
		v.messages, bytes = l.take(v.messages, from, block.Bytes)
		if bytes > 0 {
			last := v.messages[len(v.messages)-1].Seq
			through = last
			more = last < l.released()
		}
	} else {
		total := s.summary
		b.mu.Unlock()
		e, err := v.reader.next(s, total, from)
		if err != nil {
			return 0, false, err
		}
		for _, m := range e.messages {
			bytes += m.Size()
		}
		// A new array lets go of the messages that have been passed, and of their blocks.
		v.messages = slices.Concat(v.messages, e.messages)
		through = e.through
		more = true
		b.mu.Lock()
		if e.lost.Count > 0 {
			b.reportDamage(l, s, e.through, e.lost)
		}
	}
	v.bytes += bytes
	save := c.sift(l, v, known)
	c.read[name] = through
	if c.given[name] <= c.acked[name] && c.acked[name] < through {
		c.ackLocked(l, through)
	}
	when := routine
	if b.disk.err != nil {
		when = failing
	}
	b.mu.Unlock()
	if save {
		_ = b.saveLedger(when) // a disk that fails must not stop delivery
	}
	return bytes, more, nil
}

// sift keeps those of the view's messages from index known on that are for
// this uplink, and fixes their dates.
func (c *Cursor) sift(l *lane, v *view, known int) (save bool) {
	b := c.buffer
	kept := v.messages[:known]
	for _, m := range v.messages[known:] {
		if !m.GoesTo(c.name) {
			if m.Seq > l.orphans && b.orphaned(m) {
				l.orphans = m.Seq
				b.loseOrphan(m)
			}
			v.bytes -= m.Size()
			continue
		}
		if m.Stamp.Unsynced {
			var changed bool
			m, changed = b.fixDate(m)
			save = save || changed
		}
		kept = append(kept, m)
		c.given[l.id] = m.Seq
	}
	clear(v.messages[len(kept):])
	v.messages = kept
	return save
}

// Advance moves past the first n messages that Peek returned.
func (c *Cursor) Advance(name message.Lane, n int) {
	v := &c.views[name]
	if n == len(v.messages) {
		v.messages = nil
		v.bytes = 0
		return
	}
	for _, m := range v.messages[:n] {
		v.bytes -= m.Size()
	}
	v.messages = v.messages[n:]
}

// Rewind returns to the first message of the lane that has not been acknowledged.
func (c *Cursor) Rewind(name message.Lane) {
	c.buffer.mu.Lock()
	defer c.buffer.mu.Unlock()
	c.read[name] = 0
	c.given[name] = 0
	c.views[name].messages = nil
	c.views[name].bytes = 0
}

// Ack records that the lane has been delivered up to seq.
func (c *Cursor) Ack(name message.Lane, seq uint64) {
	c.buffer.mu.Lock()
	defer c.buffer.mu.Unlock()
	c.ackLocked(c.buffer.lanes[name], seq)
}

func (c *Cursor) ackLocked(l *lane, seq uint64) {
	if seq >= c.given[l.id] {
		seq = max(seq, c.read[l.id])
	}
	c.acked[l.id] = max(c.acked[l.id], seq)
	c.buffer.releaseAcknowledged(l)
}
