package serialport

import (
	"errors"
	"strings"
	"testing"

	"golang.org/x/sys/unix"
)

// A pseudo-terminal drops parity and data bits just as a mini UART drops parity, so it stands in for one.
func TestSettingsThatAPortDropsAreNamedButAPseudoTerminalStaysUsable(t *testing.T) {
	if testing.Short() {
		t.Skip("the short tests also run under qemu-user, which lacks the ioctl that reads settings back")
	}
	for _, c := range []struct {
		line Line
		want string
	}{
		{Line{Parity: "even"}, "cannot do 9600 8E1, and set itself to 9600 8N1"},
		{Line{Baud: 1200, DataBits: 7}, "cannot do 1200 7N1, and set itself to 1200 8N1"},
		{Line{Baud: 19200, StopBits: 2}, ""},
		{Line{Baud: 76800}, ""},
	} {
		_, port, _ := open(t, c.line)
		err := port.control(func(fd int) error { return verify(fd, c.line) })
		if c.want == "" {
			if err != nil {
				t.Errorf("%v: %v", c.line, err)
			}
		} else if !errors.Is(err, ErrUnsupported) || !strings.Contains(err.Error(), c.want) ||
			!strings.Contains(err.Error(), "disable-bt") {
			t.Errorf("%v: got %v, want %q and the overlay", c.line, err, c.want)
		}
	}
}

func TestWhatAPortMayChange(t *testing.T) {
	want := Line{Baud: 115200, DataBits: 7, Parity: "odd", StopBits: 2}
	const odd7 = unix.CS7 | unix.PARENB | unix.PARODD
	for name, c := range map[string]struct {
		settings unix.Termios
		usable   bool
	}{
		"nothing":           {unix.Termios{Cflag: odd7 | unix.CSTOPB, Ospeed: 115200}, true},
		"a stop bit":        {unix.Termios{Cflag: odd7, Ospeed: 115200}, true},
		"its nearest speed": {unix.Termios{Cflag: odd7, Ospeed: 115384}, true},
		"another speed":     {unix.Termios{Cflag: odd7, Ospeed: 9600}, false},
		"another parity":    {unix.Termios{Cflag: odd7 | unix.CMSPAR, Ospeed: 115200}, false},
	} {
		if err := compare(want, lineOf(&c.settings)); (err == nil) != c.usable {
			t.Errorf("%s: got %v", name, err)
		}
	}
}
