package clock

import (
	"io/fs"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

const (
	// earliestYear is before this program existed.
	earliestYear = 2026
	// rtcSlack allows for a hardware clock that keeps local time.
	rtcSlack = 15 * time.Hour
)

// host is what the machine can say about its clock.
type host struct {
	root   fs.FS
	synced func() bool
	marker string // if set, a file whose presence alone says that the clock is right
}

// vouches reports whether the clock, which reads now, is right. set says that there is other evidence for it.
func (h host) vouches(now time.Time, set bool) bool {
	if h.marker != "" {
		_, err := os.Stat(h.marker)
		return err == nil
	}
	return now.Year() >= earliestYear && (set || h.synced())
}

// keepsTime reports whether the time came from something that ran while the machine was off.
func (h host) keepsTime(now time.Time) bool {
	const sources = "sys/devices/system/clocksource/clocksource0/available_clocksource"
	if h.mentions(sources, "kvm-clock", "xen", "hyperv") || h.mentions("sys/firmware/devicetree/base/compatible", "dummy-virt") {
		return true
	}
	// A hardware clock without a battery starts from zero, and then disagrees with a restored time.
	rtcs, _ := fs.Glob(h.root, "sys/class/rtc/*/since_epoch")
	if len(rtcs) > 0 {
		return slices.ContainsFunc(rtcs, func(path string) bool {
			text, _ := fs.ReadFile(h.root, path)
			seconds, err := strconv.ParseInt(strings.TrimSpace(string(text)), 10, 64)
			return err == nil && now.Sub(time.Unix(seconds, 0)).Abs() < rtcSlack
		})
	}
	// PCs and servers have one even if the kernel does not show it, and a sandbox shows no hardware at all.
	_, noACPI := fs.Stat(h.root, "sys/firmware/acpi")
	_, noSources := fs.Stat(h.root, sources)
	return noACPI == nil ||
		h.mentions(sources, "tsc", "hpet", "acpi_pm") ||
		noSources != nil && h.mentions("proc/cpuinfo", "GenuineIntel", "AuthenticAMD")
}

func (h host) mentions(path string, words ...string) bool {
	text, _ := fs.ReadFile(h.root, path)
	return slices.ContainsFunc(words, func(word string) bool { return strings.Contains(string(text), word) })
}

func kernelSynced() bool {
	state, err := unix.Adjtimex(&unix.Timex{})
	if err != nil {
		// A service's sandbox may forbid the call.
		_, err = os.Stat("/run/systemd/timesync/synchronized")
		return err == nil
	}
	return state != unix.TIME_ERROR
}
