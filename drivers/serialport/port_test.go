package serialport

import (
	"context"
	"errors"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"
	"unsafe"

	"github.com/creack/pty"
	"golang.org/x/sys/unix"
)

// plug makes a pseudo-terminal under the name, and returns its far end.
func plug(t *testing.T, name string) *os.File {
	t.Helper()
	far, near, err := pty.Open()
	if err != nil {
		t.Skip("no pseudo-terminals:", err)
	}
	t.Cleanup(func() { _ = far.Close() })
	_ = os.Remove(name)
	if err := errors.Join(os.Symlink(near.Name(), name), near.Close()); err != nil {
		t.Fatal(err)
	}
	return far
}

func open(t *testing.T, line Line) (name string, port *Port, far *os.File) {
	t.Helper()
	name = filepath.Join(t.TempDir(), "adapter")
	far = plug(t, name)
	port, err := Open(name, line)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = port.Close() })
	return name, port, far
}

func TestBytesPassUnchangedAtTheSetSpeed(t *testing.T) {
	_, port, far := open(t, Line{Baud: 19200, StopBits: 2})
	const awkward = "\x00\r\n\x03\x11\x13\x7f\xff"
	for _, ends := range [][2]io.ReadWriter{{port, far}, {far, port}} {
		got := make([]byte, len(awkward))
		_, err := io.WriteString(ends[0], awkward)
		if _, errRead := io.ReadFull(ends[1], got); string(got) != awkward {
			t.Errorf("got %q: %v, %v", got, err, errRead)
		}
	}
	_ = port.control(func(fd int) error {
		settings, err := unix.IoctlGetTermios(fd, unix.TCGETS)
		if err != nil || settings.Cflag&unix.CBAUD != unix.B19200 || settings.Cflag&unix.CSTOPB == 0 {
			t.Errorf("the line is %+v: %v", settings, err)
		}
		return nil
	})
}

func TestReadEndsAtItsDeadlineAndOnUnplugging(t *testing.T) {
	_, port, far := open(t, Line{})
	_ = port.SetReadDeadline(time.Now().Add(time.Millisecond))
	if _, err := port.Read(make([]byte, 1)); !errors.Is(err, os.ErrDeadlineExceeded) {
		t.Errorf("read: %v", err)
	}
	_ = port.SetReadDeadline(time.Time{})
	_ = far.Close()
	_, errRead := port.Read(make([]byte, 1))
	if _, err := port.Write([]byte{1}); !errors.Is(errRead, ErrUnplugged) || !errors.Is(err, ErrUnplugged) {
		t.Errorf("read: %v; write: %v", errRead, err)
	}
}

func TestOpenSaysWhatIsWrong(t *testing.T) {
	held, port, _ := open(t, Line{})
	for name, want := range map[string]error{
		held:        ErrBusy,
		held + "-2": ErrMissing,
		t.TempDir(): ErrNotSerial,
		os.DevNull:  ErrNotSerial,
	} {
		if _, err := Open(name, Line{}); !errors.Is(err, want) || !strings.Contains(err.Error(), name) {
			t.Errorf("%s: %v, want %v", name, err, want)
		}
	}
	_ = port.Close()
	if _, err := Open(held, Line{RS485: RS485{RTS: "high"}}); err == nil || !strings.Contains(err.Error(), "no RS-485 mode") {
		t.Errorf("RS-485 on a pseudo-terminal: %v", err)
	}
	if port, err := Open(held, Line{}); err != nil || port.Close() != nil {
		t.Errorf("the lock outlived the port: %v", err)
	}
	if err := explain(unix.EACCES, &unix.Stat_t{}); !errors.Is(err, ErrDenied) {
		t.Errorf("EACCES: %v", err)
	}
}

func TestRS485MatchesTheKernelsLayout(t *testing.T) {
	high := RS485{"high", 1500 * time.Microsecond, 0}.kernel()
	low := RS485{RTS: "low"}.kernel()
	if unsafe.Sizeof(high) != 32 || high.flags != 0b011 || high.beforeSend != 2 || low.flags != 0b101 {
		t.Errorf("%+v and %+v", high, low)
	}
}

func TestKeepFollowsAnAdapterToItsNewNumber(t *testing.T) {
	name := filepath.Join(t.TempDir(), "by-id")
	opened := make(chan struct{})
	failures := make(chan error, 100)
	ctx, cancel := context.WithCancel(t.Context())
	done := make(chan struct{})
	go func() {
		defer close(done)
		Keep(ctx, name, Line{}, func(p *Port) error {
			opened <- struct{}{}
			_, err := p.Read(make([]byte, 1))
			return err
		}, func(err error) { failures <- err })
	}()
	if err := <-failures; !errors.Is(err, ErrMissing) {
		t.Errorf("at first: %v", err)
	}
	first := plug(t, name)
	<-opened
	plug(t, name)
	_ = first.Close()
	for !errors.Is(<-failures, ErrUnplugged) {
	}
	<-opened
	cancel()
	<-done
}

func TestLine(t *testing.T) {
	l := Line{Parity: "even"}
	if l.String() != "9600 8E1" || l.CharTime() != 11*time.Second/9600 {
		t.Errorf("%v takes %v a character", l, l.CharTime())
	}
}
