package e2e

import (
	"fmt"
	"os"
	"strings"
	"syscall"
	"testing"

	"tidegate/edge"
	"tidegate/edge/command"
	"tidegate/test/lab"
)

func TestTwoHundredReloadsLoseNothingAndLeakNothing(t *testing.T) {
	t.Parallel()
	kept, keptURL := lab.Modbus(t)
	changed, changedURL := lab.Modbus(t)
	keptPolls, changedPolls := lab.CountPolls(kept, 0), lab.CountPolls(changed, 0)
	broker := lab.Broker(t)
	cloud := lab.NewCloud(t, broker)
	g := lab.NewGateway(t, "")
	configure := func(n int) {
		g.Configure(`
devices:
  kept:    {modbus: {url: %q, timeout: 1m}, poll: 10ms, points: {n: {holding: 0}}}
  changed: {modbus: {url: %q, timeout: 1m}, poll: %dms, points: {n: {holding: 0}}}
rules:
  main: [{compute: {config: "%d"}}]
uplinks:
  cloud: {mqtt: {url: "mqtt://%s", keepalive: %ds}}
`, keptURL, changedURL, 10+n%3, n, broker, 60+n/5)
	}
	configure(0)
	g.Start()
	cloud.AwaitOnline(true)
	keptPolls.AwaitMore(t, 10)
	before := g.Resources()

	for n := 1; n <= 200; n++ {
		configure(n)
		var result edge.Reloaded
		if lab.Must(t, g.Call("reload", nil, &result)); !result.Changed {
			t.Fatalf("reload %d changed nothing", n)
		}
		keptPolls.AwaitMore(t, 1)
	}
	cloud.Await("the last rules to run", func(r lab.Record) bool { return r.Values["config"].Int() == 200 })
	keptPolls.AwaitAll(t, "kept", "n", cloud.Records)
	changedPolls.AwaitAll(t, "changed", "n", cloud.Records)
	opened := map[uint64]bool{}
	for _, r := range cloud.Records() {
		if r.Device == "kept" && r.Type != "" {
			opened[r.Seq] = true
		}
	}
	if len(opened) != 1 {
		t.Errorf("the untouched device changed state %d times", len(opened))
	}
	// The buffer may hold a file open for each lane, and the journal one more.
	lab.Eventually(t, fmt.Sprintf("resources to return to %+v", before), func() bool {
		now := g.Resources()
		return now.Goroutines <= before.Goroutines+2 && now.OpenFiles <= before.OpenFiles+3
	})
}

func TestAnEditIsPointedOutUntilItIsReloaded(t *testing.T) {
	g := lab.NewGateway(t, "").Start()
	warned := func() bool {
		output, _ := g.CLI("status")
		return strings.Contains(output, "The config file has changed since it was loaded")
	}
	before := warned()
	g.Configure("queue: {high: 5}")
	edited := warned()
	lab.Must(t, g.Call("reload", nil, nil))
	if after := warned(); before || !edited || after {
		t.Errorf("the warning showed before the edit: %v, after it: %v, after the reload: %v", before, edited, after)
	}
}

func TestStatusWorksWhileTheFileIsNotYAML(t *testing.T) {
	g := lab.NewGateway(t, "").Start()
	g.Configure("devices: {boiler: [}")
	if output, _ := g.CLI("status"); !strings.Contains(output, "The config file has changed since it was loaded") {
		t.Errorf("while it runs: %s", output)
	}
	lab.Must(t, g.Stop())
	if output, _ := g.CLI("status"); !strings.Contains(output, "tidegate is not running") || !strings.Contains(output, "not valid YAML") {
		t.Errorf("once it has stopped: %s", output)
	}
}

func TestABadConfigLeavesTheOldOneRunning(t *testing.T) {
	g, _, cloud := startBoiler(t)
	g.Configure("devices: {boiler: {pol: 1s}}")
	const problem = "unknown key `pol`, did you mean `poll`?"
	if output, err := g.CLI("reload"); err == nil || !strings.Contains(output, "tidegate.yaml:2:20: "+problem) {
		t.Errorf("got %v: %s", err, output)
	}
	g.Signal(syscall.SIGHUP)
	lab.Eventually(t, "both refusals in the log", func() bool { return strings.Count(g.Output(), problem) == 2 })
	lab.Must(t, cloud.Call("read", command.ReadParams{Device: "boiler"}).Decode(nil))
}

