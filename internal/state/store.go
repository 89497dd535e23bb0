package state

import (
	"bytes"
	"cmp"
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"tidegate/internal/message"
)

// CheckpointPeriod is the longest that a change which is not durable stays off the card.
const CheckpointPeriod = time.Minute

// Key names a record.
type Key = message.StateKey

// Store holds records. It is safe for concurrent use, and a nil *Store keeps nothing.
type Store struct {
	serial atomic.Uint64

	mu      sync.Mutex
	entries map[Key]*entry
}

type entry struct {
	data   []byte // nil once it is deleted
	serial uint64
	behind bool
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
	slices.SortFunc(keys, func(a, b Key) int { return cmp.Or(cmp.Compare(a.Device, b.Device), cmp.Compare(a.Name, b.Name)) })
	return keys
}

// Change returns a change for a message to carry. A nil r deletes the record.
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
func (s *Store) Put(key Key, r Record) {
	if s != nil {
		s.Apply([]message.Change{s.Change(key, r)})
	}
}

// Save is Put, and returns once the record is on the card. After an error the
// record has still changed, and is written as soon as the card works.
func (s *Store) Save(ctx context.Context, key Key, r Record) error {
	if s == nil {
		return nil
	}
	change := s.Change(key, r)
	change.Durable = true
	s.Apply([]message.Change{change})
	return s.Sync(ctx)
}

// Sync waits until the durable changes that have been applied are on the card.
func (s *Store) Sync(context.Context) error { return nil }

// Apply makes changes take effect. It is for whoever takes the place of the buffer.
func (s *Store) Apply(changes []message.Change) {
	if s == nil {
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, c := range changes {
		if e := s.entries[c.Key]; e == nil || e.serial < c.Serial {
			s.entries[c.Key] = &entry{data: bytes.Clone(c.Data), serial: c.Serial}
		}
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
