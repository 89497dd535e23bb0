package state

import (
	"bytes"
	"cmp"
	"context"
	"sync"
	"sync/atomic"
	"time"

	"tidegate/internal/message"
	"tidegate/internal/order"
)

const (
	// CheckpointPeriod is the longest that a change which is not durable stays off the card.
	CheckpointPeriod = time.Minute
	// lazyPeriod is the same for Note.
	lazyPeriod = 15 * time.Minute
)

// Key names a record.
type Key = message.StateKey

// Store holds records. It is safe for concurrent use, and a nil *Store keeps nothing.
//
// Each change goes at once into a journal on tmpfs, which outlives a crash of
// the process and costs the card nothing. It goes to the card at the next
// checkpoint, or straight away if it is durable.
type Store struct {
	serial atomic.Uint64
	card   *card        // nil in memory
	sync   func() error // set in an Offline, whose Sync it does

	mu      sync.Mutex
	entries map[Key]*entry
	journal journal
	backlog backlog
}

type entry struct {
	data    []byte // nil once it is deleted
	serial  uint64
	behind  bool
	ceiling float64 // in data
	covered float64 // the highest total that the card allows for
	saved   uint64  // the serial of what the card holds
}

// Riding is a change with the place of its message in the buffer.
type Riding struct {
	message.Change
	Lane message.Lane
	Seq  uint64
}

// NewStore returns a store in memory, for tests and simulations.
func NewStore() *Store { return &Store{entries: map[Key]*entry{}} }

// Load fills in r, and reports whether there was such a record.
func (s *Store) Load(key Key, r Record) bool {
	if s == nil {
		return false
	}
	s.mu.Lock()
	var e entry
	if found := s.entries[key]; found != nil {
		e = *found
	}
	s.mu.Unlock()
	return e.data != nil && decode(e.data, e.behind, r)
}

// Keys lists an owner's records, in order.
func (s *Store) Keys(owner string) (keys []Key) {
	if s == nil {
		return nil
	}
	s.mu.Lock()
	for key, e := range s.entries {
		if key.Owner == owner && e.data != nil {
			keys = append(keys, key)
		}
	}
	s.mu.Unlock()
	order.Sort(keys, compareKeys)
	return keys
}

func compareKeys(a, b Key) int {
	return cmp.Or(cmp.Compare(a.Device, b.Device), cmp.Compare(a.Owner, b.Owner), cmp.Compare(a.Name, b.Name))
}

// Change returns a change for a message to carry. A nil r deletes the record. s must not be nil.
func (s *Store) Change(key Key, r Record) message.Change {
	if r == nil {
		return message.Change{Key: key, Serial: s.serial.Add(1)}
	}
	var c Codec
	c.Encode(r)
	return s.Encoded(key, &c)
}

// Encoded is Change for the record that c has just encoded.
func (s *Store) Encoded(key Key, c *Codec) message.Change {
	data := append([]byte{}, c.data...)
	return message.Change{Key: key, Data: data, Serial: s.serial.Add(1), Total: c.total, Ceiling: c.ceiling}
}

// Put replaces a record at once, or deletes it if r is nil. A driver calls it
// before it passes on the reading, so that no crash leaves the record behind that.
// If the record has a Ceiling, the reading must also carry the change that Put returns.
func (s *Store) Put(key Key, r Record) message.Change {
	if s == nil {
		return message.Change{}
	}
	change := s.Change(key, r)
	s.Apply([]message.Change{change})
	return change
}

// Note is Put for a figure that is not worth a checkpoint each minute.
func (s *Store) Note(key Key, r Record) {
	if s != nil {
		s.commit([]Riding{{Change: s.Change(key, r)}}, lazyPeriod, nil)
	}
}

// Save is Put, and returns once the record is on the card. After an error the
// record has still changed, and is written as soon as the card works.
func (s *Store) Save(ctx context.Context, key Key, r Record) error {
	s.PutDurably(key, r)
	return s.Sync(ctx)
}

// PutDurably is Put, and has the record written to the card at once. It does not wait for that, as Sync does.
func (s *Store) PutDurably(key Key, r Record) {
	if s == nil {
		return
	}
	change := s.Change(key, r)
	change.Durable = true
	s.Apply([]message.Change{change})
}

// Apply makes changes take effect with no message.
func (s *Store) Apply(changes []message.Change) {
	if s == nil || len(changes) == 0 {
		return
	}
	riding := make([]Riding, len(changes))
	for i, c := range changes {
		riding[i].Change = c
	}
	s.Commit(riding, nil)
}

// Commit makes changes take effect together with their messages, which mirror
// must put on tmpfs. After a crash in between, Open keeps only the changes
// whose messages got there.
//
// It leaves Durable set in the changes whose messages must wait for the card,
// and returns the number that Run will report once they are there.
func (s *Store) Commit(changes []Riding, mirror func() (ok bool)) (write uint64) {
	return s.commit(changes, CheckpointPeriod, mirror)
}

func (s *Store) commit(changes []Riding, within time.Duration, mirror func() (ok bool)) (write uint64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.card != nil && s.journal.due() {
		s.rewriteJournal()
	}
	for i := range changes {
		s.apply(&changes[i], within)
	}
	s.journal.flush()
	// Messages that could not be mirrored are still sent, so their changes must not be taken back.
	if mirror != nil && !mirror() {
		s.journal.confirm()
	}
	return s.backlog.begun + 1
}

// apply skips a change that is older than the record, or that changes nothing.
func (s *Store) apply(c *Riding, within time.Duration) {
	e := s.entries[c.Key]
	if e == nil {
		e = &entry{}
		s.entries[c.Key] = e
	}
	switch {
	case c.Serial <= e.serial:
	case e.saved == e.serial && e.data != nil && c.Data != nil && !e.behind && bytes.Equal(e.data, c.Data):
		e.serial = c.Serial
		e.saved = c.Serial
		e.covered = c.Ceiling
	default:
		e.data = c.Data
		e.serial = c.Serial
		e.ceiling = c.Ceiling
		e.behind = false
		if s.card != nil {
			s.journal.add(c.Key, e, c.Lane, c.Seq)
			s.backlog.add(c.Key, e, within)
		}
	}
	beyondCeiling := c.Total > max(e.covered, 0)
	c.Durable = s.card != nil && e.saved < c.Serial && (c.Durable || beyondCeiling)
	if c.Durable {
		s.backlog.hurry(c.Key, e)
		c.Durable = s.backlog.err == nil
	}
}

// AfterCrash returns the store in memory that the next process would find.
func (s *Store) AfterCrash() *Store { return s.survivor(false) }

// AfterPowerCut is AfterCrash, with each record marked as behind.
func (s *Store) AfterPowerCut() *Store { return s.survivor(true) }

func (s *Store) survivor(behind bool) *Store {
	s.mu.Lock()
	defer s.mu.Unlock()
	next := NewStore()
	for key, e := range s.entries {
		next.entries[key] = &entry{data: e.data, behind: e.behind || behind}
	}
	return next
}
