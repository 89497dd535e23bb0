package modbus

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"tidegate/drivers"
	"tidegate/drivers/drivertest"
	"tidegate/internal/message"
)

// deafen makes a socket drop every packet unseen, as a link that is down does, until restore is called.
func deafen(t *testing.T, socket syscall.Conn) (restore func()) {
	control := func(change func(fd int) error) {
		raw, err := socket.SyscallConn()
		if err == nil {
			err = errors.Join(raw.Control(func(fd uintptr) { err = change(int(fd)) }), err)
		}
		if err != nil {
			t.Skip("no socket filters here:", err)
		}
	}
	dropAll := unix.SockFprog{Len: 1, Filter: &unix.SockFilter{Code: unix.BPF_RET | unix.BPF_K}}
	control(func(fd int) error {
		return unix.SetsockoptSockFprog(fd, unix.SOL_SOCKET, unix.SO_ATTACH_FILTER, &dropAll)
	})
	return func() {
		control(func(fd int) error { return unix.SetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_DETACH_FILTER, 0) })
	}
}

// connected returns a device with an open connection, and the other end of that.
func connected(t *testing.T, scheme, timeout string) (*device, *net.TCPConn) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer listener.Close()
	const text = `d: {modbus: {url: "%s://%s", timeout: %s, write_with: multiple}, points: {a: {holding: 0, writable: true}}}`
	_, declared := declare(fmt.Sprintf(text, scheme, listener.Addr(), timeout))
	d := drivertest.Open(t, declared[0].Spec, &drivers.Host{Log: slog.New(slog.DiscardHandler)}).Device.(*device)
	if err := d.command(t.Context(), d.bus.connect); err != nil {
		t.Fatal(err)
	}
	far, err := listener.Accept()
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = far.Close() })
	return d, far.(*net.TCPConn)
}

// wantNothingMore shows that the near socket is gone: it answers a byte with a reset, and has delivered nothing.
func wantNothingMore(t *testing.T, far *net.TCPConn) {
	t.Helper()
	_, _ = far.Write([]byte{0})
	_ = far.SetReadDeadline(time.Now().Add(time.Minute))
	if n, err := far.Read(make([]byte, 64)); n > 0 || !errors.Is(err, syscall.ECONNRESET) && !errors.Is(err, io.EOF) {
		t.Errorf("the device got %d bytes, and %v", n, err)
	}
}

func TestAWriteThatIsHeldUpIsNotDeliveredAfterItsDeadline(t *testing.T) {
	for _, scheme := range []string{"tcp", "rtu+tcp"} {
		t.Run(scheme, func(t *testing.T) {
			t.Parallel()
			d, far := connected(t, scheme, "1m")
			restore := deafen(t, far)
			ctx, expire := context.WithCancel(t.Context())
			defer expire()
			result := make(chan error, 1)
			near := d.bus.conn
			go func() { result <- d.Write(ctx, "a", message.IntValue(1)) }()
			for !near.Undelivered() {
				time.Sleep(time.Millisecond)
			}
			expire()
			// Without the abort, the write would wait out its timeout, and fail as one.
			if err := <-result; !errors.Is(err, drivers.ErrOutcomeUnknown) || errors.Is(err, errSilent) {
				t.Errorf("the write ended with %v", err)
			}
			restore()
			wantNothingMore(t, far)
		})
	}
}

func TestAWriteThatTimesOutIsNotDeliveredLater(t *testing.T) {
	d, far := connected(t, "tcp", "200ms")
	restore := deafen(t, far)
	if err := d.Write(t.Context(), "a", message.IntValue(1)); !errors.Is(err, drivers.ErrOutcomeUnknown) {
		t.Errorf("the write ended with %v", err)
	}
	restore()
	wantNothingMore(t, far)
}
