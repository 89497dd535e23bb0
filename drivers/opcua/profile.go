//go:build !slim

package opcua

import (
	"time"

	"tidegate/drivers"
	"tidegate/internal/conf"
	"tidegate/internal/message"
)

// profile is a set of points, which devices share if they have the same key. It is immutable.
type profile struct {
	declared   []drivers.Point
	byName     map[string]*point
	read       []*point // by slot of the schema
	schema     *message.Schema
	attributes []string
}

type profileKey struct {
	period time.Duration // at which a subscription gives every point; 0 for a device that is polled
}

func newProfile(points conf.Node, period time.Duration) *profile {
	made := &profile{byName: map[string]*point{}}
	var names []string
	for _, e := range points.Entries() {
		var settings pointSettings
		if !e.Value.Decode(&settings) {
			continue
		}
		settings.Declare(e)
		p := settings.check(e.Value)
		p.Period = period
		made.declared = append(made.declared, p.Point)
		made.byName[p.Name] = p
		if !p.Unpolled {
			made.read = append(made.read, p)
			names = append(names, p.Name)
		}
		if settings.Send == "attribute" {
			made.attributes = append(made.attributes, p.Name)
		}
	}
	made.schema = message.NewSchema(message.Telemetry, names...)
	made.warnOfIndexes(points)
	return made
}

// warnOfIndexes warns once for all the points.
func (p *profile) warnOfIndexes(points conf.Node) {
	for _, declared := range p.declared {
		if index := p.byName[declared.Name].node.index; index != 0 {
			points.Get(declared.Name).Warnf("ns=%d may be another namespace once the server has restarted; "+
				"name it with nsu=, as `tidegate scan` does", index)
			return
		}
	}
}
