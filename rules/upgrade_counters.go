package rules

import (
	"tidegate/internal/counter"
	"tidegate/internal/message"
	"tidegate/internal/state"
)

// releasedCounters is the first release's file of deltas and totals.
type releasedCounters struct {
	Final   bool `json:"final"` // no reading was processed after it was saved
	Devices map[string]map[string]struct {
		Last  message.Value `json:"last"`
		Total message.Value `json:"total"`
		Area  message.Value `json:"area"`
	} `json:"devices"`
}

func convertCounters(file releasedCounters) map[state.Key]state.Record {
	records := map[state.Key]state.Record{}
	for device, counters := range file.Devices {
		for name, c := range counters {
			known := followed{Counter: counter.Known(c.Last)}
			if c.Total.Good() {
				total := &totalRecord{followed: known, total: c.Total, area: c.Area, behind: !file.Final}
				records[state.Key{Owner: namedOwner, Device: device, Name: name}] = total
			} else {
				records[state.Key{Owner: nodeOwner, Device: device, Name: name}] = &deltaRecord{followed: known, behind: !file.Final}
			}
		}
	}
	return records
}
