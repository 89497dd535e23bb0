package link

import (
	"net"
	"net/netip"
	"sync"
	"sync/atomic"
)

// What a carrier counts beside TCP's payload, in bytes.
const (
	headerV4 = 52 // of IP and TCP, with the timestamps that Linux uses
	headerV6 = 72
	// closingPackets end a connection after its socket can no longer be asked.
	closingPackets = 3
	// lookupBytes is an estimate for a name's two DNS queries and their answers.
	lookupBytes = 400
	// failedDialBytes is an estimate for a connection that is refused or not answered.
	failedDialBytes = 200
)

// Bill counts the bytes of connections as a carrier does: both ways, with headers
// and repeated packets. A nil Bill counts nothing. It is safe for concurrent use.
type Bill struct {
	bytes atomic.Int64

	mu   sync.Mutex
	open map[*net.TCPConn]int64 // the overhead of each that is already in bytes
}

// Bytes is the count so far. The headers of open connections are as of the last Update.
func (b *Bill) Bytes() int64 { return b.bytes.Load() }

// Update asks the kernel how many packets the open connections have taken.
func (b *Bill) Update() {
	b.mu.Lock()
	defer b.mu.Unlock()
	for socket := range b.open {
		b.updateOne(socket)
	}
}

func (b *Bill) updateOne(socket *net.TCPConn) {
	t := readTraffic(socket)
	overhead := t.packets*headerOf(socket) + t.resentBytes
	if more := overhead - b.open[socket]; more > 0 {
		b.bytes.Add(more)
		b.open[socket] = overhead
	}
}

func headerOf(socket *net.TCPConn) int64 {
	if remote, ok := socket.RemoteAddr().(*net.TCPAddr); ok && remote.IP.To4() == nil {
		return headerV6
	}
	return headerV4
}

func (b *Bill) add(bytes int) {
	if b != nil {
		b.bytes.Add(int64(bytes))
	}
}

// dialled counts what an attempt to connect took before any connection could be asked.
func (b *Bill) dialled(address string, err error) {
	if _, notAnAddress := netip.ParseAddrPort(address); notAnAddress != nil {
		b.add(lookupBytes)
	}
	if err != nil {
		b.add(failedDialBytes)
	}
}

func (b *Bill) opened(socket *net.TCPConn) {
	if b == nil || socket == nil {
		return
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.open == nil {
		b.open = map[*net.TCPConn]int64{}
	}
	b.open[socket] = 0
}

func (b *Bill) closing(socket *net.TCPConn) {
	if b == nil {
		return
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	if _, open := b.open[socket]; open {
		b.updateOne(socket)
		b.bytes.Add(closingPackets * headerOf(socket))
		delete(b.open, socket)
	}
}
