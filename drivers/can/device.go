//go:build !slim

package can

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"tidegate/drivers"
	"tidegate/drivers/can/j1939"
	"tidegate/internal/hint"
	"tidegate/internal/link"
	"tidegate/internal/message"
)

const (
	// gathering is long enough to hear the messages that are sent each second.
	gathering = 1100 * time.Millisecond
	// longestWait bounds the wait for the first frames, to fit in a command's deadline.
	longestWait = 5 * time.Second
)

// device takes frames from Open to Close.
type device struct {
	*spec
	feed    *drivers.Feed
	bus     *bus
	release func()
	listens bool // it has something to hear, and is not only written to

	// The bus's lock guards the rest.
	running    bool
	since      time.Time // when it began to listen
	heard      time.Time // of its last frame
	heardUntil time.Time // when the last of its frames expires
	samples    []sample  // by page
	senders    senders
	hasValue   []bool // by point: what was last reported of it still stands
	assembler  j1939.Assembler
	diagnoses  map[byte]j1939.Diagnosis // by source

	worst        state // since the last poll
	reported     state
	reportedHeld time.Time // when the state was last as bad as that
}

func (s *spec) Open(host *drivers.Host, feed *drivers.Feed) drivers.Device {
	d := &device{
		spec:      s,
		feed:      feed,
		listens:   len(s.fields) == 0 || slices.ContainsFunc(s.fields, func(f *field) bool { return f.out == nil }),
		samples:   make([]sample, s.pages),
		senders:   newSenders(s, host.Sources(feed.Name())),
		hasValue:  make([]bool, len(s.fields)),
		assembler: j1939.Assembler{Wanted: s.wants},
		diagnoses: map[byte]j1939.Diagnosis{},
	}
	d.bus, d.release = drivers.Share(host, busKey(s.Interface), func() *bus { return newBus(s.Interface, s.network, host.Trace) })
	d.bus.add(d)
	return d
}

func (d *device) Close() {
	d.bus.remove(d)
	d.release()
}

// restart forgets what came before a break in listening.
func (d *device) restart() {
	d.since = time.Now()
	d.heard = time.Time{}
	d.heardUntil = time.Time{}
	clear(d.samples)
	d.assembler.Reset()
}

func (d *device) setRunning(running bool) {
	d.bus.mu.Lock()
	defer d.bus.mu.Unlock()
	d.running = running
}

func (d *device) Run(ctx context.Context) {
	d.setRunning(true)
	defer d.setRunning(false)
	d.await(ctx, func(now time.Time) bool { return d.hasAll(now) || d.hasGathered(now) })
	if ctx.Err() != nil {
		return
	}
	d.feed.Poll(ctx, d.poll, func(context.Context) (*message.Message, error) {
		m, err := d.news()
		if m != nil {
			d.feed.Report(m, d.attributes)
		}
		return nil, err
	})
}

// await gives a device that has only just begun to listen the time to hear enough. It calls enough with the bus's lock held.
func (d *device) await(ctx context.Context, enough func(now time.Time) bool) {
	ready := func() bool {
		d.bus.mu.Lock()
		defer d.bus.mu.Unlock()
		if err := d.bus.unusable(); err != nil {
			return !errors.Is(err, errOpening)
		}
		now := time.Now()
		return enough(now) || now.Sub(d.since) >= min(d.silence, longestWait)
	}
	for ctx.Err() == nil && !ready() {
		link.Sleep(ctx, gatherPause)
	}
}

// hear notes a frame. A slow message that the DBC file lists and the device never sends thus does not hide its silence.
func (d *device) hear(at time.Time, timeout time.Duration) {
	d.heard = at
	if expires := at.Add(timeout); expires.After(d.heardUntil) {
		d.heardUntil = expires
	}
}

func (d *device) isHeard(now time.Time) bool { return !now.After(d.heardUntil) }

func (d *device) hasGathered(now time.Time) bool {
	return d.isHeard(now) && now.Sub(d.since) >= gathering
}

// hasAll also waits to see whether a second J1939 node sends the same messages.
func (d *device) hasAll(now time.Time) bool {
	return !slices.ContainsFunc(d.fields, func(f *field) bool {
		return f.out == nil && (d.current(f, now) == nil || f.page.stream.lacksSource() && !d.hasGathered(now))
	})
}

func (d *device) errSilent() error {
	c := d.bus.controller
	quiet := d.heardUntil.Sub(d.heard).Round(time.Millisecond)
	if d.heard.IsZero() {
		quiet = min(d.silence, time.Since(d.since).Round(time.Second))
	}
	cause := fmt.Errorf("none of its frames on %s for %v", c.name, quiet)
	if c.state != active {
		return fmt.Errorf("%w, and %w", cause, c.fault())
	}
	if clash := d.senders.clash; clash.Kind() == message.Bad {
		return hint.With(cause, clash.Text())
	}
	return hint.Withf(cause, "check that it is switched on, and the bitrate; `candump %s` shows which ids are on the bus", c.name)
}

// news returns the values whose frames have come since the last poll, if there are any. An old frame is never reported twice.
func (d *device) news() (*message.Message, error) {
	d.bus.mu.Lock()
	defer d.bus.mu.Unlock()
	now := time.Now()
	if d.bus.port != nil {
		d.reportController(now)
	}
	switch err := d.bus.unusable(); {
	case err != nil:
		return nil, drivers.LinkFault(err)
	case !d.listens:
		d.feed.Heard()
	case d.isHeard(now):
	case d.heard.IsZero() && now.Sub(d.since) < d.silence:
		return nil, nil
	default:
		return nil, d.errSilent()
	}
	values := make([]message.Value, len(d.fields))
	for i := range d.fields {
		values[i] = d.newsOf(i, now)
	}
	for i := range d.samples {
		d.samples[i].polled = true
	}
	if !drivers.AnyPresent(values) {
		return nil, nil
	}
	return d.feed.Message(d.schema, values), nil
}

// newsOf is Absent if there is nothing to say of a point. That one is not available is said once.
func (d *device) newsOf(point int, now time.Time) (v message.Value) {
	f := d.fields[point]
	switch s := d.current(f, now); {
	case d.points[point].Unpolled, s != nil && s.polled:
		return v
	case s != nil:
		v = d.value(f, s)
	case f.expected && (d.hasValue[point] || now.Sub(d.since) >= f.page.stream.timeout):
		v = d.missing(f)
	default:
		v = drivers.Unavailable
	}
	had := d.hasValue[point]
	d.hasValue[point] = v != drivers.Unavailable
	if !had && v == drivers.Unavailable {
		return message.Value{}
	}
	return v
}

// Read returns the values that have not expired, dated by the oldest of them.
func (d *device) Read(ctx context.Context) (*message.Message, error) {
	d.await(ctx, func(now time.Time) bool { return d.hasAll(now) || d.everySignal && d.hasGathered(now) })
	d.bus.mu.Lock()
	defer d.bus.mu.Unlock()
	now := time.Now()
	if err := d.bus.unusable(); err != nil {
		return nil, err
	}
	if d.listens && len(d.fields) > 0 && !d.isHeard(now) {
		return nil, d.errSilent()
	}
	var age time.Duration
	values := make([]message.Value, len(d.fields))
	for i, f := range d.fields {
		switch s := d.current(f, now); {
		case s != nil:
			values[i] = d.value(f, s)
			age = max(age, now.Sub(s.at))
		case f.expected:
			values[i] = d.missing(f)
		}
	}
	m := d.feed.Message(d.schema, values)
	m.Stamp = m.Stamp.Shifted(-age.Milliseconds())
	return m, nil
}
