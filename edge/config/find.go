package config

import (
	"slices"
	"strings"

	"tidegate/drivers"
)

// EntryOf returns the entry that has a device's name, or that may stand for it as ENTRY/id.
func (c *Config) EntryOf(device string) (_ Device, found bool) {
	for {
		if i := slices.IndexFunc(c.Devices, func(d Device) bool { return d.Name == device }); i >= 0 {
			return c.Devices[i], true
		}
		slash := strings.LastIndexByte(device, '/')
		if slash < 0 {
			return Device{}, false
		}
		device = device[:slash]
	}
}

// Point returns a declared point of a device, or nil.
func (c *Config) Point(device, name string) *drivers.Point {
	entry, found := c.EntryOf(device)
	if !found {
		return nil
	}
	points, _ := entry.Spec.Points()
	if i := slices.IndexFunc(points, func(p drivers.Point) bool { return p.Name == name }); i >= 0 {
		return &points[i]
	}
	return nil
}
