//go:build bench

package update

import (
	"bytes"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"sync"
	"testing"
	"time"

	"tidegate/edge/service/update/release"
	"tidegate/test/lab"
)

var (
	oldBinary = flag.String("old", "", "the binary that BenchmarkPatch begins with")
	newBinary = flag.String("new", "", "the binary that BenchmarkPatch makes")
)

// BenchmarkPatch fails if the patch is over a fifth of the binary as xz packs it, or if applying it takes over 64 MiB.
func BenchmarkPatch(b *testing.B) {
	if *oldBinary == "" {
		b.Skip("needs -old and -new")
	}
	path := filepath.Join(b.TempDir(), "patch")
	lab.Must(b, exec.Command("bsdiff", *oldBinary, *newBinary, path).Run())
	open := func(path string) *io.SectionReader {
		file, err := os.Open(path)
		lab.Must(b, err)
		b.Cleanup(func() { _ = file.Close() })
		size, _ := file.Seek(0, io.SeekEnd)
		return io.NewSectionReader(file, 0, size)
	}
	patch := open(path)
	var before, after runtime.MemStats
	for b.Loop() {
		made, err := os.Create(path + ".out")
		lab.Must(b, err)
		runtime.ReadMemStats(&before)
		_, err = release.Unpack(made, patch, open(*oldBinary), release.MaxSize)
		runtime.ReadMemStats(&after)
		lab.Must(b, errors.Join(err, made.Close()))
	}
	lab.Must(b, exec.Command("cmp", path+".out", *newBinary).Run())
	packed, err := exec.Command("xz", "-c", *newBinary).Output()
	lab.Must(b, err)
	share := float64(patch.Size()) / float64(len(packed))
	allocated := float64(after.TotalAlloc-before.TotalAlloc) / (1 << 20)
	b.ReportMetric(float64(patch.Size()), "patch-bytes")
	b.ReportMetric(share, "of-xz")
	b.ReportMetric(allocated, "MiB-allocated")
	if share > 0.2 || allocated > 64 {
		b.Errorf("the patch is %.3f of the packed binary, and takes %.1f MiB", share, allocated)
	}
}

// BenchmarkPause gives the longest time between two polls, 20 ms apart as a rule, during an update.
func BenchmarkPause(b *testing.B) {
	for _, devices := range []int{10, 100} {
		b.Run(fmt.Sprint(devices, "-devices"), func(b *testing.B) {
			var mu sync.Mutex
			var last time.Time
			var longest time.Duration
			meter, url := lab.Modbus(b)
			meter.OnRead = func() {
				mu.Lock()
				defer mu.Unlock()
				if !last.IsZero() {
					longest = max(longest, time.Since(last))
				}
				last = time.Now()
			}
			var config bytes.Buffer
			fmt.Fprintf(&config, "  first: {modbus: {url: %q}, poll: 20ms, points: {n: {holding: 0}}}\n", url)
			for i := range devices - 1 {
				_, url := lab.Modbus(b)
				fmt.Fprintf(&config, "  d%d: {modbus: {url: %q}, poll: 1s, points: {n: {holding: 0}}}\n", i, url)
			}
			publisher := lab.NewPublisher(b)
			g := lab.NewGateway(b, "devices:\n%suplinks: {cloud: {mqtt: {url: \"mqtt://%s\"}}}\nupdate: {keys: [%s], trial: 6s}",
				&config, lab.Broker(b), publisher.Key)
			g.Program = lab.Packaged(b)
			g.Start()
			for i := 0; b.Loop(); i++ {
				path := publisher.Release(fmt.Sprintf("1.%d.0+works", 1+i%9))
				if output, err := g.CLI("update", path, "--wait", "--allow-older"); err != nil {
					b.Fatal(output)
				}
			}
			mu.Lock()
			defer mu.Unlock()
			b.ReportMetric(float64(longest.Milliseconds()), "pause-ms")
		})
	}
}
