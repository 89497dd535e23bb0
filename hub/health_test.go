package hub

import (
	"testing"
	"time"

	"google.golang.org/grpc/codes"

	"tidegate/internal/health"
	pb "tidegate/internal/wire/tidegatev1"
)

// healthOf is that of the site's only gateway.
func (s *site) healthOf() *Health { return must(s.Gateways(s.t.Context()))[0].Health }

// report sends health on a keepalive. A second keepalive shows that the hub has dealt with it.
func (c *client) report(h *pb.Health) error {
	for _, request := range []*pb.ConnectRequest{{Health: h}, {}} {
		_ = c.Send(request)
		if _, err := c.Recv(); err != nil {
			return err
		}
	}
	return nil
}

func TestHealthIsCurrentOnlyOnTheConnectionThatBroughtIt(t *testing.T) {
	s := newSite(t)
	h := s.hub(DefaultLimits)
	first := h.connect("g")
	if got := s.healthOf(); got != nil {
		t.Fatalf("before any report: %+v", got)
	}
	age := &pb.Health_ReadingAgeSeconds{ReadingAgeSeconds: 90}
	must(0, first.report(&pb.Health{Verdict: pb.Verdict_VERDICT_OK, LastReading: age}))
	told := s.healthOf()
	if !told.Current || told.Verdict != health.OK || told.Reported.Sub(told.LastReading) != 90*time.Second {
		t.Fatalf("after a report: %+v", told)
	}

	second := h.connect("g")
	if got := s.healthOf(); got.Current || got.Report != told.Report {
		t.Errorf("on a new connection: %+v", got)
	}
	must(0, second.report(&pb.Health{Verdict: pb.Verdict_VERDICT_FAULT}))
	if got := s.healthOf(); !got.Current || got.Verdict != health.Fault || !got.LastReading.Equal(told.LastReading) {
		t.Errorf("after a restart with no reading yet: %+v", got)
	}

	second.hangUp()
	eventually(t, "the health to be old", func() bool { return !s.healthOf().Current })
}

func TestHealthIsOldOnceItsHubHasDied(t *testing.T) {
	s := newSite(t)
	h := s.hub(DefaultLimits)
	must(0, h.connect("g").report(&pb.Health{Verdict: pb.Verdict_VERDICT_OK}))
	h.fleet.nc.Close()
	eventually(t, "the health to be old", func() bool { return !s.healthOf().Current })
}

func TestHealthIsOldOnceTheNextReportIsOverdue(t *testing.T) {
	s := newSite(t)
	must(0, s.hub(DefaultLimits).connect("g").report(&pb.Health{Verdict: pb.Verdict_VERDICT_OK}))
	entry, _, err := read[presence](t.Context(), s.Fleet, presenceOf+"g")
	stored := must(entry.Health, err)
	// Five minutes, the keepalive of one minute, and a minute's slack.
	due := stored.Reported.Add(7 * time.Minute)
	if !stored.at(due.Add(-time.Second), true).Current || stored.at(due, true).Current {
		t.Errorf("%+v", stored)
	}
}

func TestAReportThatCannotBeStoredEndsTheStream(t *testing.T) {
	s := newSite(t)
	c := s.hub(DefaultLimits).connect("g")
	must(0, s.js.DeleteStream(t.Context(), s.registry.CachedInfo().Config.Name))
	wantStatus(t, c.report(&pb.Health{Verdict: pb.Verdict_VERDICT_FAULT}), codes.Unavailable, "cannot use JetStream")
}
