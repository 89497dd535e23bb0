package state

import (
	"cmp"
	"slices"

	"tidegate/internal/order"
)

// DeviceRecords names the records of one device.
type DeviceRecords struct {
	Device string
	Keys   []Key

	newest uint64 // the serial of the last change to any of them
}

// ByDevice lists the records of some owners, beginning with the device whose records have gone unchanged for longest.
func (s *Store) ByDevice(owners ...string) (devices []DeviceRecords) {
	if s == nil {
		return nil
	}
	places := map[string]int{}
	s.mu.Lock()
	for key, e := range s.entries {
		if e.data == nil || !slices.Contains(owners, key.Owner) {
			continue
		}
		place, seen := places[key.Device]
		if !seen {
			place = len(devices)
			places[key.Device] = place
			devices = append(devices, DeviceRecords{Device: key.Device})
		}
		d := &devices[place]
		d.Keys = append(d.Keys, key)
		d.newest = max(d.newest, e.serial)
	}
	s.mu.Unlock()
	order.Sort(devices, func(a, b DeviceRecords) int {
		return cmp.Or(cmp.Compare(a.newest, b.newest), cmp.Compare(a.Device, b.Device))
	})
	return devices
}
