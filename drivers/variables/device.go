package variables

import (
	"context"
	"fmt"
	"sync"
	"time"

	"tidegate/drivers"
	"tidegate/internal/clock"
	"tidegate/internal/message"
	"tidegate/internal/state"
)

// Device is an open device of variables. It sends a reading when it starts, when a value changes, and at each poll.
type Device struct {
	spec  *Spec
	store *state.Store
	feed  *drivers.Feed
	wake  chan struct{} // has Run look at the values again

	mu       sync.Mutex
	running  bool
	reporter Reporter
	ruledOut map[string]bool // the variables that have been logged as having no value
}

// Open implements drivers.Spec.
func (s *Spec) Open(host *drivers.Host, feed *drivers.Feed) drivers.Device {
	d := &Device{spec: s, store: host.Store, feed: feed, wake: make(chan struct{}, 1), ruledOut: map[string]bool{}}
	d.keep()
	return d
}

func (d *Device) reading() *message.Message {
	m := d.spec.Reading(d.store, clock.Now())
	return d.feed.Message(m.Schema, m.Values)
}

// Run implements drivers.Device.
func (d *Device) Run(ctx context.Context) {
	d.setRunning(true)
	defer d.setRunning(false)
	timer := time.NewTimer(0)
	defer timer.Stop()
	for {
		lapsesIn := d.spec.Lapse(d.store, clock.Now())
		wait := d.report(RulePause)
		if lapsesIn != 0 {
			wait = min(wait, lapsesIn)
		}
		timer.Reset(wait)
		select {
		case <-timer.C:
		case <-d.wake:
		case <-ctx.Done():
			d.report(0)
			return
		}
	}
}

func (d *Device) setRunning(running bool) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.running = running
}

// report gives the feed the present values, and sends them if that is due. It returns the time until it next is.
func (d *Device) report(pause time.Duration) time.Duration {
	d.mu.Lock()
	defer d.mu.Unlock()
	m := d.reading()
	if !d.running {
		d.feed.Keep(m)
		return 0
	}
	due, next := d.reporter.Due(d.spec, m, pause)
	if due {
		d.logRuledOut(m)
		d.feed.Reading(m)
	} else {
		d.feed.Keep(m)
	}
	return next
}

// keep gives the feed the present values, and sends nothing.
func (d *Device) keep() {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.feed.Keep(d.reading())
}

func (d *Device) logRuledOut(m *message.Message) {
	for slot, v := range m.Values {
		name := m.Schema.Names[slot]
		if !v.Good() && !d.ruledOut[name] {
			d.ruledOut[name] = true
			d.feed.Log().Warn("a variable has no value", "point", name, "reason", v.Text())
		}
	}
}

// Refresh reports the values after something other than Write has changed their records.
func (d *Device) Refresh() { d.changed(0) }

// Resend sends a reading now, for new rules that would otherwise see none until the next poll.
func (d *Device) Resend() {
	d.mu.Lock()
	d.reporter = Reporter{}
	d.mu.Unlock()
	d.Refresh()
}

func (d *Device) changed(pause time.Duration) {
	d.report(pause)
	select {
	case d.wake <- struct{}{}:
	default:
	}
}

// Read implements drivers.Device.
func (d *Device) Read(context.Context) (*message.Message, error) { return d.reading(), nil }

// Write implements drivers.Device. Unless a rule asked for it, the value is on the card when it returns nil.
func (d *Device) Write(ctx context.Context, point string, value message.Value) error {
	if err := drivers.Expired(ctx); err != nil {
		return err
	}
	byRule := drivers.TermsOf(ctx).ByRule
	if err := d.spec.Set(d.store, point, value, clock.Now(), byRule); err != nil {
		return err
	}
	if byRule {
		d.changed(RulePause)
		return nil
	}
	d.keep()
	err := d.store.Sync(ctx)
	d.changed(0)
	if err != nil {
		return fmt.Errorf("%w: the value is not on the disk, so it may not last: %w", drivers.ErrOutcomeUnknown, err)
	}
	return nil
}

// Close implements drivers.Device.
func (d *Device) Close() {}
