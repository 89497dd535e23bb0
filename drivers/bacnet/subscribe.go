//go:build !slim

package bacnet

import (
	"context"
	"errors"
	"slices"
	"time"

	"tidegate/drivers"
	"tidegate/drivers/bacnet/wire"
	"tidegate/internal/message"
)

const (
	// lateAfter is how much older than its arrival a notification may be. It tells its age in whole seconds.
	lateAfter = 2 * time.Second
	// cancelWithin bounds the ending of subscriptions at a stop. The rest lapse by themselves.
	cancelWithin = 500 * time.Millisecond
)

// watch is the subscription to one object.
type watch struct {
	object  wire.Object
	fields  []*field
	failure error // of the last request; only the keeper uses it

	// The device's lock guards these.
	route    *route // on which it was last asked for
	renewAt  time.Time
	expires  time.Time
	accepted bool
	unsure   bool // the object is to be read
}

// isNotified reports whether a notification holds the point.
func (f *field) isNotified() bool {
	return f.flag != 0 || f.ref.Property == wire.PresentValue && !f.ref.Indexed
}

func (d *device) wakeKeeper() {
	select {
	case d.wake <- struct{}{}:
	default:
	}
}

func (d *device) makeWatches() (watches []*watch) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.watches = map[wire.Object]*watch{}
	for _, f := range d.polled.fields {
		if !f.isNotified() {
			continue
		}
		w := d.watches[f.ref.Object]
		if w == nil {
			w = &watch{object: f.ref.Object}
			d.watches[w.object] = w
			watches = append(watches, w)
		}
		w.fields = append(w.fields, f)
	}
	return watches
}

// keepSubscriptions runs until ctx ends. Polls may be rare beside it, so it makes one of its own when it has lost the device.
func (d *device) keepSubscriptions(ctx context.Context) {
	watches := d.makeWatches()
	process, remove := d.finder.station.addSubscriber(d.takeChange)
	defer d.cancelAll(ctx, process, watches)
	defer remove()
	ticker := time.NewTicker(d.Lifetime / 8)
	defer ticker.Stop()
	for {
		select {
		case <-d.wake:
		case <-ticker.C:
			if d.settledRoute() == nil {
				d.pollBetween(ctx)
			}
		case <-ctx.Done():
			return
		}
		if to := d.settledRoute(); to != nil {
			d.renewDue(ctx, to, process, watches)
			d.readUnsure(ctx, watches)
		}
	}
}

// settledRoute is nil unless a poll has worked since the device was last found.
func (d *device) settledRoute() *route {
	if to := d.finder.current.Load(); to != nil && to.settled.Load() {
		return to
	}
	return nil
}

// pollBetween polls, unless a poll is running.
func (d *device) pollBetween(ctx context.Context) {
	if d.refreshing.IsTaken() {
		return
	}
	if err := d.pollOnce(ctx); err != nil && ctx.Err() == nil {
		d.feed.Failed(err)
	}
}

// renewDue tries a subscription that fails again when it would have been renewed.
func (d *device) renewDue(ctx context.Context, to *route, process uint32, watches []*watch) {
	var general error // a failure that would be the same for the rest
	var newlyFailed []*watch
	for _, w := range watches {
		if !d.claimRenewal(w, to) {
			continue
		}
		err := general
		if err == nil {
			err = d.renew(ctx, to, process, w)
		}
		if !isRefusal(err) || errors.Is(err, wire.ErrUnrecognizedService) {
			general = err
		}
		if err != nil && w.failure == nil {
			newlyFailed = append(newlyFailed, w)
		}
		w.failure = err
	}
	if isSilence(general) {
		d.pollBetween(ctx)
	}
	if newlyFailed != nil && ctx.Err() == nil && d.settledRoute() == to {
		first := newlyFailed[0]
		d.feed.Log().Warn("objects could not be subscribed to, and are only polled",
			"count", len(newlyFailed), "first", first.object.String(), "reason", first.failure)
	}
}

// claimRenewal reports whether w is due, and if so sets the next time. A device that was found afresh may have restarted.
func (d *device) claimRenewal(w *watch, to *route) bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	if w.route == to && time.Now().Before(w.renewAt) {
		return false
	}
	w.route = to
	w.renewAt = time.Now().Add(d.Lifetime / 2)
	return true
}

