package status

import (
	"time"

	"tidegate/drivers"
	"tidegate/edge/catalog"
	"tidegate/internal/clock"
	"tidegate/internal/message"
	"tidegate/internal/secret"
)

// DeviceOf describes a device's health, but for its bus and whether it is skipping polls.
func DeviceOf(device catalog.Device) Device {
	now := device.Status()
	d := Device{
		Name:         device.Name,
		Driver:       device.Entry.Driver,
		State:        string(now.State),
		For:          In(time.Since(now.Since)),
		LastGood:     Ago(now.LastGood),
		Readings:     now.Readings,
		Failures:     now.Failures,
		Overruns:     now.Overruns,
		Rejects:      now.Rejects,
		LastReject:   Ago(now.LastReject),
		RejectReason: Clip(now.RejectReason),
	}
	if device.Discovered() {
		d.Entry = device.Entry.Name
	}
	d.LastError, d.Hint = Explain(now.Err)
	if now.State == drivers.Online {
		d.Hint = ""
	}
	d.countPoints(device)
	return d
}

func (d *Device) countPoints(of catalog.Device) {
	for _, p := range of.BeforeRules().All {
		d.Points++
		if p.Value.Kind() != message.Bad || p.Value == drivers.Unavailable {
			continue
		}
		d.BadPoints++
		if d.BadPoints == 1 {
			d.BadReason = Clip(p.Name + ": " + p.Value.Text())
		}
	}
}

// PointsOf returns up to limit of a device's points, as it gave them, in the order of the config and then of their arrival.
func PointsOf(d catalog.Device, limit int) []Point {
	online := d.Status().State == drivers.Online
	now := clock.Now().Mono
	points := []Point{}
	for slot, seen := range d.BeforeRules().All {
		if slot >= limit {
			break
		}
		p := Point{Name: seen.Name, Quality: Good, Age: new(In(seen.Age(now)))}
		if slot < len(d.Entry.Points) {
			p.Unit = d.Entry.Points[slot].Unit
		}
		if seen.OwnTime {
			p.DeviceTime = seen.Unix
		}
		switch {
		case seen.Value.Kind() == message.Absent:
			p.Quality = Unread
			p.Age = nil
		case seen.Value.Kind() == message.Bad:
			p.Quality = Bad
			p.Error = Clip(seen.Value.Text())
		case !online:
			p.Quality = Stale
			p.Value = clipValue(seen.Value)
		default:
			p.Value = clipValue(seen.Value)
		}
		points = append(points, p)
	}
	return points
}

// Clip makes text fit to show: without secrets, and no longer than a few lines.
func Clip(text string) string { return secret.Clip(text) }

func clipValue(v message.Value) message.Value {
	if v.Good() && len(v.Text()) > secret.ClipAt {
		return message.TextValue(Clip(v.Text()))
	}
	return v
}
