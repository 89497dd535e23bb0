package rules

import (
	"tidegate/internal/message"
	"tidegate/internal/state"
)

// releasedCounters is the first release's file of deltas and totals.
type releasedCounters struct {
	Final   bool                                  `json:"final"` // no reading was processed after it was saved
	Devices map[string]map[string]ReleasedCounter `json:"devices"`
}

// ReleasedCounter is what the first release stored for a delta or a total.
type ReleasedCounter struct {
	Last  message.Value `json:"last"`
	Total message.Value `json:"total"`
	Area  message.Value `json:"area"`
	// Behind says that readings may have been processed after it was saved.
	Behind bool `json:"-"`
}

func (p *Program) convertCounters(file releasedCounters) map[state.Key]state.Record {
	records := map[state.Key]state.Record{}
	for device, counters := range file.Devices {
		for name, c := range counters {
			c.Behind = !file.Final
			if c.Total.Good() {
				records[state.Key{Owner: namedOwner, Device: device, Name: name}] = p.kind("total").Upgrade(c)
			} else {
				records[state.Key{Owner: nodeOwner, Device: device, Name: name}] = p.kind("delta").Upgrade(c)
			}
		}
	}
	return records
}
