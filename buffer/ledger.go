package buffer

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"
	"maps"
	"os"
	"path/filepath"
	"time"

	"tidegate/internal/block"
	"tidegate/internal/message"
	"tidegate/internal/state"
)

// format is the version of everything on disk, which docs/buffer.md describes.
const format = 1

const (
	// reservation is how many sequence numbers one write of the ledger sets aside.
	reservation = 1 << 28
	// ledgerPeriod is the least time between writes that only move cursors. It
	// bounds what is sent twice after a power cut.
	ledgerPeriod = 30 * time.Second
	ledgerName   = "ledger.json"
	// Replacing the ledger costs some 70 KiB of writes. So when cursors have moved only in the normal lane,
	// a copy is overwritten in place. If that is torn or ignored, up to replacePeriod is sent twice.
	progressName  = "progress.json"
	replacePeriod = 10 * time.Minute
)

var errNewerFormat = errors.New("the buffer was written by a later version of tidegate; upgrade, or move the buffer away")

// ledger is what the buffer keeps beside its logs. A fresher copy lies with the mirror.
type ledger struct {
	Epoch     message.Epoch       `json:"epoch"`             // ties the mirror to this ledger; no new message gets it
	Edition   message.Epoch       `json:"edition,omitempty"` // drawn at each replacement; ties the progress file to it
	Former    message.Epoch       `json:"former"`            // the epoch on disk before this one
	Reserved  uint64              `json:"reserved"`          // the next start counts on from here
	AlarmLane bool                `json:"alarm_lane"`        // alarm events go to a log of their own
	MaxBytes  int64               `json:"max_bytes"`
	Floor     position            `json:"floor"` // all cursors have passed this
	Cursors   map[string]position `json:"cursors"`
	Gone      map[string]position `json:"gone,omitempty"` // how far removed uplinks are accounted for
	Boots     map[uint64]boot     `json:"boots,omitempty"`
	Pending   []report            `json:"pending,omitempty"` // only in the copy
}

// stamp marks what is written to tmpfs as belonging to this ledger.
func (l ledger) stamp() message.Epoch { return cmp.Or(l.Epoch, l.Former) }

type ledgerFile struct {
	Format   int             `json:"format"`
	Checksum uint32          `json:"crc32c"`
	Ledger   json.RawMessage `json:"ledger"`
}

func (l ledger) encode() []byte {
	body, _ := json.Marshal(l)
	return fmt.Appendf(nil, `{"format":%d,"crc32c":%d,"ledger":%s}`+"\n", format, crc32.Checksum(body, block.CRCTable()), body)
}

// readLedger reads the ledger in dir, with the progress that has been made since it was written.
func readLedger(dir string) (ledger, error) {
	l, err := readLedgerFile(filepath.Join(dir, ledgerName))
	if err != nil || l.Edition == 0 {
		return l, err
	}
	if later, err := readLedgerFile(filepath.Join(dir, progressName)); err == nil && later.Edition == l.Edition {
		return later, nil
	}
	return l, nil
}

func readLedgerFile(path string) (l ledger, _ error) {
	data, err := os.ReadFile(path)
	if err != nil {
		return l, err
	}
	data, _, _ = bytes.Cut(data, []byte("\n")) // the end of a longer one may follow
	var file ledgerFile
	if json.Unmarshal(data, &file) != nil || crc32.Checksum(file.Ledger, block.CRCTable()) != file.Checksum || len(file.Ledger) == 0 {
		return l, errors.New("its checksum is wrong")
	}
	if file.Format > format {
		return l, errNewerFormat
	}
	return l, json.Unmarshal(file.Ledger, &l)
}

