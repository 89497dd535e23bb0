package e2e

import (
	"fmt"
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
	keptPolls := lab.CountPolls(kept, 0)
	changedPolls := lab.CountPolls(changed, 0)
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
		lab.Must(t, g.Call("reload", nil, &result))
		if !result.Changed {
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
	if output, _ := g.CLI("status"); !containsAll(output, "tidegate is not running", "not valid YAML") {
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
