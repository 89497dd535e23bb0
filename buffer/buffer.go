// Package buffer is the store-and-forward log: one log for each lane, and one
// cursor for each uplink.
//
// Messages can be read as soon as they are appended, and from then on survive a
// crash of the process, in a mirror on tmpfs. What every cursor has
// acknowledged within Settings.Sync never reaches the disk; the rest is
// committed then, and high-lane messages at once. Small commits of the normal
// lane go to a write-ahead file first, to spare the card. Nothing that goes wrong
// with the disk stops appending or reading. Whatever is lost is reported by an
// event in the high lane.
//
// A message may carry changes to durable state. They take effect with it, so a
// crash leaves the state exactly as the last buffered message did.
package buffer

import (
	"log/slog"
	"sync"
	"time"

	"tidegate/internal/clock"
	"tidegate/internal/conf"
	"tidegate/internal/message"
	"tidegate/internal/state"
)

// The memory that a lane's tail may take.
const (
	tailBytes        = 4 << 20  // before it is committed early
	failingTailBytes = 16 << 20 // while the disk cannot be written
	stalledTailBytes = 64 << 20 // while the disk is only slow
)

// Settings is the `buffer` section.
type Settings struct {
	MaxSize conf.Size     `yaml:"max_size" range:"1MiB," doc:"Most disk space that the backlog may take."`
	Sync    time.Duration `yaml:"sync" range:"1ms,1h" doc:"Longest that an unacknowledged normal message stays off the disk."`
}

// Defaults are the settings of an empty section.
var Defaults = Settings{MaxSize: 1 << 30, Sync: time.Second}

// Buffer is safe for concurrent use. Its locks are taken in the order of their fields.
type Buffer struct {
	dir, mirrorDir string
	log            *slog.Logger
	now            func() clock.Stamp
	free           func(dir string) int64
	boot           uint64
	wake           chan struct{} // tells Run that work may be due sooner
	records        *state.Store  // nil in a View
	unlisted       error         // the ledger must stay as it is, since it covers files that were not seen

	replaying sync.Mutex

	writing      sync.Mutex // held while segments are written or removed
	owed         int64      // bytes to write before a full disk may cost another segment
	unsavedMarks []string   // the files of markUnsaved

	saving     sync.Mutex // orders writes of the ledger
	copied     []byte     // what its copy holds
	replacedAt time.Time  // later writes went to the progress file

	mu       sync.Mutex
	settings Settings
	lanes    [len(position{})]*lane
	cursors  map[string]*Cursor
	gone     map[string]position

	// New messages get these epochs, which last as long as the process. Alarm events
	// have their own, so that seq rises within an epoch although they overtake others.
	epoch      message.Epoch
	alarmEpoch message.Epoch
	seq        uint64 // the last one given out
	alarmLane  bool   // the high lane holds no alarm event that a newer one could overtake

	ledgerID     message.Epoch
	saved        ledger // what is on disk
	savedAt      time.Time
	ledgerLags   bool
	boots        map[uint64]boot
	sentUnsynced bool

	idle, used   bool // Run has no timer for the tail; something has happened since it last looked
	disk         health
	growth       growth
	damagedBytes int64

	pending    map[cause]message.Loss
	reportedAt time.Time
	dropped    map[string]int64
	watcher    func([]*message.Message)

	riding    []state.Riding // the changes of the batch that is being appended
	holdTimer *time.Timer
	alarms    lastWords
}

// Append gives the messages their identities, adds them, applies their changes and settles them. It
// never waits for the disk, and does not keep the slice.
func (b *Buffer) Append(batch []*message.Message) {
	if len(batch) == 0 {
		return
	}
	var receipts []func()
	for _, m := range batch {
		if m.Receipt != nil {
			receipts = append(receipts, m.Receipt)
			m.Receipt = nil
		}
	}
	b.mu.Lock()
	b.appendLocked(batch...)
	b.mu.Unlock()
	for _, receipt := range receipts {
		receipt()
	}
}

func (b *Buffer) appendLocked(batch ...*message.Message) {
	now := time.Now()
	began := b.seq
	urgent := false
	for _, m := range batch {
		if m.IsCarrier() {
			b.takeChanges(b.lanes[m.Lane], m, began)
			continue
		}
		m.Lane = b.laneFor(m)
		b.nextIdentity(m)
		l := b.lanes[m.Lane]
		if m.Uplinks == nil || b.route(l, m) {
			l.append(m, now)
			urgent = urgent || m.Lane != message.Normal || l.bytes > tailBytes
		}
		if m.Changes != nil {
			b.noteAlarmEvent(m)
			b.takeChanges(l, m, began)
		}
	}
	b.mirrorAll()
	if b.seq > began {
		b.signalCursors()
		b.touch(urgent)
	}
}

func (b *Buffer) signalCursors() {
	for _, c := range b.cursors {
		signal(c.ready)
	}
}

// laneFor gives an alarm event its own lane, which is the only one that a spent budget lets through. So the news of
// that goes there too. A backlog from before that lane existed has its alarm events in the high one, so new ones
// follow them there until it has drained.
func (b *Buffer) laneFor(m *message.Message) message.Lane {
	isBudgetEvent := m.Schema.Type == message.BudgetEvent && m.Device == ""
	if m.Lane == message.Normal || m.Schema.Type != message.AlarmEvent && !isBudgetEvent {
		return m.Lane
	}
	if b.usesAlarmLane() {
		return message.Alarm
	}
	return message.High
}

func (b *Buffer) usesAlarmLane() bool {
	if high := b.lanes[message.High]; high.floor >= high.newest {
		b.alarmLane = true
	}
	return b.alarmLane
}

// nextIdentity gives m its epoch and sequence number.
func (b *Buffer) nextIdentity(m *message.Message) {
	b.seq++
	m.Seq = b.seq
	m.Epoch = b.epoch
	if m.Lane == message.Alarm {
		m.Epoch = b.alarmEpoch
	}
}

// secure mirrors what the tail has gained, and keeps it within its memory.
func (b *Buffer) secure(l *lane) {
	if err := l.mirror.update(l, b.saved.stamp()); err != nil {
		b.log.Warn("cannot mirror the newest messages on tmpfs, so a crash would lose those not yet on disk", "error", err)
	}
	limit := stalledTailBytes
	reason := reasonSlowDisk
	if b.disk.err != nil {
		limit = failingTailBytes
		reason = reasonDisk
	}
	for l.bytes > limit {
		m := l.tail[0].message
		b.lose(l, m, reason)
		l.trim(m.Seq)
	}
}

// touch makes sure that Run has a timer, or with urgent that it looks now.
func (b *Buffer) touch(urgent bool) {
	if b.idle || urgent && b.disk.err == nil {
		signal(b.wake)
	}
	b.idle = false
	b.used = true
}

func signal(c chan struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}