// snapshot is the ledger as it should be now. Positions stop at what is on
// disk, so that a healthy link does not change it.
func (b *Buffer) snapshot(closing bool) ledger {
	old := b.saved
	next := ledger{
		Epoch:     b.ledgerID,
		Edition:   old.Edition,
		Former:    old.Former,
		Reserved:  old.Reserved,
		AlarmLane: b.usesAlarmLane(),
		MaxBytes:  int64(b.settings.MaxSize),
		Cursors:   map[string]position{},
	}
	if next.Epoch != old.Epoch {
		next.Former = old.stamp()
	}
	if next.Reserved < b.seq+reservation/2 {
		next.Reserved = b.seq + reservation
	}
	clamp := func(p, before position) position {
		for i, l := range b.lanes {
			p[i] = min(p[i], l.stored())
		}
		return p.max(before)
	}
	next.Floor = clamp(b.floors(), old.Floor)
	for name, c := range b.cursors {
		next.Cursors[name] = clamp(c.acked, old.Cursors[name])
	}
	maps.DeleteFunc(b.gone, func(_ string, p position) bool { return !b.holdsUpTo(p) })
	next.Gone = maps.Clone(b.gone)
	next.Boots = b.bootsToSave(next.Reserved, closing)
	return next
}

func (b *Buffer) floors() (p position) {
	for i, l := range b.lanes {
		p[i] = l.floor
	}
	return p
}

// holdsUpTo reports whether any message at or before p may still be held.
func (b *Buffer) holdsUpTo(p position) bool {
	for i, l := range b.lanes {
		if len(l.segments) > 0 && l.segments[0].first <= p[i] || len(l.tail) > 0 && l.tail[0].message.Seq <= p[i] {
			return true
		}
	}
	return false
}

// sameTerms reports whether only the positions of two ledgers can differ.
func (l ledger) sameTerms(o ledger) bool {
	sameKeys := maps.EqualFunc(l.Cursors, o.Cursors, func(position, position) bool { return true })
	return sameKeys && l.Epoch == o.Epoch && l.AlarmLane == o.AlarmLane && l.Reserved == o.Reserved &&
		l.MaxBytes == o.MaxBytes && maps.Equal(l.Gone, o.Gone) && maps.Equal(l.Boots, o.Boots)
}

// sameOutsideNormal reports whether the positions of two ledgers differ only in the normal lane.
func (l ledger) sameOutsideNormal(o ledger) bool {
	same := func(p, q position) bool {
		p[message.Normal] = q[message.Normal]
		return p == q
	}
	return same(l.Floor, o.Floor) && maps.EqualFunc(l.Cursors, o.Cursors, same)
}

// saveLedger writes what has changed: to tmpfs at once, and to the disk when it is due.
func (b *Buffer) saveLedger(when occasion) error {
	b.saving.Lock()
	defer b.saving.Unlock()
	b.mu.Lock()
	old := b.saved
	next := b.snapshot(when == closing)
	pending := b.pendingReports()
	moved := next.Floor != old.Floor || !maps.Equal(next.Cursors, old.Cursors)
	mustReplace := !next.sameTerms(old) || when == retrying || when == closing && b.savedAt.After(b.replacedAt)
	due := mustReplace || moved && (when >= flushing || time.Since(b.savedAt) >= ledgerPeriod)
	b.ledgerLags = moved && !due
	b.mu.Unlock()

	defer func() { b.copyLedger(next, b.saved.stamp(), pending) }()
	if !due || when == failing {
		return nil
	}
	if b.unlisted != nil {
		return b.unlisted
	}
	inPlace := !mustReplace && when == routine && next.sameOutsideNormal(old) && time.Since(b.replacedAt) < replacePeriod
	if inPlace {
		inPlace = overwrite(filepath.Join(b.dir, progressName), os.O_CREATE, next.encode(), 0) == nil
	}
	if !inPlace {
		next.Edition = message.NewEpoch()
		if err := state.WriteFile(filepath.Join(b.dir, ledgerName), next.encode()); err != nil {
			return err
		}
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	b.saved = next
	b.savedAt = time.Now()
	if !inPlace {
		b.replacedAt = b.savedAt
	}
	return nil
}

func (b *Buffer) copyLedger(l ledger, onDisk message.Epoch, pending []report) {
	l.Former = onDisk
	l.Pending = pending
	data := l.encode()
	path := filepath.Join(b.mirrorDir, ledgerName)
	if bytes.Equal(data, b.copied) || makePrivate(b.mirrorDir) != nil {
		return
	}
	if os.WriteFile(path+".new", data, 0o600) != nil {
		return
	}
	if os.Rename(path+".new", path) == nil {
		b.copied = data
	}
}
