package e2e

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"tidegate/edge/status"
	"tidegate/internal/mqttconn"
	"tidegate/sim/modbussim"
	"tidegate/test/lab"
)

// scriptedSite is a meter that goes through a script, and a boiler with an interlock behind another.
type scriptedSite struct {
	*lab.Gateway
	meter, boiler *modbussim.Device
	polls         *lab.Polls
	cloud         *lab.Cloud
	broker        string
}

const scriptedConfig = `
devices:
  meter: {modbus: {url: %q}, poll: 20ms, chain: meter, points: {n: {holding: 0}, exp: {holding: 2, type: uint32}}}
  boiler: {modbus: {url: %q}, poll: 20ms, priority: high, points: {temp: {holding: 0}, pump: {holding: 1, writable: true}}}
rules:
  meter: [{script: {transform: "%s; msg.ran = true; return {msg: msg};", timeout: %s}}]
  main:
    - script: {transform: "msg.f = msg.temp * 1.8 + 32; return {msg: msg};", timeout: 1s}
    - {alarm: {type: hot, when: f > 185}, next: {active: stop}}
  stop: [{write: {point: pump, value: 0}}]
uplinks: {cloud: {mqtt: {url: "mqtt://%s"}}}`

func newScriptedSite(t *testing.T, script, timeout string) *scriptedSite {
	meter, meterURL := lab.Modbus(t)
	boiler, boilerURL := lab.Modbus(t)
	boiler.Set(0, 20, 1)
	broker := lab.Broker(t)
	s := &scriptedSite{
		meter:  meter,
		boiler: boiler,
		polls:  lab.CountPolls(meter, 0),
		cloud:  lab.NewCloud(t, broker),
		broker: broker,
	}
	s.Gateway = lab.NewGateway(t, scriptedConfig, meterURL, boilerURL, script, timeout, broker)
	return s
}

func (s *scriptedSite) tripInterlock(t *testing.T) {
	t.Helper()
	s.boiler.Set(0, 90, 1)
	lab.Eventually(t, "the pump to stop", func() bool { return s.boiler.Get(1) == 0 })
}

func TestARunawayScriptFailsOnlyItsOwnMessages(t *testing.T) {
	t.Parallel()
	hoarded := "cleared: history"
	if os.Getenv("TIDEGATE_BIN") != "" {
		// A race build takes several times the memory, so its process may reach its limit before the variables reach theirs.
		hoarded = "global variables were cleared"
	}
	for name, c := range map[string]struct{ script, timeout, reason string }{
		"one endless step": {"msg.big = String(10n ** BigInt(msg.exp))", "100ms", "ran past its time limit"},
		"one huge step": {
			"var s = 'x'.repeat(msg.exp ? 1e5 : 1); msg.big = s.replace(/x/g, s).length",
			"1s",
			"passed its memory limit",
		},
		"hoarding": {
			"if (msg.exp) (globalThis.history ??= []).push('x'.repeat(1e3).repeat(1e3))",
			"1s",
			hoarded,
		},
	} {
		t.Run(name, func(t *testing.T) {
			s := newScriptedSite(t, c.script, c.timeout)
			s.Start()
			s.cloud.Await("a scripted reading", func(r lab.Record) bool { return r.Values["ran"].Bool() })
			s.meter.Set(2, 0xFFFF, 0xFFFF)
			s.AwaitOutput(t, c.reason)
			s.tripInterlock(t)
			lab.Eventually(t, "status to name the node", func() bool {
				return slices.ContainsFunc(s.Snapshot().Problems, func(p status.Problem) bool {
					return strings.Contains(fmt.Sprint(p), "meter.1 is failing")
				})
			})
			s.polls.AwaitAll(t, "meter", "n", s.cloud.Records)
			s.WantPeakRSS(t, 60<<20)
		})
	}
}

