package command

import (
	"context"
	"slices"

	"tidegate/edge/status"
	"tidegate/internal/pattern"
)

const (
	// remoteLimit is the length of the lists that an uplink gets unless it asks for all.
	remoteLimit = 20
	maxPatterns = 100
)

func showStatus(_ context.Context, g *Parts, call *Call) (any, error) {
	var params status.Params
	if err := call.Decode(&params); err != nil {
		return nil, err
	}
	if err := g.CheckDevicePatterns(params.Values); err != nil {
		return nil, err
	}
	s := g.Snapshot()
	if len(params.Values) > 0 {
		g.addValues(s, params.Values)
	}
	if call.Caller.Uplink != "" && !params.All {
		s.Shorten(remoteLimit)
	}
	return s, nil
}

// addValues gives their values to the devices that fit a pattern, or whose entry does.
func (g *Parts) addValues(s *status.Snapshot, patterns []string) {
	for i, shown := range s.Devices {
		d, found := g.Catalog.Device(shown.Name)
		if found && (pattern.FitsAny(patterns, d.Name) || pattern.FitsAny(patterns, d.Entry.Name)) {
			s.Devices[i].Values = status.PointsOf(d, shown.Points)
		}
	}
}

// CheckDevicePatterns refuses a pattern that fits no device, since an empty answer would hide the mistake.
func (g *Parts) CheckDevicePatterns(patterns []string) error {
	if len(patterns) > maxPatterns {
		return Errorf(BadRequest,
			"name at most %d devices; a pattern such as meter-* can stand for many", maxPatterns)
	}
	names := g.Catalog.Names()
	for _, given := range patterns {
		if !slices.ContainsFunc(names, func(name string) bool { return pattern.Fits(given, name) }) {
			return NoSuchDevice(given, names)
		}
	}
	return nil
}
