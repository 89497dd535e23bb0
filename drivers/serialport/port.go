package serialport

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/user"
	"path/filepath"
	"strconv"
	"syscall"
	"time"
	"unsafe"

	"go.bug.st/serial"
	"golang.org/x/sys/unix"

	"tidegate/drivers"
	"tidegate/internal/hint"
)

// Why a port cannot be used.
var (
	ErrMissing   = errors.New("no such serial port")
	ErrBusy      = errors.New("in use by another program")
	ErrDenied    = errors.New("permission denied")
	ErrNotSerial = errors.New("not a serial port")
	ErrUnplugged = hint.New("the port has gone", "was the adapter unplugged?")
)

// Port is an open, locked serial port. A deadline that passes gives
// os.ErrDeadlineExceeded. Close may be called from any goroutine, more than
// once, and ends a Read or Write in progress.
type Port struct {
	path string
	file *os.File
}

// Open follows path's links afresh, so a name under /dev/serial finds an
// adapter that has come back under another number. It drops waiting input.
func Open(path string, line Line) (*Port, error) {
	p := &Port{path: path}
	if err := p.open(line); err != nil {
		return nil, drivers.LinkFault(fmt.Errorf("%s: %w", path, err))
	}
	return p, nil
}

func (p *Port) open(line Line) error {
	device, err := filepath.EvalSymlinks(p.path)
	var stat unix.Stat_t
	if err == nil {
		err = unix.Stat(device, &stat)
	}
	if err == nil && !mayBeTerminal(&stat) {
		return ErrNotSerial
	}
	if err == nil {
		p.file, err = os.OpenFile(device, os.O_RDWR|unix.O_NOCTTY|unix.O_NONBLOCK, 0)
	}
	if err != nil {
		return explain(err, &stat)
	}
	if err := p.control(func(fd int) error { return claim(fd, device, line, &stat) }); err != nil {
		_ = p.file.Close()
		return explain(err, &stat)
	}
	return nil
}

// mayBeTerminal keeps us from opening what an open alone can set off, such as a watchdog.
func mayBeTerminal(stat *unix.Stat_t) bool {
	subsystem, err := os.Readlink(fmt.Sprintf("/sys/dev/char/%d:%d/subsystem", unix.Major(stat.Rdev), unix.Minor(stat.Rdev)))
	return stat.Mode&unix.S_IFMT == unix.S_IFCHR && (err != nil || filepath.Base(subsystem) == "tty")
}

// claim takes the lock before it touches the line, which may be someone else's.
func claim(fd int, device string, line Line, stat *unix.Stat_t) error {
	if _, err := unix.IoctlGetTermios(fd, unix.TCGETS); err != nil {
		return ErrNotSerial
	}
	if err := unix.Flock(fd, unix.LOCK_EX|unix.LOCK_NB); err != nil {
		return ErrBusy
	}
	setup, err := serial.Open(device, line.mode())
	if err != nil {
		return fmt.Errorf("cannot set %v: %w", line, err)
	}
	_ = setup.Close() // the settings last while fd is open
	if line.RS485 != (RS485{}) {
		if err := line.RS485.apply(fd); err != nil {
			return err
		}
	}
	// A pseudo-terminal has no line, and drops parity. On one, TIOCEXCL would outlive a crash, and keep us out too.
	if !isPseudoTerminal(stat) {
		if err := verify(fd, line); err != nil {
			return err
		}
		// This also keeps out programs that ignore locks.
		_ = unix.IoctlSetInt(fd, unix.TIOCEXCL, 0)
	}
	return unix.IoctlSetInt(fd, unix.TCFLSH, unix.TCIOFLUSH)
}

// kernelRS485 is struct serial_rs485 of linux/serial.h.
type kernelRS485 struct {
	flags, beforeSend, afterSend uint32 // the delays are in milliseconds
	_                            [5]uint32
}

const (
	rs485Enabled = 1 << iota
	rs485RTSOnSend
	rs485RTSAfterSend
)

func (r RS485) kernel() kernelRS485 {
	milliseconds := func(d time.Duration) uint32 { return uint32((d + time.Millisecond - 1) / time.Millisecond) }
	k := kernelRS485{
		flags:      rs485Enabled | rs485RTSOnSend,
		beforeSend: milliseconds(r.BeforeSend),
		afterSend:  milliseconds(r.AfterSend),
	}
	if r.RTS == "low" {
		k.flags = rs485Enabled | rs485RTSAfterSend
	}
	return k
}

