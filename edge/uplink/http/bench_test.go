package http

import (
	"fmt"
	"math/rand/v2"
	"testing"

	"tidegate/edge/uplink"
	"tidegate/internal/message"
	"tidegate/test/lab"
)

// BenchmarkBody gives the cost of making a body of 100-point readings, and of compressing it.
func BenchmarkBody(b *testing.B) {
	for _, format := range []struct{ name, settings string }{
		{"json", "format: json"},
		{"influx", "format: influx"},
		{"shape", `shape: {batch: true, body: {at: "{{ $time }}", data: "{{ $values }}"}}`},
		{"shape-each-value", `shape: {batch: true, each: value, body: {name: "{{ $point }}", value: "{{ $value }}"}}`},
	} {
		for _, count := range []int{100, 1000} {
			s, err := parsed("url: 'http://h/write?db=a', " + format.settings)
			lab.Must(b, err)
			t := s.Open(uplink.Env{Gateway: "plant"}).(*transport)
			batch := noisyReadings(count)
			run := func(step string, work func()) {
				b.Run(fmt.Sprintf("%s/%d/%s", format.name, count, step), func(b *testing.B) {
					for b.Loop() {
						work()
					}
					b.ReportMetric(float64(b.Elapsed())/float64(b.N*count*100), "ns/value")
				})
			}
			run("encode", func() { _, _, _ = t.pack(b.Context(), batch, 16<<20) })
			parts, _, _ := t.pack(b.Context(), batch, 16<<20)
			var z compression
			run("gzip", func() { z.compress(parts[0].Body) })
		}
	}
}

func noisyReadings(count int) (batch []*message.Message) {
	random := rand.New(rand.NewPCG(1, 2))
	for i := range count {
		fields := make([]message.Field, 100)
		for point := range fields {
			fields[point] = message.IntField(fmt.Sprint("r", point), random.Int64N(65536))
		}
		batch = append(batch, message.NewEvent(message.Telemetry, fmt.Sprint("device-", i%20), message.Normal, fields...))
	}
	return batch
}
