//go:build bench

package e2e

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"tidegate/sim/modbussim"
	"tidegate/test/lab"
)

// BenchmarkModbusBusRate measures how near the daemon comes to the poll rate that a
// 9600-baud line allows, and what is left of it from the moment a unit dies.
func BenchmarkModbusBusRate(b *testing.B) {
	const (
		units  = 10
		window = 20 * time.Second
		char   = 10 * time.Second / 9600
	)
	bus := &modbussim.Bus{Units: map[uint8]*modbussim.Device{}, CharTime: char}
	port, far := lab.SerialLine(b)
	var config strings.Builder
	for unit := uint8(1); unit <= units; unit++ {
		bus.Units[unit] = &modbussim.Device{}
		fmt.Fprintf(&config, "  d%d: {profile: p, modbus: {url: 'rtu://%s', unit: %[1]d}}\n", unit, port)
	}
	go bus.Serve(far)
	broker := lab.Broker(b)
	cloud := lab.NewCloud(b, broker)
	lab.NewGateway(b, `
uplinks: {cloud: {mqtt: {url: "mqtt://%s"}}}
profiles:
  p:
    poll: 100ms
    points: {a: {holding: 0, type: uint64}, b: {holding: 4, type: uint64}, c: {holding: 8, type: uint32}}
devices:
%s`, broker, &config).Start()
	cloud.Await("the last unit", func(r lab.Record) bool { return r.Device == "d10" && r.Type == "" })

	// rate is the readings a second that arrive from each unit but the last.
	rate := func() float64 {
		from := len(cloud.Records())
		began := time.Now()
		readings := 0
		time.Sleep(window)
		for _, r := range cloud.Records()[from:] {
			if r.Type == "" && r.Device != "d10" {
				readings++
			}
		}
		return float64(readings) / (units - 1) / time.Since(began).Seconds()
	}
	// A request of 8 characters, a reply of 25, and a pause of 3.5 after each.
	allowed := 1 / (units * 40 * char).Seconds()
	healthy := rate()
	bus.Units[units].Silence(true)
	dying := rate()
	dead := rate()
	if healthy == 0 {
		b.Fatal("no readings arrived")
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(healthy, "polls/s/unit")
	b.ReportMetric(100*healthy/allowed, "%-of-the-wire")
	b.ReportMetric(100*dying/healthy, "%-kept-while-one-dies")
	b.ReportMetric(100*dead/healthy, "%-kept-with-one-dead")
}
