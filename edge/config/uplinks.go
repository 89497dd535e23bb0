package config

import (
	"tidegate/edge/uplink"
	"tidegate/edge/uplink/http"
	"tidegate/edge/uplink/mqtt"
	"tidegate/edge/uplink/thingsboard"
)

var uplinkKinds = append([]uplink.Kind{
	mqtt.Kind,
	http.Kind,
	thingsboard.Kind,
}, optionalUplinks...)
