package gpio

import (
	"fmt"
	"os"

	"golang.org/x/sys/unix"

	"tidegate/drivers"
)

// heldOutput is a line that stays taken, and driven, through a change of version.
type heldOutput struct {
	Descriptor int  `json:"descriptor"`
	Level      bool `json:"level"`
}

func (l *line) handOverKey() string { return fmt.Sprint("gpio ", l.at.chip, " ", l.at.offset) }

// handOver reports whether it has left the line to the next program. A pulse is not left, since nothing might end it.
func (l *line) handOver() bool {
	u := l.user.Load()
	if !l.host.HandingOver() || l.handle == nil || u.role != output || u.Pulse > 0 {
		return false
	}
	descriptor, err := l.handle.leave()
	if err != nil {
		return false
	}
	drivers.Leave(l.handOverKey(), heldOutput{Descriptor: descriptor, Level: l.level})
	l.handle = nil
	return true
}

// takeOver reports whether the program before this one has left it the line, as an output.
func (l *line) takeOver() bool {
	var held heldOutput
	if !drivers.Collect(l.handOverKey(), &held) {
		return false
	}
	inherited := l.kernel.inherit(held.Descriptor)
	if u := l.user.Load(); u.role != output || u.Pulse > 0 {
		inherited.close()
		return false
	}
	l.handle = inherited
	l.level = held.Level
	return true
}

func (r *request) leave() (int, error) {
	descriptor, err := unix.Dup(int(r.fd)) // which, unlike the original, outlasts an exec
	if err == nil {
		r.close()
	}
	return descriptor, err
}

func (chardev) inherit(descriptor int) handle {
	unix.CloseOnExec(descriptor)
	r := &request{fd: uintptr(descriptor), file: os.NewFile(uintptr(descriptor), "gpio"), done: make(chan struct{})}
	close(r.done)
	return r
}
