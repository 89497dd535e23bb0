package state

import (
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"math/rand/v2"
	"os"
	"path/filepath"
	"syscall"

	"tidegate/internal/message"
)

// fileName is the name of the card's file, and of the journal.
const fileName = "records"

// ErrNewerFormat means that Open would destroy what it cannot read.
var ErrNewerFormat = errors.New("the state was written by a later version of tidegate; upgrade, or move the file `records` away")

// Site is where a store lives.
type Site struct {
	Dir   string // on the card
	Tmpfs string
	// PrepareTmpfs makes the folder Tmpfs, and fails if it cannot be trusted.
	PrepareTmpfs func() error
	// Newest is the sequence number of the last message that reached a lane of the buffer.
	Newest func(message.Lane) uint64
	Log    *slog.Logger
}

// Open opens or creates a store. A card that cannot be written is no error
// here. Nor is damage, which is returned as lost and leaves the records that are intact.
func Open(site Site) (s *Store, lost, err error) {
	s = NewStore()
	s.card = &card{path: filepath.Join(site.Dir, fileName), run: 1 + rand.Uint64N(1<<63), log: site.Log}
	s.journal = journal{path: filepath.Join(site.Tmpfs, fileName), prepare: site.PrepareTmpfs, log: site.Log}
	s.backlog = backlog{
		unsaved:  map[Key]*entry{},
		urgent:   map[string]bool{},
		wake:     make(chan struct{}, 1),
		progress: make(chan struct{}),
	}
	onCard, lost := s.card.read()
	if onCard.format > format {
		return nil, nil, ErrNewerFormat
	}
	for _, batch := range onCard.batches {
		for _, r := range batch {
			s.restore(r)
		}
	}
	for _, e := range s.entries {
		e.saved = e.serial
	}
	s.backlog.cardRun = onCard.run

	journaled, found := s.journal.read(onCard.run)
	if lost != nil || !found && !onCard.closed {
		for _, e := range s.entries {
			e.behind = true
			e.saved = 0
		}
	}
	for i, batch := range journaled.batches {
		for _, r := range batch {
			// Each frame but the last was followed by the mirroring of its messages.
			if i < len(journaled.batches)-1 || r.reached(site.Newest) {
				s.restore(r)
			}
		}
	}
	for key, e := range s.entries {
		if e.saved < e.serial {
			s.backlog.unsaved[key] = e
		}
	}
	s.rewriteJournal()
	_ = s.write(allRecords) // Run tries again
	return s, lost, nil
}

func (s *Store) restore(r storedRecord) {
	e := s.entries[r.key]
	if e == nil {
		e = &entry{}
		s.entries[r.key] = e
	}
	if r.serial < e.serial {
		return
	}
	e.serial = r.serial
	e.saved = 0
	e.behind = r.behind
	e.data = r.data
	if r.deleted {
		e.data = nil
	}
	s.serial.Store(max(s.serial.Load(), r.serial))
}

// read returns what is intact of the file, and an error if that is not all. It keeps a copy of a damaged file.
func (c *card) read() (contents, error) {
	data, err := os.ReadFile(c.path)
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR) {
		return contents{}, nil
	}
	if errors.Is(err, fs.ErrPermission) {
		c.unread = fmt.Errorf("%w; mend that and restart", err)
		return contents{}, c.unread
	}
	found := parse(data)
	if err == nil && !found.damaged {
		return found, nil
	}
	_ = WriteFile(c.path+".damaged", data)
	if err == nil {
		err = fmt.Errorf("%s is damaged", c.path)
	}
	return found, err
}

// read returns the journal of the process that last wrote the card's file, if it is there.
func (j *journal) read(cardRun uint64) (_ contents, found bool) {
	if j.prepare() != nil {
		return contents{}, false
	}
	data, _ := os.ReadFile(j.path)
	c := parse(data)
	if c.damaged || c.format != format || c.run != cardRun && c.former != cardRun {
		return contents{}, false
	}
	return c, true
}
