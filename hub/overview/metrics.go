package overview

import (
	"context"

	"tidegate/internal/metrics"
)

// Metrics adds the fleet to a page of metrics. If it cannot be read, the page says only that.
func (c *Cache) Metrics(ctx context.Context, page *metrics.Page) {
	f, err := c.Read(ctx)
	page.Gauge("tidegate_hub_fleet_readable", "1 if the list of gateways could be read.").Add(metrics.Bool(err == nil))
	if err == nil {
		f.addTotals(page)
		f.addGateways(page)
		f.addHealth(page)
	}
}

func (f *Fleet) addTotals(page *metrics.Page) {
	counts := map[Status]int{}
	for _, g := range f.Gateways {
		counts[g.Status]++
	}
	gateways := page.Gauge("tidegate_hub_fleet_gateways", "Gateways of the whole fleet, by status.", "status")
	for _, status := range Statuses {
		gateways.Add(float64(counts[status]), string(status))
	}
	page.Gauge("tidegate_hub_fleet_waiting", "Gateways that wait for approval.").Add(float64(f.Waiting))
}

func perGateway(page *metrics.Page, name, help string, labels ...string) *metrics.Family {
	return page.Gauge("tidegate_hub_gateway_"+name, help, append([]string{"gateway"}, labels...)...)
}

func (f *Fleet) addGateways(page *metrics.Page) {
	status := perGateway(page, "status", "1, with the gateway's status as a label.", "status")
	drifted := perGateway(page, "drifted", "1 if it has left what a roll-out gave it.")
	for _, g := range f.Gateways {
		status.Add(1, g.Name, string(g.Status))
		if g.Rollout != nil {
			drifted.Add(metrics.Bool(g.Drifted()), g.Name)
		}
	}
}

// addHealth leaves out a gateway with no current report, so that its old figures end instead of standing still.
func (f *Fleet) addHealth(page *metrics.Page) {
	info := perGateway(page, "info", "1, with what it runs as labels.", "version", "config_version", "config_origin")
	readingAge := perGateway(page, "reading_age_seconds", "The age of its last reading, when it last reported.")
	backlog := perGateway(page, "backlog_messages", "Messages that wait in its buffer.")
	offline := perGateway(page, "devices_offline", "Its devices that are offline.")
	alarms := perGateway(page, "alarms", "Its active alarms.")
	for _, g := range f.Gateways {
		h := g.Health
		if h == nil {
			continue
		}
		info.Add(1, g.Name, g.Version, h.ConfigVersion, string(h.ConfigOrigin))
		if !h.LastReading.IsZero() {
			readingAge.Add(h.Reported.Sub(h.LastReading).Seconds(), g.Name)
		}
		backlog.Add(float64(h.Backlog), g.Name)
		offline.Add(float64(h.DevicesOffline), g.Name)
		alarms.Add(float64(h.Alarms), g.Name)
	}
}
