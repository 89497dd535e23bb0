package state

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"slices"
	"sync"
	"time"

	"tidegate/internal/order"
)

const (
	// cardSlack is how far the card's file may outgrow its records before it is rewritten.
	cardSlack = 256 << 10
	// smallCheckpoint is the size of one that goes along with a durable change, since a write of its own would cost more.
	smallCheckpoint = 8 << 10
	// cardRetry is the time between attempts on a card that has failed.
	cardRetry = 2 * time.Second
)

// card is the file that outlasts a power cut. Checkpoints are appended to it.
type card struct {
	path string
	run  uint64
	log  *slog.Logger
	// unread is set if the file is there and could not be read. It must then not be replaced.
	unread error

	writing sync.Mutex
	size    int // 0 if the file must be rewritten
	limit   int
}

// backlog is what the card has yet to get. Store.mu guards it.
type backlog struct {
	unsaved map[Key]*entry
	urgent  map[string]bool // the devices with a durable change that no write has taken up
	dueAt   time.Time       // of the next checkpoint; zero if none is needed
	wake    chan struct{}

	// Writes are numbered.
	begun, ended uint64
	wanted       uint64        // the write that has the latest durable change
	progress     chan struct{} // closed when a write ends
	err          error         // of the last write
	cardRun      uint64        // in the card's file
}

func (b *backlog) add(key Key, e *entry, within time.Duration) {
	b.unsaved[key] = e
	b.schedule(within)
}

func (b *backlog) hurry(key Key, e *entry) {
	b.unsaved[key] = e
	b.urgent[key.Device] = true
	b.wanted = b.begun + 1
	if b.err == nil {
		b.signal()
	}
}

// schedule has a checkpoint made within a time.
func (b *backlog) schedule(within time.Duration) {
	if b.dueAt.IsZero() || time.Until(b.dueAt) > within {
		b.dueAt = time.Now().Add(within)
		b.signal()
	}
}

// isSmall reports whether the changes take no more than smallCheckpoint.
func (b *backlog) isSmall() bool {
	bytes := 0
	for key, e := range b.unsaved {
		bytes += len(key.Owner) + len(key.Device) + len(key.Name) + len(e.data)
		if bytes > smallCheckpoint {
			return false
		}
	}
	return true
}

func (b *backlog) signal() {
	select {
	case b.wake <- struct{}{}:
	default:
	}
}

// extent says how much a write takes to the card.
type extent int

const (
	urgentOnly extent = iota // all changes of the devices that have a durable one, and of the rest if they are small
	allChanges
	allRecords // in a new file
	finalWrite // all changes, and the mark that none follow
)

// Run writes to the card what falls due, until ctx ends. After each write,
// it calls written with that write's number or, if it failed, with the next.
func (s *Store) Run(ctx context.Context, written func(write uint64)) {
	timer := time.NewTimer(0)
	defer timer.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-timer.C:
		case <-s.backlog.wake:
		}
		s.mu.Lock()
		dueAt := s.backlog.dueAt
		urgent := len(s.backlog.urgent) > 0 && s.backlog.err == nil
		s.mu.Unlock()
		switch {
		case !dueAt.IsZero() && time.Until(dueAt) <= 0:
			_ = s.write(allChanges)
		case urgent:
			_ = s.write(urgentOnly)
		}
		s.mu.Lock()
		dueAt = s.backlog.dueAt
		ended := s.backlog.ended
		if s.backlog.err != nil {
			ended++ // what came during the failed write must not wait for the retry
		}
		s.mu.Unlock()
		written(ended)
		if !dueAt.IsZero() {
			timer.Reset(time.Until(dueAt))
		}
	}
}

// Sync waits until Run has put the durable changes that have been applied on the card.
func (s *Store) Sync(ctx context.Context) error {
	if s == nil {
		return nil
	}
	if s.sync != nil {
		return s.sync()
	}
	s.mu.Lock()
	wanted := s.backlog.wanted
	s.mu.Unlock()
	for {
		s.mu.Lock()
		ended := s.backlog.ended
		progress := s.backlog.progress
		err := s.backlog.err
		s.mu.Unlock()
		if err != nil || ended >= wanted {
			return err
		}
		select {
		case <-progress:
		case <-ctx.Done():
			return fmt.Errorf("the disk is slow: %w", ctx.Err())
		}
	}
}

