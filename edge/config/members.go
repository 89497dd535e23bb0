package config

import (
	"strings"

	"tidegate/drivers"
	"tidegate/edge/command"
)

// UseNamed calls use with the open device of an entry, or with the one among those it stands for that is named ENTRY/id.
func (d Device) UseNamed(name string, open drivers.Device, use func(drivers.Device, []drivers.Point) error) error {
	points, _ := d.Spec.Points()
	if name == d.Name {
		return use(open, points)
	}
	if group, ok := open.(drivers.Group); ok {
		if member := group.Member(strings.TrimPrefix(name, d.Name+"/")); member != nil {
			return use(member, points)
		}
	}
	return command.NoSuchDevice(name, []string{d.Name})
}
