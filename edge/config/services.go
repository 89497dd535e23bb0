package config

import (
	"tidegate/drivers"
	"tidegate/edge/catalog"
	"tidegate/edge/service"
	"tidegate/edge/service/history"
	"tidegate/edge/service/modbusserver"
	"tidegate/edge/service/page"
	"tidegate/edge/service/update"
	"tidegate/internal/conf"
)

var serviceKinds = []service.Kind{
	page.Kind,
	modbusserver.Kind,
	update.Kind,
	history.Kind,
}

func serviceKeys() (keys []string) {
	for _, kind := range serviceKinds {
		keys = append(keys, kind.Key)
	}
	return keys
}

// decodeServices comes last, since a service may name devices, uplinks and what rules make.
func (c *Config) decodeServices(root conf.Node) {
	site := service.Site{Uplinks: c.UplinkNames(), Rules: c.Rules, Spec: c.DeviceSpec, UserOfPort: c.userOfPort}
	for _, d := range c.Devices {
		site.Devices = append(site.Devices, d.Entry())
	}
	for _, kind := range serviceKinds {
		section := root.Get(kind.Key)
		if spec := kind.Parse(section, site); spec != nil {
			sum := section.ExactDigest()
			c.Services = append(c.Services, service.Configured{Key: kind.Key, Spec: spec, Digest: sum})
		}
	}
}

func addServiceSchemas(root *conf.Schema) {
	for _, kind := range serviceKinds {
		section := conf.SchemaOf(kind.Settings)
		section.Description = kind.Doc
		root.Properties[kind.Key] = section
	}
}

// Entry is the device as the catalog has it, but for its feed.
func (d Device) Entry() catalog.Entry {
	points, _ := d.Spec.Points()
	_, held := d.Spec.(drivers.Held)
	return catalog.Entry{Name: d.Name, Profile: d.Profile, Driver: d.Driver, Poll: d.Poll, Points: points, Held: held}
}
