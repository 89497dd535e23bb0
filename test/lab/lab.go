// Package lab runs the real binary, and what it talks to, for tests. All
// traffic stays on loopback, and everything started stops with its test.
package lab

import (
	"bytes"
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"
)

// Patience is how long a test waits for something that must happen. It is no measure of speed.
const Patience = 60 * time.Second

// Root is the top of the repository.
var Root = sync.OnceValue(func() string {
	dir, _ := os.Getwd()
	for ; dir != "/"; dir = filepath.Dir(dir) {
		if _, err := os.Stat(filepath.Join(dir, "cmd", "tidegate")); err == nil {
			break
		}
	}
	return dir
})

var built sync.Map // program → func() (string, error)

// Build returns the path of a program of cmd/, which it builds once. TIDEGATE_BIN
// names a folder of ready programs to use instead.
func Build(t testing.TB, program string) string {
	t.Helper()
	if dir := os.Getenv("TIDEGATE_BIN"); dir != "" {
		return filepath.Join(dir, program)
	}
	build, _ := built.LoadOrStore(program, sync.OnceValues(func() (string, error) {
		path := filepath.Join(Root(), "bin", "test", program)
		return path, buildInto(path, "./cmd/"+program)
	}))
	path, err := build.(func() (string, error))()
	Must(t, err)
	return path
}

// Must ends the test if err is not nil.
func Must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// Eventually waits until done reports true.
func Eventually(t testing.TB, what string, done func() bool) {
	t.Helper()
	for deadline := time.Now().Add(Patience); !done(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting for %s", what)
		}
	}
}

// Listen listens on a free loopback port.
func Listen(t testing.TB) net.Listener {
	t.Helper()
	l, err := net.Listen("tcp", "127.0.0.1:0")
	Must(t, err)
	t.Cleanup(func() { _ = l.Close() })
	return l
}

// FreeAddress returns a loopback host:port that nothing listens on, and that nothing else takes while the test runs.
// It is below the ports that the kernel hands out, and a socket named after it keeps other tests away.
func FreeAddress(t testing.TB) string {
	t.Helper()
	const first, last = 20000, 32767
	for range 1000 {
		address := fmt.Sprint("127.0.0.1:", first+rand.IntN(last-first))
		claim, err := net.Listen("unix", "@tidegate-lab-"+address)
		if err != nil {
			continue
		}
		t.Cleanup(func() { _ = claim.Close() })
		if l, err := net.Listen("tcp", address); err == nil {
			Must(t, l.Close())
			return address
		}
	}
	t.Fatal("found no free port")
	return ""
}

// Port returns the port of a host:port, or of a URL that ends in one.
func Port(address string) string { return address[strings.LastIndexByte(address, ':')+1:] }

// AwaitPort waits until something listens at address.
func AwaitPort(t testing.TB, address string) {
	t.Helper()
	Eventually(t, "a listener at "+address, func() bool {
		conn, err := net.Dial("tcp", address)
		return err == nil && conn.Close() == nil
	})
}

// Process is a running program. Its output is shown if the test fails.
type Process struct {
	Pid int

	cmd    *exec.Cmd
	exited chan struct{}
	err    error

	mu     sync.Mutex
	output bytes.Buffer
}

// Start starts cmd, and collects its output unless that is already directed.
func Start(t testing.TB, cmd *exec.Cmd) *Process {
	t.Helper()
	p := &Process{cmd: cmd, exited: make(chan struct{})}
	if cmd.Stdout == nil {
		cmd.Stdout = p
	}
	if cmd.Stderr == nil {
		cmd.Stderr = p
	}
	if cmd.SysProcAttr == nil {
		cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	}
	cmd.WaitDelay = time.Second
	Must(t, cmd.Start())
	p.Pid = cmd.Process.Pid
	go func() {
		p.err = cmd.Wait()
		close(p.exited)
	}()
	t.Cleanup(func() {
		p.Kill()
		output := p.Output()
		if _, race, found := strings.Cut(output, "WARNING: DATA RACE"); found {
			t.Errorf("data race:%.4000s", race)
		}
		if t.Failed() {
			t.Logf("%s printed:\n%s", filepath.Base(cmd.Path), output[max(0, len(output)-4000):])
		}
	})
	return p
}

func (p *Process) Write(data []byte) (int, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.output.Write(data)
}

// Output is what the program has printed so far.
func (p *Process) Output() string {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.output.String()
}

// Signal sends a signal.
func (p *Process) Signal(s os.Signal) { _ = p.cmd.Process.Signal(s) }

// Exited reports whether the program has ended.
func (p *Process) Exited() bool {
	select {
	case <-p.exited:
		return true
	default:
		return false
	}
}

// Wait returns how the program ended.
func (p *Process) Wait() error {
	select {
	case <-p.exited:
		return p.err
	case <-time.After(Patience):
		p.Signal(syscall.SIGQUIT)
		return errors.New("the program did not end")
	}
}

// Stop sends SIGTERM and waits.
func (p *Process) Stop() error {
	p.Signal(syscall.SIGTERM)
	return p.Wait()
}

// Kill sends SIGKILL and waits.
func (p *Process) Kill() {
	p.Signal(syscall.SIGKILL)
	<-p.exited
}
