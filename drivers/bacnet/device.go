//go:build !slim

package bacnet

import (
	"context"
	"fmt"
	"sync"
	"time"

	"tidegate/drivers"
	"tidegate/drivers/bacnet/wire"
	"tidegate/internal/message"
)

// relearnAfter is how long a device is read in smaller requests before the full size is tried again.
const relearnAfter = time.Hour

type device struct {
	*spec
	feed    *drivers.Feed
	finder  *finder
	release func()
	wake    chan struct{} // tells the keeper of subscriptions that there may be work

	refreshing drivers.Turn

	// mu keeps a value that was read from being reported after a newer one.
	mu      sync.Mutex
	version uint64       // counts the changes that no poll has brought
	states  []pointState // by slot
	watches map[wire.Object]*watch
}

// pointState is what is known of a point.
type pointState struct {
	last     message.Value // the latest that was reported
	changed  uint64        // the version of its last change
	written  bool          // its object may have been written to since last was read
	notified bool          // last came in a notification
}

// current is Absent if a write may have changed the value.
func (p *pointState) current() message.Value {
	if p.written {
		return message.Value{}
	}
	return p.last
}

// routedDevice is a device whose settings name a network behind a router.
type routedDevice struct{ *device }

func (d routedDevice) BusUse() drivers.BusUse {
	name := fmt.Sprintf("%s network %d", d.URL.Host, d.Network)
	if t := d.finder.trunk.Load(); t != nil {
		return t.use.Use(name)
	}
	return drivers.BusUse{Name: name}
}

func (s *spec) Open(host *drivers.Host, feed *drivers.Feed) drivers.Device {
	port := localPort(s.LocalPort)
	shared, release := drivers.Share(host, port, func() *station { return newStation(port, host.Trace) })
	c := &client{access: &s.access, station: shared, progress: feed.Progress, reject: feed.Reject}
	d := &device{
		spec:       s,
		feed:       feed,
		finder:     &finder{client: c, instance: s.Device, turn: drivers.NewTurn()},
		release:    release,
		refreshing: drivers.NewTurn(),
		wake:       make(chan struct{}, 1),
		states:     make([]pointState, len(s.fields)),
	}
	if s.Network != 0 && s.URL.Host != "" {
		return routedDevice{d}
	}
	return d
}

func (d *device) Close() { d.release() }

func (d *device) Run(ctx context.Context) {
	if d.Subscribe {
		var keeper sync.WaitGroup
		keeper.Go(func() { d.keepSubscriptions(ctx) })
		defer keeper.Wait()
	}
	learnt := time.Now()
	d.feed.Poll(ctx, d.poll, func(ctx context.Context) (*message.Message, error) {
		if to := d.finder.current.Load(); to != nil && time.Since(learnt) > relearnAfter {
			learnt = time.Now()
			if to.batch.Swap(int32(d.MaxPoints)) != int32(d.MaxPoints) {
				to.settled.Store(false)
			}
		}
		return nil, d.pollOnce(ctx)
	})
}

func (d *device) pollOnce(ctx context.Context) error {
	to, err := d.refresh(ctx, d.polled)
	if err == nil {
		to.settled.Store(true)
		d.wakeKeeper()
	}
	return err
}

func (d *device) Read(ctx context.Context) (*message.Message, error) {
	values := make([]message.Value, len(d.fields))
	if _, err := d.readInto(ctx, newSelection(d.fields), values); err != nil {
		return nil, err
	}
	return d.feed.Message(d.schema, values), nil
}

func (d *device) readInto(ctx context.Context, s *selection, values []message.Value) (*route, error) {
	to, results, err := d.finder.fetch(ctx, &s.plan)
	if err == nil {
		s.decode(results, values)
	}
	return to, err
}

// refresh reads some points and reports them. Writes and notifications do not wait for it, so it
// reads again what they change meanwhile. What changes during that too is reported as it was notified, or not at all.
//
// Between polls it reports only news. A rule whose write is hidden by a stronger priority
// would otherwise answer the reading that follows each write with another write, without end.
func (d *device) refresh(ctx context.Context, s *selection) (*route, error) {
	if err := d.refreshing.TakeWithProgress(ctx, d.finder.progress); err != nil {
		return nil, err
	}
	defer d.refreshing.Release()
	values := make([]message.Value, len(d.fields))
	_, began := d.changedSince(0, nil)
	to, err := d.readInto(ctx, s, values)
	if err != nil {
		return nil, err
	}
	overtaken, began := d.changedSince(began, s.fields)
	if overtaken != nil {
		if _, err := d.readInto(ctx, newSelection(overtaken), values); err != nil {
			return nil, err
		}
	}

	d.mu.Lock()
	defer d.mu.Unlock()
	isNews := false
	for _, f := range s.fields {
		state := &d.states[f.slot]
		if state.changed > began {
			values[f.slot] = state.current()
			continue
		}
		d.noticeMissedChange(f, values[f.slot])
		isNews = isNews || state.notified || values[f.slot] != state.last
		*state = pointState{last: values[f.slot], changed: state.changed}
	}
	if isNews || s == d.polled {
		d.report(values)
	}
	return to, nil
}

// changedSince returns those of fields that have changed after a version, and the present version.
func (d *device) changedSince(version uint64, fields []*field) (changed []*field, now uint64) {
	d.mu.Lock()
	defer d.mu.Unlock()
	for _, f := range fields {
		if d.states[f.slot].changed > version {
			changed = append(changed, f)
		}
	}
	return changed, d.version
}

// markChanged tells a poll in progress that its values of fields may be old. The caller holds d.mu.
func (d *device) markChanged(fields []*field) {
	d.version++
	for _, f := range fields {
		d.states[f.slot].changed = d.version
	}
}

// noteWrite distrusts the values of an object that may have been written to. If it is
// watched it is read, since a small step or a change of priority is not notified.
func (d *device) noteWrite(object wire.Object) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if w := d.watches[object]; w != nil {
		w.unsure = true
		d.wakeKeeper()
	}
	d.version++
	for _, f := range d.fields {
		if f.ref.Object == object {
			d.states[f.slot].changed = d.version
			d.states[f.slot].written = true
		}
	}
}

// report sends a reading, unless it is empty. The caller holds d.mu.
func (d *device) report(values []message.Value) {
	if drivers.AnyPresent(values) {
		d.feed.Report(d.feed.Message(d.schema, values), d.attributes)
	} else {
		d.feed.Heard()
	}
}
