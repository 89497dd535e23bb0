package modbus

import (
	"context"
	"errors"
	"io"
	"net"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"tidegate/drivers/serialport"
)

// conn is an open port or socket.
type conn interface {
	io.ReadWriteCloser
	SetDeadline(time.Time) error
	// ReadWaiting returns what has already arrived, which may be nothing.
	ReadWaiting([]byte) (int, error)
	// Abort closes without sending what is still queued, which would arrive late.
	Abort()
	// Undelivered reports whether the kernel holds bytes that have not left a port, or that TCP's other end has not acknowledged.
	Undelivered() bool
}

type stream interface {
	io.ReadWriteCloser
	syscall.Conn
	SetDeadline(time.Time) error
}

// descriptor is a conn of the operating system's.
type descriptor struct{ stream }

func dial(ctx context.Context, l *Link) (conn, error) {
	if l.URL.Serial() {
		port, err := serialport.Open(l.URL.address, l.Line)
		if err != nil {
			return nil, err
		}
		return descriptor{port}, nil
	}
	wait := min(max(l.Timeout, time.Second), 15*time.Second)
	if l.station != nil {
		return awaitConverter(ctx, l, wait)
	}
	socket, err := (&net.Dialer{Timeout: wait}).DialContext(ctx, l.URL.network, l.URL.address)
	if err != nil {
		return nil, err
	}
	// Whether it is closed or the process is killed, the socket must not go on delivering a write.
	if tcp, ok := socket.(*net.TCPConn); ok {
		if err := tcp.SetLinger(0); err != nil {
			return nil, errors.Join(err, tcp.Close())
		}
	}
	return descriptor{socket.(stream)}, nil
}

// ReadWaiting goes to the descriptor, since Read does not even try once its deadline has passed.
func (d descriptor) ReadWaiting(b []byte) (n int, err error) {
	raw, err := d.SyscallConn()
	if err != nil {
		return 0, err
	}
	if closed := raw.Control(func(fd uintptr) { n, err = syscall.Read(int(fd), b) }); closed != nil {
		return 0, closed
	}
	switch {
	case errors.Is(err, syscall.EAGAIN), errors.Is(err, syscall.EINTR):
		return 0, nil
	case err != nil:
		return 0, err
	case n == 0:
		return 0, io.EOF
	}
	return n, nil
}

// Close ends a TCP connection in the orderly way if nothing is left to deliver.
func (d descriptor) Close() error {
	if tcp, ok := d.stream.(*net.TCPConn); ok && !d.Undelivered() {
		_ = tcp.SetLinger(-1)
	}
	return d.stream.Close()
}

func (d descriptor) Abort() {
	if port, ok := d.stream.(*serialport.Port); ok {
		_ = port.DropUnsent()
	}
	_ = d.stream.Close()
}

func (d descriptor) Undelivered() bool {
	raw, err := d.SyscallConn()
	if err != nil {
		return true
	}
	var queued int
	closed := raw.Control(func(fd uintptr) { queued, err = unix.IoctlGetInt(int(fd), unix.TIOCOUTQ) })
	return closed != nil || err != nil || queued > 0
}

// abortIfLate aborts the connection if ctx ends while TCP is still trying to deliver
// a write. One that has been delivered is left to be confirmed. Call end after the exchange.
func abortIfLate(ctx context.Context, c conn) (end func()) {
	done := make(chan struct{})
	stop := context.AfterFunc(ctx, func() {
		defer close(done)
		if c.Undelivered() {
			c.Abort()
		}
	})
	return func() {
		if !stop() {
			<-done
		}
	}
}
