//go:build interop

package interop

import (
	"fmt"
	"net"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"tidegate/drivers/bacnet/wire"
	"tidegate/sim/bacnetsim"
	"tidegate/test/lab"
)

// onBACnetNetwork is inOwnNetwork, with loopback up. BACnet broadcasts, and its ports are fixed.
func onBACnetNetwork(t *testing.T) bool {
	t.Parallel()
	if !inOwnNetwork(t) {
		return false
	}
	runIP(t, "link set lo up")
	return true
}

func runIP(t *testing.T, commands ...string) {
	t.Helper()
	for _, command := range commands {
		if out, err := exec.Command("ip", strings.Fields(command)...).CombinedOutput(); err != nil {
			t.Fatalf("ip %s: %v: %s", command, err, out)
		}
	}
}

// bacnetCapture is tshark, decoding all UDP on the test's own network as BACnet.
type bacnetCapture struct {
	*lab.Process
	t *testing.T
}

func captureBACnet(t *testing.T) *bacnetCapture {
	cmd := exec.Command("tshark", "-n", "-l", "-i", "any", "-f", "udp", "-d", "udp.port==1-65535,bvlc", "-T", "fields",
		"-e", "udp.dstport", "-e", "_ws.col.Protocol", "-e", "_ws.col.Info", "-e", "_ws.malformed", "-e", "_ws.expert.message")
	cmd.Env = append(os.Environ(), "TMPDIR="+t.TempDir())
	c := &bacnetCapture{Process: lab.Start(t, cmd), t: t}
	t.Cleanup(func() { _ = c.Stop() }) // so that it ends its own child
	c.mark(9)
	return c
}

// mark sends a Who-Is that is cut short until tshark calls it malformed. All that was sent before has then been decoded.
func (c *bacnetCapture) mark(port int) {
	conn, err := net.Dial("udp4", fmt.Sprint("127.0.0.1:", port))
	lab.Must(c.t, err)
	defer conn.Close()
	lab.Eventually(c.t, "tshark to find a malformed packet", func() bool {
		_, _ = conn.Write([]byte{0x81, 0x0A, 0, 9, 1, 0, 0x10, 8, 0x0B})
		_, line, _ := strings.Cut(c.Output(), fmt.Sprintf("\n%d\t", port))
		return strings.Contains(line, "Malformed")
	})
}

// check fails unless tshark has seen each of the wanted, and has no complaint.
func (c *bacnetCapture) check(wanted ...string) {
	c.t.Helper()
	c.mark(7)
	output := c.Output()
	for line := range strings.Lines(output[:strings.LastIndex(output, "\n")]) {
		fields := strings.Split(strings.TrimSuffix(line, "\n"), "\t")
		if len(fields) < 5 || fields[0] == "7" || fields[0] == "9" {
			continue
		}
		isBACnet := fields[1] == "BVLC" || strings.HasPrefix(fields[1], "BACnet")
		if !isBACnet || fields[3]+fields[4] != "" {
			c.t.Errorf("tshark: %s", line)
		}
	}
	wantWords(c.t, "tshark", output, wanted...)
}

// wantWords looks for texts, however they are spaced.
func wantWords(t *testing.T, what, output string, wanted ...string) {
	t.Helper()
	for _, want := range wanted {
		if !strings.Contains(strings.Join(strings.Fields(output), " "), want) {
			t.Errorf("%s does not print %q:\n%s", what, want, output)
		}
	}
}

func wantPrinted(t *testing.T, g *lab.Gateway, command string, wanted ...string) string {
	t.Helper()
	out, _ := g.CLI(strings.Fields(command)...)
	wantWords(t, command, out, wanted...)
	return out
}

