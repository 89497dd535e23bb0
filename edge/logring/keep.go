package logring

import (
	"cmp"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"tidegate/internal/state"
)

const (
	lastRunDocument = "last-run"
	mirrorName      = "log"
	// maxMirrored is how many lines the copy in memory grows to before it is written afresh.
	maxMirrored = 2 * MaxLines
)

// Run is the last lines of a run of the daemon, and why it ended.
type Run struct {
	Lines  []string `json:"lines"`
	Reason string   `json:"reason,omitempty"` // empty while it is running, and before the first
	Died   bool     `json:"-"`                // it did not stop cleanly
}

// Keep makes the ring outlast the process, and returns the run before this one, whose lines it puts ahead of its own.
// Each line is copied to a folder in memory, which outlasts a crash. The disk gets them only from Save.
// crash is the cause of the last run's death, if that is known.
func (r *Ring) Keep(disk state.Dir, memoryDir, crash string) Run {
	var last Run
	_ = disk.Load(lastRunDocument, &last)
	path := filepath.Join(memoryDir, mirrorName)
	mirrored, err := os.ReadFile(path)
	switch {
	case memoryDir != "" && !errors.Is(err, fs.ErrNotExist):
		lines := strings.FieldsFunc(string(mirrored), func(r rune) bool { return r == '\n' })
		last = Run{Lines: lines[max(0, len(lines)-MaxLines):], Reason: cmp.Or(crash, "it was killed"), Died: true}
	case last.Lines != nil && last.Reason == "":
		last.Reason = "the power was cut, or the system was reset"
		last.Died = true
	}

	r.mu.Lock()
	defer r.mu.Unlock()
	r.disk = disk
	r.lines = append(append([]string{}, last.Lines...), r.lines...)
	r.lines = r.lines[max(0, len(r.lines)-MaxLines):]
	if memoryDir != "" {
		r.mirror, _ = os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
		r.mirrored = maxMirrored
		r.copyLine("")
	}
	return last
}

// copyLine adds the newest line to the copy in memory. The caller holds the lock.
func (r *Ring) copyLine(line string) {
	if r.mirror == nil {
		return
	}
	r.mirrored++
	if r.mirrored > maxMirrored {
		_ = r.mirror.Truncate(0)
		r.mirrored = len(r.lines)
		line = strings.Join(r.lines, "\n")
	}
	_, _ = r.mirror.WriteString(line + "\n")
}

// Save writes the lines to the disk, so that they outlast a power cut.
func (r *Ring) Save() { _ = r.disk.Save(lastRunDocument, Run{Lines: r.Last(MaxLines)}) }

// SaveIfTroubled is Save, if a warning or an error has been logged since it was last called.
func (r *Ring) SaveIfTroubled() {
	if r.troubled.Swap(false) {
		r.Save()
	}
}

// End saves the lines with the reason for an orderly end.
func (r *Ring) End(reason string) {
	_ = r.disk.Save(lastRunDocument, Run{Lines: r.Last(MaxLines), Reason: reason})
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.mirror != nil {
		_ = r.mirror.Close()
		_ = os.Remove(r.mirror.Name())
		r.mirror = nil
	}
}
