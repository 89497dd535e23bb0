package e2e

import (
	"os"
	"slices"
	"strings"
	"testing"

	"tidegate/drivers/bacnet/wire"
	"tidegate/sim/bacnetsim"
	"tidegate/test/lab"
)

func TestTheBACnetExampleReadsWritesAndReleases(t *testing.T) {
	t.Parallel()
	node, err := bacnetsim.Listen("127.0.0.1:0")
	lab.Must(t, err)
	t.Cleanup(node.Close)
	ahu := node.Add(bacnetsim.Options{Instance: 1234, MaxSubscriptions: 3})
	ahu.Set("analog-input:1", bacnetsim.Real(18.5))
	ahu.Set("binary-input:1", bacnetsim.Enumerated(0))
	ahu.Set("binary-output:1", bacnetsim.Enumerated(0))
	room := node.Add(bacnetsim.Options{Instance: 2005, Remote: wire.Remote{Network: 2001, MAC: "\x05"}, MaxAPDU: 206})
	room.Set("analog-input:1", bacnetsim.Real(21.3))
	room.Set("analog-value:1", bacnetsim.Real(20))
	room.Set("multi-state-value:1", bacnetsim.Unsigned(3))

	example, err := os.ReadFile("../../packaging/examples/bacnet.yaml")
	lab.Must(t, err)
	broker := lab.Broker(t)
	cloud := lab.NewCloud(t, broker)
	config := strings.ReplaceAll(string(example), "192.0.2.24:47808", node.Address.String())
	config += "uplinks: {cloud: {mqtt: {url: 'mqtt://" + broker + "'}}}"
	g := lab.NewGateway(t, "%s", config)
	expect := func(command string, wanted ...string) {
		t.Helper()
		out, _ := g.CLI(strings.Fields(command)...)
		for _, want := range wanted {
			if !strings.Contains(strings.Join(strings.Fields(out), " "), want) {
				t.Errorf("%s does not print %q:\n%s", command, want, out)
			}
		}
	}
	expect("read room --trace", "> 81 0A", "read-property-multiple)", "temperature 21.3 °C", `mode "comfort"`)
	expect("doctor", "network 2001 mac 5, with messages of up to 206 bytes")
	expect("write room setpoint 22.5")

	g.Start()
	lab.Eventually(t, "the subscriptions", func() bool { return ahu.Subscriptions() == 3 })
	expect("write room setpoint 30", "above the maximum")
	expect("write ahu fan true")
	expect("read ahu", "fan true", "fan_auto false")
	expect("write ahu fan_auto true")
	ahu.Set("binary-input:1", bacnetsim.Enumerated(1))
	ahu.SetFlags("analog-input:1", wire.Fault)
	cloud.Await("the fault", func(r lab.Record) bool { return strings.Contains(r.Errors["supply"], "fault") })
	expect("write ahu fan true", "not permitted")
	expect("write ahu fan_auto true", "not permitted")
	expect("write ahu fan false")

	// The table has room for one set of subscriptions, so the old device must end its own.
	g.Configure("%s", strings.Replace(config, "supply: {", "supply: {offset: 100, ", 1))
	expect("reload")
	ahu.SetFlags("analog-input:1", 0)
	awaitSupply := func(want string) {
		cloud.Await("supply "+want, func(r lab.Record) bool { return r.Values["supply"].String() == want })
	}
	awaitSupply("118.5")
	ahu.Set("analog-input:1", bacnetsim.Real(19))
	awaitSupply("119")
	expect("status", "ahu", "room", "online", "network 2001")
	lab.Must(t, g.Stop())

	want := []string{
		"analog-value:1 present-value = 22.5 @16",
		"binary-output:1 present-value = 1 @10",
		"binary-output:1 present-value = null @10",
		"binary-output:1 present-value = 0 @10",
	}
	if got := append(room.Writes(), ahu.Writes()...); !slices.Equal(got, want) {
		t.Errorf("the writes were %q", got)
	}
}

func TestABACnetReleaseKeepsToMinOnWithAndWithoutTheDaemon(t *testing.T) {
	t.Parallel()
	node, err := bacnetsim.Listen("127.0.0.1:0")
	lab.Must(t, err)
	t.Cleanup(node.Close)
	ahu := node.Add(bacnetsim.Options{Instance: 1})
	ahu.Set("binary-output:1", bacnetsim.Enumerated(0))
	g := lab.NewGateway(t, `
devices:
  ahu:
    bacnet: {url: %q, device: 1}
    points:
      fan:  {object: "binary-output:1", writable: true, priority: 10, permissive: {min_on: 1h}}
      auto: {releases: fan, writable: true}`, node.URL())
	if out, err := g.CLI("write", "ahu", "fan", "true"); err != nil {
		t.Fatal(out)
	}
	wantRefusal := func() {
		t.Helper()
		if out, _ := g.CLI("write", "ahu", "auto", "true"); !strings.Contains(out, `"fan" must stay on`) {
			t.Errorf("the release gives %s", out)
		}
	}
	wantRefusal()
	g.Start()
	wantRefusal()
	if writes := ahu.Writes(); len(writes) != 1 {
		t.Errorf("the writes were %q", writes)
	}
}

func TestASecondEntryForABACnetDeviceCannotPassAPermissive(t *testing.T) {
	t.Parallel()
	for second, isRefused := range map[string]bool{
		`url: "udp://192.0.2.1:47808", device: 1`:    true,
		`url: "udp://192.0.2.1"`:                     true,
		`device: 1`:                                  true,
		`url: "udp://192.0.2.1", device: 2`:          false,
		`url: "udp://192.0.2.2", device: 1`:          false,
		`url: "udp://192.0.2.1", network: 7, mac: 1`: false,
	} {
		out, err := lab.NewGateway(t, `
devices:
  first:
    bacnet: {url: "udp://192.0.2.1", device: 1}
    points: {fan: {object: "binary-output:1", writable: true, priority: 10, permissive: {min_on: 1h}}}
  second:
    bacnet: {%s}
    points: {fan: {object: "binary-output:1", writable: true, priority: 8}}`, second).CLI("check")
		if (err != nil) != isRefused || strings.Contains(out, "as `fan` of `first` does") != isRefused {
			t.Errorf("%s: check gives %v: %s", second, err, out)
		}
	}
}

func TestBACnetDevicesThatWouldNeedOnePortTwiceAreRefused(t *testing.T) {
	t.Parallel()
	out, err := lab.NewGateway(t, `
devices:
  fixed: {bacnet: {device: 1, local_port: 47808}, points: {t: {object: "analog-input:1"}}}
  free:  {bacnet: {device: 2}, points: {t: {object: "analog-input:1"}}}`).CLI("check")
	if err == nil || !strings.Contains(out, "`fixed` has `local_port: 47808`") {
		t.Errorf("check gives %v:\n%s", err, out)
	}
}