func (r RS485) apply(fd int) error {
	want := r.kernel()
	got := want // the kernel writes back what it could do
	if _, _, errno := unix.Syscall(unix.SYS_IOCTL, uintptr(fd), unix.TIOCSRS485, uintptr(unsafe.Pointer(&got))); errno != 0 {
		return hint.With(fmt.Errorf("its driver has no RS-485 mode (%w)", errno),
			"USB adapters switch direction by themselves, so remove `rs485`")
	}
	if got.flags&want.flags != want.flags {
		return fmt.Errorf("its driver cannot hold RTS %s while sending", r.RTS)
	}
	return nil
}

func explain(err error, stat *unix.Stat_t) error {
	switch {
	case errors.Is(err, fs.ErrNotExist), errors.Is(err, unix.ENODEV), errors.Is(err, unix.ENXIO):
		return hint.With(ErrMissing, "is it plugged in? Names that last are in /dev/serial/by-id and /dev/serial/by-path")
	case errors.Is(err, ErrBusy), errors.Is(err, unix.EBUSY):
		return fmt.Errorf("%w, such as a running gateway, a serial console or ModemManager", ErrBusy)
	case errors.Is(err, unix.EPERM):
		return hint.With(ErrDenied, "a sandbox or container may be keeping it out")
	case errors.Is(err, fs.ErrPermission):
		if group, err := user.LookupGroupId(strconv.Itoa(int(stat.Gid))); err == nil && stat.Gid != 0 {
			return hint.Withf(ErrDenied, "add this user to the group %s", group.Name)
		}
		return hint.With(ErrDenied, "this user needs to read and write it")
	}
	return err
}

func (p *Port) control(f func(fd int) error) error {
	raw, err := p.file.SyscallConn()
	if err != nil {
		return err
	}
	var result error
	if err := raw.Control(func(fd uintptr) { result = f(int(fd)) }); err != nil {
		return err
	}
	return result
}

// Read waits for at least one byte.
func (p *Port) Read(b []byte) (int, error) {
	n, err := p.file.Read(b)
	return n, p.describe(err)
}

// Write returns once the kernel has the bytes, which may be before they are on the wire.
func (p *Port) Write(b []byte) (int, error) {
	n, err := p.file.Write(b)
	return n, p.describe(err)
}

func (p *Port) describe(err error) error {
	if errors.Is(err, io.EOF) || errors.Is(err, unix.EIO) || errors.Is(err, unix.ENODEV) || errors.Is(err, unix.ENXIO) {
		return drivers.LinkFault(fmt.Errorf("%s: %w", p.path, ErrUnplugged))
	}
	return err
}

// SetDeadline limits reads and writes; the zero time lifts the limit.
func (p *Port) SetDeadline(t time.Time) error { return p.file.SetDeadline(t) }

// SetReadDeadline limits reads.
func (p *Port) SetReadDeadline(t time.Time) error { return p.file.SetReadDeadline(t) }

// SetWriteDeadline limits writes.
func (p *Port) SetWriteDeadline(t time.Time) error { return p.file.SetWriteDeadline(t) }

// SyscallConn implements syscall.Conn.
func (p *Port) SyscallConn() (syscall.RawConn, error) { return p.file.SyscallConn() }

// Discard drops the input that has arrived and not been read.
func (p *Port) Discard() error {
	return p.describe(p.control(func(fd int) error { return unix.IoctlSetInt(fd, unix.TCFLSH, unix.TCIFLUSH) }))
}

// Unsent is the number of bytes that have been written and are still in the kernel.
func (p *Port) Unsent() (n int) {
	_ = p.control(func(fd int) (err error) {
		n, err = unix.IoctlGetInt(fd, unix.TIOCOUTQ)
		return err
	})
	return n
}

// DropUnsent takes back the bytes that are still in the kernel, which would otherwise leave whenever they can, even after Close.
func (p *Port) DropUnsent() error {
	return p.describe(p.control(func(fd int) error { return unix.IoctlSetInt(fd, unix.TCFLSH, unix.TCOFLUSH) }))
}

// Close releases the port.
func (p *Port) Close() error {
	_ = p.control(func(fd int) error { return unix.IoctlSetInt(fd, unix.TIOCNXCL, 0) })
	return p.file.Close()
}
