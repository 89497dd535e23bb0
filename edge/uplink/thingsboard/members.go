package thingsboard

import (
	"cmp"
	"maps"
	"slices"
	"strings"
)

// idPlace stands for a device's id in `names`.
const idPlace = "{id}"

// addressee returns the device that a call is for, and its settings. A device that is not in
// the config may be one of those that an entry stands for, and then has that entry's methods.
func (c *conn) addressee(device, method string) (string, deviceSettings) {
	described := c.description(device)
	if described.configured {
		return device, described.deviceSettings
	}
	for _, entry := range slices.Sorted(maps.Keys(c.Devices)) {
		own := c.Devices[entry]
		_, hasMethod := own.Methods[method]
		before, after, _ := strings.Cut(cmp.Or(own.Names, entry+"/"+idPlace), idPlace)
		id, fits := naming{prefix: before, suffix: after}.device(device)
		// Just after a reload, a device may be in the config and not yet described.
		if hasMethod && fits && id != "" && c.mayDiscover(entry, id) && !c.lookUp(device).configured {
			return entry + "/" + id, own
		}
	}
	return device, deviceSettings{}
}

// mayDiscover is false if the name ENTRY/id belongs to another entry, even one that this uplink does not take.
func (c *conn) mayDiscover(entry, id string) bool {
	owner := c.env.Catalog.EntryOf(entry + "/" + id)
	return owner == nil || owner.Name == entry
}
