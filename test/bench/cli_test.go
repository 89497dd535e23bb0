//go:build bench

package bench

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"tidegate/test/lab"
)

// largeConfigs have 10,000 and 100,000 points, in three shapes.
var largeConfigs = []load{
	{100, 100, time.Hour, mixed},
	{1000, 100, time.Hour, mixed},
	{2000, 5, time.Hour, integers},
	{20000, 5, time.Hour, integers},
	{1, 10000, time.Hour, integers},
	{10, 10000, time.Hour, integers},
}

// BenchmarkCommandLine times whole commands on configs in which every point is written out.
func BenchmarkCommandLine(b *testing.B) {
	for _, l := range largeConfigs {
		b.Run(fmt.Sprintf("%dx%d", l.devices, l.points), func(b *testing.B) {
			g := lab.NewGateway(b, "%s", l.writtenOut(l.serve(b).addresses))
			point, _, _ := l.shape(0)
			timeCommand(b, g, "check")
			timeStart(b, g)
			lab.Eventually(b, "the first polls", func() bool { return g.Snapshot().Counts.Online == l.devices })
			for _, args := range [][]string{
				{"status"},
				{"read", "d0"},
				{"write", "d0", point, "7"},
				{"reload"},
				{"alarms"},
				{"buffer"},
				{"buffer", "export"},
				{"rules", "graph"},
			} {
				timeCommand(b, g, args...)
			}
		})
	}
}

// BenchmarkProfiles is the usual way to have that many points.
func BenchmarkProfiles(b *testing.B) {
	for _, l := range []load{{100, 100, time.Hour, mixed}, {1000, 100, time.Hour, mixed}} {
		b.Run(fmt.Sprintf("%dx%d", l.devices, l.points), func(b *testing.B) {
			g := lab.NewGateway(b, "%s", l.serve(b).config)
			timeCommand(b, g, "check")
			timeStart(b, g)
		})
	}
}

func BenchmarkImportRegisters(b *testing.B) {
	for _, rows := range []int{1000, 10000} {
		text := []byte("name,address,table,type,scale,unit\n")
		for i := range rows {
			text = fmt.Appendf(text, "Phase %d voltage,%d,holding,int32,0.01,V\n", i, 2*i)
		}
		b.Run(fmt.Sprint(rows), func(b *testing.B) {
			g := lab.NewGateway(b, "")
			path := filepath.Join(g.Dir, "map.csv")
			lab.Must(b, os.WriteFile(path, text, 0o600))
			timeCommand(b, g, "import", "registers", "--addresses", "wire", path)
		})
	}
}

func timeCommand(b *testing.B, g *lab.Gateway, args ...string) {
	name := args[0]
	if name == "buffer" || name == "rules" {
		name = strings.Join(args, "-")
	}
	g.Command() // builds the program
	b.Run(name, func(b *testing.B) {
		for b.Loop() {
			var problems strings.Builder
			cmd := g.Command(args...)
			cmd.Stderr = &problems
			// status exits with the gateway's health, and says nothing on stderr.
			if err := cmd.Run(); err != nil && problems.Len() > 0 {
				b.Fatalf("%v: %.500s", err, problems.String())
			}
			b.ReportMetric((cmd.ProcessState.UserTime()+cmd.ProcessState.SystemTime()).Seconds()*1e3, "cpu-ms")
		}
	})
}

func timeStart(b *testing.B, g *lab.Gateway) {
	b.Run("start", func(b *testing.B) {
		g.Start()
		b.ReportMetric(g.CPUTime().Seconds()*1e3, "cpu-ms")
		b.ReportMetric(float64(g.PeakRSS())/(1<<20), "peak-MiB")
	})
}
