package thingsboard

import (
	"testing"

	"tidegate/edge/catalog"
	"tidegate/edge/command"
	"tidegate/edge/uplink"
)

func TestAnEntrysMethodsDoNotReachAnotherEntrysDevices(t *testing.T) {
	all := &catalog.Catalog{}
	all.Set([]*catalog.Entry{{Name: "hall"}, {Name: "hall/pump"}, {Name: "hall/rooms"}})
	taken := func() []command.Device { return []command.Device{{Name: "hall"}, {Name: "hall/rooms"}} }
	c := &conn{transport: &transport{spec: &spec{}, env: uplink.Env{Catalog: all, Devices: taken}}}
	c.Devices = map[string]deviceSettings{
		"hall":       {Methods: map[string]method{"set": {Write: "light"}}},
		"hall/rooms": {Methods: map[string]method{"set": {Write: "valve"}}},
	}
	for device, want := range map[string]string{"hall/7": "light", "hall/rooms/1": "valve", "hall/pump": ""} {
		if _, own := c.addressee(device, "set"); own.Methods["set"].Write != want {
			t.Errorf("%s: the method writes %q, want %q", device, own.Methods["set"].Write, want)
		}
	}
}