// Err is why the card could not be written at the last attempt.
func (s *Store) Err() error {
	if s == nil {
		return nil
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.backlog.err
}

// Flush puts every change on the card, and returns the number of its write.
func (s *Store) Flush() (write uint64, _ error) {
	s.mu.Lock()
	write = s.backlog.begun + 1
	s.mu.Unlock()
	return write, s.write(allChanges)
}

// Close is Flush for the last time. Run must have returned. If it fails, the
// journal keeps the changes until the machine restarts.
func (s *Store) Close() error {
	err := s.write(finalWrite)
	s.mu.Lock()
	defer s.mu.Unlock()
	if err != nil {
		s.journal.close()
		return err
	}
	s.journal.remove()
	return nil
}

func (s *Store) write(what extent) error {
	c := s.card
	c.writing.Lock()
	defer c.writing.Unlock()
	anew := what == allRecords || c.size == 0 || c.size > c.limit
	records, ceilings, exists := s.beginWrite(what, anew)
	order.Sort(records, func(a, b storedRecord) int { return compareKeys(a.key, b.key) })
	data := byDevice(records)
	if anew {
		live := slices.DeleteFunc(slices.Clone(records), func(r storedRecord) bool { return r.deleted })
		data = byDevice(live)
	}
	if what == finalWrite {
		data = append(data, emptyFrame(kindClosed)...)
	}
	var err error
	switch {
	case !exists && len(records) == 0:
	case anew:
		err = c.replace(wholeFile(c.run, 0, data))
	case len(data) > 0:
		err = c.append(data)
	}
	s.endWrite(records, ceilings, c.size > 0, err)
	return err
}

// beginWrite takes the records to write, and the ceilings of those that have one.
func (s *Store) beginWrite(what extent, anew bool) (records []storedRecord, ceilings map[Key]float64, exists bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	b := &s.backlog
	from := b.unsaved
	if anew {
		from = s.entries
	}
	partly := what == urgentOnly && !anew && !b.isSmall()
	ceilings = map[Key]float64{}
	for key, e := range from {
		if partly && !b.urgent[key.Device] {
			continue
		}
		records = append(records, store(key, e))
		// Until the write ends, the card may hold either ceiling.
		e.covered = min(e.covered, e.ceiling)
		if e.ceiling != 0 {
			ceilings[key] = e.ceiling
		}
	}
	b.begun++
	clear(b.urgent)
	if !partly {
		b.dueAt = time.Time{}
	}
	return records, ceilings, b.cardRun != 0
}

func (s *Store) endWrite(records []storedRecord, ceilings map[Key]float64, ours bool, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	b := &s.backlog
	if err != nil && b.err == nil {
		s.card.log.Error("cannot save alarms and totals; they are held in memory", "error", err)
	}
	b.err = err
	b.ended = b.begun
	close(b.progress)
	b.progress = make(chan struct{})
	b.signal()
	if err != nil {
		b.schedule(cardRetry)
		return
	}
	for _, r := range records {
		e := s.entries[r.key]
		e.saved = max(e.saved, r.serial)
		e.covered = ceilings[r.key]
		if e.saved < e.serial {
			continue
		}
		delete(b.unsaved, r.key)
		if e.data == nil {
			delete(s.entries, r.key)
		}
	}
	if len(b.unsaved) == 0 {
		b.dueAt = time.Time{}
	}
	if ours && b.cardRun != s.card.run {
		b.cardRun = s.card.run
		s.rewriteJournal()
	}
}

func (c *card) replace(data []byte) error {
	c.size = 0
	if c.unread != nil {
		return c.unread
	}
	if err := WriteFile(c.path, data); err != nil {
		return err
	}
	c.size = len(data)
	c.limit = 4*len(data) + cardSlack
	return nil
}

func (c *card) append(data []byte) error {
	size := c.size + len(data)
	// After a failed write nothing says what the end of the file holds.
	c.size = 0
	file, err := os.OpenFile(c.path, os.O_WRONLY|os.O_APPEND, 0)
	if err != nil {
		return err
	}
	_, err = file.Write(data)
	if err := errors.Join(err, file.Sync(), file.Close()); err != nil {
		return err
	}
	c.size = size
	return nil
}
