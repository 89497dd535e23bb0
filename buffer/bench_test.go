package buffer

import (
	"fmt"
	"math/rand/v2"
	"testing"

	"tidegate/internal/block"
	"tidegate/internal/clock"
	"tidegate/internal/message"
)

// meters returns rounds of readings from devices with 60 points: states, scaled analogues, counters and floats.
func meters(devices, rounds int) (batch []*message.Message) {
	names := make([]string, 60)
	for i := range names {
		names[i] = fmt.Sprint("point_", i)
	}
	schema := message.NewSchema(message.Telemetry, names...)
	r := rand.New(rand.NewPCG(1, 2))
	for round := range rounds {
		for d := range devices {
			m := &message.Message{
				Schema: schema,
				Device: fmt.Sprint("meter-", d),
				Stamp:  clock.Now(),
				Seq:    uint64(len(batch) + 1),
			}
			for i := range names {
				m.Values = append(m.Values, []message.Value{
					message.IntValue(int64(d)), message.DecimalValue(2300+r.Int64N(30), 1),
					message.IntValue(int64(1e6*i + 3*round)), message.Float32Value(50 + float32(r.IntN(20))/100),
				}[i%4])
			}
			batch = append(batch, m)
		}
	}
	return batch
}

func sizes(b *testing.B, run func(*testing.B, []*message.Message)) {
	for _, devices := range []int{4, 40} {
		b.Run(fmt.Sprint(devices, "devices"), func(b *testing.B) {
			batch := meters(devices, 10)
			run(b, batch)
			b.ReportMetric(float64(b.Elapsed())/float64(b.N*len(batch)*60), "ns/value")
		})
	}
}

func BenchmarkEncodeBlock(b *testing.B) {
	sizes(b, func(b *testing.B, batch []*message.Message) {
		var data []byte
		for b.Loop() {
			data = block.Encode(batch)
		}
		b.ReportMetric(float64(len(data))/float64(len(batch)*60), "B/value")
	})
}

func BenchmarkDecodeBlock(b *testing.B) {
	sizes(b, func(b *testing.B, batch []*message.Message) {
		data := block.Encode(batch)
		b.ReportAllocs()
		for b.Loop() {
			if _, err := block.Decode(data); err != nil {
				b.Fatal(err)
			}
		}
	})
}

// BenchmarkHealthyLink is the whole path of messages that never reach the disk, mirror included.
func BenchmarkHealthyLink(b *testing.B) {
	sizes(b, func(b *testing.B, batch []*message.Message) {
		s := newSite(b, "cloud")
		c := s.Cursor("cloud")
		for b.Loop() {
			s.Append(batch)
			read, _ := c.Peek(message.Normal)
			c.Advance(message.Normal, len(read))
			c.Ack(message.Normal, read[len(read)-1].Seq)
		}
	})
}
