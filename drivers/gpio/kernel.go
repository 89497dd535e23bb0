package gpio

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/warthog618/go-gpiocdev/uapi"
	"golang.org/x/sys/unix"

	"tidegate/internal/hint"
)

// kernel is the GPIO character device.
type kernel interface {
	// chips lists those that can be opened, with an error if some cannot.
	chips() ([]chip, error)
	// request takes a line. An output starts at level; an input passes its edges to listen, which must not block.
	request(at address, m mode, level bool, listen func(edge)) (handle, error)
	// inherit takes over an output that the program before this one has left.
	inherit(descriptor int) handle
	// now reads the clock that edges are stamped with.
	now() time.Duration
}

// handle is a line that has been taken.
type handle interface {
	get() (bool, error)
	set(level bool) error
	// close passes on the edges that are still queued, and lets go.
	close()
	// leave is close for an output that stays driven, and returns the descriptor for inherit.
	leave() (descriptor int, _ error)
}

// mode is a line's electrical setup. Outputs are inverted by us and not by the
// kernel, so that a reload can change `invert` without touching the line.
type mode struct {
	output, invert     bool
	pull, drive, edges string
	debounce           time.Duration
}

// edge is a change of a line.
type edge struct {
	value bool
	at    time.Duration
	count uint32 // 1, plus the edges before it that the kernel's queue had no room for
}

var (
	errNoEdges       = errors.New("the line has no interrupt, so its edges cannot be seen")
	errGone    error = unix.ENODEV // the chip has been removed
)

// chardev uses version 2 of the kernel's interface, from Linux 5.10. periph's
// gpioioctl cannot serve here: it requests every output low, which would
// switch an active-low relay on for a moment.
type chardev struct{}

func (chardev) now() time.Duration {
	var ts unix.Timespec
	_ = unix.ClockGettime(unix.CLOCK_MONOTONIC, &ts)
	return time.Duration(ts.Nano())
}

func (chardev) chips() (chips []chip, failure error) {
	paths, _ := filepath.Glob("/dev/gpiochip*")
	for _, path := range paths {
		// A Pi 5 links its chip's former number to the present one.
		if info, err := os.Lstat(path); err == nil && info.Mode()&fs.ModeSymlink != 0 {
			continue
		}
		if c, err := readChip(path); errors.Is(err, fs.ErrPermission) {
			failure = hint.With(err, "the user must be in the group that owns it, usually gpio")
		} else if err != nil {
			failure = err
		} else {
			chips = append(chips, c)
		}
	}
	return chips, failure
}

func readChip(path string) (chip, error) {
	f, err := os.Open(path)
	if err != nil {
		return chip{}, err
	}
	defer f.Close()
	info, err := uapi.GetChipInfo(f.Fd())
	if err != nil {
		return chip{}, fmt.Errorf("%s: %w", path, err)
	}
	c := chip{path: path, label: uapi.BytesToString(info.Label[:])}
	for offset := range int(info.Lines) {
		line, err := uapi.GetLineInfo(f.Fd(), offset)
		if err != nil {
			return chip{}, hint.With(fmt.Errorf("%s: %w", path, err), "GPIO needs Linux 5.10 or later")
		}
		c.lines = append(c.lines, uapi.BytesToString(line.Name[:]))
	}
	return c, nil
}

func (m mode) config(level bool) (c uapi.LineConfig) {
	for _, option := range []struct {
		on   bool
		flag uapi.LineFlag
	}{
		{m.output, uapi.LineFlagOutput},
		{!m.output, uapi.LineFlagInput},
		{m.invert, uapi.LineFlagActiveLow},
		{m.drive == "open-drain", uapi.LineFlagOpenDrain},
		{m.drive == "open-source", uapi.LineFlagOpenSource},
		{m.pull == "up", uapi.LineFlagBiasPullUp},
		{m.pull == "down", uapi.LineFlagBiasPullDown},
		{m.pull == "none", uapi.LineFlagBiasDisabled},
		{m.edges == "rising" || m.edges == "both", uapi.LineFlagEdgeRising},
		{m.edges == "falling" || m.edges == "both", uapi.LineFlagEdgeFalling},
	} {
		if option.on {
			c.Flags |= option.flag
		}
	}
	if m.output {
		c.AddAttribute(uapi.LineConfigAttribute{Attr: uapi.OutputValues(bitmap(level)).Encode(), Mask: 1})
	} else if m.debounce > 0 {
		c.AddAttribute(uapi.LineConfigAttribute{Attr: uapi.DebouncePeriod(m.debounce).Encode(), Mask: 1})
	}
	return c
}

func bitmap(level bool) uapi.LineBitmap {
	if level {
		return 1
	}
	return 0
}

func (chardev) request(at address, m mode, level bool, listen func(edge)) (handle, error) {
	f, err := os.Open(at.chip)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	r := uapi.LineRequest{Lines: 1, Config: m.config(level), EventBufferSize: 1024}
	r.Offsets[0] = uint32(at.offset)
	copy(r.Consumer[:], "tidegate")
	switch err := uapi.GetLine(f.Fd(), &r); {
	case errors.Is(err, unix.EBUSY):
		info, _ := uapi.GetLineInfo(f.Fd(), at.offset)
		return nil, fmt.Errorf("it is in use by %q", uapi.BytesToString(info.Consumer[:]))
	case m.edges != "" && (errors.Is(err, unix.ENXIO) || errors.Is(err, unix.ENODEV)):
		return nil, errNoEdges
	case err != nil:
		return nil, err
	}
	// Without blocking, the runtime's poller waits for edges, and no thread is tied up.
	_ = unix.SetNonblock(int(r.Fd), true)
	h := &request{fd: uintptr(r.Fd), file: os.NewFile(uintptr(r.Fd), at.chip), done: make(chan struct{})}
	if m.edges == "" {
		close(h.done)
	} else {
		go h.watch(listen)
	}
	return h, nil
}

type request struct {
	fd   uintptr
	file *os.File
	done chan struct{}
}

// The layout of struct gpio_v2_line_event.
const (
	eventSize      = 48
	eventID        = 8
	eventLineSeqno = 20
)

func (r *request) watch(listen func(edge)) {
	defer close(r.done)
	var seqno uint32
	buffer := make([]byte, 64*eventSize)
	last := false
	for !last {
		n, err := r.file.Read(buffer)
		if errors.Is(err, os.ErrDeadlineExceeded) {
			n, err = unix.Read(int(r.fd), buffer)
			last = n < len(buffer)
		}
		if err != nil {
			return // get fails too if the chip has gone
		}
		for event := buffer[:n]; len(event) >= eventSize; event = event[eventSize:] {
			next := binary.NativeEndian.Uint32(event[eventLineSeqno:])
			rising := binary.NativeEndian.Uint32(event[eventID:]) == uint32(uapi.LineEventRisingEdge)
			listen(edge{value: rising, at: time.Duration(binary.NativeEndian.Uint64(event)), count: next - seqno})
			seqno = next
		}
	}
}

func (r *request) get() (bool, error) {
	values := uapi.LineValues{Mask: 1}
	err := uapi.GetLineValues(r.fd, &values)
	return values.Bits&1 != 0, err
}

func (r *request) set(level bool) error {
	return uapi.SetLineValues(r.fd, uapi.LineValues{Mask: 1, Bits: bitmap(level)})
}

func (r *request) close() {
	_ = r.file.SetReadDeadline(time.Unix(0, 1))
	<-r.done
	_ = r.file.Close()
}
