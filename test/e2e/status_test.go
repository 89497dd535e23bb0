package e2e

import (
	"encoding/json"
	"fmt"
	"net"
	"net/http"
	"strings"
	"testing"

	"tidegate/edge/status"
	"tidegate/test/lab"
)

func TestStatusTellsWhetherItWorksAndWhyNot(t *testing.T) {
	t.Parallel()
	device, url := lab.Modbus(t)
	device.Set(0, 215, 0x7FC0, 0)
	link := lab.Relay(t, lab.Broker(t))
	g := lab.NewGateway(t, `
http: {listen: "127.0.0.1:0"}
devices:
  boiler: {modbus: {url: %q, timeout: 500ms}, poll: 50ms, points: {temp: {holding: 0, scale: 0.1, unit: °C},
    flow: {holding: 1, type: float32}}}
rules: {main: [{alarm: {type: hot, when: temp > 85}}]}
uplinks: {cloud: {mqtt: {url: "mqtt://%s"}}}
`, url, link.Address())
	awaitCLI(t, g, "status", 3, "tidegate is not running")

	page := g.Start().Snapshot().Page
	awaitCLI(t, g, "status", 0, `lab: WARNING`,
		`boiler has 1 point with no value\s+flow: not a finite number`, `cloud +connected`, `boiler +online`, `BUS +LOAD`)
	awaitCLI(t, g, "status boil*", 0, `temp +21.5 °C .* good`, `flow +- .* bad not a finite number`)
	awaitCLI(t, g, "status bolier", 3, "unknown device `bolier`.*boiler")
	device.Set(0, 900, 0, 0)
	awaitCLI(t, g, "status --json", 0,
		`"alarms":\[{"device":"boiler","type":"hot","severity":"major"`, `"bytes_sent_today":[1-9]`, `"rss_bytes":[1-9]`)
	if code, body := lab.Fetch(t, page+"healthz"); code != http.StatusOK {
		t.Errorf("/healthz: %d %s", code, body)
	}

	device.Silence(true)
	link.Cut(true)
	awaitCLI(t, g, "status", 1, `lab: FAULT`, `Uplink cloud has been down`,
		`Device boiler has been offline for .*\s+timeout: .*\s+Check `, `Buffer +[1-9]\d* messages? waiting.*oldest`)
	awaitCLI(t, g, "status boiler", 1, `temp +90 °C .* stale`)
	code, body := lab.Fetch(t, page+"healthz")
	if code != http.StatusServiceUnavailable || !strings.Contains(body, "fault: Device boiler") {
		t.Errorf("/healthz: %d %s", code, body)
	}
	if code, body := lab.Fetch(t, page+"livez"); code != http.StatusOK {
		t.Errorf("/livez: %d %s", code, body)
	}
	_, body = lab.Fetch(t, page+"metrics")
	if !containsAll(body, `tidegate_device_up{device="boiler",driver="modbus"} 0`, "\ntidegate_healthy 0") {
		t.Errorf("/metrics:\n%s", body)
	}

	watch := lab.Start(t, g.Command("status", "--watch"))
	lab.Eventually(t, "--watch to print", func() bool { return strings.Contains(watch.Output(), "FAULT") })
	device.Silence(false)
	link.Cut(false)
	lab.Eventually(t, "--watch to see the recovery", func() bool { return strings.Contains(watch.Output(), "lab: WARNING") })
	lab.Must(t, watch.Stop())
}

func TestTailFiltersAndKeepsTextInert(t *testing.T) {
	t.Parallel()
	device, url := lab.Modbus(t)
	device.Set(0, 7, 0x1B5B, 0x324A, 0xC29B)
	g := lab.NewGateway(t, `
profiles: {p: {poll: 20ms, modbus: {url: %q, timeout: 500ms}, points: {n: {holding: 0},
  label: {holding: 1, type: string, length: 6}}}}
devices: {a: {profile: p}, b: {profile: p, modbus: {unit: 2}}}
`, url).Start()
	awaitCLI(t, g, "tail b -p n -n 2", 0, `^(\d\d:\d\d:\d\d\.\d{3}  b  n=7\n){2}$`)
	awaitCLI(t, g, "tail a --json -n 1", 0,
		`^{"device":"a","ts":\d+,.*"seq":\d+,"values":{"n":7,"label":"\\u001b\[2J[ -~]*"}}\n$`)
	awaitCLI(t, g, "tail c", 1, "unknown device `c`")
	for _, args := range [][]string{{"tail", "-n", "3"}, {"status", "a"}, {"status", "a", "--json"}} {
		if output, _ := g.CLI(args...); strings.ContainsAny(output, "\x1b\u009b") || !strings.Contains(output, "[2J") {
			t.Errorf("%q printed %q", args, output)
		}
	}

	events := lab.Start(t, g.Command("tail", "--events"))
	lab.Eventually(t, "an event", func() bool {
		// Nothing says when the tail has joined, so events are made until it shows one.
		_ = g.Call("reload", nil, nil)
		return strings.Contains(events.Output(), `method="reload"`)
	})
	lab.Must(t, g.Stop())
	err := events.Wait()
	if err == nil || strings.Contains(events.Output(), "n=7") || !strings.Contains(events.Output(), "the gateway has stopped") {
		t.Errorf("%v after:\n%s", err, events.Output())
	}
}

