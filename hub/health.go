package hub

import (
	"errors"
	"time"

	"tidegate/internal/health"
	"tidegate/internal/link"
	"tidegate/internal/wire"
	pb "tidegate/internal/wire/tidegatev1"
)

const (
	// healthPeriod is how often a gateway repeats a report in which nothing has changed.
	healthPeriod = 5 * time.Minute
	// healthSlack is how much later than that, and a keepalive, the repeat may come.
	healthSlack = time.Minute
	// A gateway's reports are stored at this rate at most, which is twice what it should ever need.
	healthRate  = 2
	healthBurst = 10
)

// Health is the last that a gateway said of itself. Its times are by the clock of the hub that heard it.
type Health struct {
	// Current says that it still holds: it came on the present connection, and the next report is not overdue.
	Current  bool      `json:"current"`
	Reported time.Time `json:"reported"`
	health.Report
}

// storedHealth is a report in the registry.
type storedHealth struct {
	health.Report
	Reported time.Time `json:"reported"`
	Expires  time.Time `json:"expires,omitzero"` // zero once another connection has begun
}

// at returns nil for a gateway that has never reported.
func (s *storedHealth) at(now time.Time, online bool) *Health {
	if s == nil {
		return nil
	}
	return &Health{Current: online && now.Before(s.Expires), Reported: s.Reported, Report: s.Report}
}

// storeHealth must end the session if it fails, or the report before would pass for the present one.
func (s *session) storeHealth(report *pb.Health) error {
	now := time.Now().UTC().Truncate(time.Second)
	stored := storedHealth{
		Report:   wire.DecodeHealth(report, now),
		Reported: now,
		Expires:  now.Add(healthPeriod + s.silence.keepalive + healthSlack),
	}
	link.Sleep(s.ctx, s.healthLimiter.Reserve().Delay())
	err := s.updatePresence(s.ctx, func(p *presence) {
		if stored.LastReading.IsZero() && p.Health != nil {
			stored.LastReading = p.Health.LastReading // from before the gateway's restart
		}
		p.Health = &stored
	})
	if errors.Is(err, errNotHolder) {
		return nil
	}
	if err != nil {
		return unavailable(err)
	}
	s.hub.counts.healthReports.Add(1)
	return nil
}
