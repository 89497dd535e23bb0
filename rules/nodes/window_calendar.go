package nodes

import (
	"time"

	"tidegate/internal/calendar"
	"tidegate/internal/clock"
	"tidegate/rules"
)

// A window of days, weeks or months lasts long enough to meet reboots and steps
// of the clock. So its end is a local time, which is put on the monotonic clock afresh at each look.

// date gives a period the bounds of the calendar, from a moment in it.
func (n *window) date(node *rules.Node, r *windowRecord, p *period, at clock.Stamp) {
	// A clock that is put back a little does not bring a day round again.
	if back := r.lastDate - at.Unix; back > 0 && back <= calendar.Correction.Milliseconds() {
		at = at.Shifted(back)
	}
	start, end := n.dates.Bounds(at.Unix, node.Site().Zone)
	p.end = at.Shifted(end - at.Unix)
	p.length = end - start
	// After a change of the zone, the last period has had some of this one.
	p.partial = p.partial || start < r.lastDate && r.lastDate < end
}

// followCalendar brings the open period in line with the clock, and ends it if that is past a time before now.
func (n *window) followCalendar(node *rules.Node, d *rules.DeviceState, r *windowRecord, at int64) {
	p := r.open
	now := node.Now()
	if p == nil || now.Unsynced {
		return
	}
	if p.length == 0 {
		opened, known := p.end.MonoAt(now)
		n.date(node, r, p, now)
		p.estimated = p.estimated || !known || opened < p.end.Mono-p.length
		p.partial = p.partial || !known || opened > p.end.Mono-p.length
		p.reach = max(p.reach, p.end.Mono-opened)
	}
	n.followStep(node, d, r, now.Shifted(p.end.Unix-now.Unix))
	switch {
	case at >= p.end.Mono:
		// Readings that were taken while the clock was not set may belong to a later period.
		if p.undated {
			p.estimated = true
			p.reach = max(p.reach, p.length)
			r.lost = true
		}
		n.close(node, d, false)
	case now.Unix < p.end.Unix-p.length-calendar.Correction.Milliseconds():
		n.close(node, d, true)
	default:
		p.undated = false
	}
}

// followStep moves the end of the open period on the monotonic clock, and marks the period if that is by much.
func (n *window) followStep(node *rules.Node, d *rules.DeviceState, r *windowRecord, end clock.Stamp) {
	p := r.open
	tight, _ := n.tolerances(d.Poll(""))
	forward := p.end.Mono - end.Mono
	switch {
	case p.end.Boot != end.Boot:
	case forward > tight:
		p.partial = true
		r.lost = r.lost || end.Mono <= node.Now().Mono
	case -forward > tight:
		p.estimated = true
		p.reach = max(p.reach, p.length-forward)
	}
	p.end = end
}

// watchCalendar sets timers for as long as a period is open. None is long, since the clock may step.
func (n *window) watchCalendar(node *rules.Node, d *rules.DeviceState, p *period) {
	wait := time.Minute.Milliseconds()
	if now := node.Now(); !now.Unsynced && p.length != 0 {
		wait = min(wait, p.end.Unix+n.lateness()-now.Unix)
	}
	node.At(node.Now().Mono+max(wait, 0), func(early bool) {
		r := rules.Kept[windowRecord](node, d)
		if r.open == p {
			n.followCalendar(node, d, r, node.Now().Mono-n.lateness())
		}
		switch {
		case r.open != p:
		case !early:
			n.watchCalendar(node, d, p)
		case !node.WillResume():
			n.close(node, d, true)
		}
	})
}
