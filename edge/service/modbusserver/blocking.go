package modbusserver

import (
	"errors"
	"net"
	"os"

	"golang.org/x/sys/unix"
)

// blockingSocket is a connection whose reader waits in the kernel, on a thread of its own. A client sends
// one request and waits for the reply, so the runtime's poller would put its reader to sleep and
// wake it for every request. BenchmarkModbusServer with one client shows what that costs.
type blockingSocket struct{ *os.File }

// takeOver closes socket if it succeeds, and leaves it as it was otherwise.
func takeOver(socket *net.TCPConn) (blockingSocket, error) {
	raw, err := socket.SyscallConn()
	if err != nil {
		return blockingSocket{}, err
	}
	var copied int
	closed := raw.Control(func(fd uintptr) { copied, err = unix.FcntlInt(fd, unix.F_DUPFD_CLOEXEC, 0) })
	if err := errors.Join(closed, err); err != nil {
		return blockingSocket{}, err
	}
	if err := unix.SetNonblock(copied, false); err != nil {
		return blockingSocket{}, errors.Join(err, unix.Close(copied))
	}
	_ = socket.Close()
	return blockingSocket{os.NewFile(uintptr(copied), "socket")}, nil
}

// Close ends a Read or Write in progress, which closing a blocking file alone does not.
func (s blockingSocket) Close() error {
	if raw, err := s.SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) { _ = unix.Shutdown(int(fd), unix.SHUT_RDWR) })
	}
	return s.File.Close()
}
