package slots

import (
	"errors"
	"fmt"
	"os"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// GuardCommand is the hidden command that runs Guard. Its arguments are the state directory and the patience.
const GuardCommand = "guard-trial"

// dumpTime is how long a hung daemon gets to print its goroutines and end.
const dumpTime = 2 * time.Second

// guard is a child process, of the packaged binary, that kills a version on trial if that hangs.
// Not every supervisor has a watchdog, and the version on trial cannot be trusted to watch itself.
type guard struct {
	pid  int
	pipe int // to its standard input; a bare descriptor, since it must outlast an exec
}

func startGuard(stateDir string, patience time.Duration) (*guard, error) {
	var ends [2]int
	if err := unix.Pipe2(ends[:], unix.O_CLOEXEC|unix.O_NONBLOCK); err != nil {
		return nil, err
	}
	defer unix.Close(ends[0])
	args := []string{"tidegate", GuardCommand, stateDir, patience.String()}
	pid, err := syscall.ForkExec("/proc/self/exe", args, &syscall.ProcAttr{Files: []uintptr{uintptr(ends[0]), 1, 2}})
	if err != nil {
		return nil, errors.Join(err, unix.Close(ends[1]))
	}
	g := &guard{pid: pid, pipe: ends[1]}
	if _, err := unix.FcntlInt(uintptr(g.pipe), unix.F_SETFD, 0); err != nil {
		g.stop()
		return nil, err
	}
	return g, nil
}

func (g *guard) variable() string { return fmt.Sprintf("%s=%d %d", guardVariable, g.pid, g.pipe) }

func (g *guard) beat() { _, _ = unix.Write(g.pipe, []byte{0}) }

func (g *guard) stop() {
	_ = unix.Kill(g.pid, unix.SIGKILL)
	_, _ = unix.Wait4(g.pid, nil, 0, nil)
	_ = unix.Close(g.pipe)
}

// Guard returns once its parent has ended, and ends it if it gives no sign of life for too long.
func Guard(stateDir string, patience time.Duration) error {
	parent := os.Getppid()
	if !fallsSilent(patience) || os.Getppid() != parent {
		return nil
	}
	err := In(stateDir).goBack(fmt.Sprintf("it hung, and gave no sign of life for %v", patience))
	// SIGQUIT comes first for the log's sake, and because a container's first process cannot be sent SIGKILL from inside.
	_ = unix.Kill(parent, unix.SIGQUIT)
	if fallsSilent(dumpTime) && os.Getppid() == parent {
		_ = unix.Kill(parent, unix.SIGKILL)
	}
	return err
}

// fallsSilent reads signs of life, and returns false once there is nobody left to send them.
func fallsSilent(patience time.Duration) bool {
	beats := make([]byte, 64)
	for os.Stdin.SetReadDeadline(time.Now().Add(patience)) == nil {
		if _, err := os.Stdin.Read(beats); err != nil {
			return errors.Is(err, os.ErrDeadlineExceeded)
		}
	}
	return false
}
