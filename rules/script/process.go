//go:build !slim

package script

import (
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"runtime"
	"strings"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

const (
	// lookEvery is the time between looks at a child that has work.
	lookEvery = 5 * time.Millisecond
	// gatherTime is how long a call that is not urgent waits for others, if calls have lately come in bursts.
	// Those of a round of polls then share their wake-ups, which are most of their cost.
	gatherTime = 2 * time.Millisecond
	// setupLimit is the processor time for starting, and for compiling one script.
	setupLimit = 3 * time.Second
	// stallLimit, plus ten times a request's own limit, is how long a child may take by the clock.
	// It ends one that has been stopped, and so uses no processor time.
	stallLimit = 5 * time.Second
)

// errInterrupted says that a process ended for a reason that has nothing to do with the request.
var errInterrupted = errors.New("the process ended before the script had run")

// job is a request on its way through a process.
type job struct {
	request request
	limit   time.Duration // of processor time
	// setup marks a request that only prepares for the next, so that its reply is of no interest.
	setup  bool
	urgent bool
	done   chan jobEnd // has room for one
}

// jobEnd is a reply, or why there is none.
type jobEnd struct {
	reply *reply
	err   error
}

// process is a child, which runs jobs in order. Jobs are sent without waiting for earlier replies.
type process struct {
	work   chan struct{} // wakes the writer
	urgent chan struct{} // ends its wait for more jobs

	mu        sync.Mutex
	child     *os.Process // nil until it has started
	pending   []*job      // the first is running
	unsent    []*job
	functions map[*Function]int
	closed    bool
	cause     error // why it was killed
	failedJob *job  // the job that it was killed for, if any

	watch      *time.Timer
	watching   bool
	baseMemory int64 // 0 until it is ready
	// The job that was running at the last look, and the clocks when it was first seen to be.
	seen     *job
	seenAt   time.Time
	seenUsed time.Duration
}

func newProcess() *process {
	p := &process{work: make(chan struct{}, 1), urgent: make(chan struct{}, 1), functions: map[*Function]int{}}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.add(&job{request: request{operation: greet}, limit: setupLimit, setup: true})
	return p
}

// run starts the child, and returns why it ended.
func (p *process) run() error {
	// The kernel kills the child when the thread that started it ends.
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()

	// This path still leads to the running program after an upgrade has replaced its file.
	cmd := exec.Command("/proc/self/exe")
	cmd.Args = []string{childName}
	cmd.Env = childEnvironment()
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	var stderr firstLine
	cmd.Stderr = &stderr
	requests, err := cmd.StdinPipe()
	if err != nil {
		return fmt.Errorf("%w: %w", ErrNoProcess, err)
	}
	replies, err := cmd.StdoutPipe()
	if err == nil {
		err = cmd.Start()
	}
	if err != nil {
		_ = requests.Close()
		return fmt.Errorf("%w: %w", ErrNoProcess, err)
	}
	p.started(cmd.Process)

	gone := make(chan struct{})
	var pipes sync.WaitGroup
	pipes.Go(func() { p.write(requests, gone) })
	pipes.Go(func() {
		p.read(replies)
		p.stop(nil)
		close(gone)
	})
	pipes.Wait()
	_ = cmd.Wait()
	return fmt.Errorf("%w: %s", ErrCrashed, stderr.or(cmd.ProcessState.String()))
}

// childEnvironment leaves out the parent's secrets.
func childEnvironment() []string {
	env := []string{childVariable + "=1", "GOMAXPROCS=1", "GOTRACEBACK=none"}
	for _, name := range []string{"TZ", "ZONEINFO"} {
		if value, ok := os.LookupEnv(name); ok {
			env = append(env, name+"="+value)
		}
	}
	return env
}

func (p *process) started(child *os.Process) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.child = child
	if p.closed {
		_ = child.Kill()
	}
}

// submit sends a job for a function, after the function itself if need be. It reports false if the process has ended.
func (p *process) submit(f *Function, j *job) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.closed {
		return false
	}
	number, loaded := p.functions[f]
	if !loaded {
		number = len(p.functions)
		p.functions[f] = number
		p.add(&job{request: request{operation: load, call: &Call{Function: f}}, limit: setupLimit, setup: true})
	}
	j.request.function = number
	p.add(j)
	return true
}

func (p *process) add(j *job) {
	p.pending = append(p.pending, j)
	p.unsent = append(p.unsent, j)
	notify(p.work)
	if j.urgent {
		notify(p.urgent)
	}
	if p.watch == nil {
		p.watch = time.AfterFunc(lookEvery, p.checkLimits)
	} else if !p.watching {
		p.watch.Reset(lookEvery)
	}
	p.watching = true
}

func notify(wake chan<- struct{}) {
	select {
	case wake <- struct{}{}:
	default:
	}
}

func drain(wake <-chan struct{}) {
	select {
	case <-wake:
	default:
	}
}

