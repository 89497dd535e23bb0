package state

import (
	"log/slog"
	"os"
	"time"

	"tidegate/internal/message"
)

const (
	// journalSlack is how far the journal may outgrow what it needs to hold.
	journalSlack = 256 << 10
	journalRetry = time.Second
)

// journal holds, on tmpfs, the changes that the card lacks. If it cannot be
// written it is removed, so that the next start knows that it has missed some.
type journal struct {
	path    string
	prepare func() error // makes its folder
	log     *slog.Logger

	file     *os.File // nil until it is rewritten
	size     int
	limit    int
	failedAt time.Time
	next     frames
}

// due reports whether the journal should be rewritten.
func (j *journal) due() bool {
	if j.file == nil {
		return time.Since(j.failedAt) >= journalRetry
	}
	return j.size > j.limit
}

func (j *journal) add(key Key, e *entry, lane message.Lane, seq uint64) {
	r := store(key, e)
	r.lane = int(lane)
	r.seq = seq
	j.next.add(&r)
}

// flush writes what has been added, as one frame.
func (j *journal) flush() {
	j.next.end()
	j.write(j.next.data)
	j.next.data = j.next.data[:0]
}

// confirm makes the last frame count whatever became of its messages.
func (j *journal) confirm() { j.write(emptyFrame(kindRecords)) }

func (j *journal) write(data []byte) {
	if j.file == nil || len(data) == 0 {
		return
	}
	j.size += len(data)
	if _, err := j.file.Write(data); err != nil {
		j.fail(err)
	}
}

// replace begins the journal again with data.
func (j *journal) replace(data []byte) error {
	j.close()
	if err := j.prepare(); err != nil {
		return err
	}
	draft := j.path + ".new"
	file, err := os.OpenFile(draft, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return err
	}
	j.file = file
	j.size = len(data)
	j.limit = 4*len(data) + journalSlack
	if _, err := file.Write(data); err != nil {
		_ = os.Remove(draft)
		return err
	}
	return os.Rename(draft, j.path)
}

func (j *journal) fail(err error) {
	if j.failedAt.IsZero() {
		j.log.Warn("cannot keep the newest state on tmpfs, so a crash would count as a power cut", "error", err)
	}
	j.failedAt = time.Now()
	j.remove()
}

func (j *journal) close() {
	if j.file != nil {
		_ = j.file.Close()
		j.file = nil
	}
}

func (j *journal) remove() {
	j.close()
	if j.prepare() == nil {
		_ = os.Remove(j.path)
	}
}

// rewriteJournal leaves in the journal only the records that the card lacks.
func (s *Store) rewriteJournal() {
	var f frames
	for key, e := range s.backlog.unsaved {
		r := store(key, e)
		f.add(&r)
	}
	f.end()
	if err := s.journal.replace(wholeFile(s.card.run, s.backlog.cardRun, f.data)); err != nil {
		s.journal.fail(err)
	}
}
