//go:build !slim

package bacnet

import (
	"tidegate/drivers"
	"tidegate/drivers/bacnet/wire"
)

// checkPermissives finds a point through which a permissive could be passed by, in the same entry or in another for that device.
func checkPermissives(devices []drivers.Declared) {
	type guardedPoint struct {
		*field
		device drivers.Declared
	}
	guarded := map[wire.Ref][]guardedPoint{}
	for _, d := range devices {
		for _, f := range d.Spec.(*spec).fields {
			if f.Writable && f.Permissive != nil {
				guarded[f.target] = append(guarded[f.target], guardedPoint{f, d})
			}
		}
	}
	for _, d := range devices {
		s := d.Spec.(*spec)
		for _, f := range s.fields {
			if !f.Writable || f.Permissive != nil {
				continue
			}
			for _, other := range guarded[f.target] {
				// A release is held to its own point's limits on switching, but not to that point's condition.
				isCovered := f.Releases == other.Point && other.device.Name == d.Name && other.Permissive.When == ""
				if !isCovered && s.isSameDevice(other.device.Spec.(*spec)) {
					d.Points.Get(f.Name).Errorf("it writes to %v as `%s` of `%s` does, so it needs a `permissive` too",
						f.target.Object, other.Name, other.device.Name)
					break
				}
			}
		}
	}
}

// isSameDevice goes by what the settings of both tell.
func (s *spec) isSameDevice(other *spec) bool {
	port, _ := drivers.PortOf(s.URL, wire.Port)
	otherPort, _ := drivers.PortOf(other.URL, wire.Port)
	sameURL := s.URL.Hostname() == other.URL.Hostname() && port == otherPort
	if s.Device == wire.AnyInstance || other.Device == wire.AnyInstance {
		return sameURL && s.Network == other.Network && s.MAC == other.MAC
	}
	return s.Device == other.Device && (sameURL || s.URL.Host == "" || other.URL.Host == "")
}
