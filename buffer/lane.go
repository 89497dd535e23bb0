package buffer

import (
	"encoding/json"
	"slices"
	"sort"
	"time"

	"tidegate/internal/message"
)

// aside is the last log, which holds what a server would not take. No cursor reads it.
const aside = message.Lane(len(message.BufferLanes))

// position is a sequence number for each log.
type position [aside + 1]uint64

// storedOrder is the order of a position's numbers in the ledger.
var storedOrder = [len(position{})]message.Lane{message.Normal, message.High, aside, message.Alarm}

func (p position) MarshalJSON() ([]byte, error) {
	var stored [len(p)]uint64
	for i, id := range storedOrder {
		stored[i] = p[id]
	}
	return json.Marshal(stored)
}

func (p *position) UnmarshalJSON(data []byte) error {
	var stored [len(p)]uint64
	err := json.Unmarshal(data, &stored)
	for i, id := range storedOrder {
		p[id] = stored[i]
	}
	return err
}

// everyLane is the position seq in each log that a cursor reads.
func everyLane(seq uint64) (p position) {
	for _, id := range message.BufferLanes {
		p[id] = seq
	}
	return p
}

func (p position) max(q position) position {
	for i := range p {
		p[i] = max(p[i], q[i])
	}
	return p
}

func logName(id message.Lane) string {
	switch id {
	case aside:
		return "aside"
	case message.Alarm:
		return "alarms"
	}
	return id.String()
}

// lane is one log: segments on disk, then a tail in memory. Buffer.mu guards it.
type lane struct {
	id       message.Lane
	dir      string
	segments []*segment // oldest first
	tail     []entry    // neither in a segment nor acknowledged by all
	bytes    int        // of the tail
	floor    uint64     // all cursors have acknowledged this
	newest   uint64
	orphans  uint64 // messages for uplinks that are gone have been reported up to here
	mirror   mirror
	ahead    aheadFile // only the normal lane uses it
	holds    []hold    // oldest first
}

type entry struct {
	message *message.Message
	size    int
	at      time.Time
}

func (l *lane) append(m *message.Message, at time.Time) {
	e := entry{m, m.Size(), at}
	l.tail = append(l.tail, e)
	l.bytes += e.size
	l.newest = m.Seq
}

// after is the index of the first entry of the tail past seq.
func (l *lane) after(seq uint64) int {
	return sort.Search(len(l.tail), func(i int) bool { return l.tail[i].message.Seq > seq })
}

// trim drops the tail up to seq.
func (l *lane) trim(seq uint64) {
	n := l.after(seq)
	for _, e := range l.tail[:n] {
		l.bytes -= e.size
	}
	if len(l.tail)-n <= 4*n {
		l.tail = slices.Delete(l.tail, 0, n) // moving a short rest spares append a new array
		return
	}
	clear(l.tail[:n])
	l.tail = l.tail[n:]
}

// take returns the released messages of the tail past seq, until they hold about limit bytes.
func (l *lane) take(into []*message.Message, seq uint64, limit int) (_ []*message.Message, bytes int) {
	released := l.released()
	for _, e := range l.tail[l.after(seq):] {
		if e.message.Seq > released || bytes > 0 && bytes+e.size > limit {
			break
		}
		into = append(into, e.message)
		bytes += e.size
	}
	return into, bytes
}

// stored is the last sequence number on disk.
func (l *lane) stored() uint64 {
	if len(l.segments) == 0 {
		return l.ahead.last
	}
	return max(l.segments[len(l.segments)-1].last, l.ahead.last)
}

// waitingSince is when the oldest message came that is ready for the disk and not on it.
func (l *lane) waitingSince() (at time.Time, ok bool) {
	rest := l.tail[l.unfolded():]
	if len(rest) == 0 || rest[0].message.Seq > l.released() {
		return time.Time{}, false
	}
	return rest[0].at, true
}

// active is the segment to append to, or nil if a new one is needed.
func (l *lane) active() *segment {
	if n := len(l.segments); n > 0 && l.segments[n-1].writable {
		return l.segments[n-1]
	}
	return nil
}

// holding is the first segment with messages past seq, or nil.
func (l *lane) holding(seq uint64) *segment {
	if i := sort.Search(len(l.segments), func(i int) bool { return l.segments[i].last > seq }); i < len(l.segments) {
		return l.segments[i]
	}
	return nil
}

func (l *lane) diskBytes() (bytes int64) {
	for _, s := range l.segments {
		bytes += s.size
	}
	return bytes
}

// backlog describes what is held past seq. It is an estimate if seq is inside a segment.
func (l *lane) backlog(seq uint64) (held message.Loss) {
	for _, s := range l.segments {
		held = merge(held, s.after(seq))
		seq = max(seq, s.last) // a crash in a fold leaves segments that overlap
	}
	if tail := l.tail[l.after(seq):]; len(tail) > 0 {
		first := tail[0].message.Stamp.Unix
		last := tail[len(tail)-1].message.Stamp.Unix
		held = merge(held, message.Loss{Count: int64(len(tail)), From: min(first, last), To: max(first, last)})
	}
	return held
}

func merge(a, b message.Loss) message.Loss {
	switch {
	case a.Count == 0:
		return b
	case b.Count == 0:
		return a
	}
	return message.Loss{Count: a.Count + b.Count, From: min(a.From, b.From), To: max(a.To, b.To)}
}
