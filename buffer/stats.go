package buffer

import (
	"cmp"
	"maps"
	"time"

	"tidegate/internal/message"
)

// Stats describes the backlog. Counts and the age are estimates while an uplink is part of the way through a segment.
type Stats struct {
	Bytes     int64         `json:"bytes"` // on disk
	MaxBytes  int64         `json:"max_bytes"`
	Messages  int64         `json:"messages"`      // that some uplink has yet to acknowledge
	OldestAge time.Duration `json:"oldest_age_ns"` // of those; 0 if there are none
	// UntilFull is the time until the cap or the disk is reached, at the recent rate; 0 if it is not growing or cannot
	UntilFull time.Duration `json:"until_full_ns"`
	Full      bool          `json:"full"`            // the cap is dropping messages
	Error     string        `json:"error,omitempty"` // why the disk cannot be written
	// Unmirrored says that tmpfs cannot be written, so a crash would lose what is not on disk
	Unmirrored bool             `json:"unmirrored,omitempty"`
	Dropped    map[string]int64 `json:"dropped"`   // messages lost since the start, by reason
	SetAside   int64            `json:"set_aside"` // messages that a server would not take
	Backlog    map[string]int64 `json:"backlog"`   // messages that each uplink has yet to acknowledge
}

// growth measures the backlog's rise since space last came back.
type growth struct {
	writes   int
	since    time.Time
	from, to int64
	free     int64 // on the disk, after the last write
	full     bool
	wroteAt  time.Time
	unfolded time.Duration // after wroteAt, in which messages went to the write-ahead file and so took no space yet
}

// wrote leaves out the first writes, which pay for a new file's fixed pages.
func (g *growth) wrote(bytes, free int64) {
	g.writes++
	if g.writes <= 2 {
		g.since = time.Now()
		g.from = bytes
	}
	g.to = bytes
	g.free = free
	g.wroteAt = time.Now()
	g.unfolded = 0
}

// leaveOut keeps bytes that say nothing about the rate from counting as growth.
func (g *growth) leaveOut(bytes int64) { g.from += bytes }

func (g *growth) wroteAhead() { g.unfolded = time.Since(g.wroteAt) }

func (g *growth) until(room int64) time.Duration {
	const century = 100 * 365 * 24 * time.Hour
	if g.full || g.to <= g.from {
		return 0
	}
	free := max(min(room, g.free), 0)
	until := float64(time.Since(g.since)-g.unfolded) * float64(free) / float64(g.to-g.from)
	return time.Duration(min(until, float64(century)))
}

// Stats describes the backlog.
func (b *Buffer) Stats() Stats {
	b.mu.Lock()
	defer b.mu.Unlock()
	stats := Stats{
		Bytes:    b.diskBytes(),
		MaxBytes: int64(b.settings.MaxSize),
		Full:     b.growth.full,
		Dropped:  maps.Clone(b.dropped),
		SetAside: b.lanes[aside].backlog(b.lanes[aside].floor).Count,
		Backlog:  map[string]int64{},
	}
	maps.DeleteFunc(stats.Dropped, func(_ string, count int64) bool { return count == 0 })
	if err := cmp.Or(b.disk.err, b.records.Err()); err != nil {
		stats.Error = err.Error()
	}
	for _, name := range message.BufferLanes {
		l := b.lanes[name]
		if !l.mirror.failed.IsZero() && l.newest > max(l.mirror.through, l.ahead.last) {
			stats.Unmirrored = true
		}
		for uplink, c := range b.cursors {
			stats.Backlog[uplink] += l.backlog(c.acked[name]).Count
		}
		if held := l.backlog(l.floor); held.Count > 0 {
			stats.Messages += held.Count
			stats.OldestAge = max(stats.OldestAge, b.age(held.From), time.Millisecond)
		}
		if l.stored() > l.floor && b.disk.err == nil {
			stats.UntilFull = b.growth.until(stats.MaxBytes - stats.Bytes)
		}
	}
	return stats
}

// age is the time since a timestamp. One from a clock that had not been set is
// at least as old as the boot.
func (b *Buffer) age(ts int64) time.Duration {
	now := b.now()
	if age := now.Unix - ts; age >= 0 && time.UnixMilli(ts).Year() >= now.Time().Year()-10 {
		return time.Duration(age) * time.Millisecond
	}
	return time.Duration(now.Mono) * time.Millisecond
}
