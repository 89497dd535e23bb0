package tbgateway

import (
	"cmp"
	"fmt"
	"maps"

	"tidegate/importers/convert"
)

// separateProfiles renames each profile that another device is named after. Rules and the
// uplink take a name for both, which would give that device's methods and filters to the others.
func (im *importer) separateProfiles() {
	devices := map[string]bool{}
	taken := maps.Clone(im.names)
	renamed := map[string]string{}
	for _, d := range im.devices {
		devices[d.name] = true
		taken[d.profile] = 1
	}
	for _, d := range im.devices {
		if devices[d.profile] && d.profile != d.name && renamed[d.profile] == "" {
			renamed[d.profile] = taken.Unique(d.profile+" type", " ")
			im.Say(convert.Differs, "type "+d.profile,
				"a device has that name too, so the profile is %q; the server's devices keep the type that they have",
				renamed[d.profile])
		}
	}
	for _, d := range im.devices {
		d.profile = cmp.Or(renamed[d.profile], d.profile)
	}
}

func (im *importer) assemble() {
	im.separateProfiles()
	var profiles, devices, settings convert.Map
	var nodes []convert.Map
	declared := map[string]bool{"": true}
	for _, d := range im.devices {
		if !declared[d.profile] {
			declared[d.profile] = true
			profiles = append(profiles, d.profile, convert.Flow{})
		}
		devices.Set(d.name, d.config())
		settings.Set(d.name, d.uplinkSettings())
		nodes = append(nodes, im.rules(d)...)
	}
	im.uplink.Set("devices", settings)
	im.Config.Set("profiles", profiles)
	im.Config.Set("devices", devices)
	if nodes != nil {
		im.Config.Set("rules", convert.Map{"main", nodes})
	}
	im.Config.Set("modbus_server", im.server)
	var uplink convert.Map
	if im.remoteConfig {
		uplink.Set("allow", []string{"config"})
	}
	uplink.Set("thingsboard", im.uplink)
	im.Config.Set("uplinks", convert.Map{"tb", uplink})
	im.summarize()
}

// summarize ends the report with what a long one could hide.
func (im *importer) summarize() {
	if im.gatewayName != "" && im.names[im.gatewayName] > 0 {
		im.Say(convert.Differs, fmt.Sprintf("device %q", im.gatewayName),
			"it has the gateway's own name, so the two would keep evicting each other on the server; rename one")
	}
	if im.working < im.connectors {
		im.Say(convert.NotImported, "connectors", "%d of %d are left out, and their devices will not be read",
			im.connectors-im.working, im.connectors)
	} else if len(im.devices) == 0 {
		im.Say(convert.NotImported, "connectors", "there are none, so the config has no devices; give their files too")
	}
}
