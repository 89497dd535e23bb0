//go:build bench

// Package watchcost measures what the status page costs the gateway.
package watchcost

import (
	"fmt"
	"math"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"tidegate/test/lab"
)

// The gateways that are compared.
const (
	off     = iota
	control // HTTP is off here too, which shows the noise
	unwatched
	watched
	kinds
)

const (
	rounds          = 8
	secondsPerRound = 6
	valuesPerSecond = 20_000
)

// Each gateway polls 20 devices of 100 registers every 100 ms. They run at once, so
// that whatever else loads the machine affects all alike.
func BenchmarkCPUWithThePageOffUnwatchedAndWatched(b *testing.B) {
	var cpu [kinds]float64
	for range rounds {
		for kind, seconds := range measureRound(b) {
			cpu[kind] += seconds
		}
	}
	base := (cpu[off] + cpu[control]) / 2
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(base/(rounds*secondsPerRound*valuesPerSecond)*1e6, "µs/value-off")
	b.ReportMetric(100*math.Abs(cpu[off]/base-1), "%-noise")
	b.ReportMetric(cpu[unwatched]/base, "unwatched/off")
	b.ReportMetric(cpu[watched]/base, "watched/off")
}

// measureRound starts a gateway of each kind, and returns the CPU seconds that each then uses.
func measureRound(b *testing.B) (cpu [kinds]float64) {
	var gateways [kinds]*lab.Gateway
	for _, kind := range rand.Perm(kinds) {
		gateways[kind] = steady(b, kind >= unwatched)
		// Gateways that wake together share their caches and cores, so each starts at a random moment.
		time.Sleep(rand.N(100 * time.Millisecond))
	}
	page := gateways[watched].Snapshot().Page
	time.Sleep(2 * time.Second)
	var before [kinds]float64
	for kind, g := range gateways {
		before[kind] = g.Resources().CPU
	}
	for range secondsPerRound {
		lab.Fetch(b, page+"view.json?open=d0&show=d1&show=d2&show=d3&show=d4&show=d5")
		time.Sleep(time.Second)
	}
	for kind, g := range gateways {
		cpu[kind] = g.Resources().CPU - before[kind]
	}
	for _, g := range gateways {
		g.Kill()
	}
	return cpu
}

func steady(b *testing.B, serve bool) *lab.Gateway {
	var config strings.Builder
	if serve {
		config.WriteString("http: {listen: \"127.0.0.1:0\"}\n")
	}
	config.WriteString("profiles:\n  meter:\n    poll: 100ms\n    points:\n")
	for i := range 100 {
		fmt.Fprintf(&config, "      r%d: {holding: %d}\n", i, i)
	}
	config.WriteString("devices:\n")
	for i := range 20 {
		device, url := lab.Modbus(b)
		device.OnRead = func() { device.Set(rand.N[uint16](100), rand.N[uint16](60000)) }
		fmt.Fprintf(&config, "  d%d: {profile: meter, modbus: {url: %q}}\n", i, url)
	}
	return lab.NewGateway(b, "%suplinks: {cloud: {mqtt: {url: \"mqtt://%s\"}}}", config.String(), lab.Broker(b)).Start()
}
