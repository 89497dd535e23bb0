package catalog

import (
	"cmp"
	"time"

	"tidegate/drivers"
	"tidegate/internal/clock"
	"tidegate/internal/latest"
	"tidegate/internal/message"
)

// Device is a declared or discovered device. A reload may replace it, so find it again for each use.
type Device struct {
	Name  string
	Entry *Entry // its own, or the one that discovered it

	feed  *drivers.Feed
	rules Rules
}

// Discovered reports whether the device is one of the many that its entry stands for.
func (d Device) Discovered() bool { return d.feed != d.Entry.Feed }

// Status is the device's health.
func (d Device) Status() drivers.Status { return d.feed.Status() }

// BeforeRules is the latest values as the device gave them, which no filter hides. Its declared points come first.
func (d Device) BeforeRules() *latest.Values { return d.feed.Latest() }

// AfterRules is the latest values that have left the rules for the buffer. It is nil, and so empty, until some have.
func (d Device) AfterRules() *latest.Values {
	if d.rules != nil {
		if values, running := d.rules.Made(d.Name); running {
			return values
		}
	}
	return d.BeforeRules()
}

// Point describes a point. One that the config does not declare has only a name and a kind.
type Point struct {
	drivers.Point
	Computed bool // rules made it, and the device has no point of its name
}

// Points lists the declared points, then the others that the device has sent, and then those that rules make.
// A Kind is that which the config implies, or else that of the point's values. It is empty until one of the two tells.
func (d Device) Points() []Point {
	var points []Point
	has := map[string]bool{}
	for slot, seen := range d.BeforeRules().All {
		points = append(points, d.describe(slot, seen))
		has[seen.Name] = true
	}
	for _, seen := range d.AfterRules().All {
		if !has[seen.Name] && seen.Value != latest.Withdrawn {
			p := drivers.Point{Name: seen.Name, Kind: drivers.KindOf(seen.Kind)}
			points = append(points, Point{Point: p, Computed: true})
		}
	}
	return points
}

func (d Device) describe(slot int, seen latest.Point) Point {
	p := drivers.Point{Name: seen.Name}
	if slot < len(d.Entry.Points) {
		p = d.Entry.Points[slot]
	}
	if p.Names != nil {
		p.Kind = drivers.Enum
	}
	p.Kind = cmp.Or(p.Kind, drivers.KindOf(seen.Kind))
	return Point{Point: p}
}

// Reading is a point's latest sample. If Err is set it says why that must not be acted on, and Value is Bad.
type Reading struct {
	latest.Sample
	Age time.Duration // 0 if there has been no value
	Err error
}

// Fresh reads points as `lookup` does: the device's own value, or else one that rules have made. A value is refused
// if it is missing or bad, from before the device last went offline, or older than maxAge. A maxAge of 0
// stands for Entry.MaxAge. The device's own values are all of one moment, and so are those of the rules.
func (d Device) Fresh(maxAge time.Duration, points ...string) []Reading {
	samples := make([]latest.Sample, len(points))
	d.BeforeRules().Fill(samples, points)
	now := clock.Now().Mono
	if d.Entry.Held {
		for i := range samples {
			samples[i].At = now
		}
	}
	d.AfterRules().Fill(samples, points)

	offlineAt := d.Status().OfflineAt
	readings := make([]Reading, len(points))
	for i, s := range samples {
		limit := maxAge
		if limit == 0 {
			limit = d.Entry.MaxAge(points[i])
		}
		r := Reading{Sample: s, Err: s.Usable(now, offlineAt, limit)}
		if s.Value.Kind() != message.Absent {
			r.Age = s.Age(now)
		}
		if r.Err != nil {
			r.Value = message.BadValue(r.Err.Error())
		}
		readings[i] = r
	}
	return readings
}

// Version is equal for two moments only if nothing but their age has changed in a device's values.
type Version struct {
	before, after latest.Version
	offlineAt     int64
}

// Version returns that of this moment. Take it before the values that it is to stand for.
func (d Device) Version() Version {
	return Version{before: d.BeforeRules().Version(), after: d.AfterRules().Version(), offlineAt: d.Status().OfflineAt}
}

// Fresh is Device.Fresh for one point. A device that is not known has no value.
func (c *Catalog) Fresh(device, point string, maxAge time.Duration) (message.Value, error) {
	d, found := c.Device(device)
	if !found {
		return message.BadValue(latest.ErrNoValue.Error()), latest.ErrNoValue
	}
	r := d.Fresh(maxAge, point)[0]
	return r.Value, r.Err
}