func TestTailSaysWhichNamesItDoesNotKnow(t *testing.T) {
	t.Parallel()
	_, url := lab.Modbus(t)
	g := lab.NewGateway(t, `
devices:
  boiler: {poll: 20ms, modbus: {url: %[1]q}, points: {temp: {holding: 0}}}
  meter: {modbus: {url: %[1]q, unit: 2}, points: {kw: {holding: 0}}}
rules: {main: [{window: {every: 1h, keep: true, points: {temp: [mean]}}}]}
`, url).Start()
	const reading = `\S+  boiler  temp=0\n$`
	for args, note := range map[string]string{
		"-p temp,tmep":                  "tidegate: no point `tmep` is known so far, did you mean `temp`\\?\n",
		"-p temp,kw":                    "tidegate: no point `kw` is known so far; expected one of: .*\n",
		"-p te*,temp_mean,partial":      "",
		"-t telemetry,offlne,alarm*,my": "tidegate: `offlne` is no usual type, did you mean `offline`\\?\n",
	} {
		awaitCLI(t, g, "tail boiler -n 1 "+args, 0, "^"+note+reading)
	}
}

func TestAnUplinkGetsAShortStatusUnlessItAsksForMore(t *testing.T) {
	t.Parallel()
	_, url := lab.Modbus(t)
	var devices strings.Builder
	for i := range 60 {
		fmt.Fprintf(&devices, "  d%02d: {modbus: {url: %q, unit: %d, timeout: 30s}, poll: 1h, points: {n: {holding: 0}}}\n",
			i, url, i+1)
	}
	broker := lab.Broker(t)
	cloud := lab.NewCloud(t, broker)
	g := lab.NewGateway(t,
		"devices:\n%s  gone: {modbus: {url: \"tcp://%s\"}, points: {n: {holding: 0}}}\n"+
			"uplinks: {cloud: {mqtt: {url: \"mqtt://%s\"}}}",
		devices.String(), lab.FreeAddress(t), broker).Start()
	cloud.AwaitOnline(true)
	lab.Eventually(t, "every device's first poll", func() bool {
		return g.Snapshot().Counts == status.Counts{Devices: 61, Online: 60, Offline: 1}
	})

	ask := func(params status.Params) (s status.Snapshot, text json.RawMessage) {
		lab.Must(t, cloud.Call("status", params).Decode(&text))
		lab.Must(t, json.Unmarshal(text, &s))
		return s, text
	}
	short, shortText := ask(status.Params{})
	if !short.Shortened || len(shortText) > 8<<10 {
		t.Errorf("the status is not shortened; it has %d bytes: %s", len(shortText), shortText)
	}
	if short.Devices[0].Name != "gone" || short.Counts.Devices != 61 {
		t.Errorf("want the offline device first, and all 61 counted: %s", shortText)
	}
	if strings.Contains(string(shortText), `"values"`) {
		t.Errorf("the status has values that were not asked for: %s", shortText)
	}
	s, text := ask(status.Params{Values: []string{"d59"}})
	if d := s.Devices[0]; d.Name != "d59" || d.Values[0].Quality != status.Good {
		t.Errorf("%s", text)
	}
	if s, text := ask(status.Params{All: true}); s.Shortened || len(s.Devices) != 61 {
		t.Errorf("%s", text)
	}
}

func TestReloadTurnsThePageOnAndOff(t *testing.T) {
	t.Parallel()
	g := lab.NewGateway(t, "").Start()
	if page := g.Snapshot().Page; page != "" {
		t.Fatalf("%s is served by default", page)
	}
	reload := func(format string, args ...any) {
		g.Configure(format, args...)
		lab.Must(t, g.Call("reload", nil, nil))
	}
	taken := lab.Listen(t)
	reload("http: {listen: %q}", taken.Addr())
	awaitCLI(t, g, "status", 0, `The status page cannot be served\s+.*address already in use`)
	lab.Must(t, taken.Close())
	lab.Eventually(t, "the page to take its address", func() bool { return g.Snapshot().Page != "" })
	page := g.Snapshot().Page
	if code, body := lab.Fetch(t, page); code != http.StatusOK || !strings.Contains(body, "<title>Tidegate") {
		t.Errorf("%d %s", code, body)
	}
	reload("http: {listen: %q, password: secret}", taken.Addr())
	if code, _ := lab.Fetch(t, page); code != http.StatusUnauthorized {
		t.Errorf("%d with no password", code)
	}
	reload("")
	if conn, err := net.Dial("tcp", taken.Addr().String()); err == nil {
		t.Error("the page is still served", conn.Close())
	}
}
