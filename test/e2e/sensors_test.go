package e2e

import (
	"bufio"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/creack/pty"

	"tidegate/internal/mqttconn"
	"tidegate/test/lab"
)

func TestSerialSensorsWithAndWithoutTheDaemon(t *testing.T) {
	t.Parallel()
	port := func(sensor func(io.ReadWriter)) string {
		far, near, err := pty.Open()
		lab.Must(t, err)
		t.Cleanup(func() {
			_ = near.Close()
			_ = far.Close()
		})
		go sensor(far)
		return near.Name()
	}
	gps := port(func(line io.ReadWriter) {
		for {
			if _, err := io.WriteString(line, "$GPGLL,4830.000,N,01115.000,W,120000,A*30\r\n"); err != nil {
				return
			}
			time.Sleep(20 * time.Millisecond)
		}
	})
	bath := port(func(line io.ReadWriter) {
		setpoint := "20.0"
		requests := bufio.NewScanner(line)
		for requests.Scan() {
			if value, set := strings.CutPrefix(requests.Text(), "SET "); set {
				setpoint = value
				_, _ = io.WriteString(line, "OK\r\n")
			} else {
				_, _ = fmt.Fprintf(line, "19.5,%s\r\n", setpoint)
			}
		}
	})
	broker := lab.Broker(t)
	cloud := lab.NewCloud(t, broker)
	g := lab.NewGateway(t, `
devices:
  gps: {serial: {port: %q, baud: 9600, format: nmea}}
  bath:
    poll: 50ms
    serial: {port: %q, request: "STATUS?\n", timeout: 8s}
    points: {temp: {field: 1}, setpoint: {field: 2, writable: true, command: "SET {value:.1f}\n", reply: ^OK}}
uplinks: {cloud: {mqtt: {url: "mqtt://%s"}}}
`, gps, bath, broker)
	expect := func(want string, args ...string) {
		t.Helper()
		if output, err := g.CLI(args...); err != nil || !strings.Contains(output, want) {
			t.Fatalf("%v: %v: %s", args, err, output)
		}
	}
	expect(`"latitude":48.5,"longitude":-11.25`, "read", "gps", "--json")
	expect(`"SET 35.0\n"`, "write", "bath", "setpoint", "35", "--trace")
	g.Start()
	expect(`"latitude":48.5`, "read", "gps", "--json")
	cloud.Await("a position", func(r lab.Record) bool { return r.Values["longitude"].Float() == -11.25 })
	cloud.Await("the first setpoint", func(r lab.Record) bool { return r.Values["setpoint"].Float() == 35 })
	expect("wrote", "write", "bath", "setpoint", "36.5")
	cloud.Await("the second setpoint", func(r lab.Record) bool { return r.Values["setpoint"].Float() == 36.5 })
}

func TestMQTTDevicesFollowTheirBroker(t *testing.T) {
	t.Parallel()
	broker := lab.Broker(t)
	cloud := lab.NewCloud(t, broker)
	site := lab.Relay(t, broker)
	g := lab.NewGateway(t, `
devices:
  rooms: {mqtt: {url: "mqtt://%s", topic: "home/{device}"}}
  box: {board: {}}
uplinks: {cloud: {mqtt: {url: "mqtt://%s"}}}
`, site.Address(), broker).Start()
	await := func(kind, device string, after uint64) uint64 {
		t.Helper()
		return cloud.Await(device+" "+kind, func(r lab.Record) bool {
			return r.Type == kind && r.Device == device && r.Seq > after
		}).Seq
	}
	var seq uint64
	for range 2 {
		site.Cut(false)
		seq = await("online", "rooms", seq)
		lab.Must(t, cloud.Conn.PublishWait(t.Context(), mqttconn.Publication{
			Topic:   "home/hall",
			Payload: []byte(`{"temp":19.5}`),
		}))
		seq = await("", "rooms/hall", seq)
		site.Cut(true)
		seq = await("offline", "rooms/hall", seq)
	}
	cloud.Await("the board's memory", func(r lab.Record) bool { return r.Device == "box" && r.Values["memory_used"].Float() > 0 })
	lab.Must(t, g.Stop())
}

func TestTheBoardReportsItsDiskFromTheFirstStart(t *testing.T) {
	t.Parallel()
	g := lab.NewGateway(t, "devices: {box: {board: {}}}")
	awaitCLI(t, g, "read box", 0, `disk_free +\d+ MiB\n`)
	awaitCLI(t, g.Start(), "read box", 0, `disk_free +\d+ MiB\n`)
}

func TestDigitsAreNotWrittenAsOtherText(t *testing.T) {
	t.Parallel()
	g := lab.NewGateway(t,
		`devices: {sign: {mqtt: {url: "mqtt://%s"}, points: {label: {as: text, writable: true, publish: sign}}}}`, lab.Broker(t))
	awaitCLI(t, g, "write sign label 007", 0, `wrote "007"`)
	awaitCLI(t, g, `write sign label "007"`, 0, `wrote "007"`)
}