func TestASlowScriptHoldsUpNeitherAnInterlockNorAStop(t *testing.T) {
	t.Parallel()
	s := newScriptedSite(t, "for (var end = Date.now() + 500; Date.now() < end;) {}", "1s")
	s.Start()
	s.polls.AwaitMore(t, 50)
	s.tripInterlock(t)
	lab.Eventually(t, "status to say that the meter is behind", func() bool {
		return strings.Contains(fmt.Sprint(s.Snapshot().Problems), "the node is too slow")
	})
	lab.Must(t, s.Stop())
	// What the stop had no time for was buffered.
	s.Configure(`uplinks: {cloud: {mqtt: {url: "mqtt://%s"}}}`, s.broker)
	s.Start()
	s.polls.AwaitAll(t, "meter", "n", s.cloud.Records)
}

func TestScriptsNeedNoProcessUntilConfiguredAndNoneOutlivesTheDaemon(t *testing.T) {
	t.Parallel()
	device, url := lab.Modbus(t)
	polls := lab.CountPolls(device, 0)
	const config = "devices: {d: {modbus: {url: %q}, poll: 20ms, points: {n: {holding: 0}}}}\nrules: {main: [%s]}"
	g := lab.NewGateway(t, config, url, "{compute: {m: n}}").Start()
	polls.AwaitMore(t, 3)
	if children := g.Children(); len(children) > 0 {
		t.Fatalf("with no script, it has the children %v", children)
	}
	g.Configure(config, url, `{script: {transform: "for (;;) {}", timeout: 1s}}`)
	lab.Must(t, g.Call("reload", nil, nil))
	g.AwaitOutput(t, "time limit")
	var children []int
	lab.Eventually(t, "a child", func() bool {
		children = g.Children()
		return len(children) > 0
	})
	g.Kill()
	for _, pid := range children {
		lab.Eventually(t, "the child to end", func() bool {
			_, err := os.Readlink(fmt.Sprintf("/proc/%d/exe", pid))
			return err != nil
		})
	}
}

func TestScriptsOutliveAnUpgradeOfTheProgramsFile(t *testing.T) {
	t.Parallel()
	path := filepath.Join(t.TempDir(), "tidegate")
	// A copy that this process wrote might be held open by another test's fork, and could then not be run.
	lab.Must(t, exec.Command("cp", lab.Build(t, "tidegate"), path).Run())

	s := newScriptedSite(t, "", "1s")
	cmd := s.Command("run")
	cmd.Path = path
	daemon := lab.Start(t, cmd)
	s.cloud.Await("a scripted reading", func(r lab.Record) bool { return r.Values["ran"].Bool() })
	lab.Must(t, os.Remove(path))
	lab.Must(t, os.WriteFile(path, []byte("#!/bin/false\n"), 0o700))
	for _, pid := range daemon.Children() {
		_ = syscall.Kill(pid, syscall.SIGKILL)
	}
	s.tripInterlock(t)
}

func TestASensorWithASlowClockStillTripsAnInterlock(t *testing.T) {
	t.Parallel()
	boiler, url := lab.Modbus(t)
	boiler.Set(1, 1)
	broker := lab.Broker(t)
	sensor := lab.NewCloud(t, broker).Conn
	lab.NewGateway(t, `
devices:
  probe: {mqtt: {url: "mqtt://%s", topic: probe, time: ts}}
  boiler: {modbus: {url: %q}, points: {pump: {holding: 1, writable: true}}}
rules:
  main: [{for: probe, alarm: {type: hot, when: temp > 85}, next: {active: stop}}]
  stop: [{write: {device: boiler, point: pump, value: 0}}]`, broker, url).Start()
	lab.Eventually(t, "the pump to stop", func() bool {
		payload := fmt.Appendf(nil, `{"temp":120,"ts":%d}`, time.Now().Add(-15*time.Second).UnixMilli())
		lab.Must(t, sensor.PublishWait(t.Context(), mqttconn.Publication{Topic: "probe", Payload: payload}))
		return boiler.Get(1) == 0
	})
}
