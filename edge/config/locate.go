package config

import (
	"bytes"
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"tidegate/edge/admin"
	"tidegate/internal/conf"
	"tidegate/internal/state"
)

// Locate finds the state directory of the daemon that runs on a file, whatever
// has become of that file, and without the time that parsing a large one takes.
func Locate(path string) (*Config, error) {
	dir := notedStateDir(path)
	if dir != "" && (admin.Client{StateDir: dir}).Listening() {
		return &Config{Path: path, StateDir: dir}, nil
	}
	return readGatewaySection(path)
}

// stateDirNotes returns the places for a note of the state directory that a file
// last ran with: beside it, and in the one folder that the service may write to.
func stateDirNotes(path string) []string {
	sum := sha256.Sum256([]byte(absolute(path)))
	name := fmt.Sprintf(".state_dir-%x", sum[:4])
	return []string{filepath.Join(filepath.Dir(path), name), filepath.Join(defaultStateDir, name)}
}

// notedStateDir returns the directory in the newest note, or "" if there is none.
func notedStateDir(path string) string {
	newest := slices.MaxFunc(stateDirNotes(path), func(a, b string) int { return ModTime(a).Compare(ModTime(b)) })
	dir, _ := os.ReadFile(newest)
	return string(dir)
}

// noteStateDir lets a later start find the last good config when the `gateway` section cannot be read.
func noteStateDir(path, dir string) error {
	dir = absolute(dir)
	if notedStateDir(path) == dir || isPipe(path) {
		return nil
	}
	notes := stateDirNotes(path)
	if dir == defaultStateDir {
		slices.Reverse(notes)
	}
	err := state.WriteFile(notes[0], []byte(dir))
	if err != nil && !ModTime(filepath.Dir(notes[1])).IsZero() {
		return state.WriteFile(notes[1], []byte(dir))
	}
	return err
}

// isPipe reports whether a config can be read only once.
func isPipe(path string) bool {
	info, err := os.Stat(path)
	return err == nil && !info.Mode().IsRegular()
}

func absolute(path string) string {
	abs, _ := filepath.Abs(path)
	return abs
}

// readGatewaySection works even while the rest of the file is not valid YAML.
func readGatewaySection(path string) (*Config, error) {
	text, err := conf.ReadText(path)
	if err != nil {
		return nil, err
	}
	if section := gatewaySection(text); section != nil {
		if c, err := Parse(path, section, GatewayOnly); err == nil {
			return c, nil
		}
	}
	doc := conf.Parse(path, text)
	if doc.Err() != nil && !bytes.Contains(text, []byte("state_dir")) {
		doc = conf.Parse(path, nil) // however it is mended, it has the default
	}
	return decode(path, doc, GatewayOnly, gatewaySettings{}, inMemory{}).result()
}

// gatewaySection returns the lines from a top-level `gateway:` to the next
// top-level key, if they hold the only mention of `state_dir`.
func gatewaySection(text []byte) []byte {
	key := []byte("state_dir")
	var section []byte
	for line := range bytes.Lines(text) {
		if section != nil && !slices.Contains([]byte(" \t#\r\n"), line[0]) {
			break
		}
		if section != nil || bytes.HasPrefix(line, []byte("gateway:")) {
			section = append(section, line...)
		}
	}
	if bytes.Count(section, key) != bytes.Count(text, key) {
		return nil
	}
	return section
}
