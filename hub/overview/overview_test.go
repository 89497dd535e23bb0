package overview

import (
	"encoding/json"
	"strings"
	"testing"
	"time"

	"tidegate/hub"
	"tidegate/hub/rollout"
	"tidegate/internal/health"
	"tidegate/internal/metrics"
)

func mixedFleet() *Fleet {
	now := time.Now()
	online := hub.Whereabouts{Online: true, Hub: "h", Version: "1.2"}
	report := func(current bool, verdict health.Verdict) *hub.Health {
		return &hub.Health{Current: current, Reported: now, Report: health.Report{
			Verdict:        verdict,
			LastReading:    now.Add(-3 * time.Second),
			Backlog:        40,
			DevicesOffline: 2,
			Alarms:         1,
			ConfigVersion:  "0badcafe",
			ConfigOrigin:   health.Remote,
		}}
	}
	return Join(now, []hub.Gateway{
		{Name: `ill "one"`, Whereabouts: online, Health: report(true, health.Fault)},
		{Name: "gone", Whereabouts: hub.Whereabouts{Hub: "h"}, Health: report(false, health.OK)},
		{Name: "overdue", Whereabouts: online, Health: report(false, health.OK)},
		{Name: "mute", Whereabouts: online},
		{Name: "new"},
	}, rollout.Overview{Sites: map[string]rollout.Standing{"mute": {State: "drift"}}})
}

func TestOnlyACurrentReportGivesAVerdict(t *testing.T) {
	want := []Status{Fault, Offline, Unknown, Unknown, NeverSeen}
	for i, g := range mixedFleet().Gateways {
		data, err := json.Marshal(g)
		if err != nil || g.Status != want[i] || strings.Contains(string(data), `"health"`) != (i == 0) {
			t.Errorf("%s, %v", data, err)
		}
		if isOld := i == 1 || i == 2; isOld != (g.LastHealth != nil) {
			t.Errorf("the last health of %s is %v", g.Name, g.LastHealth)
		}
	}
}

func TestMetricsHaveNoFiguresFromOldReports(t *testing.T) {
	cache := NewCache(nil)
	cache.latest = mixedFleet()
	cache.latest.Taken = time.Now().Add(time.Hour)
	var page metrics.Page
	cache.Metrics(t.Context(), &page)
	var got strings.Builder
	for line := range strings.Lines(string(page.Bytes())) {
		if sample, ok := strings.CutPrefix(line, "tidegate_hub_"); ok {
			got.WriteString(sample)
		}
	}
	const want = `fleet_readable 1
fleet_gateways{status="fault"} 1
fleet_gateways{status="offline"} 1
fleet_gateways{status="warning"} 0
fleet_gateways{status="unknown"} 2
fleet_gateways{status="never seen"} 1
fleet_gateways{status="ok"} 0
fleet_waiting 0
gateway_status{gateway="ill \"one\"",status="fault"} 1
gateway_status{gateway="gone",status="offline"} 1
gateway_status{gateway="overdue",status="unknown"} 1
gateway_status{gateway="mute",status="unknown"} 1
gateway_status{gateway="new",status="never seen"} 1
gateway_drifted{gateway="mute"} 1
gateway_info{gateway="ill \"one\"",version="1.2",config_version="0badcafe",config_origin="remote"} 1
gateway_reading_age_seconds{gateway="ill \"one\""} 3
gateway_backlog_messages{gateway="ill \"one\""} 40
gateway_devices_offline{gateway="ill \"one\""} 2
gateway_alarms{gateway="ill \"one\""} 1
`
	if got.String() != want {
		t.Error(got.String())
	}
}
