// Package logring keeps the most recent log lines in memory, and across a restart.
package logring

import (
	"os"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"tidegate/internal/state"
)

const (
	// MaxLines is how many lines a Ring keeps.
	MaxLines  = 200
	lineBytes = 500
)

// Ring is an io.Writer that takes one line in each Write.
type Ring struct {
	disk     state.Dir
	troubled atomic.Bool // a warning or an error is not on the disk

	mu       sync.Mutex
	lines    []string
	mirror   *os.File // the copy that outlasts a crash; nil if there is none
	mirrored int      // lines in it
}

func (r *Ring) Write(p []byte) (int, error) {
	line := strings.ToValidUTF8(strings.TrimSpace(string(p[:min(len(p), lineBytes)])), "")
	r.mu.Lock()
	defer r.mu.Unlock()
	r.lines = append(r.lines[max(0, len(r.lines)+1-MaxLines):], line)
	r.copyLine(line)
	if strings.Contains(line, " level=WARN ") || strings.Contains(line, " level=ERROR ") {
		r.troubled.Store(true)
	}
	return len(p), nil
}

// Last returns up to n of the latest lines, oldest first.
func (r *Ring) Last(n int) []string {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Clone(r.lines[max(0, len(r.lines)-n):])
}
