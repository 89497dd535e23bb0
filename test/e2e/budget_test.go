package e2e

import (
	"slices"
	"testing"

	"tidegate/edge/command"
	"tidegate/edge/status"
	"tidegate/test/lab"
)

func TestNearItsBudgetAGatewayHoldsReadingsAndLosesNone(t *testing.T) {
	t.Parallel()
	const config = `
devices:
  boiler:
    modbus: {url: %q}
    poll: 5ms
    points: {n: {holding: 0}, temp: {holding: 1}}
rules:
  main:
    - alarm: {type: hot, when: temp > 85}
uplinks:
  sim: {mqtt: {url: "mqtt://%s"}}
budget: {monthly: %s}
`
	device, url := lab.Modbus(t)
	polls := lab.CountPolls(device, 0)
	broker := lab.Broker(t)
	cloud := lab.NewCloud(t, broker)
	g := lab.NewGateway(t, config, url, broker, "100kB").Start()
	lab.Eventually(t, "the budget to be near", func() bool { return g.Snapshot().Traffic.State != "within" })

	g.Kill()
	g.Start()
	lab.Eventually(t, "the budget to be near after a crash", func() bool { return g.Snapshot().Traffic.State != "within" })
	polls.AwaitMore(t, 100)
	device.Set(1, 90)
	cloud.Await("the alarm", func(r lab.Record) bool { return r.Type == "alarm" })
	lab.Must(t, cloud.Call("ping", nil).Decode(nil))
	if s := g.Snapshot(); s.Health != status.Fault || s.Uplinks[0].Backlog < 50 || s.Traffic.Used > 110_000 {
		t.Errorf("%s, with %d waiting and %+v", s.Health, s.Uplinks[0].Backlog, s.Traffic)
	}

	heldThrough := polls.Load()
	g.Configure(config, url, broker, "50MB")
	lab.Must(t, g.Call("reload", nil, nil))
	cloud.Await("the backlog", func(r lab.Record) bool { return r.Values["n"].Int() > heldThrough })
	arrived := map[int64]bool{}
	for _, r := range cloud.Records() {
		arrived[r.Values["n"].Int()] = true
	}
	for n := heldThrough - 90; n <= heldThrough; n++ {
		if !arrived[n] {
			t.Errorf("poll %d is missing", n)
		}
	}
}

func TestASpentBudgetLetsTheNewsOfItThrough(t *testing.T) {
	t.Parallel()
	const config = `
devices:
  boiler: {modbus: {url: %q}, poll: 2ms, points: {n: {holding: 0}}}
uplinks:
  sim: {mqtt: {url: "mqtt://%s"}}
budget: {monthly: %s}
`
	_, url := lab.Modbus(t)
	broker := lab.Broker(t)
	cloud := lab.NewCloud(t, broker)
	g := lab.NewGateway(t, config, url, broker, "50MB").Start()
	lab.Eventually(t, "100 kB to be used", func() bool { return g.Snapshot().Traffic.Used > 100_000 })
	g.Configure(config, url, broker, "100kB")
	lab.Must(t, g.Call("reload", nil, nil))
	cloud.Await("the budget event", func(r lab.Record) bool { return r.Type == "budget" && r.Values["state"].Text() == "spent" })
}

func TestEachUplinkGetsItsOwnShare(t *testing.T) {
	t.Parallel()
	device, url := lab.Modbus(t)
	polls := lab.CountPolls(device, 0)
	_, otherURL := lab.Modbus(t)
	lanBroker := lab.Broker(t)
	simBroker := lab.Broker(t)
	lan := lab.NewCloud(t, lanBroker)
	sim := lab.NewCloud(t, simBroker)
	g := lab.NewGateway(t, `
devices:
  meter: {modbus: {url: %q}, poll: 10ms, points: {n: {holding: 0}, volts: {holding: 1}}}
  other: {modbus: {url: %q}, points: {volts: {holding: 1}}}
uplinks:
  lan: {mqtt: {url: "mqtt://%s"}}
  sim:
    mqtt: {url: "mqtt://%s", require_expires: true}
    only: {devices: [meter], points: [n]}
    thin: 1h
`, url, otherURL, lanBroker, simBroker).Start()
	polls.AwaitMore(t, 50)
	polls.AwaitAll(t, "meter", "n", lan.Records)
	sim.AwaitOnline(true)
	wantCode(t, sim.Send(`{"id":"undated","method":"ping"}`), command.BadRequest)

	before := polls.Load()
	lab.Must(t, g.Stop())
	sim.Await("the last value", func(r lab.Record) bool { return r.Values["n"].Int() >= before-1 })
	readings := matching(sim.Records(), func(r lab.Record) bool { return r.Type == "" || r.Device == "other" })
	if len(readings) != 2 || len(readings[0].Values) != 1 || readings[0].Values["n"].Int() != 1 {
		t.Errorf("the thinned uplink got %+v", readings)
	}
}

