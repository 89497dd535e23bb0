package serial

import (
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"tidegate/drivers/dialin"
	"tidegate/internal/hint"
)

// maxDatagram is the size of a buffer that cuts no datagram short.
const maxDatagram = 1 << 16

var errHungUp = hint.New("the other end closed the connection", "a converter may take only one client")

type systemConn interface {
	net.Conn
	syscall.Conn
}

// socket is a port over TCP, or over UDP to one address.
type socket struct {
	systemConn
	lost atomic.Int32 // bytes that were undelivered when it was closed
}

func (s *socket) Read(b []byte) (int, error) {
	n, err := s.systemConn.Read(b)
	if errors.Is(err, io.EOF) {
		err = errHungUp
	}
	return n, err
}

// Discard drops what has arrived, and so finds out whether the other end has hung up.
func (s *socket) Discard() error {
	raw, err := s.SyscallConn()
	if err != nil {
		return err
	}
	var scrap [4096]byte
	const mostReads = 2048 // more than the kernel holds
	for range mostReads {
		var n int
		if closed := raw.Control(func(fd uintptr) { n, err = unix.Read(int(fd), scrap[:]) }); closed != nil {
			return closed
		}
		switch {
		case errors.Is(err, unix.EAGAIN):
			return nil
		case err != nil:
			return err
		case n == 0:
			return errHungUp
		}
	}
	return errors.New("the device never stops sending")
}

// Unsent is the number of bytes that have not left, or that TCP's other end has not acknowledged.
// Closing does not make it 0, so a command that a broken connection took with it is never called sent.
func (s *socket) Unsent() int {
	n := -1
	if raw, err := s.SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) { n, _ = unix.IoctlGetInt(int(fd), unix.TIOCOUTQ) })
	}
	if n < 0 {
		return int(s.lost.Load())
	}
	return n
}

// DropUnsent resets the connection, which is the only way to stop TCP from trying.
func (s *socket) DropUnsent() error { return s.systemConn.Close() }

// Close ends a TCP connection in the orderly way if nothing is left to deliver.
func (s *socket) Close() error {
	unsent := s.Unsent()
	s.lost.Store(int32(unsent))
	if tcp, ok := s.systemConn.(*net.TCPConn); ok && unsent == 0 {
		_ = tcp.SetLinger(-1)
	}
	return s.systemConn.Close()
}

// datagramPort is a port for a device that sends datagrams to a UDP port of ours, which it may share with others.
type datagramPort struct {
	station  *dialin.Station
	reject   func(error)
	deadline time.Time
	closed   chan struct{}
	close    func()
}

func newDatagramPort(station *dialin.Station, reject func(error)) *datagramPort {
	closed := make(chan struct{})
	return &datagramPort{station: station, reject: reject, closed: closed, close: sync.OnceFunc(func() { close(closed) })}
}

// Read returns a datagram that has arrived even after the deadline.
func (p *datagramPort) Read(b []byte) (int, error) {
	if dropped := p.station.Dropped(); dropped > 0 {
		p.reject(fmt.Errorf("%d datagrams came faster than they could be read", dropped))
	}
	var expired <-chan time.Time
	if !p.deadline.IsZero() && len(p.station.Datagrams()) == 0 {
		expired = time.After(time.Until(p.deadline))
	}
	select {
	case data := <-p.station.Datagrams():
		return copy(b, data), nil
	case <-p.closed:
		return 0, net.ErrClosed
	case <-expired:
	}
	if err := p.station.PortError(); err != nil {
		return 0, err
	}
	return 0, os.ErrDeadlineExceeded
}

func (p *datagramPort) Discard() error {
	for range len(p.station.Datagrams()) {
		select {
		case <-p.station.Datagrams():
		default:
		}
	}
	return nil
}

func (p *datagramPort) SetReadDeadline(t time.Time) error {
	p.deadline = t
	return nil
}

func (p *datagramPort) Close() error {
	p.close()
	return nil
}

func (p *datagramPort) Write(b []byte) (int, error)           { return p.station.Write(b) }
func (p *datagramPort) SetWriteDeadline(time.Time) error      { return nil }
func (p *datagramPort) Unsent() int                           { return 0 }
func (p *datagramPort) DropUnsent() error                     { return nil }
func (p *datagramPort) SyscallConn() (syscall.RawConn, error) { return nil, errors.ErrUnsupported }
