package gpio

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"tidegate/drivers"
	"tidegate/drivers/register"
	"tidegate/internal/hint"
	"tidegate/internal/link"
	"tidegate/internal/message"
)

// changeQueue is how many changes of level may wait to be reported.
const changeQueue = 1024

var (
	notDriven  = message.BadValue("outputs are driven only while the gateway runs")
	notCounted = message.BadValue("pulses are counted only while the gateway runs")
	errTooFast = hint.New("an input changes faster than it can be reported", "give it a `debounce`")
)

type device struct {
	*spec
	host    *drivers.Host
	feed    *drivers.Feed
	oneShot bool // opened for one command, with no daemon
	opened  time.Duration
	changes chan change
	retired atomic.Bool

	totals        *totals // nil without counters
	releaseTotals func()

	mu       sync.Mutex // orders reports, so that an older level never follows a newer
	users    []user
	lines    []*line // by slot; nil until found
	releases []func()
	reported []message.Value
}

type change struct {
	slot int
	edge
}

type totalsKey string

// Open only looks the lines up, which keeps those of the device that it replaces held.
func (s *spec) Open(host *drivers.Host, feed *drivers.Feed) drivers.Device {
	d := &device{
		spec:     s,
		host:     host,
		feed:     feed,
		oneShot:  host.Store == nil,
		opened:   s.kernel.now(),
		changes:  make(chan change, changeQueue),
		users:    make([]user, len(s.points)),
		lines:    make([]*line, len(s.points)),
		releases: make([]func(), len(s.points)),
	}
	if !d.oneShot && slices.ContainsFunc(s.points, func(p point) bool { return p.role == counter }) {
		d.totals, d.releaseTotals = drivers.Share(host, totalsKey(s.name), func() *totals {
			return loadTotals(host.Store, host.State.Sub("gpio"), s.name)
		})
	}
	chips := sync.OnceValues(s.kernel.chips)
	for slot := range s.points {
		d.users[slot] = user{point: &s.points[slot], device: s.name, listen: d.listener(slot), retired: &d.retired}
		if s.points[slot].role != rate {
			_ = d.locate(slot, chips) // tried again, and reported, at each poll
		}
	}
	return d
}

func (d *device) listener(slot int) func(edge) {
	if p := &d.points[slot]; p.role == counter {
		return func(e edge) { d.totals.add(p.Name, e) }
	}
	return func(e edge) {
		select {
		case d.changes <- change{slot: slot, edge: e}:
		default:
			d.feed.Reject(errTooFast)
		}
	}
}

func (d *device) locate(slot int, list func() ([]chip, error)) error {
	if d.lines[slot] != nil {
		return nil
	}
	chips, listErr := list()
	at, err := find(chips, d.points[slot].Chip, d.points[slot].Line)
	if err != nil {
		return cmp.Or(listErr, err)
	}
	d.lines[slot], d.releases[slot] = drivers.Share(d.host, at, func() *line {
		return &line{kernel: d.kernel, at: at, host: d.host}
	})
	return nil
}

func (d *device) Run(ctx context.Context) {
	defer d.retired.Store(true)
	var polling sync.WaitGroup
	defer polling.Wait()
	polling.Go(func() { d.feed.Poll(ctx, d.poll, d.report) })
	for {
		select {
		case c := <-d.changes:
			d.reportChange(c)
		case <-ctx.Done():
			for range len(d.changes) {
				d.reportChange(<-d.changes)
			}
			return
		}
	}
}

// report is a poll. It reports under the lock, and so returns no message.
func (d *device) report(context.Context) (*message.Message, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	values, err := d.sample()
	d.reported = values
	if err == nil {
		d.feed.Reading(d.message(values))
	}
	if d.totals != nil {
		d.totals.closeWindows()
	}
	return nil, err
}

// reportChange sends all the levels as they were at an edge, dated by the kernel.
func (d *device) reportChange(c change) {
	d.mu.Lock()
	defer d.mu.Unlock()
	value := message.BoolValue(c.value)
	if d.reported == nil || d.reported[c.slot] == value {
		return
	}
	d.reported = slices.Clone(d.reported)
	d.reported[c.slot] = value
	m := d.message(d.reported)
	age := d.kernel.now() - c.at
	m.Stamp = m.Stamp.Shifted(-age.Milliseconds())
	d.feed.Reading(m)
}

