package config

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"

	"tidegate/internal/conf"
	"tidegate/internal/state"
)

// maxInline is the size over which a copy's text or input has a file of its own, named by its sum.
// The list of copies is read and written at each change, and must stay small.
const maxInline = 64 << 10

// ownText is the key in localCopy.Large of the config's own text. No input has that name.
const ownText = "text"

func largeFiles(stateDir string) string { return string(state.Dir(stateDir).Sub(goodDocument)) }

// withoutLarge writes the files that l needs and lacks, and returns l as it is listed.
func (l localCopy) withoutLarge(stateDir string) (localCopy, error) {
	large := map[string]string{}
	maps.Copy(large, l.Large)
	all := conf.Inputs{ownText: l.Text}
	maps.Copy(all, l.Inputs)
	for name, data := range all {
		if len(data) <= maxInline {
			continue
		}
		large[name] = sumOf(data)
		delete(all, name)
		// One that is there already may have been damaged.
		path := filepath.Join(largeFiles(stateDir), large[name])
		if Fingerprint(path) == large[name] {
			continue
		}
		if err := state.WriteFile(path, data); err != nil {
			return l, err
		}
	}
	l.Text = all[ownText]
	delete(all, ownText)
	l.Inputs = all
	l.Large = large
	return l, nil
}

// withLarge undoes withoutLarge.
func (l localCopy) withLarge(stateDir string) (localCopy, error) {
	all := conf.Inputs{ownText: l.Text}
	maps.Copy(all, l.Inputs)
	for name, sum := range l.Large {
		path := filepath.Join(largeFiles(stateDir), sum)
		data, err := conf.ReadFile(path)
		if err != nil {
			return l, err
		}
		if sumOf(data) != sum {
			return l, fmt.Errorf("%s is damaged", path)
		}
		all[name] = data
	}
	l.Text = all[ownText]
	delete(all, ownText)
	l.Inputs = all
	l.Large = nil
	return l, nil
}

// removeLargeExcept deletes the files that none of the copies needs.
func removeLargeExcept(stateDir string, copies []localCopy) {
	needed := map[string]bool{}
	for _, l := range copies {
		for _, sum := range l.Large {
			needed[sum] = true
		}
	}
	files, _ := os.ReadDir(largeFiles(stateDir))
	for _, file := range files {
		if !needed[file.Name()] {
			_ = os.Remove(filepath.Join(largeFiles(stateDir), file.Name()))
		}
	}
}
