package modbus

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"tidegate/drivers"
	"tidegate/drivers/drivertest"
	"tidegate/internal/conf"
	"tidegate/internal/message"
	"tidegate/sim/modbussim"
)

// pipe is a buffered stream in memory, so that synctest's clock can run.
type pipe struct {
	mu      sync.Mutex
	data    []byte
	closed  bool
	changed chan struct{}
}

func newPipe() *pipe { return &pipe{changed: make(chan struct{}, 1)} }

func (p *pipe) put(b []byte, closing bool) (int, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.closed {
		return 0, io.ErrClosedPipe
	}
	p.data = append(p.data, b...)
	p.closed = closing
	select {
	case p.changed <- struct{}{}:
	default:
	}
	return len(b), nil
}

func (p *pipe) take(b []byte) (int, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	n := copy(b, p.data)
	p.data = p.data[n:]
	if n == 0 && p.closed {
		return 0, io.EOF
	}
	return n, nil
}

// end is one side of a pair of pipes.
type end struct {
	in, out  *pipe
	deadline time.Time
}

func (e *end) Read(b []byte) (int, error) {
	var expired <-chan time.Time
	if !e.deadline.IsZero() {
		expired = time.After(time.Until(e.deadline))
	}
	for {
		if n, err := e.in.take(b); n > 0 || err != nil {
			return n, err
		}
		select {
		case <-e.in.changed:
		case <-expired:
			return 0, os.ErrDeadlineExceeded
		}
	}
}

func (e *end) ReadWaiting(b []byte) (int, error) { return e.in.take(b) }
func (e *end) Write(b []byte) (int, error)       { return e.out.put(b, false) }
func (e *end) SetDeadline(t time.Time) error {
	e.deadline = t
	return nil
}
func (e *end) Undelivered() bool { return false }
func (e *end) Abort()            { _ = e.Close() }

func (e *end) Close() error {
	_, _ = e.in.put(nil, true)
	_, _ = e.out.put(nil, true)
	return nil
}

// site is a simulated bus and the devices that use it, inside a synctest bubble.
type site struct {
	*testing.T
	modbussim.Bus
	host *drivers.Host
	url  string
	bus  *bus

	mu        sync.Mutex
	requests  []seen
	dials     int
	unplugged bool
	far       *end // of the latest connection
}

// seen is a request as a unit saw it.
type seen struct {
	unit, function uint8
	address, count uint16
	at             time.Time
}

func (s seen) String() string {
	return fmt.Sprintf("function %d at %d count %d", s.function, s.address, s.count)
}

const (
	overTCP   = "tcp://converter"
	overRTU   = "rtu:///dev/ttyTEST"
	overASCII = "ascii:///dev/ttyTEST"
	overRaw   = "rtu+tcp://converter"
)

func newSite(t *testing.T, url string) *site {
	s := &site{T: t, url: url, host: &drivers.Host{Log: slog.New(slog.DiscardHandler)}}
	s.Units = map[uint8]*modbussim.Device{}
	var u URL
	if err := u.UnmarshalText([]byte(url)); err != nil {
		t.Fatal(err)
	}
	s.Framing = [...]modbussim.Framing{mbap: modbussim.TCP, rtu: modbussim.RTU, ascii: modbussim.ASCII}[u.framing]
	var release func()
	s.bus, release = drivers.Share(s.host, u.place, func() *bus { return &bus{dial: s.dial} })
	t.Cleanup(func() {
		release()
		time.Sleep(time.Hour) // for replies that are still being held back
	})
	return s
}

func (s *site) dial(context.Context, *Link) (conn, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.dials++
	if s.unplugged {
		return nil, errors.New("no such port")
	}
	a := newPipe()
	b := newPipe()
	s.far = &end{in: b, out: a}
	go s.Serve(s.far)
	return &end{in: a, out: b}, nil
}

// hangUp closes the connection from the far side.
func (s *site) hangUp(unplug bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.unplugged = unplug
	_ = s.far.Close()
}

func (s *site) dialled() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.dials
}

// unit adds a simulated unit, which refuses what refuse does if that is given.
func (s *site) unit(id uint8, refuse ...func(function byte, address, count uint16) byte) *modbussim.Device {
	s.Units[id] = &modbussim.Device{Refuse: func(function byte, address, count uint16) byte {
		s.mu.Lock()
		s.requests = append(s.requests, seen{id, function, address, count, time.Now()})
		s.mu.Unlock()
		if refuse == nil {
			return 0
		}
		return refuse[0](function, address, count)
	}}
	return s.Units[id]
}