func (d *device) Read(context.Context) (*message.Message, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	values, err := d.sample()
	if err != nil {
		return nil, err
	}
	return d.message(values), nil
}

// sample marks the points whose lines fail as bad, and fails if all do.
func (d *device) sample() ([]message.Value, error) {
	values := make([]message.Value, len(d.points))
	chips := sync.OnceValues(d.kernel.chips)
	var failure error
	working := false
	for slot := range d.points {
		if d.points[slot].role == rate {
			continue
		}
		value, err := d.readLine(slot, chips)
		if err != nil {
			value = message.BadValue(err.Error())
			failure = cmp.Or(failure, err)
		}
		values[slot] = value
		working = working || err == nil
	}
	if !working {
		return nil, failure
	}
	return values, nil
}

func (d *device) readLine(slot int, chips func() ([]chip, error)) (message.Value, error) {
	u := &d.users[slot]
	if err := d.locate(slot, chips); err != nil {
		return message.Value{}, err
	}
	switch {
	case d.oneShot && u.role == output:
		// Even to look, the line must be taken, and letting go of it makes a Pi's pin an input.
		return notDriven, nil
	case d.oneShot && u.role == counter:
		return notCounted, nil
	}
	value, err := d.lines[slot].read(u)
	if err != nil {
		if errors.Is(err, errGone) || errors.Is(err, fs.ErrNotExist) {
			d.forget(slot)
		}
		return message.Value{}, fmt.Errorf("line %s: %w", u.Line, err)
	}
	if u.role == counter && d.totals.importErr != nil {
		return message.Value{}, hint.With(d.totals.importErr, "remove it and restart to count from 0")
	}
	return message.BoolValue(value), nil
}

// message fills in the totals and rates of the lines that work, and makes a reading of the values.
func (d *device) message(values []message.Value) *message.Message {
	m := d.feed.Message(d.schema, values)
	for slot := range d.points {
		p := &d.points[slot]
		switch {
		case p.role == counter && values[slot].Good():
			r := d.totals.read(p.Name)
			values[slot] = p.scaling.Apply(r.shown)
			m.Changes = append(m.Changes, r.change)
			if r.newlyEstimated {
				d.feed.Alert("total_estimated", message.TextField("point", p.Name),
					message.Field{Name: "counted", Value: p.scaling.Apply(r.counted)},
					message.Field{Name: "shown", Value: values[slot]})
			}
		case p.role == rate:
			source, _ := d.schema.Slot(p.Rate)
			values[slot] = values[source]
			if values[source].Good() {
				values[slot] = d.totals.window(p.Rate).rate(p, d.opened, d.kernel.now())
			}
		}
	}
	return m
}

func (d *device) Write(ctx context.Context, name string, value message.Value) error {
	slot, _ := d.schema.Slot(name)
	u := &d.users[slot]
	on, err := register.Bool(value)
	if err != nil {
		return drivers.InvalidValue(err)
	}
	if d.oneShot {
		if err := u.checkOneShot(ctx, on); err != nil {
			return err
		}
	}
	d.mu.Lock()
	err = d.locate(slot, d.kernel.chips)
	l := d.lines[slot]
	d.mu.Unlock()
	if err == nil {
		err = l.write(ctx, u, on)
	}
	if err == nil && d.oneShot && on && !link.Sleep(ctx, u.Pulse) {
		return fmt.Errorf("%w: the pulse was cut short", drivers.ErrOutcomeUnknown)
	}
	return err
}

// checkOneShot refuses a state that would end with the command that set it.
func (p *point) checkOneShot(ctx context.Context, on bool) error {
	deadline, limited := ctx.Deadline()
	if on == p.Safe || p.Pulse > 0 && (!limited || time.Until(deadline) > p.Pulse) {
		return nil
	}
	return errors.New("the gateway is not running, and nothing else would hold the line once this command ends; " +
		"start it and try again")
}

// forget drops a line whose chip has gone, since it may return under another number.
func (d *device) forget(slot int) {
	d.releases[slot]()
	d.lines[slot] = nil
	d.releases[slot] = nil
}

// Close lets go of the lines first, so that their last pulses are in the totals.
func (d *device) Close() {
	d.retired.Store(true)
	d.mu.Lock()
	defer d.mu.Unlock()
	for slot, l := range d.lines {
		if l != nil {
			d.forget(slot)
		}
	}
	if d.totals != nil {
		d.releaseTotals()
	}
}
