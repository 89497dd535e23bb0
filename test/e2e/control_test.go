package e2e

import (
	"encoding/json"
	"errors"
	"os"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"tidegate/edge/command"
	"tidegate/edge/status"
	"tidegate/internal/message"
	"tidegate/test/lab"
)

const stationConfig = `
devices:
  station:
    variables: {}
    points:
      mode:     {enum: [stop, auto, manual], initial: stop, writable: true}
      setpoint: {initial: 60, min: 20, max: %d, unit: "%%", writable: true}
`

func writePoint(g *lab.Gateway, device, point string, value any) error {
	return g.Call("write", map[string]any{"device": device, "point": point, "value": value}, nil)
}

// readPoint works with or without the daemon.
func readPoint(g *lab.Gateway, device, point string) string {
	output, _ := g.CLI("read", device, point)
	return strings.TrimSpace(strings.TrimPrefix(output, point))
}

func wantPoint(t *testing.T, g *lab.Gateway, point, want string) {
	t.Helper()
	if got := readPoint(g, "station", point); !strings.Contains(got, want) {
		t.Fatalf("%s is %s, want %s", point, got, want)
	}
}

func wantNotPermitted(t *testing.T, err error, why string) {
	t.Helper()
	if e, ok := errors.AsType[*command.Error](err); !ok || e.Code != command.NotPermitted || !strings.Contains(e.Message, why) {
		t.Fatalf("got %v, want not_permitted with %q", err, why)
	}
}

func TestVariablesOutlastTheDaemonAndAreSharedWithTheCommandLine(t *testing.T) {
	t.Parallel()
	g := lab.NewGateway(t, stationConfig+`
rules:
  set: [{rpc: go, for: [station]}, {write: {point: mode, value: manual}}]`, 90).Start()
	lab.Must(t, writePoint(g, "station", "setpoint", 85))
	lab.Must(t, g.Call("go", map[string]string{"device": "station"}, nil))
	g.Kill()
	g.ClearTmpfs()
	wantPoint(t, g, "setpoint", "85")
	wantPoint(t, g, "mode", "manual")

	mustRun(t, g, "write", "station", "mode", "auto")
	g.Start()
	wantPoint(t, g, "mode", "auto")
	lab.Must(t, writePoint(g, "station", "mode", "stop"))
	g.Kill()
	g.Start()
	wantPoint(t, g, "mode", "stop")

	g.Configure(stationConfig, 80)
	mustRun(t, g, "reload")
	wantPoint(t, g, "setpoint", "85 is above the maximum of 80")
	lab.Eventually(t, "status to report the stored value", func() bool {
		output, _ := g.CLI("status")
		return strings.Contains(output, "rules out the stored value")
	})
	lab.Must(t, writePoint(g, "station", "setpoint", 70))
	wantPoint(t, g, "setpoint", "70")
}

func TestARollbackRestoresTheVariablesThatATrialWrote(t *testing.T) {
	t.Parallel()
	g := lab.NewGateway(t, stationConfig, 90).Start()
	lab.Must(t, writePoint(g, "station", "setpoint", 70))
	local, err := os.ReadFile(g.Config)
	lab.Must(t, err)
	pushed := string(local) + "rules: {main: [{write: {point: setpoint, value: 25}}]}"
	for _, end := range []func(){
		func() { lab.Must(t, g.Call("config.rollback", nil, nil)) },
		func() {
			g.Kill()
			g.Start()
		},
	} {
		lab.Must(t, g.Call("config.set", map[string]any{"yaml": pushed, "trial_seconds": 600}, nil))
		lab.Eventually(t, "the trial's write", func() bool { return readPoint(g, "station", "setpoint") == "25 %" })
		end()
		lab.Eventually(t, "the value from before", func() bool { return readPoint(g, "station", "setpoint") == "70 %" })
	}
}

const pumpConfig = `
devices:
  well: {modbus: {url: %q}, poll: 20ms, points: {level: {input: 0}}}
  panel:
    modbus: {url: %q, timeout: 1m}
    poll: 20ms
    points:
      pump: {coil: 0, writable: true, %s}
%s`

const needsWater = "permissive: {when: $devices.well.level > 10, safe: false}"

// awaitLevel waits until the daemon has polled the level.
func awaitLevel(t *testing.T, g *lab.Gateway, level int64) {
	t.Helper()
	lab.Eventually(t, "the level to be polled", func() bool {
		var s status.Snapshot
		lab.Must(t, g.Call("status", status.Params{Values: []string{"well"}}, &s))
		return slices.ContainsFunc(s.Devices, func(d status.Device) bool {
			return len(d.Values) == 1 && d.Values[0].Value.Equal(message.IntValue(level))
		})
	})
}

