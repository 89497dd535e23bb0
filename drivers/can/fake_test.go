//go:build !slim

package can

import (
	"encoding/hex"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"tidegate/drivers"
	"tidegate/drivers/drivertest"
)

// fakeNetwork is one interface, which filters and echoes as the kernel does.
type fakeNetwork struct {
	mu       sync.Mutex
	link     controller
	down     error
	noAck    bool
	filters  []unix.CanFilter
	sent     []string
	opened   int
	incoming chan frame
}

func newFakeNetwork() *fakeNetwork {
	return &fakeNetwork{link: controller{name: "can0", fd: true}, incoming: make(chan frame, 4096)}
}

// change makes an edit while the driver may be running.
func (n *fakeNetwork) change(edit func()) {
	n.mu.Lock()
	defer n.mu.Unlock()
	edit()
}

func (n *fakeNetwork) controller(string) (controller, error) {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.link, n.down
}

func (n *fakeNetwork) open(controller) (port, error) {
	n.change(func() { n.opened++ })
	return n, nil
}

func (n *fakeNetwork) close() {}

func (n *fakeNetwork) setFilters(filters []unix.CanFilter) error {
	n.change(func() { n.filters = filters })
	return nil
}

func (n *fakeNetwork) receive() (frames []frame, more bool, _ error) {
	if _, err := n.controller(""); err != nil {
		return nil, false, unix.ENETDOWN
	}
	select {
	case f := <-n.incoming:
		return []frame{f}, len(n.incoming) > 0, nil
	case <-time.After(idleWait):
		return nil, false, nil
	}
}

func (n *fakeNetwork) send(f *frame) error {
	var acknowledged bool
	n.change(func() {
		n.sent = append(n.sent, f.String())
		acknowledged = !n.noAck
	})
	if echo := *f; acknowledged {
		echo.own = true
		n.carry(echo)
	}
	return nil
}

// takeSent returns the frames that were sent since the last call.
func (n *fakeNetwork) takeSent() (sent string) {
	n.change(func() {
		sent = strings.Join(n.sent, " ")
		n.sent = nil
	})
	return sent
}

func (n *fakeNetwork) passes(id uint32) bool {
	n.mu.Lock()
	defer n.mu.Unlock()
	matches := func(f unix.CanFilter) bool { return id&f.Mask == f.Id&f.Mask }
	return id&unix.CAN_ERR_FLAG != 0 || slices.ContainsFunc(n.filters, matches)
}

func (n *fakeNetwork) carry(f frame) {
	if f.at.IsZero() {
		f.at = time.Now()
	}
	if n.passes(f.id) {
		n.incoming <- f
	}
}

// put carries frames that are written as for cansend, and lets the driver take them.
func (n *fakeNetwork) put(frames ...string) {
	for _, text := range frames {
		n.carry(frameOf(text))
	}
	time.Sleep(2 * gatherPause)
}

func frameOf(text string) (f frame) {
	id, data, _ := strings.Cut(text, "#")
	number, _ := strconv.ParseUint(id, 16, 32)
	f.id = uint32(number)
	if len(id) == 8 && f.id&unix.CAN_ERR_FLAG == 0 {
		f.id |= unix.CAN_EFF_FLAG
	}
	f.length, _ = hex.Decode(f.data[:], []byte(data))
	return f
}

// openFake returns a device that is listening.
func openFake(t *testing.T, entry string) (*drivertest.Device, *fakeNetwork) {
	t.Helper()
	return openFakeOn(t, drivertest.Host(t), entry)
}

func openFakeOn(t *testing.T, host *drivers.Host, entry string) (*drivertest.Device, *fakeNetwork) {
	t.Helper()
	s := drivertest.Parse(t, Driver, entry).(*spec)
	n := newFakeNetwork()
	s.network = n
	d := drivertest.Open(t, s, host)
	time.Sleep(time.Millisecond)
	return d, n
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
