package config

import (
	"tidegate/drivers"
	"tidegate/internal/conf"
	"tidegate/rules"
)

// inMemory is the configs that are in memory while another is decoded. Either may be nil.
type inMemory struct {
	running *Config
	local   *Config // that the new one stands in for
}

// twin is a device of an earlier config. One with the same name and digest is
// checked as any other, and then takes the twin's Spec, so that its points are in memory once.
type twin struct {
	*Device
	program *rules.Program // nil if its config has no rules
	running bool
}

// twins returns the earlier devices by name.
func (e inMemory) twins() map[string]twin {
	byName := map[string]twin{}
	for _, c := range []*Config{e.local, e.running} {
		if c == nil {
			continue
		}
		for i := range c.Devices {
			d := &c.Devices[i]
			byName[d.Name] = twin{Device: d, program: c.Rules, running: c == e.running}
		}
	}
	return byName
}

// twinOf returns the earlier device with the same name and settings.
func (d *deviceDecoder) twinOf(name string, settings conf.Digest) (twin, bool) {
	t, found := d.twins[name]
	return t, found && t.Digest == settings && t.program != nil
}

// forget lets go of what has been derived from a device's points, unless they turn out to be shared with another.
func (d *deviceDecoder) forget(declaration *drivers.Declaration) {
	if !d.forgotten[declaration.Points] {
		d.forgotten[declaration.Points] = true
		declaration.ForgetMemos()
	}
}

// described returns what describePoints made of the twin.
func (t twin) described() rules.Device {
	was, _ := t.program.Device(t.Name)
	return pointsOf(was)
}

// pointList is equal for specs that share their points in memory.
type pointList struct {
	first *drivers.Point
	count int
	more  bool
}

// sharePoints is describePoints for the next device of the site, done once for all that share their points.
func (d *deviceDecoder) sharePoints(spec drivers.Spec) rules.Device {
	points, more := spec.Points()
	if len(points) > 0 {
		list := pointList{first: &points[0], count: len(points), more: more}
		if i, ok := d.firstWith[list]; ok {
			return pointsOf(d.site[i])
		}
		d.firstWith[list] = len(d.site)
	}
	return describePoints(points, more)
}

// pointsOf returns the part of a device that describePoints made.
func pointsOf(was rules.Device) rules.Device {
	return rules.Device{
		Points:     was.Points,
		More:       was.More,
		Enums:      was.Enums,
		PointPolls: was.PointPolls,
		Amounts:    was.Amounts,
		Writable:   was.Writable,
		Writes:     was.Writes,
	}
}
