//go:build slim

package config

import (
	"tidegate/edge/uplink"
	"tidegate/internal/conf"
)

var optionalUplinks = []uplink.Kind{{Name: "grpc", Settings: struct{}{}, Parse: func(n conf.Node, _ *uplink.Site) uplink.Spec {
	n.Errorf("this is the slim build of tidegate, which has no `grpc` uplink; install the full build, or use `mqtt`")
	return leftOut{}
}}}

// leftOut stands in for an uplink of a config that has been refused, so it is never opened.
type leftOut struct{ uplink.Spec }

func (leftOut) Route() uplink.Route { return uplink.Route{} }
