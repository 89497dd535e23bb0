//go:build !slim

package script

import (
	"bufio"
	"encoding/gob"
	"fmt"
	"os"
	"os/signal"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
	"strconv"
	"strings"
	"syscall"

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
}

type compiled struct {
	program *program
	err     error
}

// serve answers requests until the parent closes the pipe.
func serve() {
	s := &server{interpreter: newInterpreter()}
	s.heap[0].Name = "/gc/heap/live:bytes"
	requests := gob.NewDecoder(bufio.NewReaderSize(os.Stdin, 64<<10))
	// Each reply leaves at once, since the parent blames an overrun on the first request that has none.
	replies := gob.NewEncoder(os.Stdout)
	for {
		var r request
		if requests.Decode(&r) != nil || replies.Encode(s.answer(&r)) != nil {
			return
		}
	}
}

func (s *server) answer(r *request) *reply {
	var answer reply
	var err error
	switch r.Operation {
	case greet:
	case load:
		p, problem := compile(r.Body, r.Params)
		s.functions = append(s.functions, compiled{p, problem})
	case check:
		err = s.functions[r.Function].err
	default:
		began := processorTime(os.Getpid())
		err = s.run(r, &answer)
		answer.Took = processorTime(os.Getpid()) - began
		answer.Cleared = s.trimGlobals()
	}
	if err != nil {
		answer.Error = fmt.Sprintf("%.2000s", err)
	}
	return &answer
}

func (s *server) run(r *request, answer *reply) error {
	c := Call{Message: r.Message.message(s.row(&r.Message)), Stateful: r.Stateful, Transforms: r.Operation == transform}
	if r.Stateful {
		c.State = r.State.values()[0]
	}
	f := s.functions[r.Function]
	if f.err != nil {
		return f.err
	}
	result, err := s.interpreter.call(f.program, c)
	if err != nil {
		return err
	}
	answer.Values = toWire(result.Value, result.State)
	for _, m := range result.Messages {
		answer.Messages = append(answer.Messages, messageToWire(m))
	}
	return nil
}

func (s *server) row(m *wireMessage) Row {
	if !m.HasRow {
		return Row{}
	}
	// Places are given out in order, and then from the start again.
	if m.NewSchema {
		s.schemas = append(s.schemas[:m.Schema:m.Schema], message.NewSchema("", m.Names...))
	}
	return Row{Schema: s.schemas[m.Schema], Values: m.Row.values()}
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
	return fmt.Sprintf("scripts kept over %d MiB outside `state`, so their global variables were cleared: %.200s", maxGlobals>>20, names)
}

// liveHeap is the bytes that were in use at the last collection.
func (s *server) liveHeap() uint64 {
	metrics.Read(s.heap[:])
	return s.heap[0].Value.Uint64()
}
