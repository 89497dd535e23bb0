package permissive

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"tidegate/drivers"
	"tidegate/drivers/modbus"
	"tidegate/rules/formula"
)

// Site is the permissives of a config. A nil *Site has none.
type Site struct {
	specs   map[string]drivers.Spec // of every device
	zone    *time.Location
	guarded []guardedPoint
	inputs  map[string]bool // the names of the points that conditions read, on whatever device
}

type guardedPoint struct {
	formula.Point
	point *drivers.Point
}

func (s *Site) localZone() *time.Location {
	if s == nil {
		return time.Local
	}
	return s.zone
}

// reads reports whether a condition may read a point of this name.
func (s *Site) reads(name string) bool { return s != nil && s.inputs[name] }

func (s *Site) limitsSwitching() bool {
	return s != nil && slices.ContainsFunc(s.guarded, func(p guardedPoint) bool { return p.point.Permissive.LimitsSwitching() })
}

// limited returns a point that has limits on switching, or nil. A discovered device has the points of its entry.
func (s *Site) limited(at formula.Point) *drivers.Point {
	if s == nil {
		return nil
	}
	entry := s.entryOf(at.Device)
	for _, p := range s.guarded {
		if p.Device == entry && p.Name == at.Name && p.point.Permissive.LimitsSwitching() {
			return p.point
		}
	}
	return nil
}

// entryOf returns the name of the entry that is a device or may stand for it, or "".
func (s *Site) entryOf(device string) string {
	for s.specs[device] == nil && device != "" {
		device = device[:max(0, strings.LastIndexByte(device, '/'))]
	}
	return device
}

// Inputs lists the devices that must have been read for the gate to judge a write to a point.
func Inputs(device string, point *drivers.Point) (devices []string) {
	if point.Releases != nil && point.Releases.Permissive.LimitsSwitching() {
		devices = Inputs(device, point.Releases)
	}
	if point.Permissive == nil {
		return devices
	}
	if point.Permissive.LimitsSwitching() {
		devices = append(devices, device)
	}
	// There is no formula for a permissive with no condition.
	if f, err := compile(point.Permissive); err == nil {
		for _, input := range inputsOf(f, device) {
			devices = append(devices, input.Device)
		}
	}
	slices.Sort(devices)
	return slices.Compact(devices)
}

// CheckRaw refuses a write by address that would reach a point with a permissive, by way of any device.
func (g *Gate) CheckRaw(device, table string, address uint16, values int) error {
	site := g.site.Load()
	if site == nil {
		return nil
	}
	for _, p := range site.guarded {
		if modbus.RawReaches(site.specs[device], table, address, values, site.specs[p.Device], p.Name) {
			return fmt.Errorf("%w: that would change point %q of `%s`, which has a permissive; write it by its name",
				drivers.ErrNotPermitted, p.Name, p.Device)
		}
	}
	return nil
}
