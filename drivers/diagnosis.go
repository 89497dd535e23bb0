package drivers

import (
	"context"
	"io"
	"strings"

	"github.com/spf13/pflag"
)

// Needs is what a device needs from the machine and the network, for `tidegate doctor` to examine.
type Needs struct {
	Files  []File
	Checks []Check
}

// File is a device node that the gateway's user must be able to read and write.
type File struct {
	Path      string      // may be a glob
	IfMissing string      // what to do then; a serial port needs none
	Serial    *SerialPort // set if it is one; serialport.Line.File fills it in
}

// SerialPort is how a File is used as a serial port.
type SerialPort struct {
	Line     string // its settings, such as 9600 8E1
	FullUART bool   // those are more than a Raspberry Pi's mini UART can do
}

// Check is an examination of the driver's own. It must be safe beside a running
// daemon, so it opens no port and logs in nowhere.
type Check struct {
	// Subject names what is examined, such as "interface can0". Each is examined once, however many devices need it.
	Subject string
	// Run says what it found. An error is a fault, and its hint is the fix.
	Run func(context.Context) (found string, _ error)
}

// Scanner is a driver's part in `tidegate scan URL`.
type Scanner struct {
	// Schemes are those of the URLs that it takes. No two drivers share one.
	Schemes []string
	Summary string // one line for the help
	Example string // command lines, each indented by two spaces
	// Flags declares the scan's own flags, and returns what runs once they are parsed.
	// Only the flags of the driver that the URL chooses are declared, so their names cannot clash.
	Flags func(*pflag.FlagSet) ScanFunc
}

// ScanFunc looks for equipment, using reads only. Finding none is an error.
type ScanFunc func(context.Context, ScanRequest) error

// ScanRequest is what every scan is given.
type ScanRequest struct {
	URL      string
	Out      io.Writer // for what was found, as settings that are ready to paste
	Notes    io.Writer // for progress and remarks
	Terminal bool      // a line of Notes may be redrawn
	Trace    io.Writer // as in Host
	// Home finds the state_dir, for a scan that must appear to a server as the gateway does.
	Home func() (string, error)
}

// Takes reports whether a URL has one of the scanner's schemes.
func (s *Scanner) Takes(url string) bool {
	for _, scheme := range s.Schemes {
		if strings.HasPrefix(strings.ToLower(url), scheme+"://") {
			return true
		}
	}
	return false
}
