package status

import (
	"time"

	"tidegate/internal/health"
)

// Brief sums up a snapshot that has just been taken and judged. It leaves out the config and the update.
func (s *Snapshot) Brief() health.Report {
	r := health.Report{
		Verdict:        health.Verdict(s.Health),
		Problems:       len(s.Problems),
		Backlog:        s.Buffer.Messages,
		Devices:        s.Counts.Devices,
		DevicesOffline: s.Counts.Offline,
		Alarms:         s.Counts.Alarms,
	}
	if len(s.Problems) > 0 {
		r.Problem = s.Problems[0].String()
	}
	now := time.Now()
	for _, d := range s.Devices {
		if d.LastGood == nil {
			continue
		}
		read := now.Add(-time.Duration(float64(*d.LastGood) * float64(time.Second)))
		if read.After(r.LastReading) {
			r.LastReading = read
		}
	}
	return r
}
