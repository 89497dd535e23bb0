package main

import (
	"strings"
	"testing"
	"time"

	"tidegate/hub"
	"tidegate/hub/overview"
	"tidegate/hub/rollout"
	"tidegate/internal/health"
)

func TestTheTableDatesOldHealthAndKeepsTextInert(t *testing.T) {
	now := time.Now()
	online := hub.Whereabouts{Online: true, Since: now.Add(-5 * time.Hour), Hub: "h", Version: "1.2"}
	report := health.Report{
		Verdict:        health.Fault,
		Problem:        "Device \x1b[2J\tis\ngone",
		Problems:       3,
		LastReading:    now.Add(-10 * time.Minute),
		Backlog:        1200,
		Devices:        4,
		DevicesOffline: 1,
		Alarms:         2,
		ConfigVersion:  "0badcafe",
		ConfigOrigin:   health.Trial,
	}
	ill := &hub.Health{Current: true, Reported: now.Add(-4 * time.Minute), Report: report}
	old := &hub.Health{Reported: now.Add(-72 * time.Hour), Report: health.Report{Verdict: health.OK, Backlog: 7}}
	view := overview.Join(now, []hub.Gateway{
		{Name: "ill", Labels: hub.Labels{"b": "2", "a": "1"}, Whereabouts: online, Health: ill},
		{Name: "gone", Whereabouts: hub.Whereabouts{Since: old.Reported, Hub: "h", Version: "1.1"}, Health: old},
		{Name: "new"},
	}, rollout.Overview{Sites: map[string]rollout.Standing{"gone": {State: "drift"}}})
	var table strings.Builder
	if err := printGateways(&table, view, false); err != nil {
		t.Fatal(err)
	}
	want := []string{
		"GATEWAY STATE FOR VERSION HEALTH READING BACKLOG OFFLINE ALARMS CONFIG ROLLOUT LABELS PROBLEM",
		`ill online 5h 1.2 fault 10m 1200 1/4 2 0badcafe/trial - a=1,b=2 "Device \x1b[2J\tis\ngone, and 2 more, as of 4m ago"`,
		"gone offline 3d 1.1 unknown - - - - - drift - (3d ago: ok)",
		"new never seen - - unknown - - - - - - - -",
	}
	lines := strings.Split(strings.TrimSpace(table.String()), "\n")
	for i, line := range lines {
		if len(lines) != len(want) || strings.Join(strings.Fields(line), " ") != want[i] {
			t.Fatalf("line %d of\n%s", i, &table)
		}
	}
}
