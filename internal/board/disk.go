package board

import (
	"fmt"
	"io/fs"
	"slices"
	"strings"

	"golang.org/x/sys/unix"
)

// DiskStopped reports whether the filesystem that holds path has stopped taking writes after an error. ext4 then
// stays mounted read-write, so statfs shows nothing, and says so only among its options. root holds proc.
func DiskStopped(root fs.FS, path string) bool {
	var file unix.Stat_t
	if unix.Stat(path, &file) != nil {
		return false
	}
	device := fmt.Sprintf("%d:%d", unix.Major(file.Dev), unix.Minor(file.Dev))
	mounts, _ := fs.ReadFile(root, "proc/self/mountinfo")
	for mount := range strings.Lines(string(mounts)) {
		fields := strings.Fields(mount)
		if len(fields) < 3 || fields[2] != device {
			continue
		}
		options := strings.Split(fields[len(fields)-1], ",")
		return slices.Contains(options, "emergency_ro") || slices.Contains(options, "shutdown")
	}
	return false
}