func TestWhatAServerAddsUpIsWholeAfterADeadbandAndThinning(t *testing.T) {
	t.Parallel()
	device, url := lab.Modbus(t)
	lab.CountPolls(device, 0)
	broker := lab.Broker(t)
	cloud := lab.NewCloud(t, broker)
	g := lab.NewGateway(t, `
devices:
  meter: {modbus: {url: %q}, poll: 50ms, points: {n: {holding: 0}}}
rules:
  main:
    - delta: {point: n, max_rate: 1000/s}
    - intervals: {point: n, every: 1s, max_rate: 1000/s}
    - on_change: {}
uplinks:
  sim: {mqtt: {url: "mqtt://%s"}, thin: 1h}
`, url, broker).Start()
	isPeriod := func(r lab.Record) bool { return r.Values["n_use_from"].Good() }
	lab.Eventually(t, "the fourth period", func() bool { return len(matching(cloud.Records(), isPeriod)) >= 4 })
	lab.Must(t, g.Stop())

	periods := matching(cloud.Records(), isPeriod)
	for i, p := range periods[1:] {
		if p.Values["n_use_from"].Int() != periods[i].TS || !p.Values["n_use"].Good() || !p.Values["n_use_quality"].Good() {
			t.Errorf("after %+v came %+v", periods[i], p)
		}
	}
	// The counter's first reading goes at once, and its last at the stop.
	hasCount := func(r lab.Record) bool { return r.Values["n"].Good() }
	cloud.Await("the last count", func(r lab.Record) bool { return r.Values["n"].Int() > 1 })
	counts := matching(cloud.Records(), hasCount)
	var sum int64
	for _, r := range cloud.Records() {
		sum += r.Values["n_delta"].Int()
	}
	if len(counts) != 2 || sum != counts[1].Values["n"].Int()-counts[0].Values["n"].Int() {
		t.Errorf("the deltas add up to %d, and the counts are %+v", sum, counts)
	}
}

func TestADeviceThatAReloadDeclaresUnderAnothersNameIsNotTakenWithIt(t *testing.T) {
	t.Parallel()
	_, url := lab.Modbus(t)
	broker := lab.Broker(t)
	cloud := lab.NewCloud(t, broker)
	const site = `
profiles: {p: {poll: 10ms, modbus: {url: %q}, points: {n: {holding: 0}}}}
devices: {hall: {profile: p}, %s: {profile: p, modbus: {unit: 2}}}
uplinks: {cloud: {mqtt: {url: "mqtt://%s"}, only: {devices: [hall]}}}
`
	g := lab.NewGateway(t, site, url, "yard", broker).Start()
	g.Configure(site, url, "hall/pump", broker)
	lab.Must(t, g.Call("reload", nil, nil))
	awaitCLI(t, g, "tail hall/pump -t telemetry -n 2", 0, `^(\S+  hall/pump  n=0\n){2}$`)
	awaitCLI(t, g, "tail hall -t telemetry -n 20", 0, `^(\S+  hall  n=0\n){20}$`)
	lab.Must(t, g.Stop())
	cloud.Await("a reading", func(r lab.Record) bool { return r.Device == "hall" })
	if leaked := matching(cloud.Records(), func(r lab.Record) bool { return r.Device == "hall/pump" }); len(leaked) > 0 {
		t.Errorf("the uplink got %+v", leaked[0])
	}
}

