package config

import (
	"slices"
	"time"

	"tidegate/internal/conf"
)

// maxIncludes is the most files that a config may include.
const maxIncludes = 1000

// includedFile is what a file under `include` may hold.
type includedFile struct {
	Profiles conf.Node `yaml:"profiles"`
}

// profileSet is the profiles of a config and of the files that it includes, by name.
type profileSet map[string]conf.Entry

func decodeProfiles(own, include conf.Node) profileSet {
	set := profileSet{}
	files := include.Items()
	if len(files) > maxIncludes {
		include.Errorf("a config may include at most %d files", maxIncludes)
		return set
	}
	for _, name := range files {
		if !name.Present() {
			name.Errorf("expected the name of a file")
			continue
		}
		var file includedFile
		name.Include().Decode(&file)
		set.add(file.Profiles)
	}
	set.add(own)
	return set
}

// add checks the profiles' own keys. Their points are checked by the driver of each device that uses them.
func (set profileSet) add(profiles conf.Node) {
	known := append([]string{"poll", "priority", "chain", "sleeps", "points"}, driverNames()...)
	for _, e := range profiles.Entries() {
		e.CheckName("profile")
		if first, taken := set[e.Name]; taken {
			e.Key.Errorf("profile `%s` is already given in %s; rename one, or override its keys in the device",
				e.Name, first.Key.Place())
			continue
		}
		set[e.Name] = e
		for _, key := range e.Value.Entries() {
			if !slices.Contains(known, key.Name) {
				key.Key.Unknown("key", key.Name, known)
			}
		}
	}
}

// IncludeTimes returns when each file that the local config includes last changed, by path.
func (s *Store) IncludeTimes() map[string]time.Time {
	times := map[string]time.Time{}
	for _, path := range s.local.doc.IncludedPaths() {
		times[path] = ModTime(path)
	}
	return times
}
