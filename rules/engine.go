package rules

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"tidegate/internal/clock"
	"tidegate/internal/latest"
	"tidegate/internal/message"
	"tidegate/internal/state"
	"tidegate/rules/formula"
	"tidegate/rules/script"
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
	// PointsChanged, if set, is told when a value that leaves the rules is new to its device. It must not block.
	PointsChanged func()
	// State is where the first release kept its files.
	State state.Dir
	// Store, if set, holds what must outlast the process. Changes to it leave through Emit, with their messages.
	Store *state.Store
	// Peers, if set, takes the place of the network.
	Peers Peers
	Log   *slog.Logger
}

// Engine runs messages through a program.
//
// It has no goroutine of its own. Whoever brings work (a message, a timer that is due, a write
// that has ended) takes a turn and does it, so a reading costs no hand-over. Turns are short:
// whatever may take long is done outside them, and only its device waits.
type Engine struct {
	host       Host
	running    atomic.Pointer[running]
	tracers    atomic.Pointer[[]*Tracer]
	alarms     alarmTable
	made       sync.Map       // *latest.Values by device, for other goroutines
	budget     *latest.Budget // has no room for long texts that no node asks for
	sim        *Simulation    // nil on the real clock
	scripts    *script.Runner
	evaluators *formula.Pool
	batch      []*message.Message // Serve's, when there are no rules

	jobs    sync.WaitGroup
	endedMu sync.Mutex
	ended   []func(*worker) // what follows the jobs that have ended

	waitingForTurn atomic.Int32 // goroutines
	idle           atomic.Bool  // the last turn left no job under way and no message waiting

	// These end when a stop has waited long enough: ctx for writes and requests, pauseCtx for scripts and expressions.
	ctx          context.Context
	pauseCtx     context.Context
	cancel       context.CancelFunc
	cancelPauses context.CancelCauseFunc
	outOfTime    atomic.Bool
	stopping     sync.Once
	deadlines    []*time.Timer

	turn      sync.Mutex // guards the rest
	turnEnded sync.Cond
	worker    *worker
	now       clock.Stamp // when the running piece of work began

	devices  map[string]*DeviceState
	sweepAt  int              // the number of devices at which idle ones are next forgotten
	departed map[string]int64 // when reloads removed devices
	onTrial  bool

	unnamedAttributeBytes int64 // of the devices that the config does not name
	unnamedAtStart        int   // how many of those the store held at the start
	startedAt             int64
	lookedForAbsent       int64 // when dropAbsent last ran

	backlog  backlog
	visits   int // messages at gates
	openJobs int
	timers   timers
	wake     *time.Timer
	wakeAt   int64
	points   map[pointKey]*pointLine

	closed      bool
	unprocessed int // messages that the stop had no time for
}

// New returns an engine that runs p, with the alarms and totals that host.Store holds.
func New(p *Program, host Host) *Engine { return newEngine(p, host, nil) }

func newEngine(p *Program, host Host, sim *Simulation) *Engine {
	e := &Engine{host: host, sim: sim, devices: map[string]*DeviceState{}, points: map[pointKey]*pointLine{}}
	e.budget = latest.NewBudget(0)
	e.departed = map[string]int64{}
	e.ctx, e.cancel = context.WithCancel(context.Background())
	e.pauseCtx, e.cancelPauses = context.WithCancelCause(context.Background())
	e.scripts = script.NewRunner()
	e.evaluators = formula.NewPool()
	e.turnEnded.L = &e.turn
	e.worker = &worker{Engine: e}
	e.running.Store(&running{Program: p})
	e.inTurn(func(w *worker) {
		w.restore()
		w.startedAt = w.now.Mono
		w.lookedForAbsent = w.now.Mono
		w.unnamedAtStart = len(w.unnamedRecords())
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

// Stats describes each node, in file order.
func (e *Engine) Stats() []NodeStats {
	r := e.running.Load()
	stats := make([]NodeStats, len(r.instances))
	for i, node := range r.instances {
		n := r.nodes[i]
		stats[i] = NodeStats{
			ID:       n.id,
			Chain:    n.chain,
			Kind:     n.kind,
			Messages: node.messages.Load(),
			Failures: node.failures.Load(),
			Dropped:  node.dropped.Load(),
			Waiting:  node.waiting.Load(),
			Time:     time.Duration(node.nanoseconds.Load()),
		}
		if reason := node.lastError.Load(); reason != nil {
			stats[i].LastError = *reason
		}
	}
	return stats
}
