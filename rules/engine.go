package rules

import (
	"context"
	"errors"
	"log/slog"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"tidegate/internal/clock"
	"tidegate/internal/message"
	"tidegate/internal/state"
)

const (
	maxWorkers = 4
	// spreadAbove is the work in a batch from which waking other cores pays.
	spreadAbove = time.Millisecond
	// closeGrace is how long a stop waits for writes and requests.
	closeGrace = 3 * time.Second
)

// What Host.Write's errors match, where they apply.
var (
	ErrOutcomeUnknown = errors.New("outcome unknown") // it was sent and not confirmed
	ErrUnreachable    = errors.New("unreachable")     // nothing was sent, and another try may work
)

// Host is what the gateway lends to its rules.
type Host struct {
	// Emit buffers messages and settles them. It may be called from any
	// goroutine, and does not keep the slice.
	Emit func([]*message.Message)
	// Write sets a point through the gateway's command path, on behalf of the
	// named node, and waits for the outcome. It audits the write.
	Write func(ctx context.Context, node, device, point string, value message.Value) error
	// Scale, if set, returns without waiting the last value read from a point
	// that scales another, which need not be in any message. It is Absent if there is none.
	Scale func(device, point string) message.Value
	State state.Dir
	// Store, if set, holds what must outlast the process. Changes to it leave through Emit, with their messages.
	Store *state.Store
	Log   *slog.Logger
}

// Engine runs messages through a program.
//
// It has no goroutine of its own. Whoever brings work (a batch, a timer that
// is due, a write that has ended) takes a turn and does it, so a reading costs
// no hand-over. Only a costly batch is spread over workers, by device.
type Engine struct {
	host    Host
	running atomic.Pointer[running]
	tracers atomic.Pointer[[]*Tracer]
	alarms  alarmTable
	sim     *Simulation // nil on the real clock

	jobs    sync.WaitGroup
	writing atomic.Bool     // this turn has started a write
	ctx     context.Context // ends when a stop has waited long enough
	cancel  context.CancelFunc

	turn    sync.Mutex
	now     clock.Stamp // when the turn began
	devices map[string]*device

	departed map[string]int64 // when reloads removed devices
	onTrial  bool

	workers []*worker
	cost    time.Duration // of a recent message
	wake    *time.Timer
	wakeAt  int64
	closed  bool

	shared sync.Mutex // guards, within a turn, what workers share
	timers timers
	points map[pointKey]*pointLine
}

// New returns an engine that runs p, with the alarms and totals that host.State holds.
func New(p *Program, host Host) *Engine { return newEngine(p, host, nil) }

func newEngine(p *Program, host Host, sim *Simulation) *Engine {
	e := &Engine{host: host, sim: sim, devices: map[string]*device{}, points: map[pointKey]*pointLine{}}
	e.departed = map[string]int64{}
	e.ctx, e.cancel = context.WithCancel(context.Background())
	for range min(runtime.GOMAXPROCS(0), maxWorkers) {
		e.workers = append(e.workers, &worker{Engine: e})
	}
	e.running.Store(&running{Program: p})
	e.act(func(w *worker) {
		w.restore()
		w.swap(p)
	})
	return e
}

func (e *Engine) clock() clock.Stamp {
	if e.sim != nil {
		return e.sim.now
	}
	return clock.Now()
}

// act takes a turn, and emits what comes of it.
func (e *Engine) act(work func(*worker)) {
	e.turn.Lock()
	defer e.turn.Unlock()
	e.now = e.clock()
	first := e.workers[0]
	work(first)
	for _, w := range e.workers[1:] {
		first.out, first.moved = append(first.out, w.out...), append(first.moved, w.moved...)
		w.out, w.moved = emptied(w.out), nil
	}
	first.arrive()
	first.carryChanges(nil, 0)
	// Writes go on the wire before Emit wakes the buffer, whose commit would take this core first.
	if e.writing.Swap(false) {
		runtime.Gosched()
	}
	if len(first.out) > 0 {
		e.host.Emit(first.out)
		first.out = emptied(first.out)
	}
	e.setWake()
}

func emptied[T any](s []T) []T {
	clear(s)
	return s[:0]
}

// Process runs the messages and emits or settles each. One goroutine calls it.
// It may overwrite batch, and does not keep it.
func (e *Engine) Process(batch []*message.Message) {
	if len(e.running.Load().nodes) == 0 && e.tracers.Load() == nil && !slices.ContainsFunc(batch, isAttributes) {
		e.host.Emit(batch)
		return
	}
	e.act(func(*worker) {
		spread := e.workers[:1]
		if e.cost*time.Duration(len(batch)) > spreadAbove && e.sim == nil {
			spread = e.workers
		}
		for _, m := range batch {
			d := e.device(m.Device)
			e.note(d, m)
			w := spread[d.number%len(spread)]
			w.inbox = append(w.inbox, arrival{m, d})
		}
		var helping sync.WaitGroup
		for _, w := range spread[1:] {
			if w.took = 0; len(w.inbox) > 0 {
				helping.Go(w.work)
			}
		}
		spread[0].work()
		helping.Wait()
		var took time.Duration
		for _, w := range spread {
			took += w.took
		}
		e.cost += (took/time.Duration(max(len(batch), 1)) - e.cost) / 4
	})
}

// launch runs work off the turn, and then what it returns in a turn of its own.
func (e *Engine) launch(work func(context.Context) (then func(*worker))) {
	if e.sim != nil {
		e.sim.ended = append(e.sim.ended, work(e.ctx))
		return
	}
	e.jobs.Go(func() { e.act(work(e.ctx)) })
}

// Close emits what nodes are holding back and saves their state. It waits a
// little for writes and requests. Process must have returned for the last time.
func (e *Engine) Close() {
	defer time.AfterFunc(closeGrace, e.cancel).Stop()
	for more := true; more; {
		e.act(func(w *worker) {
			e.closed = true
			w.flush(func(*instance) bool { return true })
		})
		e.jobs.Wait()
		e.act(func(*worker) { more = len(e.timers.heap) > 0 })
	}
	e.cancel()
}

// Stats describes each node, in file order.
func (e *Engine) Stats() []NodeStats {
	r := e.running.Load()
	stats := make([]NodeStats, len(r.instances))
	for i, in := range r.instances {
		n := r.nodes[i]
		stats[i] = NodeStats{
			ID: n.id, Chain: n.chain, Kind: n.kind, Messages: in.messages.Load(), Failures: in.failures.Load(),
			Dropped: in.dropped.Load(), Waiting: in.waiting.Load(), Time: time.Duration(in.nanoseconds.Load()),
		}
		if reason := in.lastError.Load(); reason != nil {
			stats[i].LastError = *reason
		}
	}
	return stats
}
