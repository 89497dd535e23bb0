//go:build !slim

package js

import (
	"runtime"
	"runtime/metrics"
	"sync"
	"time"

	"github.com/dop251/goja"
)

// watchEvery is the time between looks at the heap, so a usual call ends before the first.
const watchEvery = 5 * time.Millisecond

// Go does not say which goroutine holds memory, so these are the whole program's.
const (
	heapNow  = "/memory/classes/heap/objects:bytes" // with garbage
	heapLive = "/gc/heap/live:bytes"                // at the last collection
)

// gauge reads the runtime's metrics without allocating.
type gauge [1]metrics.Sample

func (g *gauge) read(name string) uint64 {
	g[0].Name = name
	metrics.Read(g[:])
	return g[0].Value.Uint64()
}

// watch interrupts a call that runs past its time limit, or grows the heap by maxGrowth.
type watch struct {
	mu       sync.Mutex
	timer    *time.Timer
	vm       *goja.Runtime // nil between calls
	deadline time.Time
	ceiling  uint64 // of the heap; 0 before the first look
	cause    error
	gauge    gauge
}

func (w *watch) begin(vm *goja.Runtime, timeout time.Duration) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.vm, w.deadline, w.ceiling, w.cause = vm, time.Now().Add(timeout), 0, nil
	if w.timer == nil {
		w.timer = time.AfterFunc(min(timeout, watchEvery), w.look)
	} else {
		w.timer.Reset(min(timeout, watchEvery))
	}
}

// end returns why the call was interrupted, if it was.
func (w *watch) end() error {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.timer.Stop()
	w.vm = nil
	return w.cause
}

// stop interrupts the call, which a script cannot catch.
func (w *watch) stop(cause error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.cause == nil {
		w.cause = cause
	}
	w.vm.Interrupt(cause)
}

func (w *watch) look() {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.vm == nil || w.cause != nil {
		return
	}
	switch left := time.Until(w.deadline); {
	case left <= 0:
		w.cause = ErrTimeout
	case w.overgrown():
		w.cause = errGrowth
	default:
		w.timer.Reset(min(time.Until(w.deadline), watchEvery))
		return
	}
	w.vm.Interrupt(w.cause)
}

// overgrown does not hold garbage against a script.
func (w *watch) overgrown() bool {
	now := w.gauge.read(heapNow)
	if w.ceiling == 0 {
		w.ceiling = now + maxGrowth
	}
	if now <= w.ceiling {
		return false
	}
	runtime.GC()
	return w.gauge.read(heapLive) > w.ceiling
}