// missing refuses, with the code, any request that touches one of the addresses.
func missing(code byte, addresses ...uint16) func(byte, uint16, uint16) byte {
	return func(_ byte, address, count uint16) byte {
		if slices.ContainsFunc(addresses, func(a uint16) bool { return a >= address && a < address+count }) {
			return code
		}
		return 0
	}
}

// drain returns the requests seen since it was last called.
func (s *site) drain() []seen {
	s.mu.Lock()
	defer s.mu.Unlock()
	requests := s.requests
	s.requests = nil
	return requests
}

func (s *site) wantRequests(want string) {
	s.Helper()
	var requests []string
	for _, r := range s.drain() {
		requests = append(requests, r.String())
	}
	if got := strings.Join(requests, "; "); got != want {
		s.Errorf("requests %q, want %q", got, want)
	}
}

// declare parses devices from a mapping of name to {modbus, points, poll, high}.
func declare(text string) (*conf.Document, []drivers.Declared) {
	doc := conf.Parse("test", []byte(text))
	memos := drivers.Memos{}
	var all []drivers.Declared
	for _, e := range doc.Root().Entries() {
		d := &drivers.Declaration{
			Name:     e.Name,
			At:       e.Key,
			Settings: e.Value.Get("modbus"),
			Points:   e.Value.Get("points"),
			Poll:     time.Second,
			Memos:    memos,
		}
		e.Value.Get("poll").Decode(&d.Poll)
		if e.Value.Get("high").Present() {
			d.Lane = message.High
		}
		all = append(all, drivers.Declared{Declaration: d, Spec: parse(d)})
	}
	check(all)
	return doc, all
}

// subject is an open device and what it has reported.
type subject struct {
	*device
	t    *testing.T
	run  *drivertest.Device
	from map[string]int // by type, the first message that has not been taken
}

// open takes the device's `modbus` keys less its URL, its points, and any more keys of its own.
func (s *site) open(settings, points string, more ...string) *subject {
	s.Helper()
	doc, all := declare(fmt.Sprintf("d: {modbus: {url: %q, %s}, points: {%s}, %s}",
		s.url, settings, points, strings.Join(more, ", ")))
	if err := doc.Err(); err != nil {
		s.Fatal(err)
	}
	run := drivertest.Open(s.T, all[0].Spec, s.host)
	return &subject{device: run.Device.(*device), t: s.T, run: run, from: map[string]int{}}
}

// start runs the device until stop is called, or the test ends.
func (d *subject) start() (stop func()) { return d.run.Start().Halt }

// taken returns the messages of a type reported since it was last called for that type.
func (d *subject) taken(messageType string) []*message.Message {
	all := d.run.Messages()
	fresh := slices.Clone(all[d.from[messageType]:])
	d.from[messageType] = len(all)
	return slices.DeleteFunc(fresh, func(m *message.Message) bool { return m.Schema.Type != messageType })
}

func show(m *message.Message) string {
	var parts []string
	for i, v := range m.Values {
		if v.Kind() == message.Bad {
			parts = append(parts, m.Schema.Names[i]+"=bad")
		} else if v.Good() {
			parts = append(parts, m.Schema.Names[i]+"="+v.String())
		}
	}
	return strings.Join(parts, " ")
}

func (d *subject) wantRead(want string) *message.Message {
	d.t.Helper()
	m, err := d.Read(d.t.Context())
	if err != nil {
		d.t.Fatalf("read: %v", err)
	}
	if got := show(m); got != want {
		d.t.Errorf("read %q, want %q", got, want)
	}
	return m
}

func (d *subject) wantFailure(part string) {
	d.t.Helper()
	if m, err := d.Read(d.t.Context()); err == nil {
		d.t.Errorf("read %s, want an error with %q", show(m), part)
	} else if !strings.Contains(err.Error(), part) {
		d.t.Errorf("read: %v; want %q", err, part)
	}
}

// errNotSent stands for an error that wraps none of the outcomes.
var errNotSent = errors.New("not sent")

func (d *subject) wantWrite(point, valueJSON string, want error) {
	d.t.Helper()
	var v message.Value
	if err := v.UnmarshalJSON([]byte(valueJSON)); err != nil {
		d.t.Fatal(err)
	}
	if err := d.Write(d.t.Context(), point, v); !errors.Is(outcome(err), want) {
		d.t.Errorf("write %s to %s: %v; want %v", valueJSON, point, err, want)
	}
}

func outcome(err error) error {
	for _, known := range []error{
		nil,
		drivers.ErrOutcomeUnknown,
		drivers.ErrRefused,
		drivers.ErrInvalidValue,
		drivers.ErrNotWritable,
	} {
		if errors.Is(err, known) {
			return known
		}
	}
	return errNotSent
}
