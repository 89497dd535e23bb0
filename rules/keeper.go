package rules

import (
	"sync"
	"sync/atomic"
	"time"

	"tidegate/internal/message"
)

// How soon a change is saved. Each save costs the card a write and two syncs.
const (
	promptly = time.Second // since the last save
	slowly   = time.Minute
)

// keeper saves what must survive a restart.
type keeper struct{ counters document }

// document is one file of state.
type document struct {
	engine   *Engine
	name     string
	snapshot func(final bool) any // called within a turn

	saving  sync.Mutex
	failing bool
	used    bool // it has been saved as not final

	pending atomic.Int64 // the pace at which a save has been asked for, or 0
	mu      sync.Mutex
	timer   *time.Timer
	saved   time.Time
	closed  bool
}

// touch has the document saved once pace has gone by since the last time.
func (d *document) touch(pace time.Duration) {
	if p := time.Duration(d.pending.Load()); p != 0 && p <= pace || d.engine.host.State == "" {
		return
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	if p := time.Duration(d.pending.Load()); p != 0 && p <= pace || d.closed {
		return
	}
	d.pending.Store(int64(pace))
	if d.timer != nil {
		d.timer.Stop()
	}
	d.timer = time.AfterFunc(pace-min(pace, time.Since(d.saved)), func() { d.save(false) })
}

func (d *document) save(final bool) {
	d.saving.Lock()
	defer d.saving.Unlock()
	d.mu.Lock()
	due := !d.closed && (d.pending.Swap(0) != 0 || final && d.used)
	d.saved, d.closed = time.Now(), d.closed || final
	if final && d.timer != nil {
		d.timer.Stop()
	}
	d.mu.Unlock()
	if !due {
		return
	}
	e := d.engine
	e.turn.Lock()
	contents := d.snapshot(final)
	e.turn.Unlock()
	err := e.host.State.Save(d.name, contents)
	if err != nil {
		if d.touch(10 * promptly); !d.failing {
			e.host.Log.Error("cannot save the state of the rules", "file", d.name, "error", err)
		}
	}
	d.failing, d.used = err != nil, true
}

func (k *keeper) close() {
	k.counters.save(true)
}

type savedCounters struct {
	// Final says that no reading was processed after these were saved.
	Final   bool                          `json:"final"`
	Devices map[string]map[string]counter `json:"devices"`
}

// open reads a document. One that cannot be read is reported upstream, since totals then start again.
func open[T any](w *worker, d *document, name string, snapshot func(final bool) T) (contents T) {
	d.engine, d.name, d.snapshot = w.Engine, name, func(final bool) any { return snapshot(final) }
	if err := w.host.State.Load(name, &contents); err != nil {
		w.host.Log.Error("the saved state of the rules is lost", "error", err)
		w.report("rules_state_lost", "", message.TextField("file", name), message.TextField("reason", err.Error()))
		return *new(T)
	}
	return contents
}

func (w *worker) restoreCounters() {
	counters := open(w, &w.keeper.counters, "counters", w.snapshotCounters)
	for name, saved := range counters.Devices {
		for key, c := range saved {
			c.behind = !counters.Final
			*w.device(name).counter(key) = c
		}
	}
}

func (e *Engine) snapshotCounters(final bool) savedCounters {
	saved := savedCounters{final, map[string]map[string]counter{}}
	for name, d := range e.devices {
		for key, c := range d.counters {
			if saved.Devices[name] == nil {
				saved.Devices[name] = map[string]counter{}
			}
			saved.Devices[name][key] = *c
			saved.Final = saved.Final && !c.behind
		}
	}
	return saved
}
