package edge

import (
	"fmt"
	"time"

	"tidegate/edge/status"
	"tidegate/edge/survey"
	"tidegate/internal/clock"
	"tidegate/internal/metrics"
	"tidegate/internal/version"
)

// snapshot describes the gateway now. It may be called from any goroutine.
func (g *Gateway) snapshot() *status.Snapshot {
	s := g.surveyor.Take()
	s.Name = g.config.Load().Name
	s.Version = version.Version
	s.Config = g.configOrigin()
	s.Started = g.started
	s.Uptime = status.In(time.Since(g.started))
	s.Unsynced = clock.Now().Unsynced
	s.Process = metrics.ReadProcess()
	if err := g.Stuck(stuckLimit); err != nil {
		s.Report(status.Fault, "The gateway is stuck", err.Error(), "Restart it.")
	}
	g.describeTraffic(s)
	g.reportConfig(s)
	for _, demand := range g.config.Load().Demands {
		s.Report(status.Fault, "The config needs a change", demand.Text, "Edit it, and run `tidegate check`.")
	}
	if err := g.commands.StorageError(); err != nil {
		s.Report(status.Fault, "The ids of commands cannot be written to disk", err.Error(), status.DiskHint)
	}
	g.services.Report(s)
	s.Judge()
	return s
}

func (g *Gateway) describeTraffic(s *status.Snapshot) {
	month := g.budget.Status(clock.Now())
	s.Traffic = status.Traffic{
		State:     string(month.State),
		Used:      month.Used,
		Limit:     month.Limit,
		Projected: month.Projected,
		Ends:      month.Ends,
		Partial:   month.Partial,
	}
	for i, u := range s.Uplinks {
		s.Uplinks[i].BilledMonth = month.ByUplink[u.Name]
	}
}

// Summary is the gateway's health in one line, with its worst problem.
func (g *Gateway) Summary() string {
	s := g.snapshot()
	devices := status.Count(s.Counts.Devices, "device")
	waiting := status.Count(s.Buffer.Messages, "message")
	line := fmt.Sprintf("%d of %s online, %s waiting", s.Counts.Online, devices, waiting)
	if len(s.Problems) > 0 {
		line += ". " + s.Problems[0].Text
	}
	return line
}

func (g *Gateway) openSurveyor() {
	g.surveyor = &survey.Surveyor{
		Catalog:  &g.catalog,
		Queue:    g.queue,
		Rules:    g.rules,
		Buffer:   g.buffer,
		Driver:   g.devices.driver,
		Program:  g.program,
		Uplinks:  g.uplinks.surveyed,
		Buffered: g.buffered.Load,
	}
}