func TestBACnetAgreesWithBACnetJS(t *testing.T) {
	if !onBACnetNetwork(t) {
		return
	}
	capture := captureBACnet(t)
	cmd := exec.Command("node", filepath.Join("testdata", "bacnet_device.js"), "28808")
	cmd.Env = append(os.Environ(), "NODE_PATH="+os.ExpandEnv("$NODE_PATH:$HOME/.cache/tidegate/node_modules"))
	device := lab.Start(t, cmd)
	device.AwaitOutput(t, "ready\n")
	broker := lab.Broker(t)
	cloud := lab.NewCloud(t, broker)
	g := lab.NewGateway(t, `
profiles:
  plant:
    poll: 1h
    points:
      supply: {object: "analog-input:1", writable: true, priority: 16}
      broken: {object: "analog-input:4194302"}
      damper: {object: "analog-output:1", writable: true, priority: 8}
      auto:   {releases: damper, writable: true, send: never}
      fan:    {object: "binary-output:1", writable: true, priority: 1}
      mode:   {object: "multi-state-value:1", writable: true, priority: 16}
      offset: {object: "integer-value:1", writable: true, priority: 16}
      energy: {object: "large-analog-value:1", writable: true, priority: 16}
      note:   {object: "characterstring-value:1", writable: true, priority: 16}
      gone:   {object: "analog-value:9", send: never}
devices:
  d:      {profile: plant, bacnet: {url: "udp://127.0.0.1:28808", device: 1234, subscribe: true}}
  single: {profile: plant, bacnet: {url: "udp://127.0.0.1:28808", max_points: 0}}
  routed: {profile: plant, bacnet: {url: "udp://127.0.0.1:28808", network: 7, mac: 5, timeout: 200ms, retries: 0}}
uplinks: {cloud: {mqtt: {url: "mqtt://%s"}}}`, broker)
	for _, name := range []string{"d", "single"} {
		wantPrinted(t, g, "read "+name, "supply 21.3", "reports a fault", "damper 10", "fan false", "mode 2",
			"offset -70000", "energy 123456789.125", `note "ready"`, "unknown-object")
	}
	// The library answers for any network, and does not say that it is on it.
	wantPrinted(t, g, "read routed", "no reply from 127.0.0.1:28808 network 7 mac 5")
	wantPrinted(t, g, "scan bacnet://127.0.0.1:28808 --wait 300ms", "plant_room:", "device: 1234}",
		`supply: {object: "analog-input:1", unit: "°C"} # "Supply" 21.3`, `enum: {1: "off", 2: "low"}`)

	g.Start()
	device.AwaitOutput(t, "subscribe Note 300\n")
	for _, c := range []struct{ point, value, understood string }{
		{"damper", "55.5", "Damper REAL 55.5 @8"},
		{"fan", "true", "Fan ENUMERATED 1 @1"},
		{"mode", "256", "Mode UNSIGNED_INTEGER 256 @16"},
		{"offset", "-129", "Offset SIGNED_INTEGER -129 @16"},
		{"offset", "128", "Offset SIGNED_INTEGER 128 @16"},
		{"energy", "0.1", "Energy DOUBLE 0.1 @16"},
		{"note", strings.Repeat("n", 300), "Note CHARACTER_STRING " + strings.Repeat("n", 300) + " @16"},
	} {
		wantPrinted(t, g, "write d "+c.point+" -- "+c.value)
		device.AwaitOutput(t, "write "+c.understood+"\n")
		cloud.Await("the notification of "+c.point, func(r lab.Record) bool { return r.Values[c.point].String() == c.value })
	}
	device.AwaitOutput(t, "notification confirmed\n")
	wantPrinted(t, g, "write d auto true")
	device.AwaitOutput(t, "write Damper NULL null @8\n")
	wantPrinted(t, g, "write d supply 1", "write-access-denied")
	lab.Must(t, g.Stop())
	device.AwaitOutput(t, "subscribe Supply ended\n")
	capture.check("who-Is", "i-Am device,1234", "readPropertyMultiple", "subscribeCOV", "writeProperty",
		"Simple-ACK confirmedCOVNotification")
}

func listenBACnet(t *testing.T, address string) *bacnetsim.Node {
	node, err := bacnetsim.Listen(address)
	lab.Must(t, err)
	t.Cleanup(node.Close)
	return node
}

// addController adds a device whose inputs all hold its instance.
func addController(node *bacnetsim.Node, options bacnetsim.Options, inputs int) {
	device := node.Add(options)
	for i := range inputs {
		device.Set(fmt.Sprint("analog-input:", i), bacnetsim.Real(float32(options.Instance)))
	}
}