func TestTailFollowsTheDevicesOfAnEntry(t *testing.T) {
	t.Parallel()
	broker := lab.Broker(t)
	g := lab.NewGateway(t, `devices: {rooms: {mqtt: {url: "mqtt://%s", topic: "home/{device}"}}}`, broker).Start()
	site := lab.NewCloud(t, broker)
	go func() {
		for ; t.Context().Err() == nil; time.Sleep(50 * time.Millisecond) {
			_ = site.Conn.PublishWait(t.Context(), mqttconn.Publication{Topic: "home/hall", Payload: []byte(`{"temp":19.5}`)})
		}
	}()
	for _, name := range []string{"rooms", "rooms/*", "rooms/hall"} {
		awaitCLI(t, g, "tail -n 1 -t telemetry "+name, 0, `rooms/hall +temp=19.5`)
	}
	awaitCLI(t, g, "read rooms", 0, `^rooms/hall:\ntemp +19.5`)
}

func TestKnownFormatsReachTheCloudAndSoDoTheirRejects(t *testing.T) {
	t.Parallel()
	captures := []struct{ device, format, file, point, want string }{
		{"slot", "dsmr", "dsmr-empty-slot.txt", "gas", "512.345"},
		{"replaced", "dsmr", "dsmr-replaced-meter.txt", "gas", "512.345"},
		{"peak", "dsmr", "dsmr-peak.txt", "1-0:1.6.0", "4.375"},
		{"gps", "nmea", "nmea-no-fix.txt", "fix", "false"},
		{"linky", "linky", "linky.bin", "SINSTS", "420"},
	}
	var devices strings.Builder
	for _, c := range captures {
		data, err := os.ReadFile(filepath.Join(lab.Root(), "drivers/serial/testdata", c.file))
		lab.Must(t, err)
		port, far := lab.SerialLine(t)
		go func() {
			for ; t.Context().Err() == nil; time.Sleep(100 * time.Millisecond) {
				_, _ = far.Write(data)
			}
		}()
		fmt.Fprintf(&devices, "  %s: {serial: {port: %q, format: %s, report: each}}\n", c.device, port, c.format)
	}
	broker := lab.Broker(t)
	cloud := lab.NewCloud(t, broker)
	g := lab.NewGateway(t, "devices:\n%suplinks: {cloud: {mqtt: {url: \"mqtt://%s\"}}}", devices.String(), broker).Start()
	for _, c := range captures {
		cloud.Await(c.device+" "+c.point, func(r lab.Record) bool {
			return r.Device == c.device && r.Values[c.point].String() == c.want
		})
	}
	cloud.Await("the damaged group to be reported", func(r lab.Record) bool {
		return r.Type == "rejected" && r.Device == "linky" && strings.Contains(r.Values["reason"].Text(), "bad checksum")
	})
	awaitCLI(t, g, "status", 0, "Device linky sent input that could not be used")
	for _, r := range cloud.Records() {
		if r.Values["speed"].Good() || r.Values["SINSTS"].Int() == 8420 {
			t.Fatalf("%s sent %v", r.Device, r.Values)
		}
	}
}

func TestTheGatewayNeverReadsItsOwnOutput(t *testing.T) {
	t.Parallel()
	broker := lab.Broker(t)
	site := lab.NewCloud(t, broker)
	// The devices reach the broker by another address than the uplink and the rule do.
	g := lab.NewGateway(t, `
devices:
  all: {mqtt: {url: "mqtt://%[1]s", topic: "+/{device}/+"}}
rules:
  main:
    - publish: {url: "mqtt://%[2]s", topic: copies/of/all, body: record}
uplinks:
  cloud: {mqtt: {url: "mqtt://%[2]s"}}
  plant: {mqtt: {url: "mqtt://%[2]s", prefix: plant/g, client_id: plant}}
`, lab.Relay(t, broker).Address(), broker).Start()
	site.Await("the subscription", func(r lab.Record) bool { return r.Type == "online" && r.Device == "all" })
	const sent = 5
	for n := range int64(sent) {
		reading := mqttconn.Publication{Topic: "site/pump/telemetry", Payload: fmt.Appendf(nil, `{"n":%d}`, n+1)}
		lab.Must(t, site.Conn.PublishWait(t.Context(), reading))
		site.Await("the reading", func(r lab.Record) bool { return r.Values["n"].Int() == n+1 })
	}
	lab.Must(t, g.Stop())
	for _, r := range site.Records() {
		if !slices.Contains([]string{"all/pump", "all", ""}, r.Device) || r.Type == "rejected" {
			t.Fatalf("read back: %+v", r)
		}
	}
}
