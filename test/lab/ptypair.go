package lab

import (
	"io"
	"os"
	"testing"

	"github.com/creack/pty"
	"golang.org/x/term"
)

// SerialLine makes a pseudo-terminal. It returns the path of the port, and the
// far end, for the test to play the device. Closing that unplugs the port.
func SerialLine(t testing.TB) (port string, far *os.File) {
	t.Helper()
	far, near, err := pty.Open()
	Must(t, err)
	// The near end stays open, or the far one would fail whenever nobody has the port.
	t.Cleanup(func() {
		_ = near.Close()
		_ = far.Close()
	})
	_, err = term.MakeRaw(int(near.Fd()))
	Must(t, err)
	return near.Name(), far
}

// NullModem returns two serial ports that are wired to each other.
func NullModem(t testing.TB) (a, b string) {
	t.Helper()
	a, farA := SerialLine(t)
	b, farB := SerialLine(t)
	go func() { _, _ = io.Copy(farA, farB) }()
	go func() { _, _ = io.Copy(farB, farA) }()
	return a, b
}
