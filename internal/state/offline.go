package state

import (
	"errors"
	"io"
	"log/slog"
	"path/filepath"
	"slices"
)

// offlineName is the document with the changes that commands have made while no daemon ran.
//
// Such a command leaves the card's file alone. It cannot see the journal that a crash may
// have left, and rewriting the file would make the next daemon pass that journal over.
const offlineName = "offline-records"

type offlineRecord struct {
	Key  Key
	Data []byte
}

// Fields implements Record, for writing only.
func (r offlineRecord) Fields(c *Codec) { c.data = append(c.data, r.Data...) }

// Offline is the store of a command that runs without the daemon. It reads what has reached
// the card. Its Sync keeps the changes in a document, which the next daemon takes over.
type Offline struct {
	*Store
	dir  Dir
	lock io.Closer
}

// OpenOffline opens the records in a state directory. To change them it takes the directory's lock, until Close.
func OpenOffline(dir string, toChange bool, log *slog.Logger) (*Offline, error) {
	o := &Offline{Store: NewStore(), dir: Dir(dir)}
	if toChange {
		lock, err := Lock(dir)
		if err != nil {
			return nil, err
		}
		o.lock = lock
		o.sync = o.save
	}
	if err := o.read(log); err != nil {
		if o.lock != nil {
			_ = o.lock.Close()
		}
		return nil, err
	}
	return o, nil
}

func (o *Offline) read(log *slog.Logger) error {
	file := card{path: filepath.Join(string(o.dir), fileName)}
	onCard, lost := file.read()
	switch {
	case file.unread != nil:
		return errors.Unwrap(file.unread)
	case onCard.format > format:
		return ErrNewerFormat
	case lost != nil:
		log.Warn("some stored values may be lost", "error", lost)
	}
	for _, r := range slices.Concat(onCard.batches...) {
		o.restore(r)
	}
	for _, e := range o.entries {
		e.saved = e.serial
	}
	var changed []offlineRecord
	err := o.dir.Load(offlineName, &changed)
	for _, r := range changed {
		delete(o.entries, r.Key) // so that it counts as a change even if the card has the same
		o.Put(r.Key, r)
	}
	return err
}

func (o *Offline) save() error {
	var changed []offlineRecord
	o.mu.Lock()
	for key, e := range o.entries {
		if e.saved < e.serial && e.data != nil {
			changed = append(changed, offlineRecord{Key: key, Data: e.data})
		}
	}
	o.mu.Unlock()
	if changed == nil {
		return nil
	}
	return o.dir.Save(offlineName, changed)
}

// Close keeps the changes since the last Sync, and gives up the lock.
func (o *Offline) Close() error {
	if o.lock == nil {
		return nil
	}
	return errors.Join(o.save(), o.lock.Close())
}

// TakeOffline takes over the changes that commands have made while no daemon ran.
func (s *Store) TakeOffline(dir Dir) error {
	path := dir.Path(offlineName)
	if !exists(path) {
		return nil
	}
	err := s.Import(func() (map[Key]Record, error) {
		var changed []offlineRecord
		err := dir.Load(offlineName, &changed)
		records := map[Key]Record{}
		for _, r := range changed {
			records[r.Key] = r
		}
		return records, err
	}, path)
	// If a power cut left the note of this import on the card, the next document would be passed over.
	_, _ = s.Flush()
	return err
}
