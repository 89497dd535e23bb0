package modbus

import (
	"fmt"
	"log/slog"
	"math/rand/v2"
	"net"
	"strings"
	"testing"

	"tidegate/drivers"
	"tidegate/internal/message"
	"tidegate/sim/modbussim"
)

func scattered(points int) string {
	random := rand.New(rand.NewPCG(3, 0))
	address := 0
	var text strings.Builder
	for i := range points {
		fmt.Fprintf(&text, "p%d: {holding: %d, %s},", i, address,
			[]string{"type: int16, scale: 0.1", "type: float32, order: CDAB", "type: uint32", "bit: 2"}[random.IntN(4)])
		address += 2 + random.IntN(2)*random.IntN(8)
	}
	return text.String()
}

// BenchmarkPoll includes the simulator's time and allocations.
func BenchmarkPoll(b *testing.B) {
	for scheme, framing := range map[string]modbussim.Framing{"tcp": modbussim.TCP, "rtu+tcp": modbussim.RTU} {
		for _, points := range []int{100, 1000} {
			b.Run(fmt.Sprint(scheme, "/", points), func(b *testing.B) {
				listener, err := net.Listen("tcp", "127.0.0.1:0")
				if err != nil {
					b.Fatal(err)
				}
				defer listener.Close()
				go (&modbussim.Bus{Framing: framing, Units: map[uint8]*modbussim.Device{1: {}}}).Listen(listener)
				_, all := declare(fmt.Sprintf("d: {modbus: {url: '%s://%s', timeout: 1m}, points: {%s}}",
					scheme, listener.Addr(), scattered(points)))
				d := all[0].Spec.Open(&drivers.Host{},
					drivers.NewFeed("d", 0, func(*message.Message) {}, slog.Default())).(*device)
				defer d.Close()
				b.ReportAllocs()
				for b.Loop() {
					if _, err := d.poll(b.Context()); err != nil {
						b.Fatal(err)
					}
				}
			})
		}
	}
}

func BenchmarkParseAndPlan(b *testing.B) {
	for _, points := range []int{100, 1000, 10_000} {
		b.Run(fmt.Sprint(points), func(b *testing.B) {
			text := "d: {modbus: {url: 'rtu:///dev/x'}, points: {" + scattered(points) + "}}"
			for b.Loop() {
				if doc, _ := declare(text); doc.Err() != nil {
					b.Fatal(doc.Err())
				}
			}
		})
	}
}
