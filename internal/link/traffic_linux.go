package link

import (
	"net"

	"golang.org/x/sys/unix"
)

// readTraffic returns zeros for a socket that is nil or closed.
func readTraffic(socket *net.TCPConn) (t traffic) {
	if socket == nil {
		return t
	}
	raw, err := socket.SyscallConn()
	if err != nil {
		return t
	}
	_ = raw.Control(func(fd uintptr) {
		info, err := unix.GetsockoptTCPInfo(int(fd), unix.IPPROTO_TCP, unix.TCP_INFO)
		if err != nil {
			return
		}
		queued, _ := unix.IoctlGetInt(int(fd), unix.SIOCOUTQ)
		t = traffic{acknowledged: info.Bytes_acked, received: info.Bytes_received, queued: queued, resent: int(info.Retransmits)}
		t.packets = int64(info.Segs_in) + int64(info.Segs_out)
		t.resentBytes = int64(info.Bytes_retrans)
	})
	return t
}