// relayBroadcasts gives the subnet's broadcasts to a node that is bound to an address of its own, and so does not hear them.
func relayBroadcasts(t *testing.T, broadcast netip.AddrPort, to *bacnetsim.Node) {
	to.BroadcastTo(broadcast)
	lab.Start(t, exec.Command("socat", "-u", fmt.Sprintf("UDP4-RECV:%d,bind=%v,reuseaddr", broadcast.Port(), broadcast.Addr()),
		"UDP4-SENDTO:"+to.Address.String()))
	lab.Eventually(t, "socat to listen", func() bool {
		out, _ := exec.Command("ss", "-Hunl").Output()
		return strings.Contains(string(out), broadcast.String())
	})
}

// The library cannot route, segment or be a BBMD. The simulator does, and tshark judges both ends.
func TestBACnetDiscoveryRoutingAndSegmentsAreWellFormed(t *testing.T) {
	if !onBACnetNetwork(t) {
		return
	}
	runIP(t, "link add near type veth peer name far", "address add 192.0.2.1/24 dev near", "link set near up", "link set far up")
	capture := captureBACnet(t)
	router := listenBACnet(t, "192.0.2.1:47808")
	relayBroadcasts(t, netip.MustParseAddrPort("192.0.2.255:47808"), router)
	behind := func(network uint16, mac string) wire.Remote { return wire.Remote{Network: network, MAC: mac} }
	addController(router, bacnetsim.Options{Instance: 1}, 1)
	addController(router, bacnetsim.Options{Instance: 2, Remote: behind(7, "\x02"), MaxAPDU: 206, Segments: true}, 90)
	addController(router, bacnetsim.Options{Instance: 3, Remote: behind(7, "\x03"), MaxAPDU: 128}, 40)
	addController(router, bacnetsim.Options{Instance: 4, Remote: behind(8, "abcdef"), Multiple: bacnetsim.Rejects}, 1)
	distant := listenBACnet(t, "127.0.0.2:28808")
	addController(distant, bacnetsim.Options{Instance: 5}, 1)
	listenBACnet(t, "127.0.0.3:28808").BecomeBBMD(distant)

	g := lab.NewGateway(t, `
profiles: {p: {poll: 200ms, points: {t: {object: "analog-input:0"}}}}
devices:
  anywhere:  {profile: p, bacnet: {device: 1}}
  subnet:    {profile: p, bacnet: {device: 2, url: "udp://192.0.2.255"}}
  routed:    {profile: p, bacnet: {device: 3, url: "udp://192.0.2.1"}}
  network:   {profile: p, bacnet: {device: 4, network: 8}}
  foreign:   {profile: p, bacnet: {device: 5, bbmd: "udp://127.0.0.3:28808", local_port: 28809}}
  unreached: {profile: p, bacnet: {url: "udp://192.0.2.1", network: 9, mac: 1}}
`).Start()
	for i, name := range []string{"anywhere", "subnet", "routed", "network", "foreign"} {
		wantPrinted(t, g, "read "+name, fmt.Sprint("t ", i+1))
	}
	wantPrinted(t, g, "status", "the router has no way to network 9")

	// A scan beside the daemon hears the same broadcasts.
	scanned := wantPrinted(t, g, "scan bacnet:// --wait 2s", "devices found: 4", "device: 4, network: 8, mac: 0x616263646566}")
	if points := strings.Count(scanned, "{object:"); points != 132 {
		t.Errorf("the scan has %d points:\n%s", points, scanned)
	}
	wantPrinted(t, g, "scan bacnet://127.0.0.3:28808 --bbmd --list --device 5", `url: "udp://127.0.0.2:28808", device: 5}`)
	pasted := lab.NewGateway(t, "%s", scanned[strings.Index(scanned, "devices:\n"):])
	wantPrinted(t, pasted, "read device_2", "analog_input_89 2")
	capture.check("who-Is", "i-Am device,4", "Register-Foreign-Device", "BVLC-Result", "Segment-ACK", "Message Reassembled",
		"Abort", "Reject", "Reject-Message-To-Network")
}
