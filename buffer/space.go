package buffer

import (
	"io/fs"
	"math"

	"golang.org/x/sys/unix"

	"tidegate/internal/message"
)

const (
	// A bbolt file never shrinks, so space comes back by deleting whole segments.
	minSegmentBytes = 112 << 10
	maxSegmentBytes = 4 << 20
	// reuseBytes is the size up to which an acknowledged segment is kept for
	// the next commit, since making a new one costs more writes than the commit.
	reuseBytes = 64 << 10
	// overheadBytes is left under the cap for the ledger and directories.
	overheadBytes = 32 << 10
)

func (b *Buffer) segmentBytes() int64 {
	return min(max(int64(b.settings.MaxSize)/16, minSegmentBytes), maxSegmentBytes)
}

func (b *Buffer) diskBytes() int64 {
	bytes := b.damagedBytes + b.aheadBytes()
	for _, l := range b.lanes {
		bytes += l.diskBytes()
	}
	return bytes
}

// FreeBytes is the room on the disk that holds dir, or no limit if the filesystem does not say.
func FreeBytes(dir string) int64 {
	var disk unix.Statfs_t
	if unix.Statfs(dir, &disk) != nil || disk.Blocks == 0 {
		return math.MaxInt64
	}
	return int64(disk.Bavail * uint64(disk.Bsize))
}

func (s *segment) spent(floor uint64) bool {
	return s.last <= floor && (!s.writable || s.size > reuseBytes)
}

// removeSpent deletes the segments that all cursors have passed.
func (b *Buffer) removeSpent(floors position, all bool) error {
	for i, l := range b.lanes {
		for {
			b.mu.Lock()
			spent := len(l.segments) > 0 && (l.segments[0].spent(floors[i]) || all && l.segments[0].last <= floors[i])
			if spent {
				b.growth = growth{}
			}
			b.mu.Unlock()
			if !spent {
				break
			}
			if err := b.removeOldest(l); err != nil {
				return err
			}
		}
	}
	return nil
}

func (b *Buffer) removeOldest(l *lane) error {
	b.mu.Lock()
	s := l.segments[0]
	maxBytes := int64(b.settings.MaxSize)
	keep := b.keepFor(s)
	damagedBytes := b.damagedBytes
	s.writable = false
	b.mu.Unlock()
	if err := s.remove(keep); err != nil {
		return err
	}
	if keep != "" {
		damagedBytes = b.pruneDamaged(maxBytes)
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	l.segments[0] = nil
	l.segments = l.segments[1:]
	b.damagedBytes = damagedBytes
	return nil
}

// nextToDrop is the log that gives up its oldest segment next, or nil if all are empty.
func (b *Buffer) nextToDrop() *lane {
	if l := b.lanes[aside]; l.diskBytes() > int64(b.settings.MaxSize)/4 {
		return l
	}
	for _, id := range []message.Lane{message.Normal, aside, message.High, message.Alarm} {
		if l := b.lanes[id]; len(l.segments) > 0 {
			return l
		}
	}
	return nil
}

// makeRoom evicts segments until there is room for need more bytes. It leaves
// a buffer that is far over a lowered cap to shrink.
func (b *Buffer) makeRoom(need int64) (evicted bool, _ error) {
	b.mu.Lock()
	limit := int64(b.settings.MaxSize) - overheadBytes
	over := b.diskBytes() > limit+maxSegmentBytes
	b.mu.Unlock()
	for !over {
		b.mu.Lock()
		fits := b.diskBytes()+need <= limit
		l := b.nextToDrop()
		b.mu.Unlock()
		if fits || l == nil {
			break
		}
		if err := b.evict(l, reasonFull); err != nil {
			return evicted, err
		}
		evicted = true
	}
	return evicted, nil
}

// shrink evicts one segment if the buffer is over its cap, so that commits go on meanwhile.
func (b *Buffer) shrink() error {
	b.mu.Lock()
	over := b.diskBytes() > int64(b.settings.MaxSize)-overheadBytes
	l := b.nextToDrop()
	b.mu.Unlock()
	if !over || l == nil {
		return nil
	}
	err := b.evict(l, reasonFull)
	if err == nil {
		signal(b.wake)
	}
	return err
}

// yieldToFullDisk treats a full disk as the cap once memory is nearly full too.
// If another program takes the space that this frees, the backlog is left alone.
func (b *Buffer) yieldToFullDisk() bool {
	b.mu.Lock()
	l := b.nextToDrop()
	pressed := max(b.lanes[message.Normal].bytes, b.lanes[message.High].bytes) > failingTailBytes/2
	if !pressed || b.owed > 0 || l == nil || l.id == message.High || l.id == message.Alarm {
		b.mu.Unlock()
		return false
	}
	size := l.segments[0].size
	b.mu.Unlock()
	if b.evict(l, reasonDisk) != nil {
		return false
	}
	b.owed = size / 2
	return true
}

// evict deletes the lane's oldest segment, and reports what each uplink loses by it.
func (b *Buffer) evict(l *lane, reason string) error {
	b.mu.Lock()
	s := l.segments[0]
	total := s.summary
	after := l.floor
	s.writable = false
	b.mu.Unlock()
	// Nothing may be counted as lost on a disk that will not let it be deleted.
	s.seal(total)
	if err := unix.Access(l.dir, unix.W_OK); err != nil && !absent(err) {
		return &fs.PathError{Op: "delete from", Path: l.dir, Err: err}
	}
	r := new(reader)
	for after < total.last {
		e, err := r.next(s, total, after)
		if err != nil {
			e = extract{through: total.last, lost: total.after(after)}
		}
		b.mu.Lock()
		for _, m := range e.messages {
			b.lose(l, m, reason)
		}
		if e.lost.Count > 0 {
			b.reportDamage(l, s, e.through, e.lost)
		}
		b.mu.Unlock()
		after = e.through
	}
	b.mu.Lock()
	b.growth.full = true
	b.sendReports(true)
	b.mu.Unlock()
	return b.removeOldest(l)
}
