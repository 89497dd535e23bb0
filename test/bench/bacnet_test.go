//go:build bench

package bench

import (
	"fmt"
	"testing"
	"time"

	"tidegate/sim/bacnetsim"
	"tidegate/test/lab"
)

// BenchmarkBACnet polls simulated controllers each second, each on a port of its own.
func BenchmarkBACnet(b *testing.B) {
	const points = 50
	for _, devices := range []int{10, 100} {
		b.Run(fmt.Sprintf("%dx%d", devices, points), func(b *testing.B) {
			point := func(i int) string { return fmt.Sprintf("object: 'analog-input:%d'", i) }
			device := func(instance int) string {
				node, err := bacnetsim.Listen("127.0.0.1:0")
				lab.Must(b, err)
				b.Cleanup(node.Close)
				controller := node.Add(bacnetsim.Options{Instance: uint32(instance)})
				for i := range points {
					controller.Set(fmt.Sprint("analog-input:", i), bacnetsim.Real(7654321))
				}
				return fmt.Sprintf("bacnet: {url: %q, device: %d}", node.URL(), instance)
			}
			contest{config: sameDevices(time.Second, points, point, devices, device), mark: ":7654321", valuesPerMark: 1}.run(b)
		})
	}
}