func TestLiveReadingsOvertakeABacklog(t *testing.T) {
	t.Parallel()
	device, url := lab.Modbus(t)
	polls := lab.CountPolls(device, 0)
	broker := lab.Broker(t)
	cloud := lab.NewCloud(t, broker)
	link := lab.Relay(t, broker)
	link.Cut(true)
	lab.NewGateway(t, `
devices:
  meter: {modbus: {url: %q}, poll: 10ms, points: {n: {holding: 0}}}
uplinks:
  sim: {live_first: true, mqtt: {url: "mqtt://%s", max_bandwidth: 20kB}}
`, url, link.Address()).Start()
	polls.AwaitMore(t, 300)
	backlog := polls.Load()
	link.Cut(false)
	cloud.Await("the end of the backlog", func(r lab.Record) bool { return r.Values["n"].Int() == backlog })
	records := cloud.Records()
	endOfBacklog := slices.IndexFunc(records, func(r lab.Record) bool { return r.Values["n"].Int() == backlog })
	if !slices.ContainsFunc(records[:endOfBacklog], func(r lab.Record) bool { return r.Values["n"].Int() > backlog }) {
		t.Error("no live reading came before the end of the backlog")
	}
}

func TestSlipsInAnUplinksShareAreNamed(t *testing.T) {
	t.Parallel()
	g := lab.NewGateway(t, `
devices:
  meter: {modbus: {url: "tcp://192.0.2.1"}, points: {power: {holding: 0}}}
uplinks:
  sim:
    mqtt: {url: "mqtt://192.0.2.2"}
    only: {devices: [metre], points: [powr], types: [alarms]}
budget: {monthly: 50, uplinks: [sims]}
`)
	awaitCLI(t, g, "check", 1, "did you mean .meter", "did you mean .power", "did you mean .alarm", "at least 100kB")
}

func TestHistorySendsAThinnedUplinkTheDetailOfItsShareAlone(t *testing.T) {
	t.Parallel()
	device, url := lab.Modbus(t)
	polls := lab.CountPolls(device, 0)
	_, otherURL := lab.Modbus(t)
	broker := lab.Broker(t)
	sim := lab.NewCloud(t, broker)
	g := lab.NewGateway(t, `
history: {}
devices:
  meter: {modbus: {url: %q}, poll: 10ms, points: {n: {holding: 0}, volts: {holding: 1}}}
  other: {modbus: {url: %q}, poll: 10ms, points: {n: {holding: 1}}}
uplinks:
  sim:
    mqtt: {url: "mqtt://%s"}
    only: {devices: [meter], points: [n]}
    thin: 1h
`, url, otherURL, broker).Start()
	polls.AwaitMore(t, 50)
	lab.Must(t, g.Call("history.resend", map[string]string{"since": "1h"}, nil))
	end := sim.Await("the end of the history", func(r lab.Record) bool { return r.Type == "history_resent" })

	readings := matching(sim.Records(), func(r lab.Record) bool { return r.Type == "" })
	if count := end.Values["count"].Int(); count < 10 || int(count) != len(readings)-1 {
		t.Errorf("%d were counted as sent again, and %d came in all", count, len(readings))
	}
	for _, r := range readings {
		if r.Device != "meter" || len(r.Values) != 1 {
			t.Fatalf("the uplink got %+v", r)
		}
	}
}

func TestACrashLosesNoValueThatThinningHolds(t *testing.T) {
	t.Parallel()
	device, url := lab.Modbus(t)
	polls := lab.CountPolls(device, 0)
	lanBroker := lab.Broker(t)
	simBroker := lab.Broker(t)
	lan := lab.NewCloud(t, lanBroker)
	sim := lab.NewCloud(t, simBroker)
	g := lab.NewGateway(t, `
devices:
  meter: {modbus: {url: %q}, poll: 10ms, points: {n: {holding: 0}}}
uplinks:
  lan: {mqtt: {url: "mqtt://%s"}}
  sim: {mqtt: {url: "mqtt://%s"}, thin: 1h}
`, url, lanBroker, simBroker).Start()
	lan.Await("a value that is held for the other uplink", func(r lab.Record) bool { return r.Values["n"].Int() >= 20 })
	g.Kill()
	beforeCrash := polls.Load()
	g.Start()
	sim.Await("a new reading", func(r lab.Record) bool { return r.Values["n"].Int() > beforeCrash })
	held := func(r lab.Record) bool { return r.Values["n"].Int() >= 20 && r.Values["n"].Int() <= beforeCrash }
	if got := matching(sim.Records(), held); len(got) != 1 {
		t.Errorf("of the values that were held, the thinned uplink got %+v", got)
	}
}
