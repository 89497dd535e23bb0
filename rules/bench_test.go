package rules

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"tidegate/internal/clock"
	"tidegate/internal/conf"
	"tidegate/internal/message"
)

func benchSite(devices, points int) (site Site) {
	for d := range devices {
		device := Device{Name: fmt.Sprint("d", d), Profile: "meter", Writable: []string{"p0"}}
		for p := range points {
			device.Points = append(device.Points, fmt.Sprint("p", p))
		}
		site.Devices = append(site.Devices, device)
	}
	return site
}

// benchRows are readings on a random walk, of integers, scaled integers and floats in turn.
func benchRows(points int) (rows [][]message.Value) {
	random := rand.New(rand.NewPCG(5, 6))
	levels := make([]int64, points)
	for range 256 {
		row := make([]message.Value, points)
		for i := range row {
			levels[i] += random.Int64N(7) - 3
			n := 500 + levels[i]
			row[i] = []message.Value{message.IntValue(n), message.DecimalValue(n, 1), message.Float32Value(float32(n) / 7)}[i%3]
		}
		rows = append(rows, row)
	}
	return rows
}

var benchChains = []struct{ name, text string }{
	{"none", ""},
	{"filter-compute-deadband-alarm", `
main:
- filter: p0 > 0 && p2 < 1000
- compute: {f: p1 * 1.8 + 32}
- deadband: {by: 0.5}
- alarm: {type: hot, when: f > 185, clear: f < 176}`},
	{"interlock", `
main: [{alarm: {type: hot, when: p1 > 0}, next: {active: stop}}]
stop: [{write: {point: p0, expr: p0}}]`},
}

// Each operation is one reading, processed alone.
func BenchmarkChain(b *testing.B) {
	for _, chain := range benchChains {
		for _, points := range []int{100, 1000} {
			b.Run(fmt.Sprintf("%s/points=%d", chain.name, points), func(b *testing.B) {
				site := benchSite(1, points)
				rows := benchRows(points)
				host := (&recorder{}).host()
				host.Emit = func([]*message.Message) {}
				e := New(mustCompile(b, chain.text, site), host)
				schema := message.NewSchema(message.Telemetry, site.Devices[0].Points...)
				defer e.Close()
				b.ReportAllocs()
				batch := make([]*message.Message, 1)
				for i := 0; b.Loop(); i++ {
					batch[0] = &message.Message{Schema: schema, Device: "d0", Values: rows[i%len(rows)], Stamp: clock.Now()}
					e.Process(batch)
				}
				wantWork(b, e)
			})
		}
	}
}

// Each device has a node of its own, and all share a few.
func BenchmarkCompile(b *testing.B) {
	for _, size := range [][2]int{{200, 50}, {2000, 50}, {1, 100_000}} {
		b.Run(fmt.Sprintf("devices=%d/points=%d", size[0], size[1]), func(b *testing.B) {
			site := benchSite(size[0], size[1])
			var text strings.Builder
			text.WriteString("stop: [{write: {point: p0, value: 0}}]\nmain:\n- {compute: {f: p1 * 1.8 + 32}, for: meter}\n")
			for i, d := range site.Devices {
				fmt.Fprintf(&text, "- {alarm: {type: hot, when: f > %d}, for: %s, next: {active: stop}}\n", i, d.Name)
			}
			doc := conf.Parse("rules.yaml", []byte(text.String()))
			for b.Loop() {
				New(Compile(doc.Root(), site, AllKinds), (&recorder{}).host()).Close()
			}
			if err := doc.Err(); err != nil {
				b.Fatal(err)
			}
		})
	}
}

func wantWork(b *testing.B, e *Engine) {
	for _, s := range e.Stats() {
		if s.Failures > 0 || s.Messages == 0 {
			b.Fatalf("%+v", s)
		}
	}
}
