package hint

import (
	"errors"
	"fmt"
	"net"
	"os"
	"syscall"
	"testing"
)

func TestADevicesErrorSplitsIntoCauseAndAdvice(t *testing.T) {
	device := &net.TCPAddr{IP: net.IPv4(192, 0, 2, 1), Port: 502}
	own := &net.TCPAddr{IP: net.IPv4(192, 0, 2, 2), Port: 4000}
	broken := &net.OpError{
		Op:     "read",
		Net:    "tcp",
		Source: own,
		Addr:   device,
		Err:    os.NewSyscallError("read", errors.New("broken")),
	}
	silent := &net.OpError{Op: "dial", Net: "tcp", Addr: device, Err: os.ErrDeadlineExceeded}
	for _, c := range []struct {
		err           error
		cause, advice string
	}{
		{nil, "", ""},
		{fmt.Errorf("read holding 0-9: %w", broken), "read holding 0-9: broken", ""},
		{errors.New("something new"), "something new", ""},
		{errors.New("the device said `connection refused; timeout`"), "the device said `connection refused; timeout`", ""},
		{New("timeout: no reply", "check `unit`"), "timeout: no reply", "Check `unit`."},
		{fmt.Errorf("ttyS0: %w", New("the port has gone", "is it plugged?")), "ttyS0: the port has gone", "Is it plugged?"},
		{silent, "dial tcp 192.0.2.1:502: i/o timeout", checkAddress},
		{Reword("asleep", silent), "asleep", checkAddress},
		{With(syscall.EACCES, "join the group"), "permission denied", "Join the group."},
		{&net.DNSError{Name: "plc", Err: "no such host", IsNotFound: true}, "lookup plc: no such host", checkName},
	} {
		if cause, advice := ForDevice(c.err); cause != c.cause || advice != c.advice {
			t.Errorf("got %q and %q, want %q and %q", cause, advice, c.cause, c.advice)
		}
	}
}

func TestRewordingHidesACauseAndKeepsItsHint(t *testing.T) {
	err := Reword("cut", syscall.ECONNRESET)
	if errors.Is(err, syscall.ECONNRESET) {
		t.Error("the cause shows")
	}
	if _, advice := ForUplink(err); advice != "The server or the network cut the connection." {
		t.Errorf("got %q", advice)
	}
}
