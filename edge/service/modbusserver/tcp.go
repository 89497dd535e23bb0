package modbusserver

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"net"
	"net/netip"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"

	"tidegate/drivers/modbus/wire"
	"tidegate/internal/link"
)

const (
	// retryPeriod is the time between tries at an address that is taken or not up yet.
	retryPeriod = 5 * time.Second
	// acceptRate bounds the new connections a second, refused ones included.
	acceptRate = 1000
	// frameWait is how long the rest of a frame may take. After that, what comes would be taken for it.
	frameWait = 5 * time.Second
)

var errNotModbus = errors.New("it sent something that is not Modbus TCP; the server does not speak RTU over TCP")

type tcpServer struct {
	*server
	listener net.Listener // nil until the address can be had
	requests *rate.Limiter

	mu   sync.Mutex
	open map[*connection]bool
}

type connection struct {
	io.ReadWriteCloser
	client netip.Addr
	cancel context.CancelFunc
	active atomic.Int64 // the server's count of requests when it last sent any; 0 if it has not
}

// newTCPServer listens at once, or leaves it to run to keep trying. run must follow.
func newTCPServer(s *server) *tcpServer {
	perSecond := s.settings.MaxRate
	t := &tcpServer{
		server:   s,
		requests: rate.NewLimiter(rate.Limit(perSecond), max(1, perSecond/10)),
		open:     map[*connection]bool{},
	}
	if err := t.listen(); err != nil {
		s.env.Log.Error("the Modbus server cannot listen", "error", err)
	}
	return t
}

func (t *tcpServer) listen() error {
	listener, err := net.Listen("tcp", t.settings.Listen)
	if err != nil {
		t.record.setListening("", err)
		return err
	}
	t.listener = listener
	t.record.setListening(listener.Addr().String(), nil)
	t.env.Log.Info("serving Modbus TCP", "address", listener.Addr())
	return nil
}

// run serves until ctx ends, and then cuts its clients off.
func (t *tcpServer) run(ctx context.Context) {
	for t.listener == nil {
		if !link.Sleep(ctx, retryPeriod) {
			return
		}
		_ = t.listen()
	}
	var serving sync.WaitGroup
	defer serving.Wait()
	serving.Go(func() {
		<-ctx.Done()
		_ = t.listener.Close()
	})
	accepts := rate.NewLimiter(acceptRate, acceptRate)
	for accepts.Wait(ctx) == nil {
		socket, err := t.listener.Accept()
		if err != nil {
			link.Sleep(ctx, time.Second) // out of descriptors, or stopping
			continue
		}
		client := socket.RemoteAddr().(*net.TCPAddr).AddrPort().Addr().Unmap().WithZone("")
		if !t.settings.admits(client) {
			t.record.noteDropped(client.String(), errors.New("it is not among the `clients`"))
			_ = socket.Close()
			continue
		}
		connected, cancel := context.WithCancel(ctx)
		c := &connection{ReadWriteCloser: socket, client: client, cancel: cancel}
		t.add(c)
		serving.Go(func() {
			<-connected.Done()
			_ = c.Close()
		})
		serving.Go(func() {
			defer t.remove(c)
			if err := t.serve(connected, c); err != nil {
				t.record.noteDropped(client.String(), err)
			}
		})
	}
}

// add makes room by closing a connection, since an HMI that has restarted leaves its old one behind. That is
// the least recently used one of the client that has most, so that one client cannot push out the others.
func (t *tcpServer) add(c *connection) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if len(t.open) >= t.settings.MaxConnections {
		held := map[netip.Addr]int{c.client: 1}
		for other := range t.open {
			held[other.client]++
		}
		oldest := slices.MinFunc(slices.Collect(maps.Keys(t.open)), func(a, b *connection) int {
			return cmp.Or(cmp.Compare(held[b.client], held[a.client]), cmp.Compare(a.active.Load(), b.active.Load()))
		})
		oldest.cancel()
		delete(t.open, oldest)
		t.record.noteDropped(oldest.client.String(), fmt.Errorf("room was needed within `max_connections`, %d", len(t.open)+1))
	}
	t.open[c] = true
	t.record.connections.Store(int64(len(t.open)))
}

func (t *tcpServer) remove(c *connection) {
	c.cancel()
	t.mu.Lock()
	defer t.mu.Unlock()
	delete(t.open, c)
	t.record.connections.Store(int64(len(t.open)))
}

// serve answers a connection's requests in order. It returns an error if the client is at fault.
func (t *tcpServer) serve(ctx context.Context, c *connection) error {
	x := &exchange{ctx: ctx, client: c.client.String()}
	var space [4 * (wire.MBAPHeader + wire.MaxBody)]byte
	var in, reply, out []byte
	for {
		kept := copy(space[:], in)
		n, err := c.readMore(space[kept:], kept > 0)
		if errors.Is(err, errNotModbus) {
			return err
		}
		if err != nil {
			return nil
		}
		in = space[:kept+n]
		x.deadline = time.Now().Add(t.settings.Timeout)
		for len(in) > 0 {
			body, size := wire.CutMBAP(in, wire.ShortestRequest)
			if size == 0 {
				break
			}
			if body == nil {
				return errNotModbus
			}
			if !t.requests.Allow() {
				_ = t.requests.Wait(ctx)
			}
			if ctx.Err() != nil {
				return nil
			}
			c.active.Store(t.record.requests.Load() + 1)
			reply = t.answer(x, t.unitOnTCP(body[0]), body, reply[:0])
			out = wire.AppendMBAP(out[:0], wire.Transaction(in), reply)
			if _, err := c.Write(out); err != nil {
				return nil
			}
			in = in[size:]
		}
	}
}

// readMore waits for ever between frames, and for frameWait inside one.
func (c *connection) readMore(into []byte, midFrame bool) (int, error) {
	if !midFrame {
		return c.Read(into)
	}
	giveUp := time.AfterFunc(frameWait, c.cancel)
	n, err := c.Read(into)
	if !giveUp.Stop() {
		return 0, errNotModbus
	}
	return n, err
}
