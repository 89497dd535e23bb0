package mqttconn

import (
	"bufio"
	"encoding/binary"
	"errors"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"tidegate/internal/link"
)

const (
	// maxPacket leaves room for a topic and properties, so that a packet cut
	// to this length still has a payload over MaxPayload.
	maxPacket = MaxPayload + 256<<10
	// maxLength is the longest packet that MQTT can express.
	maxLength = 1<<28 - 1
	// fullWrite is how many bytes go out without waiting for more.
	fullWrite = 32 << 10
)

// wire is the connection as the client libraries see it. An oversize packet
// is cut short, since hanging up on a retained one would only bring it back.
type wire struct {
	net.Conn
	in           *bufio.Reader
	header       []byte // still to be read
	left, excess int    // of the current packet
	firstLength  atomic.Int64
	closing      atomic.Bool
	lag          lag
	intake       *intake // nil for no limit
	progress     *link.Progress
	pings        pings
	echoes       echoes

	writing    chan struct{}             // holds one while a write is under way
	writeBegan atomic.Pointer[time.Time] // nil between writes
}

func newWire(conn net.Conn) *wire {
	return &wire{Conn: conn, in: bufio.NewReader(conn), progress: link.NewProgress(conn), writing: make(chan struct{}, 1)}
}

func (w *wire) Read(p []byte) (int, error) {
	for len(w.header) == 0 && w.left == 0 {
		if err := w.nextPacket(); err != nil {
			return 0, err
		}
	}
	if n := copy(p, w.header); n > 0 {
		w.header = w.header[n:]
		return n, nil
	}
	n, err := w.in.Read(p[:min(len(p), w.left)])
	w.left -= n
	return n, err
}

func (w *wire) nextPacket() error {
	if _, err := w.in.Discard(w.excess); err != nil {
		return err
	}
	kind, err := w.in.ReadByte()
	if err != nil {
		return err
	}
	length, err := binary.ReadUvarint(w.in)
	if err != nil {
		return err
	}
	if length > maxLength {
		return errors.New("the server does not speak MQTT")
	}
	var id uint16
	if kind>>4 == pubackPacket && length >= 2 {
		start, err := w.in.Peek(2)
		if err != nil {
			return err
		}
		id = binary.BigEndian.Uint16(start)
	}
	if asked := w.lag.read(kind>>4, id, time.Now()); !asked.IsZero() {
		w.progress.Answered(asked)
	}
	if kind>>4 == pingrespPacket {
		w.pings.answered()
	}
	if taken, err := w.takeEcho(kind, int(length)); taken || err != nil {
		w.excess = 0
		w.lag.dropLast()
		return err
	}
	w.firstLength.CompareAndSwap(0, int64(length))
	w.left = min(int(length), maxPacket)
	w.excess = int(length) - w.left
	w.header = binary.AppendUvarint([]byte{kind}, uint64(w.left))
	if kind>>4 == publishPacket && w.intake != nil {
		return w.intake.admit(w.left)
	}
	return nil
}

// Write takes whole packets. It has no deadline: keepAlive ends a connection that does not move.
func (w *wire) Write(p []byte) (int, error) { return w.write(p, nil) }

// write also takes what to call at the answer, if the packets hold a ping.
func (w *wire) write(p []byte, pingAnswered func()) (int, error) {
	now := time.Now()
	w.lag.wrote(p, now)
	w.progress.Sending(len(p), now)
	w.writing <- struct{}{}
	defer func() { <-w.writing }()
	if pingAnswered != nil {
		w.pings.add(pingAnswered)
	}
	w.writeBegan.Store(&now)
	defer w.writeBegan.Store(nil)
	return w.Conn.Write(p)
}

// blockedSince is when the write under way began, or zero if there is none.
func (w *wire) blockedSince() time.Time {
	if began := w.writeBegan.Load(); began != nil {
		return *began
	}
	return time.Time{}
}

// gatherer makes one write of the pieces that paho.golang writes a packet in,
// between Lock and Unlock.
type gatherer struct {
	*wire
	fail func(error)

	mu     sync.Mutex
	packet []byte
	holds  int // calls of together that are under way
}

func (g *gatherer) Lock() { g.mu.Lock() }

func (g *gatherer) Write(p []byte) (int, error) {
	g.packet = append(g.packet, p...)
	return len(p), nil
}

func (g *gatherer) Unlock() {
	if g.holds > 0 {
		g.release(fullWrite)
	} else {
		g.release(1)
	}
}

func (g *gatherer) together(send func()) {
	g.mu.Lock()
	g.holds++
	g.mu.Unlock()
	send()
	g.mu.Lock()
	g.holds--
	g.release(1)
}

func (g *gatherer) flush() {
	g.mu.Lock()
	g.release(1)
}

// release unlocks g, after writing what it has gathered if that is at least so many bytes.
func (g *gatherer) release(least int) {
	defer g.mu.Unlock()
	if len(g.packet) < least {
		return
	}
	if _, err := g.wire.Write(g.packet); err != nil {
		g.fail(err)
	}
	g.packet = g.packet[:0]
}

// holder is a gatherer that keeps packets until they fill a write.
type holder struct{ *gatherer }

func (h holder) Unlock() { h.release(fullWrite) }