// write sends all the jobs that are waiting at once.
func (p *process) write(pipe io.Writer, gone <-chan struct{}) {
	requests := newSender(pipe)
	var schemas sentSchemas
	var wroteAt time.Time
	bursts := 0 // the writes for which bursts are still expected
	for {
		select {
		case <-p.work:
		case <-gone:
			return
		}
		if bursts > 0 || time.Since(wroteAt) < gatherTime {
			select {
			case <-time.After(gatherTime):
			case <-p.urgent:
			}
		}
		p.mu.Lock()
		jobs := p.unsent
		p.unsent = nil
		// These signals were for the jobs that have just been taken.
		drain(p.work)
		drain(p.urgent)
		p.mu.Unlock()
		wroteAt = time.Now()
		bursts = max(bursts-1, 0)
		if len(jobs) > 1 {
			bursts = 4
		}
		for _, j := range jobs {
			schemas.describeRow(&j.request)
			requests.send(&j.request)
		}
		if requests.Flush() != nil {
			return
		}
	}
}

func (p *process) read(pipe io.Reader) {
	replies := newReceiver(pipe)
	for {
		answer := &reply{}
		if replies.receive(answer) != nil {
			return
		}
		p.mu.Lock()
		j := p.pending[0]
		p.pending[0] = nil
		p.pending = p.pending[1:]
		if len(p.pending) == 0 && p.watch.Stop() {
			p.watching = false
		}
		if j.request.operation == greet {
			p.baseMemory = privateMemory(p.child.Pid)
		}
		p.mu.Unlock()
		if !j.setup {
			j.done <- jobEnd{reply: answer}
		}
	}
}

// checkLimits kills the child if it has passed a limit.
func (p *process) checkLimits() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.watching = false
	if p.closed || len(p.pending) == 0 {
		return
	}
	if cause := p.overrun(); cause != nil {
		p.failedJob = p.pending[0]
		p.kill(cause)
		return
	}
	p.watching = true
	p.watch.Reset(lookEvery)
}

func (p *process) overrun() error {
	if p.child == nil {
		return nil
	}
	if p.baseMemory != 0 && privateMemory(p.child.Pid)-p.baseMemory > maxMemory {
		return ErrMemory
	}
	running := p.pending[0]
	used := processorTime(p.child.Pid)
	if running != p.seen {
		p.seen = running
		p.seenAt = time.Now()
		p.seenUsed = used
	}
	if used-p.seenUsed > running.limit || time.Since(p.seenAt) > stallLimit+10*running.limit {
		return ErrTimeout
	}
	return nil
}

// stop kills the child. With errInterrupted as the cause, no job fails.
func (p *process) stop(cause error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.kill(cause)
}

func (p *process) kill(cause error) {
	if p.closed {
		return
	}
	p.closed = true
	p.cause = cause
	p.watch.Stop()
	if p.child != nil {
		_ = p.child.Kill()
	}
}

// finish gives the remaining jobs their outcomes. ending is why the child ended, unless it was killed.
func (p *process) finish(ending error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.kill(nil)
	if p.cause == nil && len(p.pending) > 0 {
		p.cause = ending
		p.failedJob = p.pending[0]
	}
	var failure error // for the next job that anyone waits for
	for _, j := range p.pending {
		if j == p.failedJob {
			failure = p.cause
			if j.request.operation == greet && !errors.Is(failure, ErrNoProcess) {
				failure = fmt.Errorf("%w: %v", ErrNoProcess, failure) //nolint:errorlint // it is no script's overrun
			}
		}
		if j.setup {
			continue
		}
		if failure == nil {
			j.done <- jobEnd{err: errInterrupted}
			continue
		}
		j.done <- jobEnd{err: failure}
		if !errors.Is(failure, ErrNoProcess) {
			failure = nil
		}
	}
	p.pending = nil
	p.unsent = nil
}

// processorTime is what all the threads of a process have used.
func processorTime(pid int) time.Duration {
	clockID := int32(^pid<<3 | 2) // as clock_getcpuclockid(3) makes it
	var used unix.Timespec
	_ = unix.ClockGettime(clockID, &used)
	return time.Duration(used.Nano())
}

// privateMemory is the bytes of a process that are resident and come from no file.
func privateMemory(pid int) int64 {
	text, _ := os.ReadFile(fmt.Sprintf("/proc/%d/statm", pid))
	var size, resident, shared int64
	_, _ = fmt.Sscan(string(text), &size, &resident, &shared)
	return (resident - shared) * int64(os.Getpagesize())
}

// firstLine keeps the start of what is written to it, where Go's runtime says why it gave up.
type firstLine struct{ text []byte }

func (l *firstLine) Write(data []byte) (int, error) {
	l.text = append(l.text, data[:min(len(data), 200-len(l.text))]...)
	return len(data), nil
}

// or returns the line, or another text if there is none.
func (l *firstLine) or(other string) string {
	line, _, _ := strings.Cut(strings.TrimSpace(string(l.text)), "\n")
	if line == "" {
		return other
	}
	return line
}
