package config

import (
	"slices"

	"tidegate/drivers"
)

// DeviceSpec returns the checked settings of the named device, or nil.
func (c *Config) DeviceSpec(name string) drivers.Spec {
	if i := slices.IndexFunc(c.Devices, func(d Device) bool { return d.Name == name }); i >= 0 {
		return c.Devices[i].Spec
	}
	return nil
}

// userOfPort names a device that uses a serial port, or returns nothing.
func (c *Config) userOfPort(path string) string {
	isPort := func(f drivers.File) bool { return f.Serial != nil && drivers.SamePort(f.Path, path) }
	for _, d := range c.Devices {
		if slices.ContainsFunc(d.Needs().Files, isPort) {
			return d.Name
		}
	}
	return ""
}
