//go:build bench

package bench

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"tidegate/sim/bacnetsim"
	"tidegate/test/lab"
)

const bacnetPoints = 50

// BenchmarkBACnet gives the daemon's CPU for each value from simulated controllers to Mosquitto, with a poll each
// second. It also gives the share of the values due that arrived, and the peak memory.
func BenchmarkBACnet(b *testing.B) {
	const window = 10 * time.Second
	for _, devices := range []int{10, 100} {
		b.Run(fmt.Sprintf("%dx%d", devices, bacnetPoints), func(b *testing.B) {
			broker := lab.NewMosquitto(b).Start()
			delivered := countSNMPValues(b, broker.Address)
			g := lab.NewGateway(b, "%s", bacnetSite(b, devices, broker.Address)).Start()
			lab.Eventually(b, "values", func() bool { return delivered.Load() > 0 })
			time.Sleep(2500 * time.Millisecond)
			before := delivered.Load()
			used := g.CPUTime()
			time.Sleep(window)
			values := float64(delivered.Load() - before)
			b.ReportMetric(0, "ns/op")
			b.ReportMetric(float64(g.CPUTime()-used)/values, "cpu-ns/value")
			b.ReportMetric(100*values/(window.Seconds()*float64(devices*bacnetPoints)), "%delivered")
			b.ReportMetric(float64(g.PeakRSS())/(1<<20), "peak-MiB")
		})
	}
}

// bacnetSite starts controllers, each on a port of its own, and returns their config. All points have the value that is counted.
func bacnetSite(b *testing.B, devices int, broker string) string {
	var text strings.Builder
	text.WriteString("profiles:\n  p:\n    poll: 1s\n    points:\n")
	for i := range bacnetPoints {
		fmt.Fprintf(&text, "      r%d: {object: 'analog-input:%d'}\n", i, i)
	}
	text.WriteString("devices:\n")
	for instance := range uint32(devices) {
		node, err := bacnetsim.Listen("127.0.0.1:0")
		lab.Must(b, err)
		b.Cleanup(node.Close)
		device := node.Add(bacnetsim.Options{Instance: instance})
		for i := range bacnetPoints {
			device.Set(fmt.Sprint("analog-input:", i), bacnetsim.Real(snmpValue))
		}
		fmt.Fprintf(&text, "  d%d: {profile: p, bacnet: {url: %q, device: %d}}\n", instance, node.URL(), instance)
	}
	fmt.Fprintf(&text, "uplinks: {cloud: {mqtt: {url: 'mqtt://%s'}}}", broker)
	return text.String()
}
