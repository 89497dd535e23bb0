// Package state keeps what the gateway must remember.
//
// A Store holds records that change as messages flow, such as alarms and
// totals. A Dir holds small documents that seldom change, such as credentials.
package state

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"

	"github.com/google/renameio/v2"
	"golang.org/x/sys/unix"
)

// Dir is a directory of named JSON documents. The empty Dir stores nothing,
// for commands that run without a state directory.
type Dir string

// Sub is the directory of that name within d. Any name is safe.
func (d Dir) Sub(name string) Dir {
	if d == "" {
		return ""
	}
	return Dir(filepath.Join(string(d), url.QueryEscape(name)+".d"))
}

// Path is the file of the named document.
func (d Dir) Path(name string) string {
	if d == "" {
		return ""
	}
	return filepath.Join(string(d), url.QueryEscape(name)+".json")
}

// Load decodes the named document into v, which is left alone if there is none.
func (d Dir) Load(name string, v any) error {
	if d == "" {
		return nil
	}
	data, err := os.ReadFile(d.Path(name))
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	if err := json.Unmarshal(data, v); err != nil {
		return fmt.Errorf("%s is damaged: %w", d.Path(name), err)
	}
	return nil
}

// Save replaces the named document with v. It is on disk when Save returns.
func (d Dir) Save(name string, v any) error {
	if d == "" {
		return nil
	}
	data, err := json.Marshal(v)
	if err != nil {
		return err
	}
	return WriteFile(d.Path(name), data)
}

// Remove deletes the named document, if there is one.
func (d Dir) Remove(name string) error {
	if d == "" {
		return nil
	}
	if err := os.Remove(d.Path(name)); errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	return SyncDir(string(d))
}

// WriteFile replaces a private file so that a power cut leaves the old
// contents or the new. It creates the directory if need be.
func WriteFile(path string, data []byte) error {
	dir := filepath.Dir(path)
	if err := MakeDir(dir); err != nil {
		return err
	}
	if err := renameio.WriteFile(path, data, 0o600, renameio.WithTempDir(dir)); err != nil {
		return err
	}
	// What root leaves in the daemon's directory must be the daemon's to read.
	if owner := new(unix.Stat_t); os.Geteuid() == 0 && unix.Stat(dir, owner) == nil && owner.Uid != 0 {
		_ = os.Lchown(path, int(owner.Uid), int(owner.Gid))
	}
	return SyncDir(dir)
}

// MakeDir creates a private directory and its parents, durably.
func MakeDir(dir string) error {
	if _, err := os.Stat(dir); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if err := MakeDir(filepath.Dir(dir)); err != nil {
		return err
	}
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	return SyncDir(filepath.Dir(dir))
}

// Nearest returns dir, or else the closest directory above it that can be seen, on whose disk it would be made.
func Nearest(dir string) string {
	_, err := os.Stat(dir)
	if parent := filepath.Dir(dir); parent != dir && (errors.Is(err, fs.ErrNotExist) || errors.Is(err, fs.ErrPermission)) {
		return Nearest(parent)
	}
	return dir
}

// SyncDir makes the creation, renaming and removal of files in dir durable.
func SyncDir(dir string) error {
	f, err := os.Open(dir)
	if err != nil {
		return err
	}
	return errors.Join(f.Sync(), f.Close())
}
