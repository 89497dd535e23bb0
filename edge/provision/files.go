package provision

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/google/renameio/v2"
	"golang.org/x/sys/unix"

	"tidegate/internal/state"
)

// write replaces a file under top durably. It and its directories get top's group, which the daemon reads by.
func write(top, name string, data []byte, mode fs.FileMode) error {
	var owner unix.Stat_t
	path := filepath.Join(top, name)
	if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o750), unix.Stat(top, &owner)); err != nil {
		return err
	}
	f, err := renameio.NewPendingFile(path, renameio.WithTempDir(filepath.Dir(path)), renameio.WithStaticPermissions(mode))
	if errors.Is(err, unix.EROFS) {
		return fmt.Errorf("%s is read-only; install the config before making it so", top)
	}
	if err != nil {
		return err
	}
	defer func() { _ = f.Cleanup() }()
	_, err = f.Write(data)
	err = errors.Join(err, f.Chown(-1, int(owner.Gid)))
	if err == nil {
		err = f.CloseAtomicallyReplace()
	}
	for dir := filepath.Dir(name); err == nil && dir != "."; dir = filepath.Dir(dir) {
		err = errors.Join(os.Chown(filepath.Join(top, dir), -1, int(owner.Gid)), state.SyncDir(filepath.Join(top, dir)))
	}
	return errors.Join(err, state.SyncDir(top))
}

// erase overwrites a file before removing it, since a removed file is easy to bring back from FAT.
func erase(path string, size int) error {
	f, err := os.OpenFile(path, os.O_WRONLY|unix.O_NOFOLLOW, 0)
	if err != nil {
		return err
	}
	_, err = f.Write(make([]byte, size))
	return errors.Join(err, f.Sync(), f.Close(), os.Remove(path), state.SyncDir(filepath.Dir(path)))
}

// volatile reports whether dir is in memory, or on an overlay, which on a board is over memory.
func volatile(dir string) bool {
	var s unix.Statfs_t
	return unix.Statfs(dir, &s) == nil && (s.Type == unix.OVERLAYFS_SUPER_MAGIC || s.Type == unix.TMPFS_MAGIC)
}
