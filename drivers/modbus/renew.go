package modbus

import (
	"maps"
	"time"

	"tidegate/internal/message"
)

// renewal is a confirmed write that is repeated.
type renewal struct {
	value message.Value
	sent  time.Time
	doubt error // why a poll has failed since
}

// supersede stops renewals that would undo a write to s, which was through the field by, if any.
func (d *device) supersede(s span, by *field) {
	maps.DeleteFunc(d.held, func(f *field, _ *renewal) bool {
		neighbours := by != nil && by != f && by.partial() && f.partial()
		return f.table == s.table && f.distance(s) < 0 && !neighbours
	})
}

// renew repeats the writes that would lapse before the next poll, even if that is a little late.
func (d *device) renew(c *call) {
	if len(d.held) == 0 {
		return
	}
	stop := c.caller
	for f, r := range d.held {
		if d.lapsed(f, r) || time.Since(r.sent)+d.tick*11/10 < f.renew || stop.Err() != nil {
			continue
		}
		r.sent = time.Now()
		r.doubt = nil
		c.caller = stop
		if err := d.writeField(c, f, r.value, false); err != nil {
			d.stopRenewing(f, err)
		}
	}
}

// doubtRenewals notes that the device has failed a poll.
func (d *device) doubtRenewals(why error) {
	for f, r := range d.held {
		r.doubt = why
		d.lapsed(f, r)
	}
}

// lapsed ends a renewal that an outage has made late, so that an old command is not replayed when the device returns.
func (d *device) lapsed(f *field, r *renewal) bool {
	late := r.doubt != nil && time.Since(r.sent) > f.renew+d.tick/2
	if late {
		d.stopRenewing(f, r.doubt)
	}
	return late
}

func (d *device) stopRenewing(f *field, why error) {
	delete(d.held, f)
	point := d.points[f.slot].Name
	d.feed.Log().Warn("a write is no longer renewed", "point", point, "reason", why)
	d.feed.Alert("renewal_stopped", message.TextField("point", point), message.TextField("reason", why.Error()))
}
