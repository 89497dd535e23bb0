//go:build bench

package bench

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"tidegate/test/lab"
)

// BenchmarkComingOnline starts 200 devices, each with an `online` event ahead of
// its first reading, a round trip of 600 ms away from Mosquitto.
func BenchmarkComingOnline(b *testing.B) {
	const devices = 200
	broker := lab.NewMosquitto(b).Start()
	cloud := lab.NewCloud(b, broker.Address)
	link := lab.Relay(b, broker.Address)
	link.Delay(300 * time.Millisecond)
	var config strings.Builder
	for i := range devices {
		_, url := lab.Modbus(b)
		fmt.Fprintf(&config, "  d%d: {profile: meter, modbus: {url: %q}}\n", i, url)
	}
	lab.NewGateway(b, `
profiles: {meter: {poll: 1s, points: {a: {holding: 0}, b: {holding: 1}, c: {holding: 2}, d: {holding: 3}}}}
uplinks: {cloud: {mqtt: {url: "mqtt://%s"}}}
devices:
%s`, link.Address(), config.String()).Start()

	var seen int
	var worst time.Duration
	began := time.Now()
	heard := map[string]bool{}
	lab.Eventually(b, "a reading of each device", func() bool {
		records := cloud.Records()
		for _, r := range records[seen:] {
			worst = max(worst, time.Since(time.UnixMilli(r.TS)))
			if r.Type == "" {
				heard[r.Device] = true
			}
		}
		seen = len(records)
		return len(heard) == devices
	})
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(time.Since(began).Seconds(), "all-heard-s")
	b.ReportMetric(worst.Seconds(), "worst-lag-s")
}
