package gpio

import (
	"fmt"
	"testing"
	"time"

	"tidegate/drivers/drivertest"
)

// BenchmarkPulsesAndRead gives a pulse to the half of the lines that count, and
// reads the device. It includes the write that keeps totals through a crash.
func BenchmarkPulsesAndRead(b *testing.B) {
	drivertest.AtSizes(b, 8, func(b *testing.B, n int) {
		points := drivertest.Points(n, func(i int) string {
			return fmt.Sprintf("line: L%d, %s", i, []string{"count: rising, debounce: 0, scale: 0.001", "pull: up"}[i%2])
		})
		s := drivertest.Parse(b, Driver, "{gpio: {}, points: {"+points+"}}").(*spec)
		chip := &fake{began: time.Now()}
		s.kernel = chip
		d := drivertest.Open(b, s, drivertest.Host(b))
		d.MustRead(n)
		for b.Loop() {
			for i := 0; i < n; i += 2 {
				chip.held[i].listen(edge{true, chip.now(), 1})
			}
			d.MustRead(n)
		}
	})
}