func TestNoSourceCanStartADryPumpAndARuleDoesOnceThereIsWater(t *testing.T) {
	t.Parallel()
	well, wellURL := lab.Modbus(t)
	panel, panelURL := lab.Modbus(t)
	polls := lab.CountPolls(well, 9)
	well.Set(0, 4)
	broker := lab.Broker(t)
	cloud := lab.NewCloud(t, broker)
	g := lab.NewGateway(t, pumpConfig, wellURL, panelURL, needsWater, `
rules:
  main: [{fork: [a, b], for: [panel]}]
  a: [{write: {point: pump, value: true}}]
  b: [{write: {point: pump, value: true}}]
uplinks: {cloud: {allow: [raw], mqtt: {url: "mqtt://`+broker+`"}}}`)

	if output, err := g.CLI("write", "panel", "pump", "true"); err == nil || !strings.Contains(output, "well.level is 4") {
		t.Fatalf("with no daemon: %s", output)
	}
	rawStart := `{"device":"panel","table":"coil","address":0,"values":[1]}`
	g.Start()
	cloud.AwaitOnline(true)
	awaitLevel(t, g, 4)
	wantNotPermitted(t, writePoint(g, "panel", "pump", 1), "well.level is 4")
	start := command.WriteParams{Device: "panel", Point: "pump", Value: message.BoolValue(true)}
	wantNotPermitted(t, cloud.Call("write", start).Decode(nil), "well.level is 4")
	wantNotPermitted(t, cloud.Call("raw.write", json.RawMessage(rawStart)).Decode(nil), "write it by its name")
	polls.AwaitMore(t, 30)
	if panel.Writes() != 0 {
		t.Fatal("the pump was written")
	}

	well.Set(0, 11)
	cloud.Await("the rule's write", func(r lab.Record) bool { return r.Type == "audit" && r.Values["result"].Text() == "ok" })
	refusals := matching(cloud.Records(), func(r lab.Record) bool {
		return r.Type == "audit" && strings.HasPrefix(r.Values["caller"].Text(), "rule:") && r.Values["result"].Text() != "ok"
	})
	// Each of the three commands ends a row of the rules' refusals, which is audited at its start and its end.
	if len(refusals) == 0 || len(refusals) > 8 || !panel.Bit(0) {
		t.Errorf("the rules' refusals took %d audits, and the pump is %v", len(refusals), panel.Bit(0))
	}
}

func TestAPermissiveIsCheckedAgainAfterTheWaitForTheBus(t *testing.T) {
	t.Parallel()
	well, wellURL := lab.Modbus(t)
	panel, panelURL := lab.Modbus(t)
	well.Set(0, 11)
	busFree := make(chan struct{})
	var busTaken atomic.Bool
	panel.OnRead = func() {
		busTaken.Store(true)
		<-busFree
	}
	limited := "permissive: {when: $devices.well.level > 10, safe: false, max_starts_per_hour: 1}"
	g := lab.NewGateway(t, pumpConfig, wellURL, panelURL, limited, "").Start()
	awaitLevel(t, g, 11)
	lab.Eventually(t, "a poll to take the bus", busTaken.Load)
	result := make(chan error)
	go func() { result <- writePoint(g, "panel", "pump", true) }()
	lab.Eventually(t, "the start to pass its first check", func() bool {
		records, _ := os.ReadFile(g.StateDir + "/records")
		return strings.Contains(string(records), "permissive")
	})
	well.Set(0, 4)
	awaitLevel(t, g, 4)
	close(busFree)
	wantNotPermitted(t, <-result, "well.level is 4")
	if panel.Writes() != 0 {
		t.Error("the pump was written")
	}
}

func TestADriverStopsRenewingAWriteThatIsNoLongerPermitted(t *testing.T) {
	t.Parallel()
	well, wellURL := lab.Modbus(t)
	panel, panelURL := lab.Modbus(t)
	polls := lab.CountPolls(panel, 9)
	well.Set(0, 11)
	g := lab.NewGateway(t, pumpConfig, wellURL, panelURL, "renew: 50ms, "+needsWater, "").Start()
	awaitLevel(t, g, 11)
	lab.Must(t, writePoint(g, "panel", "pump", true))
	lab.Eventually(t, "renewals", func() bool { return panel.Writes() > 3 })
	well.Set(0, 4)
	lab.Eventually(t, "the renewals to stop", func() bool { return strings.Contains(g.Output(), "well.level is 4") })
	writes := panel.Writes()
	well.Set(0, 11)
	polls.AwaitMore(t, 10)
	if panel.Writes() != writes {
		t.Error("the write was renewed again")
	}
}

func TestTheLeastOffTimeHoldsWithAndWithoutTheDaemon(t *testing.T) {
	t.Parallel()
	_, wellURL := lab.Modbus(t)
	panel, panelURL := lab.Modbus(t)
	g := lab.NewGateway(t, pumpConfig, wellURL, panelURL, "permissive: {min_off: 1h}", "")
	refused := func(args ...string) {
		t.Helper()
		if output, err := g.CLI(args...); err == nil || !strings.Contains(output, "not permitted") {
			t.Fatalf("%q printed: %s", args, output)
		}
	}
	mustRun(t, g, "write", "panel", "pump", "true")
	mustRun(t, g, "write", "panel", "pump", "false")
	refused("write", "panel", "pump", "true")
	g.Start()
	refused("write", "panel", "pump", "true")
	g.Kill()
	g.ClearTmpfs()
	refused("write", "panel", "pump", "true")
	g.Start()
	g.Configure(pumpConfig, wellURL, panelURL, "permissive: {min_off: 2h}", "")
	mustRun(t, g, "reload")
	refused("write", "panel", "pump", "true")
	if panel.Writes() != 2 {
		t.Errorf("the pump was written %d times", panel.Writes())
	}
}
