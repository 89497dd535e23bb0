package systemd

import (
	"io/fs"
	"math"
	"os"
	"path"
	"runtime/debug"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

// LimitMemory makes the collector work harder before the kernel would kill the
// process, unless GOMEMLIMIT is set. It returns the runtime's limit in bytes.
func LimitMemory() int64 {
	var machine unix.Sysinfo_t
	if os.Getenv("GOMEMLIMIT") == "" && unix.Sysinfo(&machine) == nil {
		// A fifth is left for what the runtime does not count: the program's text, mapped files and tmpfs.
		debug.SetMemoryLimit(cgroupLimit(os.DirFS("/"), int64(machine.Totalram)*int64(machine.Unit)) / 5 * 4)
	}
	return debug.SetMemoryLimit(-1)
}

// cgroupLimit lowers limit to the tightest one on this process's cgroup and those above it.
func cgroupLimit(root fs.FS, limit int64) int64 {
	groups, _ := fs.ReadFile(root, "proc/self/cgroup")
	for line := range strings.Lines(string(groups)) {
		_, line, _ = strings.Cut(strings.TrimSpace(line), ":")
		controller, group, _ := strings.Cut(line, ":")
		for _, name := range limitFiles[controller] {
			limit = min(limit, tightest(root, controller, path.Join("/", group), name))
		}
	}
	return limit
}

// limitFiles are by controller. Version 2 of cgroups has no name for its one.
var limitFiles = map[string][]string{
	"":       {"memory.max", "memory.high"},
	"memory": {"memory.limit_in_bytes"},
}

// tightest returns the lowest number in the files of that name, from group up to the top.
func tightest(root fs.FS, controller, group, name string) int64 {
	limit := int64(math.MaxInt64)
	text, _ := fs.ReadFile(root, path.Join("sys/fs/cgroup", controller, group, name))
	if n, err := strconv.ParseInt(strings.TrimSpace(string(text)), 10, 64); err == nil {
		limit = n
	}
	if group == "/" {
		return limit
	}
	return min(limit, tightest(root, controller, path.Dir(group), name))
}
