package thingsboard

import (
	"context"
	"sync"
	"time"

	"tidegate/internal/link"
)

// window counts the publications that await their acknowledgement.
type window struct {
	mu       sync.Mutex
	used     int
	answered int64
	level    int           // at which to close sunk: the highest that anyone waits for
	sunk     chan struct{} // set while someone waits
}

// enter takes a place if fewer than limit are in use.
func (w *window) enter(limit int) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.used >= limit {
		return false
	}
	w.used++
	return true
}

// await waits until at most level places are in use, for as long as acknowledgements keep coming or data moves.
func (w *window) await(ctx context.Context, level int, patience time.Duration, progress *link.Progress) error {
	var since time.Time
	before := int64(-1)
	for {
		w.mu.Lock()
		used := w.used
		answered := w.answered
		if used > level && w.sunk == nil {
			w.sunk = make(chan struct{})
			w.level = level
		}
		sunk := w.sunk
		w.level = max(w.level, level)
		w.mu.Unlock()
		switch {
		case used <= level:
			return nil
		case answered != before:
			since = time.Now()
		case progress.Overdue(since, patience):
			return errNoAck
		}
		select {
		case <-sunk:
		case <-time.After(patience / 4):
		case <-ctx.Done():
			return context.Cause(ctx)
		}
		before = answered
	}
}

func (w *window) leave() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.answered++
	w.used--
	if w.sunk != nil && w.used <= w.level {
		close(w.sunk)
		w.sunk = nil
	}
}
