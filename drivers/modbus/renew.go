package modbus

import (
	"maps"
	"time"

	"tidegate/drivers"
	"tidegate/internal/message"
)

// renewal is a confirmed write that is repeated.
type renewal struct {
	value       message.Value
	terms       drivers.Terms
	sent        time.Time
	pollFailure error // why a poll has failed since
}

// supersede stops renewals that would undo a write to s, which was through the field by, if any.
func (d *device) supersede(s span, by *field) {
	maps.DeleteFunc(d.renewals, func(f *field, _ *renewal) bool {
		neighbours := by != nil && by != f && by.partial() && f.partial()
		return f.table == s.table && f.distance(s) < 0 && !neighbours
	})
}

// renew repeats the writes that would lapse before the next poll, even if that is a little late.
func (d *device) renew(c *call) {
	if len(d.renewals) == 0 {
		return
	}
	stop := c.caller
	for f, r := range d.renewals {
		if d.stopIfLate(f, r) {
			continue
		}
		lastsToNextPoll := time.Since(r.sent)+d.tick*11/10 < f.renew
		if lastsToNextPoll || stop.Err() != nil {
			continue
		}
		r.sent = time.Now()
		r.pollFailure = nil
		c.caller = drivers.WithTerms(stop, r.terms)
		if err := d.writeField(c, f, r.value, false); err != nil {
			d.stopRenewing(f, err)
		}
	}
}

// notePollFailure notes that the device has failed a poll.
func (d *device) notePollFailure(why error) {
	for f, r := range d.renewals {
		r.pollFailure = why
		d.stopIfLate(f, r)
	}
}

// stopIfLate ends a renewal that an outage has made late, so that an old command is not replayed when the device returns.
func (d *device) stopIfLate(f *field, r *renewal) bool {
	late := r.pollFailure != nil && time.Since(r.sent) > f.renew+d.tick/2
	if late {
		d.stopRenewing(f, r.pollFailure)
	}
	return late
}

func (d *device) stopRenewing(f *field, why error) {
	delete(d.renewals, f)
	point := d.points[f.slot].Name
	d.feed.Log().Warn("a write is no longer renewed", "point", point, "reason", why)
	d.feed.Alert("renewal_stopped", message.TextField("point", point), message.TextField("reason", why.Error()))
}
