//go:build !slim

package script

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"
)

const (
	// quickLimit is the most that one call holds up the quick process. It is then run again in the slow one.
	quickLimit = 50 * time.Millisecond
	// slowAbove is the time from which a call counts as slow. After two in a row, the next slowCalls go to the slow process.
	slowAbove = 10 * time.Millisecond
	slowCalls = 16
	// slowWait bounds the wait for the slow process, which ends when it has had no call for slowIdle.
	slowWait = 10 * time.Second
	slowIdle = time.Minute
)

var errBusy = fmt.Errorf("other slow scripts kept this one waiting for %v", slowWait)

// Runner runs scripts in up to two child processes, each started when it is first needed.
//
// Calls go to the quick process, many at a time. Those that are known to be slow go to the
// other, one at a time, so that they hold up no quick ones. A call has no effect but its
// result, so it is simply made again if its process is killed for another's sake.
type Runner struct {
	quick, slow slot
	// slowTurn is held during a call in the slow process. A script that has overrun takes
	// overranTurn first, so that others wait behind at most one of those.
	slowTurn, overranTurn chan struct{}
	idle                  *time.Timer // guarded by slowTurn
}

// NewRunner returns a Runner, which is safe for concurrent use and must be closed.
func NewRunner() *Runner {
	return &Runner{slowTurn: make(chan struct{}, 1), overranTurn: make(chan struct{}, 1)}
}

// Check compiles a script.
func (r *Runner) Check(f *Function) error {
	if err := f.checkLength(); err != nil {
		return err
	}
	answer, err := r.quick.do(context.Background(), f, job{request: request{operation: check}, limit: setupLimit, urgent: true})
	switch {
	case Overran(err):
		return fmt.Errorf("while it was being compiled, %w", err)
	case err != nil:
		return err
	case answer.failure != "":
		return errors.New(answer.failure)
	default:
		return nil
	}
}

// Run makes a call. If ctx ends first, it returns the cause of that.
func (r *Runner) Run(ctx context.Context, c Call) (Result, error) {
	j := job{request: request{operation: run, call: &c, transforms: c.Transforms, stateful: c.Stateful}, urgent: c.Urgent}
	var cleared error
	if c.Pace.slowFor == 0 {
		j.limit = quickLimit
		answer, err := r.quick.do(ctx, c.Function, j)
		if !Overran(err) {
			return c.result(answer, err)
		}
		if !errors.Is(err, ErrTimeout) {
			cleared = fmt.Errorf("global variables were cleared, and a call was made again, because %w", err)
		}
		c.Pace.slowFor = slowCalls
	}
	j.limit = c.Function.Timeout
	j.urgent = true
	result, err := c.result(r.runSlowly(ctx, &c, j))
	if err == nil && result.Cleared == nil {
		result.Cleared = cleared
	}
	return result, err
}

func (r *Runner) runSlowly(ctx context.Context, c *Call, j job) (*reply, error) {
	waiting, cancel := context.WithTimeoutCause(ctx, slowWait, errBusy)
	defer cancel()
	turns := []chan struct{}{r.slowTurn}
	if c.Pace.overran {
		turns = []chan struct{}{r.overranTurn, r.slowTurn}
	}
	for _, turn := range turns {
		select {
		case turn <- struct{}{}:
			defer func() { <-turn }()
		case <-waiting.Done():
			return nil, context.Cause(waiting)
		}
	}
	if r.idle != nil {
		r.idle.Stop()
	}
	answer, err := r.slow.do(ctx, c.Function, j)
	if ctx.Err() != nil {
		r.slow.end() // or the next call would wait for this one
	}
	r.idle = time.AfterFunc(slowIdle, r.slow.end)
	return answer, err
}

// result reads what came of c.
func (c *Call) result(answer *reply, err error) (Result, error) {
	if Overran(err) {
		result := Result{Pace: Pace{slowFor: slowCalls, overran: true}}
		if errors.Is(err, ErrTimeout) {
			result.Took = c.Function.Timeout
		}
		return result, err
	}
	if err != nil {
		return Result{Pace: c.Pace}, err
	}
	result := answer.result
	result.Took = time.Duration(answer.took)
	result.Pace = Pace{slowFor: max(c.Pace.slowFor-1, 0)}
	result.Pace.wasSlow = result.Took > slowAbove
	// One slow call may only have met the garbage collector.
	if result.Pace.wasSlow && (c.Pace.wasSlow || c.Pace.slowFor > 0) {
		result.Pace.slowFor = slowCalls
	}
	if answer.cleared != "" {
		result.Cleared = errors.New(answer.cleared)
	}
	if answer.failure != "" {
		return result, errors.New(answer.failure)
	}
	for i, m := range result.Messages {
		if m.Row.Schema != nil {
			result.Messages[i].Row = c.Message.Row
		}
	}
	return result, nil
}

// Reset ends the processes, and with them all that scripts have kept in global
// variables. Calls that are under way start again. It does not wait.
func (r *Runner) Reset() {
	r.quick.end()
	r.slow.end()
}

// Close ends the processes and waits for that. No call may be under way.
func (r *Runner) Close() {
	if r.idle != nil {
		r.idle.Stop()
	}
	r.Reset()
	r.quick.ending.Wait()
	r.slow.ending.Wait()
}

// slot holds a process, and replaces it once it has ended.
type slot struct {
	mu      sync.Mutex
	process *process
	ending  sync.WaitGroup
}

func (s *slot) do(ctx context.Context, f *Function, template job) (*reply, error) {
	for ctx.Err() == nil {
		j := template
		j.done = make(chan jobEnd, 1)
		s.submit(f, &j)
		select {
		case out := <-j.done:
			if !errors.Is(out.err, errInterrupted) {
				return out.reply, out.err
			}
		case <-ctx.Done():
		}
	}
	return nil, context.Cause(ctx)
}

func (s *slot) submit(f *Function, j *job) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.process != nil && s.process.submit(f, j) {
		return
	}
	p := newProcess()
	p.submit(f, j)
	s.process = p
	s.ending.Go(func() { p.finish(p.run()) })
}

// end kills the process, if there is one, and fails no call.
func (s *slot) end() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.process != nil {
		s.process.stop(errInterrupted)
		s.process = nil
	}
}
