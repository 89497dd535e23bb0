//go:build interop

package interop

import (
	"fmt"
	"net"
	"os/exec"
	"strings"
	"sync"
	"testing"

	"tidegate/test/lab"
)

func TestMQTTDevicesOnMosquitto(t *testing.T) {
	for _, version := range []string{"5", "3.1.1"} {
		t.Run(version, func(t *testing.T) {
			t.Parallel()
			testMQTTDevices(t, version)
		})
	}
}

func testMQTTDevices(t *testing.T, version string) {
	const burst = 3000
	site := lab.NewMosquitto(t).Start()
	far := lab.NewMosquitto(t).Start()
	client := func(program string, args ...string) *exec.Cmd {
		return site.Client(program, append(args, "-q", "1")...)
	}
	// The topics overlap, and the queue is far shorter than the burst.
	const config = `
profiles: {site: {mqtt: {url: "mqtt://%s", version: %q}}}
devices:
  all: {profile: site, mqtt: {topic: "site/{device}/n"}}
  meter: {profile: site, points: {n: {topic: site/meter/n, unit: u%d},
    sp: {writable: true, publish: set/meter, retain: true, command: '{"sp":{value:json}}'}}}
  tank: {profile: site, mqtt: {topic: tank, retained: true}}
queue: {normal: 2500}
uplinks: {cloud: {mqtt: {url: "mqtt://%s"}}}
`
	cloud := lab.NewCloud(t, far.Address)
	g := lab.NewGateway(t, config, site.Address, version, 0, far.Address)
	lab.Must(t, client("mosquitto_pub", "-t", "tank", "-r", "-m", `{"level":71}`).Run())
	if output, err := g.CLI("read", "tank", "--json"); err != nil || !strings.Contains(output, `{"level":71}`) {
		t.Fatalf("read without the daemon: %v: %s", err, output)
	}
	g.Start()
	cloud.Await("the subscription", func(r lab.Record) bool { return r.Type == "online" && r.Device == "all" })

	publisher := client("mosquitto_pub", "-t", "site/meter/n", "-l")
	lines, err := publisher.StdinPipe()
	lab.Must(t, err)
	publishing := lab.Start(t, publisher)
	for n := range burst {
		_, _ = fmt.Fprintln(lines, n)
		if n%500 == 0 {
			cloud.Await("the burst so far", func(r lab.Record) bool { return r.Values["n"].Float() >= float64(n-250) })
			g.Configure(config, site.Address, version, n+1, far.Address)
			lab.Must(t, g.Call("reload", nil, nil))
		}
	}
	lab.Must(t, lines.Close())
	lab.Must(t, publishing.Wait())
	for _, device := range []string{"meter", "all/meter"} {
		cloud.Await("the last reading", func(r lab.Record) bool { return r.Device == device && r.Values["n"].Int() == burst-1 })
		var next int64
		for _, r := range cloud.Records() {
			if r.Type == "" && r.Device == device {
				if r.Values["n"].Int() != next {
					t.Fatalf("%s: got %v where %d was next", device, r.Values["n"], next)
				}
				next++
			}
		}
	}

	if output, err := g.CLI("write", "meter", "sp", `a"b`); err != nil {
		t.Fatalf("%v: %s", err, output)
	}
	output, err := client("mosquitto_sub", "-t", "set/meter", "-C", "1", "-W", "60").Output()
	if string(output) != `{"sp":"a\"b"}`+"\n" {
		t.Errorf("the write was published as %s (%v)", output, err)
	}
	site.Kill()
	cloud.Await("the broker's loss", func(r lab.Record) bool { return r.Type == "offline" && r.Device == "meter" })
	if output, err := g.CLI("write", "meter", "sp", "1"); err == nil || !strings.Contains(output, "broker") {
		t.Errorf("a write with no broker: %v: %s", err, output)
	}
}

func TestALiveMessageIsAReadingEvenIfItIsToBeRetained(t *testing.T) {
	t.Parallel()
	broker := lab.NewMosquitto(t).Start()
	publish := func(payload string) {
		lab.Must(t, broker.Client("mosquitto_pub", "-q", "1", "-r", "-t", "site/tank", "-m", payload).Run())
	}
	publish(`{"level":1}`)
	cloud := lab.NewCloud(t, broker.Address)
	lab.NewGateway(t, `
devices: {site: {mqtt: {url: "mqtt://%[1]s", version: "5", topic: "site/{device}"}}}
uplinks: {cloud: {mqtt: {url: "mqtt://%[1]s"}}}
`, broker.Address).Start()
	cloud.Await("the subscription", func(r lab.Record) bool { return r.Type == "online" && r.Device == "site" })
	publish(`{"level":2}`)
	if first := cloud.Await("a reading", func(r lab.Record) bool { return r.Type == "" }); first.Values["level"].Int() != 2 {
		t.Errorf("the first reading is %v", first.Values)
	}
	publish("")
	cloud.Await("the level to end", func(r lab.Record) bool { return r.Errors["level"] != "" })
}

func TestAWriteWhosePacketsAreLostNeverLandsLater(t *testing.T) {
	t.Parallel()
	if !inOwnNetwork(t) {
		return
	}
	lab.Must(t, exec.Command("ip", "link", "set", "lo", "up").Run())
	firewall := func(rules string) { lab.Must(t, exec.Command("nft", rules).Run()) }
	websockets := lab.FreeAddress(t)
	_, websocketPort, _ := net.SplitHostPort(websockets)
	broker := lab.NewMosquitto(t, "listener "+websocketPort+" 127.0.0.1", "protocol websockets").Start()
	g := lab.NewGateway(t, `
devices:
  five:  {mqtt: {url: "mqtt://%[1]s", version: "5"}, points: {sp: {writable: true, publish: set/five}}}
  three: {mqtt: {url: "mqtt://%[1]s", version: "3.1.1"}, points: {sp: {writable: true, publish: set/three}}}
  web:   {mqtt: {url: "ws://%[2]s"}, points: {sp: {writable: true, publish: set/web}}}
`, broker.Address, websockets).Start()
	heard := lab.Start(t, broker.Client("mosquitto_sub", "-q", "1", "-v", "-t", "set/#"))
	devices := []string{"five", "three", "web"}
	writeAll := func(value string) {
		for _, device := range devices {
			lab.Eventually(t, "a write to "+device, func() bool {
				_, _ = g.CLI("write", device, "sp", value)
				return strings.Contains(heard.Output(), "set/"+device+" "+value)
			})
		}
	}
	writeAll("1")

	firewall("add table inet cut; add chain inet cut in { type filter hook input priority 0; policy drop; }")
	var writing sync.WaitGroup
	for _, device := range devices {
		writing.Go(func() {
			if output, err := g.CLI("write", device, "sp", "666"); err == nil || !strings.Contains(output, "unknown") {
				t.Errorf("a write to %s with no link: %v: %s", device, err, output)
			}
		})
	}
	writing.Wait()
	// New connections wait, since one would make the broker close the old before that had sent again.
	firewall("add rule inet cut in tcp flags & syn == 0 accept")
	lab.Eventually(t, "the kernel to be done with closed sockets", func() bool {
		sockets, err := exec.Command("ss", "-Htn", "state", "fin-wait-1").Output()
		lab.Must(t, err)
		return len(sockets) == 0
	})
	firewall("delete table inet cut")
	writeAll("2")
	if strings.Contains(heard.Output(), "666") {
		t.Errorf("the devices got:\n%s", heard.Output())
	}
}
