package e2e

import (
	"strings"
	"testing"

	"tidegate/test/lab"
)

func TestARemoteConfigOutlastsAStartWithTooLittleMemory(t *testing.T) {
	s := startSite(t, "{compute: {twice: temp * 2}}")
	spare := "profiles:\n  spare:\n    points:\n" + numbered("      p%d: {holding: %[1]d, unit: u%[1]d}\n", 20_000)
	s.push(roomy, "devices:", spare+"devices:", "twice", "double")
	s.wantVerdict("accepted", "")

	lab.Must(t, s.Stop())
	s.Env = []string{"GOMEMLIMIT=12MiB"}
	s.Start()
	s.wantVerdict("fault", "too large for the")
	s.wantMetering("temp")
	awaitCLI(t, s.Gateway, "status", 1, "The remote config does not fit in memory", "local config")

	lab.Must(t, s.Stop())
	s.Env = nil
	s.Start()
	s.wantRunning("double", "remote")
}

func TestAnUplinkThatIsPutBackHearsOfTheAlarmsThatClearedMeanwhile(t *testing.T) {
	t.Parallel()
	const site = `
devices: {boiler: {modbus: {url: %q}, poll: 20ms, points: {temp: {holding: 0}}}}
rules: {main: [{alarm: {type: hot, when: temp > 80}}]}
uplinks:
  other: {mqtt: {url: "mqtt://%s"}}
  %s
`
	device, url := lab.Modbus(t)
	device.Set(0, 90)
	broker := lab.Broker(t)
	otherBroker := lab.Broker(t)
	cloud := lab.NewCloud(t, broker)
	other := lab.NewCloud(t, otherBroker)
	uplink := `cloud: {mqtt: {url: "mqtt://` + broker + `"}}`
	alarm := func(state string) func(lab.Record) bool {
		return func(r lab.Record) bool { return r.Type == "alarm" && r.Values["state"].Text() == state }
	}
	g := lab.NewGateway(t, site, url, otherBroker, uplink).Start()
	cloud.Await("the alarm", alarm("created"))

	g.Configure(site, url, otherBroker, "")
	lab.Must(t, g.Call("reload", nil, nil))
	device.Set(0, 20)
	other.Await("its end", alarm("cleared"))
	lab.Must(t, g.Stop())
	lab.Must(t, g.Start().Stop())

	g.Configure(site, url, otherBroker, uplink)
	g.Start()
	cloud.Await("its end", alarm("cleared"))
}

func TestAResendThatACrashEndsIsReported(t *testing.T) {
	t.Parallel()
	device, url := lab.Modbus(t)
	polls := lab.CountPolls(device, 0)
	broker := lab.Broker(t)
	cloud := lab.NewCloud(t, broker)
	link := lab.Relay(t, broker)
	link.Cut(true)
	g := lab.NewGateway(t, historySite, url, link.Address(), "", "8MiB").Start()
	polls.AwaitMore(t, 10)
	lab.Must(t, g.Call("history.resend", map[string]any{"since": "1h"}, nil))
	awaitCLI(t, g, "status --json", 1, `"count":[1-9]\d*,"running":true`)
	g.Kill()

	link.Cut(false)
	g.Start()
	end := cloud.Await("the end", func(r lab.Record) bool { return r.Type == "history_resent" })
	if !strings.Contains(end.Values["error"].Text(), "crashed") || end.Values["count"].Int() < 5 {
		t.Errorf("got %v", end.Values)
	}
	lab.Must(t, g.Stop())
	g.Start()
	if output, _ := g.CLI("status", "--json"); strings.Contains(output, "crashed") {
		t.Error("the next start reports it again")
	}
}

func TestTheCountOfRepeatedWritesOutlastsACrash(t *testing.T) {
	t.Parallel()
	device, url := lab.Modbus(t)
	polls := lab.CountPolls(device, 0)
	broker := lab.Broker(t)
	cloud := lab.NewCloud(t, broker)
	g := lab.NewGateway(t, `
devices:
  meter: {modbus: {url: %q}, poll: 20ms, points: {n: {holding: 0}}}
  station: {variables: {}, points: {last: {initial: 0, writable: true}}}
rules: {main: [{write: {device: station, point: last, expr: n}, for: [meter]}]}
uplinks: {cloud: {mqtt: {url: "mqtt://%s"}}}
`, url, broker).Start()
	cloud.Await("twenty writes", func(r lab.Record) bool { return r.Values["last"].Int() > 20 })
	g.Kill()
	read := polls.Load()

	g.Start()
	audit := cloud.Await("the count", func(r lab.Record) bool { return r.Type == "audit" && r.Values["repeats"].Good() })
	repeats := audit.Values["repeats"].Int()
	if audit.Device != "station" || audit.Values["value"].Int() < 20 || repeats < 2 || repeats >= read {
		t.Errorf("after %d readings, got %v", read, audit.Values)
	}
}

func TestARulesWriteThatACrashCutsShortIsAudited(t *testing.T) {
	t.Parallel()
	_, meterURL := lab.Modbus(t)
	pump, pumpURL := lab.Modbus(t)
	pump.Silence(true)
	broker := lab.Broker(t)
	cloud := lab.NewCloud(t, broker)
	const site = `
devices:
  meter: {modbus: {url: %q}, poll: 1h, points: {n: {holding: 0}}}
  pump: {modbus: {url: %q, timeout: 9s}, points: {speed: {holding: 0, writable: true, send: never}}}
rules: {main: [%s]}
uplinks: {cloud: {mqtt: {url: "mqtt://%s"}}}
`
	rule := "{name: start, write: {device: pump, point: speed, value: 40}, for: [meter]}"
	g := lab.NewGateway(t, site, meterURL, pumpURL, rule, broker).Start()
	lab.Eventually(t, "the write", func() bool { return pump.Get(0) == 40 })
	g.Kill()

	g.Configure(site, meterURL, pumpURL, "", broker)
	g.Start()
	audit := cloud.Await("the audit", func(r lab.Record) bool { return r.Type == "audit" })
	want := "pump rule:start speed 40 outcome_unknown the gateway stopped while running this command"
	got := audit.Device
	for _, field := range []string{"caller", "point", "value", "result", "message"} {
		got += " " + audit.Values[field].String()
	}
	if got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}
