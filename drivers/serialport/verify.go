package serialport

import (
	"errors"
	"fmt"

	"golang.org/x/sys/unix"

	"tidegate/internal/hint"
)

// ErrUnsupported says that a port cannot run as it was asked to.
var ErrUnsupported = errors.New("the port cannot do")

// MiniUARTAdvice is how a Raspberry Pi gets a full UART on its header.
const MiniUARTAdvice = "put dtoverlay=disable-bt (or miniuart-bt, to keep Bluetooth) in config.txt, reboot, and use /dev/serial0"

// speedTolerance is how far a UART's speed may be from the one asked for. Half a bit in ten is the most that any line takes.
const speedTolerance = 0.045

// verify reads the settings back: a driver drops those that its hardware lacks, and still reports success.
func verify(fd int, want Line) error {
	settings, err := unix.IoctlGetTermios(fd, unix.TCGETS2)
	if err != nil {
		return fmt.Errorf("cannot read its settings back: %w", err)
	}
	return compare(want.Filled(), lineOf(settings))
}

// compare lets a second stop bit go missing, since a receiver looks only at the first.
func compare(want, got Line) error {
	speedError := float64(got.Baud-want.Baud) / float64(want.Baud)
	switch {
	case got.Parity != want.Parity, got.DataBits != want.DataBits:
		return hint.Withf(fmt.Errorf("%w %v, and set itself to %v", ErrUnsupported, want, got),
			"if it is a Raspberry Pi's mini UART, %s. Otherwise use another adapter", MiniUARTAdvice)
	case max(speedError, -speedError) > speedTolerance:
		return hint.With(fmt.Errorf("%w %v, and set itself to %v", ErrUnsupported, want, got),
			"choose another `baud`, or use another adapter")
	}
	return nil
}

func lineOf(settings *unix.Termios) Line {
	flags := settings.Cflag
	line := Line{Baud: int(settings.Ospeed), StopBits: 1}
	line.DataBits = map[uint32]int{unix.CS5: 5, unix.CS6: 6, unix.CS7: 7, unix.CS8: 8}[flags&unix.CSIZE]
	if flags&unix.CSTOPB != 0 {
		line.StopBits = 2
	}
	switch flags & (unix.PARENB | unix.PARODD | unix.CMSPAR) {
	case unix.PARENB:
		line.Parity = "even"
	case unix.PARENB | unix.PARODD:
		line.Parity = "odd"
	case unix.PARENB | unix.CMSPAR:
		line.Parity = "space"
	case unix.PARENB | unix.PARODD | unix.CMSPAR:
		line.Parity = "mark"
	default:
		line.Parity = "none"
	}
	return line
}

// isPseudoTerminal goes by the kernel's fixed major numbers for them.
func isPseudoTerminal(stat *unix.Stat_t) bool {
	major := unix.Major(stat.Rdev)
	return major >= 136 && major <= 143
}
