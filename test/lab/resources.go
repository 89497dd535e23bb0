package lab

import (
	"bytes"
	"fmt"
	"os"
	"strconv"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"tidegate/internal/metrics"
)

// Resources is what the daemon is holding.
func (g *Gateway) Resources() metrics.Process { return g.Snapshot().Process }

// PeakRSS is the most memory that the program has had resident, in bytes.
func (p *Process) PeakRSS() (bytes int64) {
	text, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", p.Pid))
	_, rest, _ := strings.Cut(string(text), "VmHWM:")
	_, _ = fmt.Sscan(rest, &bytes)
	return bytes << 10
}

// CPUTime is the processor time that the program and its children have used. That of
// living processes comes from their CPU clocks, which are finer than /proc's ticks.
func (p *Process) CPUTime() (used time.Duration) {
	for _, pid := range append(p.Children(), p.Pid) {
		var now unix.Timespec
		_ = unix.ClockGettime(int32(^pid<<3|2), &now)
		used += time.Duration(now.Nano())
	}
	const tick = 10 * time.Millisecond
	return used + time.Duration(statField(p.Pid, endedChildrenUser)+statField(p.Pid, endedChildrenSystem))*tick
}

// Children lists the processes that the program has started and not yet waited for.
func (p *Process) Children() (pids []int) {
	entries, _ := os.ReadDir("/proc")
	for _, entry := range entries {
		if pid, err := strconv.Atoi(entry.Name()); err == nil && statField(pid, parentID) == p.Pid {
			pids = append(pids, pid)
		}
	}
	return pids
}

// Fields of /proc/PID/stat, numbered as in proc(5).
const (
	parentID            = 4
	endedChildrenUser   = 16
	endedChildrenSystem = 17
)

// statField is 0 if there is no such process.
func statField(pid, number int) int {
	text, _ := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
	// The second field is a name in brackets, which may hold anything.
	fields := strings.Fields(string(text[bytes.LastIndexByte(text, ')')+1:]))
	if len(fields) <= number-3 {
		return 0
	}
	value, _ := strconv.Atoi(fields[number-3])
	return value
}

// WantPeakRSS fails the test if the program has taken more than limit bytes. It passes over
// a program from TIDEGATE_BIN, which runs under the race detector or an emulator.
func (p *Process) WantPeakRSS(t testing.TB, limit int64) {
	t.Helper()
	if peak := p.PeakRSS(); peak > limit && os.Getenv("TIDEGATE_BIN") == "" {
		t.Errorf("the program took %d MiB, and may take %d", peak>>20, limit>>20)
	}
}
