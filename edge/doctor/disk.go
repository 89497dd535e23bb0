package doctor

import (
	"cmp"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"

	"tidegate/buffer"
	"tidegate/edge/config"
	"tidegate/edge/status"
	"tidegate/internal/board"
	"tidegate/internal/conf"
	"tidegate/internal/state"
)

// leastFree is the free space below which a disk counts as full.
const leastFree = 16 << 20

func (r *Report) disk(c *config.Config, running *status.Snapshot, who account) {
	var disk unix.Statfs_t
	if err := unix.Statfs(state.Nearest(c.StateDir), &disk); err != nil {
		r.add(status.Fault, "disk", "Check gateway.state_dir, and `dmesg` for a failing card.", "%s: %v", c.StateDir, err)
		return
	}
	if board.DiskStopped(os.DirFS("/"), state.Nearest(c.StateDir)) {
		r.add(status.Fault, "disk",
			"`dmesg` shows the error. Reboot to have the filesystem checked, and replace the card if it happens again.",
			"%s is read-only, since its filesystem has stopped after an error", c.StateDir)
		return
	}
	used, foreign := examineFiles(c.StateDir, who)
	if running != nil {
		used = running.Buffer.Bytes
	}
	if foreign != "" {
		r.add(status.Fault, "disk", fmt.Sprintf("Run `sudo chown -R %s: %s`.", who.name, c.StateDir),
			"the user %s cannot write to %s", who.name, foreign)
	}
	r.space(c.StateDir, &disk, int64(cmp.Or(c.Buffer.MaxSize, buffer.Defaults.MaxSize))-used)
}

// space judges the disk of a buffer that may grow by another wanted bytes.
func (r *Report) space(dir string, disk *unix.Statfs_t, wanted int64) {
	switch free := conf.Size(disk.Bavail) * conf.Size(disk.Bsize); {
	case disk.Flags&unix.ST_RDONLY != 0:
		r.add(status.Fault, "disk", "Mount a writable partition there. If it was writable before, "+
			"`dmesg` shows whether the card is failing.", "%s is read-only", dir)
	case free < leastFree:
		r.add(status.Fault, "disk", "Free some space; `sudo journalctl --vacuum-size=50M` and `sudo apt clean` often help.",
			"%s has only %v free", dir, free)
	case disk.Type == unix.TMPFS_MAGIC, disk.Type == unix.OVERLAYFS_SUPER_MAGIC:
		r.add(status.Warning, "disk", "Mount a writable partition there.",
			"%s is in memory or on an overlay, where the backlog may not outlast a reboot", dir)
	case int64(free) < wanted:
		r.add(status.Warning, "disk", "Free some space, or lower buffer.max_size.",
			"%s has %v free, and the buffer may grow by %v", dir, free, conf.Size(wanted))
	default:
		r.add(status.OK, "disk", "", "%s has %v free", dir, free)
	}
}

// examineFiles sums up the files in dir, and names one that who cannot write, as `sudo tidegate run` leaves.
func examineFiles(dir string, who account) (used int64, foreign string) {
	_ = filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Name() == "lost+found" {
			return fs.SkipDir
		}
		if file := new(unix.Stat_t); unix.Stat(path, file) == nil {
			used += file.Size
			if !who.may(file, unix.R_OK|unix.W_OK) {
				foreign = cmp.Or(foreign, path)
			}
		}
		return nil
	})
	return used, foreign
}
