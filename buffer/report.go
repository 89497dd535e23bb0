package buffer

import (
	"cmp"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"time"

	"tidegate/internal/message"
	"tidegate/internal/order"
)

// The reasons of `dropped` events.
const (
	reasonFull      = "buffer_full"
	reasonDisk      = "disk_failed"
	reasonSlowDisk  = "disk_slow"
	reasonDamaged   = "damaged"
	reasonRemoved   = "uplink_removed"
	reasonTooLarge  = "too_large"
	reasonDiscarded = "discarded"
)

// The types of the buffer's other events.
const (
	typeSetAside = "set_aside"
	typeStorage  = "storage"
)

const (
	// reportPeriod is the least time between reports of losses that trickle.
	reportPeriod = 10 * time.Second
	// quietPeriod is the least time between reports of a disk that keeps failing and recovering.
	quietPeriod = 10 * time.Minute
)

// cause is what the messages in one report have in common.
type cause struct {
	SetAside bool
	Reason   string
	Lane     message.Lane
	Uplink   string // that goes without them
	Only     string // if set, the one uplink that has yet to hear of it
}

type report struct {
	Cause cause
	Loss  message.Loss
}

func (r report) event() *message.Message {
	var more []message.Field
	if r.Cause.Uplink != "" {
		more = append(more, message.TextField("uplink", r.Cause.Uplink))
	}
	m := r.Loss.Event(r.Cause.Reason, r.Cause.Lane, more...)
	if r.Cause.SetAside {
		m.Schema = message.NewSchema(typeSetAside, m.Schema.Names...)
	}
	if r.Cause.Only != "" {
		m.Uplinks = []string{r.Cause.Only}
	}
	return m
}

// Watch shows the buffer's own events to see, which must not block or call the buffer.
func (b *Buffer) Watch(see func([]*message.Message)) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.watcher = see
}

func (b *Buffer) announce(event *message.Message) {
	b.appendLocked(event)
	if b.watcher != nil {
		b.watcher([]*message.Message{event})
	}
}

func (b *Buffer) note(c cause, loss message.Loss) {
	if loss.Count > 0 {
		b.pending[c] = merge(b.pending[c], loss)
		b.touch(false)
	}
}

func (b *Buffer) noteOne(c cause, m *message.Message) {
	ts := b.dated(m).Stamp.Unix
	b.note(c, message.Loss{Count: 1, From: ts, To: ts})
}

// lose counts m against each uplink that has yet to get it.
func (b *Buffer) lose(l *lane, m *message.Message, reason string) {
	lost := false
	charge := func(uplink string) {
		if l.id != aside {
			b.missedAlarmEvent(m, uplink, reason == reasonTooLarge)
		}
		if m.Schema.Type != message.Dropped || l.id == aside {
			b.noteOne(cause{Reason: reason, Lane: m.Lane, Uplink: uplink}, m)
			lost = true
			return
		}
		// A report of loss is made again, so that the counts add up however long the outage.
		c := cause{Reason: m.Get("reason").Text(), Uplink: m.Get("uplink").Text(), Only: uplink}
		if m.Get("lane").Text() == message.High.String() {
			c.Lane = message.High
		}
		b.note(c, message.Loss{Count: m.Get("count").Int(), From: m.Get("from").Int(), To: m.Get("to").Int()})
	}
	switch {
	case m.Seq <= l.floor:
	case l.id == aside:
		charge(m.Uplinks[0])
	case len(b.cursors) == 0:
		charge("")
	case b.orphaned(m):
		if m.Seq > l.orphans {
			b.loseOrphan(m)
		}
	default:
		for name, c := range b.cursors {
			if m.Seq > c.acked[l.id] && m.GoesTo(name) {
				charge(name)
			}
		}
	}
	if lost {
		b.dropped[reason]++
	}
}

func (b *Buffer) pendingReports() (reports []report) {
	for c, loss := range b.pending {
		reports = append(reports, report{c, loss})
	}
	order.Sort(reports, func(a, b report) int {
		return cmp.Or(
			cmp.Compare(a.Loss.From, b.Loss.From),
			cmp.Compare(a.Cause.Uplink, b.Cause.Uplink),
			cmp.Compare(a.Cause.Reason, b.Cause.Reason),
		)
	})
	return reports
}

