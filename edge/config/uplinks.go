package config

import (
	"tidegate/edge/uplink"
	"tidegate/edge/uplink/http"
	"tidegate/edge/uplink/mqtt"
	"tidegate/edge/uplink/sparkplug"
	"tidegate/edge/uplink/thingsboard"
)

var uplinkKinds = append([]uplink.Kind{
	mqtt.Kind,
	http.Kind,
	sparkplug.Kind,
	thingsboard.Kind,
}, optionalUplinks...)
