package e2e

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"tidegate/test/lab"
)

func TestABacklogFromBeforeTheClockWasSetIsExportedAndDatedAgain(t *testing.T) {
	t.Parallel()
	device, url := lab.Modbus(t)
	polls := lab.CountPolls(device, 0)
	broker := lab.Broker(t)
	cloud := lab.NewCloud(t, broker)
	link := lab.Relay(t, broker)
	g := lab.NewGateway(t, `
devices: {meter: {modbus: {url: %q}, poll: 10ms, points: {n: {holding: 0}}}}
uplinks: {cloud: {mqtt: {url: "mqtt://%s"}}}
`, url, link.Address())
	marker := filepath.Join(g.Dir, "clock-is-set")
	g.Env = []string{"TIDEGATE_CLOCK_FILE=" + marker}
	link.Cut(true)
	g.Start()
	polls.AwaitMore(t, 20)
	if output, err := g.CLI("run"); err == nil || !strings.Contains(output, "another tidegate is running") {
		t.Errorf("a second daemon: %v: %s", err, output)
	}
	lab.Must(t, g.Stop())

	for want, args := range map[string][]string{
		"of 1.0 GiB":                 {"buffer"},
		`"ts_unsynced":true,"epoch"`: {"buffer", "export"},
		",telemetry,meter,n,19,\n":   {"buffer", "export", "--format", "csv", "--state-dir", g.StateDir},
		"holds no buffer":            {"buffer", "--state-dir", g.Dir},
		"start it first":             {"buffer", "replay"},
	} {
		if output, _ := g.CLI(args...); !strings.Contains(output, want) {
			t.Errorf("%v printed %.500s", args, output)
		}
	}

	lab.Must(t, os.WriteFile(marker, nil, 0o600))
	link.Cut(false)
	g.Start()
	first := cloud.Await("the first reading", func(r lab.Record) bool { return r.Values["n"].Int() == 1 })
	if first.Unsynced {
		t.Errorf("%+v", first)
	}
}