// sendReports turns what has been noted into events, if they are due.
func (b *Buffer) sendReports(now bool) {
	if len(b.pending) == 0 || !now && time.Since(b.reportedAt) < reportPeriod {
		return
	}
	reports := b.pendingReports()
	clear(b.pending)
	b.reportedAt = time.Now()
	for _, r := range reports {
		b.logReport(r)
		b.announce(r.event())
	}
}

// logReport leaves out what repeats, since a log wears the card too.
func (b *Buffer) logReport(r report) {
	maps.DeleteFunc(b.disk.logged, func(_ cause, at time.Time) bool { return time.Since(at) > quietPeriod })
	if _, recent := b.disk.logged[r.Cause]; recent || r.Cause.Only != "" {
		return
	}
	if b.disk.logged == nil {
		b.disk.logged = map[cause]time.Time{}
	}
	b.disk.logged[r.Cause] = time.Now()
	text := "messages were dropped from the buffer"
	if r.Cause.SetAside {
		text = "messages were set aside; `tidegate buffer replay` sends them again"
	}
	b.log.Warn(text, "reason", r.Cause.Reason, "uplink", r.Cause.Uplink, "lane", r.Cause.Lane, "count", r.Loss.Count)
}

// reportDamage reports a gap that ends before through, once for all uplinks. Its count is 0 if it is not known.
func (b *Buffer) reportDamage(l *lane, s *segment, through uint64, lost message.Loss) {
	if through <= s.reported {
		return
	}
	if s.reported == 0 {
		b.log.Error("a segment of the buffer is damaged; what is intact is delivered, and the file is then kept",
			"lane", logName(l.id), "first_seq", s.first, "kept_in", b.damagedDir())
	}
	s.reported = through
	b.missedAlarmEvents(l, s)
	b.dropped[reasonDamaged] += lost.Count
	lane := l.id
	if lane == aside {
		lane = message.Normal
	}
	b.announce(lost.Event(reasonDamaged, lane))
}

func (b *Buffer) damagedDir() string { return filepath.Join(b.dir, "damaged") }

// keepFor is where the segment goes when it is removed, if anywhere.
func (b *Buffer) keepFor(s *segment) string {
	if s.reported == 0 {
		return ""
	}
	return b.damagedDir()
}

// pruneDamaged keeps the newest damaged files that fit in an eighth of the cap, and returns their size.
func (b *Buffer) pruneDamaged(maxBytes int64) (kept int64) {
	files, _ := os.ReadDir(b.damagedDir())
	for _, f := range slices.Backward(files) {
		info, err := f.Info()
		if err == nil && (kept+info.Size() <= maxBytes/8 || os.Remove(filepath.Join(b.damagedDir(), f.Name())) != nil) {
			kept += info.Size()
		}
	}
	return kept
}

// health is the state of the disk.
type health struct {
	err       error
	triedAt   time.Time
	announced time.Time // when a failure was last reported
	open      bool      // that report has not been followed by one of recovery
	logged    map[cause]time.Time
}

// noteDisk records the outcome of writing, and reports changes.
func (b *Buffer) noteDisk(err error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	d := &b.disk
	d.err = err
	d.triedAt = time.Now()
	switch {
	case err != nil && !d.open && time.Since(d.announced) > quietPeriod:
		d.open = true
		d.announced = time.Now()
		b.log.Error("cannot write the buffer; messages are held in memory and still sent", "error", err)
		b.announce(storageEvent("failing", err))
	case err == nil && d.open:
		d.open = false
		b.log.Info("the buffer can be written again")
		b.announce(storageEvent("recovered", nil))
	}
}

func storageEvent(state string, err error) *message.Message {
	fields := []message.Field{message.TextField("state", state)}
	if err != nil {
		fields = append(fields, message.TextField("error", err.Error()))
	}
	return message.NewEvent(typeStorage, "", message.High, fields...)
}
