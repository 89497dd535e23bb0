package slots

import (
	"fmt"
	"os"
	"syscall"
)

// What a launcher tells the slot that it runs. Launchers of every age do so, so these never change.
const (
	launcherVariable = "TIDEGATE_LAUNCHER"
	guardVariable    = "TIDEGATE_TRIAL_GUARD"
	startsVariable   = "TIDEGATE_FAILED_STARTS"
)

// Process is how the running program came to be started. The zero Process is the packaged binary.
type Process struct {
	// Launcher is the path of the packaged binary, if this program is a slot.
	Launcher string

	guard  *guard // nil unless it is on trial
	starts string // the file that counts its failed starts
}

// Inherit takes over what a launcher has left in the environment. Call it once, before any child is started.
func Inherit() *Process {
	p := &Process{Launcher: takeVariable(launcherVariable), starts: takeVariable(startsVariable)}
	if p.Launcher == "" {
		return p
	}
	// The kernel has named the process after a descriptor.
	_ = os.WriteFile("/proc/self/comm", []byte("tidegate"), 0)
	var g guard
	if _, err := fmt.Sscan(takeVariable(guardVariable), &g.pid, &g.pipe); err == nil {
		syscall.CloseOnExec(g.pipe)
		p.guard = &g
	}
	return p
}

func takeVariable(name string) string {
	value := os.Getenv(name)
	_ = os.Unsetenv(name)
	return value
}

// OnTrial reports whether this program has yet to be accepted.
func (p *Process) OnTrial() bool { return p.guard != nil }

// Alive tells the guard of a trial that the daemon has not hung.
func (p *Process) Alive() { p.guard.beat() }

// Accepted ends the guard of a trial.
func (p *Process) Accepted() {
	p.guard.stop()
	p.guard = nil
}

// Started says that the program has not died while starting.
func (p *Process) Started() {
	if p.starts != "" {
		_ = os.Remove(p.starts)
	}
}

// GiveUp records why a trial is over, unless that has been done, and ends its guard. The launcher must run next.
func (p *Process) GiveUp(stateDir, reason string) {
	_ = In(stateDir).goBack(reason) // the launcher goes back even without a reason
	p.guard.stop()
	p.guard = nil
}
