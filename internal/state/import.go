package state

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"tidegate/internal/message"
)

// importOwner's records say which files have been imported, until those are gone.
const importOwner = "state.imported"

// Import takes over the files in which the first release kept some state, and
// then removes them. convert reads them. If it fails they are left alone.
//
// However often it is cut short, the records change once, and all together.
func (s *Store) Import(convert func() (map[Key]Record, error), paths ...string) error {
	if s == nil {
		return nil
	}
	if !slices.ContainsFunc(paths, exists) {
		return nil
	}
	name := paths[0]
	if s.card != nil {
		name = strings.TrimPrefix(filepath.Clean(name), filepath.Dir(s.card.path))
	}
	key := Key{Owner: importOwner, Name: name}
	if !s.Load(key, &Value{}) {
		records, err := convert()
		if err != nil {
			return err
		}
		var changes []message.Change
		for key, r := range records {
			changes = append(changes, s.Change(key, r))
		}
		s.Apply(append(changes, s.Change(key, &Value{message.BoolValue(true)})))
	}
	// If the card fails, the files stay until a start at which it works.
	if s.card != nil && s.write(allRecords) == nil && removeAll(paths) == nil {
		s.Put(key, nil)
	}
	return nil
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

func removeAll(paths []string) error {
	for _, path := range paths {
		if err := os.Remove(path); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	return SyncDir(filepath.Dir(paths[0]))
}
