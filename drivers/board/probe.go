package board

import (
	"cmp"
	"fmt"
	"io/fs"
	"math"
	"path"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"tidegate/internal/board"
	"tidegate/internal/message"
)

// probe asks the kernel.
type probe struct {
	root   fs.FS
	disk   string
	dipped bool // the supply has been seen to be weak since the last poll
}

// number reads the first word after label in a file.
func (p *probe) number(file, label string) (message.Value, error) {
	data, err := fs.ReadFile(p.root, file)
	if err != nil {
		return message.Value{}, err
	}
	_, rest, _ := strings.Cut(string(data), label)
	if words := strings.Fields(rest); len(words) > 0 {
		return message.ParseNumber(words[0])
	}
	return message.Value{}, fmt.Errorf("/%s has no %s", file, cmp.Or(label, "number"))
}

// find returns the first folder whose naming file holds one of the words, or "".
func (p *probe) find(pattern string, words ...string) string {
	files, _ := fs.Glob(p.root, pattern)
	for _, file := range files {
		name, _ := fs.ReadFile(p.root, file)
		if slices.ContainsFunc(words, func(word string) bool { return strings.Contains(strings.ToLower(string(name)), word) }) {
			return path.Dir(file)
		}
	}
	return ""
}

// cpuTemp goes by a zone's type, since the first may be a battery's or a modem's.
func (p *probe) cpuTemp() (message.Value, error) {
	zone := p.find("sys/class/thermal/thermal_zone*/type", "cpu", "soc", "x86_pkg", "imx_thermal")
	if zone == "" {
		return message.Value{}, nil
	}
	millidegrees, err := p.number(zone+"/temp", "")
	return tenths(millidegrees.Float() / 1000), err
}

func (p *probe) load() (message.Value, error) { return p.number("proc/loadavg", "") }

func (p *probe) uptime() (message.Value, error) {
	seconds, err := p.number("proc/uptime", "")
	return message.IntValue(int64(seconds.Float())), err
}

func (p *probe) memoryAvailable() (message.Value, error) {
	kib, err := p.number("proc/meminfo", "MemAvailable:")
	return message.IntValue(kib.Int() >> 10), err
}

func (p *probe) memoryUsed() (message.Value, error) {
	available, err := p.number("proc/meminfo", "MemAvailable:")
	total, totalErr := p.number("proc/meminfo", "MemTotal:")
	return tenths(100 - 100*available.Float()/total.Float()), cmp.Or(err, totalErr)
}

func (p *probe) statDisk() (s unix.Statfs_t, err error) {
	if err = unix.Statfs(p.disk, &s); err != nil {
		err = fmt.Errorf("%s: %w", p.disk, err)
	}
	return s, err
}

// diskUsed leaves out the blocks that are kept for root, as df does.
func (p *probe) diskUsed() (message.Value, error) {
	s, err := p.statDisk()
	used := float64(s.Blocks - s.Bfree)
	return tenths(100 * used / (used + float64(s.Bavail))), err
}

func (p *probe) diskFree() (message.Value, error) {
	s, err := p.statDisk()
	return message.UintValue(s.Bavail * uint64(s.Frsize) >> 20), err
}

func (p *probe) diskReadOnly() (message.Value, error) {
	s, err := p.statDisk()
	return message.BoolValue(s.Flags&unix.ST_RDONLY != 0 || board.DiskStopped(p.root, p.disk)), err
}

func tenths(x float64) message.Value {
	if math.IsNaN(x) || math.IsInf(x, 0) {
		return message.Float64Value(x)
	}
	return message.DecimalValue(int64(math.Round(10*x)), 1)
}
