package config

import (
	"fmt"
	"runtime"
	"testing"
)

// Every point is written out, with no profile to share them.
func BenchmarkParse(b *testing.B) {
	for _, size := range [][2]int{{100, 100}, {1000, 100}, {2000, 5}, {20000, 5}} {
		devices := size[0]
		points := size[1]
		text := []byte("devices:\n")
		for d := range devices {
			text = fmt.Appendf(text, "  d%d:\n    modbus: {url: \"tcp://192.0.2.1:%d\"}\n    points:\n", d, 1000+d)
			for p := range points {
				text = fmt.Appendf(text, "      feeder %d voltage: {holding: %d, type: int32, scale: 0.01, unit: V}\n", p, 2*p)
			}
		}
		b.Run(fmt.Sprintf("%dx%d", devices, points), func(b *testing.B) {
			var c *Config
			var err error
			b.ReportAllocs()
			for b.Loop() {
				c, err = Parse("tidegate.yaml", text, Whole)
				if err != nil {
					b.Fatal(err)
				}
			}
			var memory runtime.MemStats
			runtime.GC()
			runtime.ReadMemStats(&memory)
			b.ReportMetric(float64(memory.HeapAlloc)/(1<<20), "kept-MiB")
			runtime.KeepAlive(c)
		})
	}
}
