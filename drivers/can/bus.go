//go:build !slim

package can

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"tidegate/drivers"
	"tidegate/drivers/serialport"
	"tidegate/internal/hint"
	"tidegate/internal/link"
)

const (
	// gatherPause lets frames collect in the kernel, since waking for each would be most of the cost of a busy bus.
	// The kernel's default queue holds over twice what the fastest bus carries in this time.
	gatherPause = 10 * time.Millisecond
	// statePeriod is how often the controller is asked for its state, for the drivers that send no error frames.
	statePeriod = time.Second
)

// busKey is the name of an interface.
type busKey string

// bus is one socket on an interface, for all its devices. It is opened again by name after any failure.
type bus struct {
	name    string
	network network
	trace   io.Writer
	stop    context.CancelFunc
	done    chan struct{}
	turn    drivers.Turn // held for a write

	mu         sync.Mutex // also guards what the devices have received
	devices    []*device
	port       port  // nil while it is not open
	failure    error // why that is, once it has been tried
	controller controller
	sent       *sentFrame // whose echo has not come
}

func newBus(name string, n network, trace io.Writer) *bus {
	ctx, stop := context.WithCancel(context.Background())
	b := &bus{name: name, network: n, trace: trace, stop: stop, done: make(chan struct{}), turn: drivers.NewTurn()}
	go b.run(ctx)
	return b
}

func (b *bus) Close() {
	b.stop()
	<-b.done
}

func (b *bus) add(d *device) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.devices = append(b.devices, d)
	d.restart()
	b.applyFilters()
}

func (b *bus) remove(d *device) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.devices = slices.DeleteFunc(b.devices, func(other *device) bool { return other == d })
	b.applyFilters()
}

func (b *bus) applyFilters() {
	if b.port == nil {
		return
	}
	var filters []unix.CanFilter
	seen := map[unix.CanFilter]bool{}
	for _, d := range b.devices {
		for _, f := range d.filters() {
			if !seen[f] {
				seen[f] = true
				filters = append(filters, f)
			}
		}
	}
	if err := b.port.setFilters(filters); err != nil {
		b.failure = fmt.Errorf("cannot set the filters of %s: %w", b.name, err)
	}
}

func (b *bus) run(ctx context.Context) {
	defer close(b.done)
	backoff := serialport.Backoff()
	for ctx.Err() == nil {
		p, err := b.open()
		if err == nil {
			backoff.Reset()
			err = b.listen(ctx, p)
		}
		b.closePort(err)
		backoff.Wait(ctx)
	}
}

func (b *bus) open() (port, error) {
	c, err := b.network.controller(b.name)
	if err != nil {
		return nil, err
	}
	p, err := b.network.open(c)
	if err != nil {
		return nil, err
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	b.port = p
	b.failure = nil
	b.controller = c
	b.setState(c.state)
	for _, d := range b.devices {
		d.restart()
	}
	b.applyFilters()
	return p, nil
}

func (b *bus) closePort(why error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.port != nil {
		b.port.close()
	}
	b.port = nil
	b.sent = nil
	b.failure = why
}

func (b *bus) listen(ctx context.Context, p port) error {
	asked := time.Now()
	for ctx.Err() == nil {
		frames, more, err := p.receive()
		if err != nil {
			_, why := b.network.controller(b.name)
			if why == nil {
				why = fmt.Errorf("reading %s: %w", b.name, err)
			}
			return why
		}
		b.traceFrames(frames)
		if err := b.deliver(frames); err != nil {
			return err
		}
		if time.Since(asked) >= statePeriod {
			asked = time.Now()
			if err := b.askState(); err != nil {
				return err
			}
		}
		if len(frames) > 0 && !more {
			link.Sleep(ctx, gatherPause)
		}
	}
	return ctx.Err()
}

func (b *bus) traceFrames(frames []frame) {
	if b.trace == nil {
		return
	}
	for i := range frames {
		if frames[i].own {
			drivers.Tracef(b.trace, "< %s %v (echo)", b.name, &frames[i])
		} else {
			drivers.Tracef(b.trace, "< %s %v", b.name, &frames[i])
		}
	}
}

func (b *bus) askState() error {
	c, err := b.network.controller(b.name)
	if err != nil {
		return err
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	if c.hasState {
		b.controller = c
		b.setState(c.state)
	}
	return nil
}

func (b *bus) setState(s state) {
	b.controller.state = s
	for _, d := range b.devices {
		d.worst = max(d.worst, s)
		if s == busOff {
			d.assembler.Reset()
		}
	}
}

var errControllerOverrun = hint.New("the CAN controller overran, and lost frames",
	"the kernel did not empty it in time; an MCP2515 holds only two frames, so a busy bus needs a better adapter")

// deliver returns the failure to set filters, if there has been one.
func (b *bus) deliver(frames []frame) error {
	b.mu.Lock()
	defer b.mu.Unlock()
	for i := range frames {
		f := &frames[i]
		if f.lost > 0 {
			b.lose(hint.With(fmt.Errorf("the kernel's queue overran, and lost %d frames", f.lost),
				"the gateway was held up; raise the sysctl net.core.rmem_max to 1048576"))
		}
		switch {
		case f.id&unix.CAN_ERR_FLAG != 0:
			b.setState(b.controller.state.after(f))
			if f.id&unix.CAN_ERR_CRTL != 0 && f.data[1]&unix.CAN_ERR_CRTL_RX_OVERFLOW != 0 {
				b.lose(errControllerOverrun)
			}
		case f.own:
			b.confirm(f)
		case f.id&unix.CAN_RTR_FLAG == 0:
			if b.controller.state == busOff && !b.controller.hasState {
				b.setState(active)
			}
			for _, d := range b.devices {
				d.take(f)
			}
		}
	}
	return b.failure
}

func (b *bus) lose(why error) {
	for _, d := range b.devices {
		d.assembler.Reset()
		d.feed.Reject(why)
	}
}

var errOpening = errors.New("the interface is being opened")

// unusable says why no frames can come, if so. The caller holds b.mu.
func (b *bus) unusable() error {
	switch {
	case b.failure != nil:
		return b.failure
	case b.port == nil:
		return errOpening
	case b.controller.state == busOff:
		return b.controller.fault()
	}
	return nil
}
