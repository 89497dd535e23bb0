//go:build !slim

package can

import (
	"encoding/binary"
	"errors"
	"fmt"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"

	"tidegate/internal/hint"
)

// network is the machine's CAN interfaces.
type network interface {
	// controller fails unless the interface exists, is CAN and is up.
	controller(name string) (controller, error)
	// open returns a port that passes no frames until it has filters.
	open(c controller) (port, error)
}

// port is an open interface. One goroutine receives, and others may call send and setFilters.
type port interface {
	// receive returns the frames that have come, which hold until the next call. If there are none, it waits
	// up to idleWait for one. more says that others are waiting already.
	receive() (frames []frame, more bool, _ error)
	send(*frame) error // does not wait
	setFilters([]unix.CanFilter) error
	close()
}

const (
	idleWait    = 250 * time.Millisecond
	batchFrames = 128
	// queueBytes is asked of the kernel, which gives at most twice net.core.rmem_max.
	queueBytes = 1 << 20
	// The kinds of error frame that tell the controller's state. Others can come by the thousand.
	stateErrors = unix.CAN_ERR_CRTL | unix.CAN_ERR_BUSOFF | unix.CAN_ERR_RESTARTED
)

type kernel struct{}

func newSocket() (int, error) {
	fd, err := unix.Socket(unix.AF_CAN, unix.SOCK_RAW|unix.SOCK_NONBLOCK|unix.SOCK_CLOEXEC, unix.CAN_RAW)
	if err != nil {
		return 0, hint.With(fmt.Errorf("cannot open a CAN socket: %w", err),
			"run `modprobe can_raw`, and check that the service's RestrictAddressFamilies has AF_CAN")
	}
	return fd, nil
}

func (kernel) open(c controller) (port, error) {
	fd, err := newSocket()
	if err != nil {
		return nil, err
	}
	s, err := wrapSocket(fd)
	err = errors.Join(err,
		s.setFilters(nil),
		unix.SetsockoptInt(fd, unix.SOL_CAN_RAW, unix.CAN_RAW_FD_FRAMES, 1),
		unix.SetsockoptInt(fd, unix.SOL_CAN_RAW, unix.CAN_RAW_RECV_OWN_MSGS, 1),
		unix.SetsockoptInt(fd, unix.SOL_CAN_RAW, unix.CAN_RAW_ERR_FILTER, stateErrors),
		unix.Bind(fd, &unix.SockaddrCAN{Ifindex: c.index}))
	if err != nil {
		s.close()
		return nil, fmt.Errorf("cannot open %s: %w", c.name, err)
	}
	return s, nil
}

// mmsghdr is the kernel's struct of that name.
type mmsghdr struct {
	unix.Msghdr
	received uint32
}

// socket is kept out of Go's poller, which would wake for every frame, even while nobody reads.
type socket struct {
	fd      int
	dropped uint32    // the kernel's count, as last seen
	emptyAt time.Time // no waiting frame is older than this

	headers  [batchFrames]mmsghdr
	vectors  [batchFrames]unix.Iovec
	records  [batchFrames][fdRecord]byte
	controls [batchFrames][64]byte
	frames   [batchFrames]frame
}

func wrapSocket(fd int) (*socket, error) {
	s := &socket{fd: fd, emptyAt: time.Now()}
	for i := range s.headers {
		s.vectors[i].Base = &s.records[i][0]
		s.vectors[i].SetLen(fdRecord)
		s.headers[i].Iov = &s.vectors[i]
		s.headers[i].SetIovlen(1)
		s.headers[i].Control = &s.controls[i][0]
		s.headers[i].SetControllen(len(s.controls[i]))
	}
	return s, errors.Join(
		unix.SetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_RCVBUF, queueBytes),
		unix.SetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_RXQ_OVFL, 1),
		unix.SetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_TIMESTAMP, 1))
}

func (s *socket) close() { _ = unix.Close(s.fd) }

func (s *socket) setFilters(filters []unix.CanFilter) error {
	if len(filters) > unix.CAN_RAW_FILTER_MAX {
		filters = []unix.CanFilter{{Mask: unix.CAN_RTR_FLAG}}
	}
	return unix.SetsockoptCanRawFilter(s.fd, unix.SOL_CAN_RAW, unix.CAN_RAW_FILTER, filters)
}

func (s *socket) send(f *frame) error {
	_, err := unix.Write(s.fd, f.record())
	return err
}

func (s *socket) receive() (frames []frame, more bool, err error) {
	frames, more, err = s.receiveWaiting()
	if len(frames) > 0 || err != nil {
		return frames, more, err
	}
	_, err = unix.Poll([]unix.PollFd{{Fd: int32(s.fd), Events: unix.POLLIN}}, int(idleWait.Milliseconds()))
	if err != nil && !errors.Is(err, unix.EINTR) {
		return nil, false, err
	}
	return s.receiveWaiting()
}

// receiveWaiting takes a batch with one system call, for which x/sys has no wrapper.
func (s *socket) receiveWaiting() (frames []frame, more bool, _ error) {
	began := time.Now()
	n, _, errno := unix.Syscall6(unix.SYS_RECVMMSG,
		uintptr(s.fd), uintptr(unsafe.Pointer(&s.headers[0])), batchFrames, unix.MSG_DONTWAIT, 0, 0)
	if errno == unix.EAGAIN {
		n = 0
	} else if errno != 0 {
		return nil, false, errno
	}
	now := time.Now()
	count := 0
	for i := range n {
		h := &s.headers[i]
		if f := &s.frames[count]; f.load(s.records[i][:h.received]) {
			f.own = h.Flags&unix.MSG_CONFIRM != 0
			s.annotate(f, s.controls[i][:h.Controllen], now)
			count++
		}
		h.SetControllen(len(s.controls[i]))
	}
	if n < batchFrames {
		s.emptyAt = began
	}
	return s.frames[:count], n == batchFrames, nil
}

// annotate dates a frame by the kernel's stamp, so that one that waited out a stall is not taken for fresh.
func (s *socket) annotate(f *frame, control []byte, now time.Time) {
	f.at = now
	f.lost = 0
	for len(control) > 0 {
		header, data, rest, err := unix.ParseOneSocketControlMessage(control)
		if err != nil {
			return
		}
		switch header.Type {
		case unix.SO_RXQ_OVFL:
			dropped := binary.NativeEndian.Uint32(data)
			f.lost = int(dropped - s.dropped)
			s.dropped = dropped
		case unix.SO_TIMESTAMP:
			// The stamp is on the wall clock, which may have been set since.
			f.at = now.Add(-min(max(ageOf(data, now), 0), now.Sub(s.emptyAt)))
		}
		control = rest
	}
}

// ageOf takes a timeval. Its seconds have 32 bits on some machines, so only those are compared.
func ageOf(timeval []byte, now time.Time) time.Duration {
	low := func(b []byte) uint32 {
		if len(b) == 8 {
			return uint32(binary.NativeEndian.Uint64(b))
		}
		return binary.NativeEndian.Uint32(b)
	}
	half := len(timeval) / 2
	seconds := int32(uint32(now.Unix()) - low(timeval[:half]))
	fraction := time.Duration(now.Nanosecond()) - time.Duration(low(timeval[half:]))*time.Microsecond
	return time.Duration(seconds)*time.Second + fraction
}