// site is a gateway that takes remote configs.
type site struct {
	*lab.Gateway
	*lab.Cloud
	t      *testing.T
	broker string
}

func startSite(t *testing.T) site {
	t.Parallel()
	_, url := lab.Modbus(t)
	broker := lab.Broker(t)
	s := site{Cloud: lab.NewCloud(t, broker), t: t, broker: broker}
	s.Gateway = lab.NewGateway(t, strings.Replace(boilerConfig, "{mqtt:", "{allow: [config], mqtt:", 1), url, broker).Start()
	s.AwaitOnline(true)
	return s
}

func (s site) get() (text, origin string) {
	s.t.Helper()
	var result struct{ YAML, Config string }
	if lab.Must(s.t, s.Gateway.Call("config.get", nil, &result)); strings.Contains(result.YAML, "hunter2") {
		s.t.Errorf("config.get shows the password:\n%s", result.YAML)
	}
	return result.YAML, result.Config
}

// edit sets the running config with one replacement.
func (s site) edit(old, replacement string, trialSeconds int) {
	s.t.Helper()
	text, _ := s.get()
	lab.Must(s.t, s.Cloud.Call("config.set", map[string]any{"yaml": strings.Replace(text, old, replacement, 1), "trial_seconds": trialSeconds}).Decode(nil))
}

func (s site) awaitVerdict(state string) lab.Record {
	s.t.Helper()
	return s.Await("the config to be "+state, func(r lab.Record) bool { return r.Type == "config" && r.Values["state"].Text() == state })
}

func (s site) wantRunning(part, origin string) {
	s.t.Helper()
	if text, got := s.get(); !strings.Contains(text, part) || got != origin {
		s.t.Errorf("want the %s config with %q, got the %s one:\n%s", origin, part, got, text)
	}
}

func TestAConfigWithAWrongBrokerRollsBackUnaided(t *testing.T) {
	s := startSite(t)
	s.edit(s.broker, lab.FreeAddress(t), 1)
	if reason := s.awaitVerdict("rolled_back").Values["reason"].Text(); !strings.Contains(reason, "uplink cloud did not come back within 1s") {
		t.Errorf("the reason is %q", reason)
	}
	s.wantRunning(s.broker, "local")
}

func TestRemoteConfigsRankBetweenRestartsAndLocalEdits(t *testing.T) {
	s := startSite(t)
	s.edit("temp:", "flow:", 8)
	s.awaitVerdict("accepted")
	s.edit(s.broker, lab.FreeAddress(t), 600)
	s.AwaitOnline(false)

	// The process dies during the second trial, and the first config returns.
	s.Kill()
	s.Start()
	s.awaitVerdict("rolled_back")
	s.wantRunning("flow:", "remote")

	local, err := os.ReadFile(s.Config)
	lab.Must(t, err)
	lab.Must(t, os.WriteFile(s.Config, append(local, "# a comment is no edit\n"...), 0o600))
	lab.Must(t, s.Gateway.Call("reload", nil, nil))
	s.wantRunning("flow:", "remote")

	lab.Must(t, os.WriteFile(s.Config, append(local, "queue: {high: 99}\n"...), 0o600))
	lab.Must(t, s.Gateway.Call("reload", nil, nil))
	s.awaitVerdict("discarded")
	s.wantRunning("temp:", "local")
}

func TestARemoteConfigThatCouldNotBeJudgedIsRefused(t *testing.T) {
	s := startSite(t)
	for _, text := range []string{"", "devices: [", `uplinks: {cloud: {allow: [raw], mqtt: {url: "mqtt://127.0.0.1:1"}}}`} {
		wantCode(t, s.Cloud.Call("config.set", map[string]any{"yaml": text}), command.InvalidConfig)
	}
	s.wantRunning("temp:", "local")
}
