package serialport

import (
	"cmp"
	"errors"
	"os"
	"time"

	"golang.org/x/sys/unix"
)

// Drain is a port for a line that never pauses. The runtime's poller wakes for
// every few bytes that reach a Port, even while nobody reads. Bytes that reach
// a Drain between reads wake nothing. Its Write never waits, and fails if the
// kernel has no room.
type Drain struct {
	Port
	gate *os.File // an epoll set that holds the port, armed only during a Read
}

// Drain takes over from p, which is left closed. The lock is held throughout.
func (p *Port) Drain() (*Drain, error) {
	var own int
	err := p.control(func(fd int) (err error) {
		own, err = unix.FcntlInt(uintptr(fd), unix.F_DUPFD_CLOEXEC, 0)
		return err
	})
	if err != nil {
		return nil, err
	}
	_ = p.file.Close()
	// The runtime watches a file only if it is non-blocking when adopted.
	_ = unix.SetNonblock(own, false)
	d := &Drain{Port: Port{path: p.path, file: os.NewFile(uintptr(own), p.path)}}
	gate, err := unix.EpollCreate1(unix.EPOLL_CLOEXEC)
	if err == nil {
		err = cmp.Or(
			unix.SetNonblock(own, true),
			unix.SetNonblock(gate, true),
			unix.EpollCtl(gate, unix.EPOLL_CTL_ADD, own, &unix.EpollEvent{Events: unix.EPOLLONESHOT}),
		)
		d.gate = os.NewFile(uintptr(gate), p.path)
	}
	if err != nil {
		_ = d.Close()
		return nil, err
	}
	return d, nil
}

// Read waits for at least one byte. Bytes that have arrived are returned even after the deadline.
func (d *Drain) Read(b []byte) (int, error) {
	for {
		if n, err := d.Port.Read(b); !errors.Is(err, unix.EAGAIN) {
			return n, err
		}
		if err := d.await(); err != nil {
			return 0, err
		}
	}
}

func (d *Drain) await() error {
	raw, err := d.gate.SyscallConn()
	if err != nil {
		return err
	}
	var armed bool
	var failure error
	err = raw.Read(func(gate uintptr) (done bool) {
		if !armed {
			armed = true
			failure = d.control(func(fd int) error {
				return unix.EpollCtl(int(gate), unix.EPOLL_CTL_MOD, fd,
					&unix.EpollEvent{Events: unix.EPOLLIN | unix.EPOLLONESHOT})
			})
		}
		n, _ := unix.EpollWait(int(gate), make([]unix.EpollEvent, 1), 0)
		return n != 0 || failure != nil
	})
	return cmp.Or(err, failure)
}

// SetReadDeadline limits reads.
func (d *Drain) SetReadDeadline(t time.Time) error { return d.gate.SetReadDeadline(t) }

// Close releases the port, and ends a Read in progress.
func (d *Drain) Close() error { return errors.Join(d.gate.Close(), d.Port.Close()) }
