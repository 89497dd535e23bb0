package serial

import (
	"fmt"
	"log/slog"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"tidegate/drivers"
	"tidegate/drivers/drivertest"
	"tidegate/drivers/serial/frame"
	"tidegate/internal/message"
)

// BenchmarkParse takes a second of a full line at 115,200 baud, in the pieces that the driver reads, and in single bytes.
func BenchmarkParse(b *testing.B) {
	const second = 11520
	for _, k := range sensors {
		s := parseSpec(b, k.settings, k.points)
		var stream []byte
		for n := 0; len(stream) < second; n++ {
			stream = append(stream, k.frame(n)...)
		}
		noise := make([]byte, second)
		_, _ = rand.NewChaCha8([32]byte{}).Read(noise)
		for _, input := range []struct {
			name  string
			data  []byte
			piece int
		}{{"reads", stream, 460}, {"bytes", stream, 1}, {"noise", noise, 460}} {
			b.Run(k.name+"/"+input.name, func(b *testing.B) {
				feed := drivers.NewFeed("d", message.Normal, func(*message.Message) {}, slog.New(slog.DiscardHandler))
				d := s.openStream(&drivers.Host{}, feed)
				d.running = true
				scanner := frame.NewScanner(s.framing, false, d.scanned)
				for b.Loop() {
					for data := range slices.Chunk(input.data, input.piece) {
						scanner.Feed(data)
					}
				}
				b.ReportMetric(100*b.Elapsed().Seconds()/float64(b.N)*second/float64(len(input.data)), "%core")
			})
		}
	}
}

func fieldPoints(n int) (points, line string) {
	return drivertest.Points(n, func(i int) string { return fmt.Sprint("field: ", i+1) }), strings.Repeat("21.5,", n) + "\n"
}

// BenchmarkStream takes one line of fields from a sensor that sends by itself.
func BenchmarkStream(b *testing.B) {
	for _, report := range []string{"each", "latest"} {
		b.Run(report, func(b *testing.B) {
			drivertest.AtSizes(b, 10, func(b *testing.B, n int) {
				points, line := fieldPoints(n)
				s := parseSpec(b, "report: "+report, points)
				good := 0
				d := s.openStream(&drivers.Host{}, drivers.NewFeed("d", message.Normal, func(m *message.Message) {
					good = drivertest.Good(m)
				}, slog.New(slog.DiscardHandler)))
				d.running = true
				scanner := frame.NewScanner(s.framing, false, d.scanned)
				data := []byte(line)
				for b.Loop() {
					scanner.Feed(data)
				}
				d.flush()
				if good != n {
					b.Fatalf("%d of %d values are good", good, n)
				}
			})
		})
	}
}