func (d *device) renew(ctx context.Context, to *route, process uint32, w *watch) error {
	lifetime := d.Lifetime.Truncate(time.Second)
	noteExpiry := func() error {
		d.mu.Lock()
		defer d.mu.Unlock()
		w.expires = time.Now().Add(lifetime)
		return nil
	}
	body := wire.SubscribeRequest(process, w.object, uint32(lifetime.Seconds()))
	err := d.finder.call(ctx, to, request{service: wire.SubscribeCOV, body: body, permit: noteExpiry})
	d.mu.Lock()
	defer d.mu.Unlock()
	w.accepted = err == nil || ctx.Err() != nil
	return err
}

// cancelAll makes room in the device's table, which the next run of the gateway will need.
func (d *device) cancelAll(ctx context.Context, process uint32, watches []*watch) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), cancelWithin)
	defer cancel()
	to := d.finder.current.Load()
	for _, w := range watches {
		d.mu.Lock()
		accepted := w.accepted
		d.mu.Unlock()
		if accepted && to != nil && ctx.Err() == nil {
			_ = d.finder.exchange(ctx, to, request{service: wire.SubscribeCOV, body: wire.SubscribeRequest(process, w.object, 0)})
		}
	}
}

// takeChange reports what a notification changes.
func (d *device) takeChange(from address, c wire.Change) {
	to := d.finder.current.Load()
	if to == nil || from != to.address || to.isNamed() && c.Device != to.device {
		return
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	w := d.watches[c.Object]
	if w == nil || w.route != to {
		return
	}
	value, hasValue := resultFor(c, wire.PresentValue)
	status, hasStatus := resultFor(c, wire.StatusFlags)
	age := time.Duration(c.Remaining)*time.Second - time.Until(w.expires)
	if !hasValue || !hasStatus || age > lateAfter {
		w.unsure = true
		d.wakeKeeper()
		return
	}
	d.markChanged(w.fields)
	var values []message.Value
	for _, f := range w.fields {
		source := value
		if f.flag != 0 {
			source = status
		}
		v := f.decode(source, status)
		state := &d.states[f.slot]
		state.written = false
		// Each renewal brings a notification, which is no news.
		if v == state.last {
			continue
		}
		if values == nil {
			values = make([]message.Value, len(d.fields))
		}
		values[f.slot] = v
		state.last = v
		state.notified = true
	}
	if values != nil {
		d.report(values)
	}
}

func resultFor(c wire.Change, property wire.Property) (_ wire.Result, ok bool) {
	i := slices.IndexFunc(c.Values, func(r wire.Result) bool { return r.Property == property && !r.Indexed })
	if i < 0 {
		return wire.Result{}, false
	}
	return c.Values[i], true
}

func (d *device) readUnsure(ctx context.Context, watches []*watch) {
	var fields []*field
	d.mu.Lock()
	for _, f := range d.polled.fields {
		if w := d.watches[f.ref.Object]; w != nil && w.unsure {
			fields = append(fields, f)
		}
	}
	for _, w := range watches {
		w.unsure = false
	}
	d.mu.Unlock()
	if fields != nil {
		_, _ = d.refresh(ctx, newSelection(fields)) // a failure loses the route, which brings a poll
	}
}

// noticeMissedChange renews all subscriptions if a poll finds a change that should have been notified, as it does after
// a restart between two polls. Only states show that, since a measurement is notified in steps. The caller holds d.mu.
func (d *device) noticeMissedChange(f *field, polled message.Value) {
	w := d.watches[f.ref.Object]
	last := d.states[f.slot].current()
	isState := f.Kind == drivers.Bool || f.Kind == drivers.Enum
	if w == nil || !w.accepted || !f.isNotified() || !isState || !last.Good() || !polled.Good() || last == polled {
		return
	}
	for _, other := range d.watches {
		// A device that never notifies is asked at most four times as often.
		if early := other.expires.Add(-d.Lifetime * 7 / 8); other.accepted && early.Before(other.renewAt) {
			other.renewAt = early
		}
	}
}
