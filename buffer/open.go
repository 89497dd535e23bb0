package buffer

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"syscall"

	"tidegate/internal/clock"
	"tidegate/internal/conf"
	"tidegate/internal/message"
)

// findings is what loading came across that the daemon must act on.
type findings struct {
	ledger  error      // why there was none, though there should be
	records error      // why some durable state is lost
	torn    []torn     // unsealed segments
	useless []*segment // those of them that hold no block
	foreign []string   // files of the mirror
}

type torn struct {
	lane    *lane
	segment *segment
	contents
}

// Open opens or creates the buffer under stateDir, with a cursor for each
// uplink. The caller must be the only user of that directory. Damage and a
// disk that cannot be written are reported upstream, and are no error here.
func Open(stateDir string, settings Settings, uplinks []string, log *slog.Logger) (*Buffer, error) {
	return open(stateDir, settings, uplinks, log, clock.Now)
}

func open(stateDir string, settings Settings, uplinks []string, log *slog.Logger, now func() clock.Stamp) (*Buffer, error) {
	b, found, err := load(stateDir, log, now)
	if err != nil {
		return nil, err
	}
	lost, err := b.openRecords(stateDir)
	if err != nil {
		return nil, err
	}
	b.restoreLastWords()
	if known := b.boots[b.boot]; known.Origin != 0 {
		clock.Resume(b.boot, known.Origin)
	}
	if b.now().Unsynced {
		log.Warn("the clock is not known to be set; readings are dated again once it is, and marked until then",
			"reads", b.now().Time().UTC())
	}
	for _, path := range found.foreign {
		_ = os.Remove(path)
	}
	b.settings = settings
	b.learnClock()
	// Numbers are reserved before any event needs one.
	err = b.saveLedger(flushing)
	b.Configure(settings, uplinks)
	found.records = lost
	b.repair(found)
	b.noteDisk(err)
	return b, nil
}

// load reads the buffer and writes nothing.
func load(stateDir string, log *slog.Logger, now func() clock.Stamp) (_ *Buffer, found findings, _ error) {
	b := &Buffer{
		dir:       filepath.Join(stateDir, "buffer"),
		mirrorDir: mirrorDir(stateDir),
		log:       log,
		now:       now,
		free:      FreeBytes,
		boot:      now().Boot,
		wake:      make(chan struct{}, 1),
		cursors:   map[string]*Cursor{},
		gone:      map[string]position{},
		boots:     map[uint64]boot{},
		pending:   map[cause]message.Loss{},
		dropped:   map[string]int64{},
	}
	b.saved, found.ledger = readLedger(b.dir)
	if errors.Is(found.ledger, errNewerFormat) {
		return nil, found, found.ledger
	}
	for i := range b.lanes {
		id := message.Lane(i)
		b.lanes[i] = &lane{id: id, dir: filepath.Join(b.dir, logName(id)), mirror: mirror{dir: b.mirrorDir, name: logName(id)}}
		if err := b.lanes[i].list(&found); err != nil {
			b.unlisted = fmt.Errorf("part of the backlog cannot be read until a restart: %w", err)
		}
	}
	if absent(found.ledger) && b.diskBytes() == 0 {
		found.ledger = nil
	}
	ours := func(e message.Epoch) bool {
		if found.ledger != nil {
			b.saved.Former = e
		}
		return e == b.saved.Epoch || e == b.saved.Former
	}
	b.settings.MaxSize = conf.Size(b.saved.MaxBytes)
	b.adopt(b.saved)
	if copied, err := readLedger(b.mirrorDir); err == nil && checkPrivate(b.mirrorDir) == nil && ours(copied.Former) {
		b.adopt(copied)
	}
	b.seq = b.saved.Reserved
	for _, l := range b.lanes {
		found.foreign = append(found.foreign, l.mirror.restore(l, ours)...)
		l.newest = max(l.newest, l.floor)
		b.seq = max(b.seq, l.newest)
	}
	for _, c := range b.cursors {
		c.acked = c.acked.max(b.floors())
		b.seq = max(b.seq, slices.Max(c.acked[:]))
	}
	b.ledgerID = cmp.Or(b.saved.Epoch, message.NewEpoch())
	b.epoch = message.NewEpoch()
	b.alarmEpoch = message.NewEpoch()
	return b, found, nil
}

func absent(err error) bool { return errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR) }

// adopt takes over a ledger that is later than any before it.
func (b *Buffer) adopt(l ledger) {
	for i, lane := range b.lanes {
		lane.floor = max(lane.floor, l.Floor[i])
	}
	b.alarmLane = l.AlarmLane
	clear(b.cursors)
	for name, p := range l.Cursors {
		b.cursors[name] = b.newCursor(name, p)
	}
	maps.Copy(b.gone, l.Gone)
	maps.Copy(b.boots, l.Boots)
	for _, r := range l.Pending {
		b.pending[r.Cause] = r.Loss
	}
}

// list finds the lane's segments. It opens only those that were never sealed.
func (l *lane) list(found *findings) error {
	files, err := os.ReadDir(l.dir)
	if absent(err) {
		return nil
	}
	for _, f := range files {
		s, ok := parseSegment(filepath.Join(l.dir, f.Name()))
		if !ok || f.IsDir() {
			continue
		}
		s.size = s.fileSize()
		if s.last == 0 {
			c, unreadable := s.recoverSummary()
			if unreadable != nil {
				err = unreadable
				continue
			}
			found.torn = append(found.torn, torn{l, s, c})
		}
		if s.last > l.newest {
			l.segments = append(l.segments, s)
			l.newest = s.last
		} else {
			found.useless = append(found.useless, s)
		}
	}
	return err
}

// repair seals what a crash left open, and reports what is missing from it.
func (b *Buffer) repair(found findings) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if found.ledger != nil {
		b.log.Error("the buffer's ledger is lost, so some messages may be sent twice", "reason", found.ledger)
		b.announce(storageEvent("ledger_lost", found.ledger))
	}
	if found.records != nil {
		b.log.Error("some saved alarms, totals or attributes are lost, and start afresh", "reason", found.records)
		b.announce(storageEvent("state_lost", found.records))
	}
	b.reportUnsaved()
	synced := true
	for _, t := range found.torn {
		s := t.segment
		l := t.lane
		// A write that a crash cut short has lost nothing if the mirror or a later segment has its messages.
		if cut := t.newest.last > l.newest; cut || t.truncated {
			lost := message.Loss{From: s.To, To: b.now().Unix}
			if cut {
				lost.Count = int64(t.newest.count) - s.Count
			}
			b.reportDamage(l, s, max(s.last, 1), lost)
		}
		if !slices.Contains(found.useless, s) {
			synced = s.sync() == nil && synced
			s.seal(s.summary)
		}
	}
	// A write-ahead file goes only once its fold is on the disk.
	for _, s := range found.useless {
		if synced || s.Count == 0 {
			_ = s.remove(b.keepFor(s))
		}
	}
	_ = os.Remove(filepath.Join(b.lanes[message.Normal].dir, aheadDraftName))
	b.damagedBytes = b.pruneDamaged(int64(b.settings.MaxSize))
}
