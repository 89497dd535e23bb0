//go:build bench

package bench

import (
	"fmt"
	"testing"
	"time"

	"tidegate/sim/tbsim"
	"tidegate/test/lab"
)

// An uplink starts a server, and returns the settings that reach it.
type uplink func(b *testing.B) string

func mosquitto(b *testing.B) string {
	return fmt.Sprintf(`mqtt: {url: "mqtt://%s"}`, lab.NewMosquitto(b).Start().Address)
}

func mosquitto311(b *testing.B) string {
	return fmt.Sprintf(`mqtt: {url: "mqtt://%s", version: 3.1.1}`, lab.NewMosquitto(b).Start().Address)
}

func mosquittoTLS(b *testing.B) string {
	ca := lab.NewAuthority(b)
	cert, key := ca.Issue("broker")
	return fmt.Sprintf(`mqtt: {url: "mqtts://%s", tls: {ca_file: %q}}`,
		lab.NewMosquitto(b, "certfile "+cert, "keyfile "+key).Start().Address, ca.File)
}

func mosquittoFarAway(b *testing.B) string {
	link := lab.Relay(b, lab.NewMosquitto(b).Start().Address)
	link.Delay(300 * time.Millisecond)
	return fmt.Sprintf(`mqtt: {url: "mqtt://%s"}`, link.Address())
}

func unreachable(b *testing.B) string {
	return fmt.Sprintf(`mqtt: {url: "mqtt://%s"}`, lab.FreeAddress(b))
}

func thingsBoard(b *testing.B) string {
	listener := lab.Listen(b)
	go tbsim.New(tbsim.Options{Login: tbsim.Login{Username: "bench"}}).Serve(listener)
	return fmt.Sprintf(`thingsboard: {url: "mqtt://%s", token: bench}`, listener.Addr())
}

func sparkplug(b *testing.B) string {
	return fmt.Sprintf(`sparkplug: {url: "mqtt://%s", group: plant}`, lab.NewMosquitto(b).Start().Address)
}

func hub(b *testing.B) string {
	ca := lab.NewAuthority(b)
	h := lab.NewHub(b, ca, "").Start()
	return fmt.Sprintf(`grpc: {url: "grpcs://%s", token: %q, tls: {ca_file: %q}}`,
		h.Address, h.CLI("token", "issue", "lab"), ca.File)
}

const farAway = "600ms-round-trip"

const chain = `
rules:
  main:
    - filter: r0 > 0
    - compute: {sum: r0 * 1.8 + r1}
    - alarm: {type: high, when: r2 > 65000}
    - deadband: {by: 2}
`

// BenchmarkGateway gives the CPU for each value, and its ratio to a bare loop's on the same plant.
func BenchmarkGateway(b *testing.B) {
	for _, c := range []struct {
		name   string
		load   load
		uplink uplink
		extra  string // further sections of the config
	}{
		{"steady", steady, mosquitto, ""},
		{"noisy-floats", load{20, 100, steady.poll, floats}, mosquitto, ""},
		{"mixed-long-names", load{20, 100, steady.poll, mixed}, mosquitto, ""},
		{"small-devices", load{200, 5, time.Second, integers}, mosquitto, ""},
		{"wide-device", load{1, 10000, time.Second, integers}, mosquitto, ""},
		{"rules", steady, mosquitto, chain},
		{"script", steady, mosquitto, "rules: {main: [{script: 'msg.sum = msg.r0 * 1.8 + msg.r1; return {msg: msg};'}]}"},
		{"mqtt-3.1.1", steady, mosquitto311, ""},
		{"tls", steady, mosquittoTLS, ""},
		{farAway, steady, mosquittoFarAway, ""},
		{"link-down", steady, unreachable, ""},
		{"thingsboard", steady, thingsBoard, ""},
		{"shape-batched", steady, shaped("batch: true, " + allValues), ""},
		{"shape-batched-renamed", steady, shaped("batch: true, " + renamedValues()), ""},
		{"shape-each-reading", steady, shaped(allValues), ""},
		{"line-protocol", steady, influxDB, ""},
		{"sparkplug", steady, sparkplug, ""},
		{"grpc", steady, hub, ""},
		{"http-json", steady, webServer, ""},
		{"home-assistant", steady, homeAssistant, ""},
		{"thinned", steady, thinned, ""},
		{"history", steady, mosquitto, "history: {}"},
	} {
		for _, l := range []load{c.load, c.load.times(10)} {
			b.Run(fmt.Sprintf("%s/%dx%d", c.name, l.devices, l.points), func(b *testing.B) {
				floor := floorCost(b, l)
				p := l.serve(b)
				g := lab.NewGateway(b, "%s%s\nuplinks: {cloud: {%s}}", p.config, c.extra, c.uplink(b)).Start()
				if c.name == farAway {
					time.Sleep(30 * time.Second) // for the online events to pass and the window to open
				}
				before := g.Snapshot()
				cost, rate := p.measure(b, g.Process)
				b.ReportMetric(0, "ns/op")
				b.ReportMetric(cost, "cpu-ns/value")
				b.ReportMetric(rate, "values/s")
				b.ReportMetric(float64(g.PeakRSS())/(1<<20), "peak-MiB")
				b.ReportMetric(cost/floor, "×floor")
				s := g.Snapshot()
				delivered := s.Uplinks[0].Delivered - before.Uplinks[0].Delivered
				b.ReportMetric(float64(delivered)/float64(s.Flow.Buffered-before.Flow.Buffered), "delivered/read")
				for _, lane := range s.Lanes {
					if lane.Dropped > 0 {
						b.Errorf("the %s lane dropped %d messages", lane.Name, lane.Dropped)
					}
				}
			})
		}
	}
}
