//go:build bench

package bench

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"tidegate/test/lab"
)

// BenchmarkOPCUA polls Doubles from node-opcua, through the buffer, to Mosquitto.
func BenchmarkOPCUA(b *testing.B) {
	const nodes = 2000
	for _, c := range []struct {
		name     string
		devices  int
		poll     time.Duration
		security string
	}{
		{"2000-a-second", 1, time.Second, "none"},
		{"20000-a-second-encrypted", 1, 100 * time.Millisecond, "encrypt"},
		{"100000-a-second", 5, 100 * time.Millisecond, "none"},
	} {
		b.Run(c.name, func(b *testing.B) {
			server := lab.NewOPCUA(b, lab.OPCUAOptions{Values: nodes}).Start()
			settings := fmt.Sprintf("url: %q, security: %s", server.URL, c.security)
			if c.security != "none" {
				settings += fmt.Sprintf(", fingerprint: %q", server.Fingerprint())
			}
			var config strings.Builder
			fmt.Fprintf(&config, "profiles:\n plc:\n  poll: %v\n  opcua: {%s}\n  points:\n", c.poll, settings)
			for i := range nodes {
				fmt.Fprintf(&config, "   v%d: {node: \"nsu=urn:press;s=v%d\"}\n", i, i)
			}
			config.WriteString("devices:\n")
			for i := range c.devices {
				fmt.Fprintf(&config, " d%d: {profile: plc}\n", i)
			}
			g := lab.NewGateway(b, "%suplinks: {cloud: {%s}}", config.String(), mosquitto(b)).Start()
			lab.Eventually(b, "readings", func() bool { return g.Snapshot().Uplinks[0].Delivered > int64(5*c.devices) })
			before := g.Snapshot().Uplinks[0].Delivered
			used := g.CPUTime()
			began := time.Now()
			time.Sleep(15 * time.Second)
			used = g.CPUTime() - used
			values := float64(g.Snapshot().Uplinks[0].Delivered-before) * nodes
			b.ReportMetric(0, "ns/op")
			b.ReportMetric(float64(used)/values, "cpu-ns/value")
			b.ReportMetric(values/time.Since(began).Seconds(), "values/s")
			b.ReportMetric(float64(g.PeakRSS())/(1<<20), "peak-MiB")
			if output, err := g.CLI("read", "d0"); err != nil || strings.Contains(output, "Bad") {
				b.Errorf("the values are not all good: %v: %.300s", err, output)
			}
		})
	}
}
