package permissive

import (
	"time"

	"tidegate/internal/latest"
	"tidegate/internal/message"
	"tidegate/rules/formula"
)

// Samples stands in for the catalog where no daemon runs: on the command line, and in tests of rules.
type Samples map[formula.Point]latest.Sample

// Put takes a device's message, which arrived at the given monotonic time.
func (s Samples) Put(device string, m *message.Message, at int64) {
	switch m.Schema.Type {
	case message.Offline:
		for point, sample := range s {
			if point.Device == device {
				sample.Value = message.BadValue(latest.ErrOffline.Error())
				s[point] = sample
			}
		}
	case message.Telemetry, message.Attributes:
		for slot, v := range m.Values {
			if v.Kind() != message.Absent {
				s[formula.Point{Device: device, Name: m.Schema.Names[slot]}] = latest.Sample{Value: v, At: at}
			}
		}
	}
}

// Read returns a point's sample, and an error unless that may be acted on.
func (s Samples) Read(device, point string, now int64, maxAge time.Duration) (latest.Sample, error) {
	sample := s[formula.Point{Device: device, Name: point}]
	return sample, sample.Usable(now, latest.Never, maxAge)
}
