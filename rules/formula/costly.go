package formula

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"runtime"
	"time"

	"tidegate/internal/message"
)

const (
	// longText is the bytes of text or JSON from which reading a value is costly.
	longText = 1024
	// maxTime bounds the work of one evaluation, which it does in slices.
	maxTime   = time.Second
	timeSlice = 2 * time.Millisecond
	// An evaluation is long once it has worked for longAfter. At most maxLong are, since each may hold megabytes.
	longAfter = 10 * time.Millisecond
	maxLong   = 4
	// maxUnique bounds the list of `uniq`, which compares every pair in one step.
	maxUnique = 2000
	// maxJoined bounds the text that `+` makes, which expr's own budget does not count.
	maxJoined = 8 << 20
)

var (
	errTime    = fmt.Errorf("the expression ran past its time limit of %v", maxTime)
	errTooMany = errors.New("too many long evaluations are under way")
)

// Costly reports whether evaluating f on m may take more than some microseconds.
func (f *Formula) Costly(m *message.Message) bool {
	if f.unbounded {
		return true
	}
	for _, name := range f.Names {
		if len(m.Get(name).Text()) > longText {
			return true
		}
	}
	return false
}

// step is called in each round of a loop.
func step(args ...any) (any, error) {
	m := args[0].(*Machine)
	if m.onStep != nil {
		m.err = m.onStep()
	}
	return nil, m.err
}

// short passes on a list that `uniq` can go through quickly.
func short(args ...any) (any, error) {
	if list := reflect.ValueOf(args[0]); list.Kind() == reflect.Slice && list.Len() > maxUnique {
		return nil, fmt.Errorf("`uniq` takes at most %d items", maxUnique)
	}
	return plain(args[0]), nil
}

// boundedText keeps a loop from doubling text until the memory is gone.
func boundedText(add implementation) implementation {
	return func(args ...any) (any, error) {
		a, _ := args[0].(string)
		b, _ := args[1].(string)
		if len(a)+len(b) > maxJoined {
			return nil, fmt.Errorf("the text would be over the limit of %d MiB", maxJoined>>20)
		}
		return add(args...)
	}
}

// Pool evaluates costly formulas for many goroutines. They take turns on all
// the cores but one, so that they hold up neither each other nor the rest of the program.
type Pool struct {
	cores chan struct{}
	long  chan struct{}
}

// NewPool returns a Pool, which has no goroutine of its own.
func NewPool() *Pool {
	return &Pool{cores: make(chan struct{}, max(1, runtime.GOMAXPROCS(0)-1)), long: make(chan struct{}, maxLong)}
}

// Eval is Machine.Eval under a time limit. It also returns the time that it spent working.
func (p *Pool) Eval(ctx context.Context, f *Formula, scope Scope) (message.Value, time.Duration, error) {
	e := &evaluation{Pool: p, ctx: ctx}
	defer func() {
		if e.isLong {
			<-p.long
		}
	}()
	v, err := e.run(f, scope)
	if !errors.Is(err, errTooMany) {
		return v, e.busy, err
	}
	if err := acquire(ctx, p.long); err != nil {
		return message.Value{}, e.busy, err
	}
	e.isLong = true
	v, err = e.run(f, scope)
	return v, e.busy, err
}

// evaluation is one call of Pool.Eval.
type evaluation struct {
	*Pool
	ctx     context.Context
	hasCore bool
	isLong  bool      // it has one of the places in Pool.long
	since   time.Time // when its slice began
	busy    time.Duration
}

func (e *evaluation) run(f *Formula, scope Scope) (message.Value, error) {
	if err := e.takeCore(); err != nil {
		return message.Value{}, err
	}
	defer e.releaseCore()
	m := Machine{onStep: e.step}
	return m.Eval(f, scope)
}

// step ends the slice if that is over. A short evaluation keeps its core, and a long one lets others go first.
func (e *evaluation) step() error {
	worked := time.Since(e.since)
	if worked < timeSlice {
		return nil
	}
	if e.busy+worked < longAfter {
		// On a board with one core, only an idle moment lets the runtime see at once that a device has answered.
		e.rest(timeSlice / 20)
		return nil
	}
	if e.busy+worked > maxTime {
		return errTime
	}
	if !e.isLong {
		select {
		case e.long <- struct{}{}:
			e.isLong = true
		default:
			return errTooMany
		}
	}
	// Its garbage keeps the collector at work, which slows the whole program.
	e.rest(2 * timeSlice)
	e.releaseCore()
	return e.takeCore()
}

func (e *evaluation) rest(period time.Duration) {
	e.busy += time.Since(e.since)
	time.Sleep(period)
	e.since = time.Now()
}

func (e *evaluation) takeCore() error {
	if err := acquire(e.ctx, e.cores); err != nil {
		return err
	}
	e.hasCore = true
	e.since = time.Now()
	return nil
}

func (e *evaluation) releaseCore() {
	if e.hasCore {
		e.hasCore = false
		e.busy += time.Since(e.since)
		<-e.cores
	}
}

func acquire(ctx context.Context, places chan struct{}) error {
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	select {
	case places <- struct{}{}:
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}
