//go:build !slim

package script

import (
	"cmp"
	"fmt"
	"os"
	"os/signal"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/dop251/goja"
	"golang.org/x/sys/unix"

	"tidegate/internal/message"
)

const (
	// childVariable is set in the environment of a child process.
	childVariable = "TIDEGATE_SCRIPT_PROCESS"
	// childName is what ps and top call it.
	childName = "tidegate-script"
)

// Any program that can start a child, a test too, must also be able to be one. So this does not wait for main.
func init() {
	if os.Getenv(childVariable) != "" {
		becomeChild()
		serve()
		os.Exit(0)
	}
}

func becomeChild() {
	// A stop may signal the whole process group, and the parent still has messages to run.
	signal.Ignore(syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP)
	// If memory runs out before the parent sees it, the kernel must choose this process.
	_ = os.WriteFile("/proc/self/oom_score_adj", []byte("1000"), 0)
	_ = os.WriteFile("/proc/self/comm", []byte(childName), 0)
	debug.SetMemoryLimit(maxMemory * 3 / 4)
	debug.SetGCPercent(200) // what it keeps is small, and each collection has a fixed cost
	debug.SetMaxStack(maxMemory / 2)
	closeInheritedFiles()
}

// closeInheritedFiles lets go of what the parent had open without close-on-exec. A serial port would otherwise stay locked.
func closeInheritedFiles() {
	entries, _ := os.ReadDir("/proc/self/fd")
	for _, entry := range entries {
		fd, _ := strconv.Atoi(entry.Name())
		flags, err := unix.FcntlInt(uintptr(fd), unix.F_GETFD, 0)
		if fd > unix.Stderr && err == nil && flags&unix.FD_CLOEXEC == 0 {
			_ = unix.Close(fd)
		}
	}
}

// server is the child's end of the pipes.
type server struct {
	interpreter *interpreter
	functions   []compiled
	schemas     []*message.Schema
	heap        [1]metrics.Sample
	ownHeap     uint64 // what is in use apart from scripts' global variables
	// The last reading of the process's own clock, and when that was.
	used   time.Duration
	usedAt time.Time
}

type compiled struct {
	program *goja.Program
	err     error
}

// serve answers requests until the parent closes the pipe.
func serve() {
	s := &server{interpreter: newInterpreter()}
	s.heap[0].Name = "/gc/heap/live:bytes"
	requests := newReceiver(os.Stdin)
	replies := &replies{output: newSender(os.Stdout)}
	for {
		var r request
		if requests.receive(&r) != nil {
			return
		}
		answer := s.answer(&r)
		replies.send(answer, requests.Buffered() > 0)
	}
}

// replies gathers the replies to a batch of requests into one write. It has no use
// for errors: the pipe fails only when the parent has gone, and the input then ends.
type replies struct {
	mu     sync.Mutex
	output *sender
	// timer sends them while a later script is still running, since the parent
	// takes the first request with no reply for the one that has overrun.
	timer *time.Timer
}

func (r *replies) send(answer *reply, moreToCome bool) {
	r.mu.Lock()
	r.output.send(answer)
	if moreToCome && r.timer == nil {
		r.timer = time.AfterFunc(time.Millisecond, r.flush)
	}
	r.mu.Unlock()
	if !moreToCome {
		r.flush()
	}
}

func (r *replies) flush() {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.timer != nil {
		r.timer.Stop()
		r.timer = nil
	}
	_ = r.output.Flush()
}

func (s *server) answer(r *request) *reply {
	var answer reply
	var err error
	switch r.operation {
	case load:
		p, problem := compile(r.call.Function.Body, r.call.Function.Params)
		s.functions = append(s.functions, compiled{p, problem})
	case check:
		err = s.functions[r.function].err
	case run:
		took := s.time(func() { answer.result, err = s.run(r) })
		answer.took = took.Nanoseconds()
		answer.cleared = s.trimGlobals()
	}
	if err != nil {
		answer.failure = cmp.Or(fmt.Sprintf("%.2000s", err), "the script failed")
	}
	return &answer
}

// time returns the processor time that work takes, to within a millisecond. Reading that
// costs as much as a small script, so the ordinary clock stands in for short times.
func (s *server) time(work func()) time.Duration {
	began := time.Now()
	if began.Sub(s.usedAt) > time.Millisecond {
		s.used = processorTime(os.Getpid())
		s.usedAt = began
	}
	work()
	took := time.Since(began)
	if took > time.Millisecond {
		took = min(took, processorTime(os.Getpid())-s.used)
	}
	return took
}

func (s *server) run(r *request) (Result, error) {
	// Places are given out in order, and then from the start again.
	if r.newSchema {
		s.schemas = append(s.schemas[:r.schema:r.schema], message.NewSchema("", r.names...))
	}
	if r.hasRow {
		r.call.Message.Row.Schema = s.schemas[r.schema]
	}
	f := s.functions[r.function]
	if f.err != nil {
		return Result{}, f.err
	}
	r.call.Transforms = r.transforms
	r.call.Stateful = r.stateful
	return s.interpreter.call(f.program, *r.call)
}

// trimGlobals starts the interpreter afresh if scripts have kept too much in it, and then says so.
// Otherwise what one script has hoarded would take another past the limit on memory.
func (s *server) trimGlobals() string {
	if s.liveHeap() <= s.ownHeap+maxGlobals {
		return ""
	}
	runtime.GC()
	before := s.liveHeap()
	if before <= s.ownHeap+maxGlobals {
		return ""
	}
	names := strings.Join(s.interpreter.vm.GlobalObject().Keys(), ", ")
	s.interpreter = newInterpreter()
	runtime.GC()
	s.ownHeap = s.liveHeap()
	if before < s.ownHeap+maxGlobals/2 {
		return "" // it was mostly compiled scripts, schemas or a result
	}
	return fmt.Sprintf("scripts kept over %d MiB outside `state`, so their global variables were cleared: %.200s",
		maxGlobals>>20, names)
}

// liveHeap is the bytes that were in use at the last collection.
func (s *server) liveHeap() uint64 {
	metrics.Read(s.heap[:])
	return s.heap[0].Value.Uint64()
}
