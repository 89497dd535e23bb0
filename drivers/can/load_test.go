//go:build bench && !slim

package can

import (
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"tidegate/drivers/drivertest"
)

const loadTime = 5 * time.Second

// pairedNetwork gives the real socket code one end of a socket pair, for a kernel that has no CAN.
type pairedNetwork struct{ fd int }

// pairedPort takes no filters, so that every frame reaches the driver.
type pairedPort struct{ *socket }

func (pairedPort) setFilters([]unix.CanFilter) error { return nil }

func (pairedNetwork) controller(name string) (controller, error) {
	_, _ = kernel{}.controller(name) // for its cost
	return controller{name: name}, nil
}

func (n pairedNetwork) open(controller) (port, error) {
	s, err := wrapSocket(n.fd)
	return pairedPort{s}, err
}

// BenchmarkLoadOfAFullBus measures the CPU that the driver takes for a bus of 1 Mbit/s with no pause and no
// stuff bits. Every frame is wanted, and every signal is decoded each second. The sending thread is not counted.
func BenchmarkLoadOfAFullBus(b *testing.B) {
	for _, load := range []struct{ messages, bytes int }{{50, 8}, {500, 8}, {500, 1}} {
		b.Run(fmt.Sprintf("%d messages of %d bytes", load.messages, load.bytes), func(b *testing.B) {
			measureLoad(b, load.messages, load.bytes)
		})
	}
}

func measureLoad(b *testing.B, messages, length int) {
	var file strings.Builder
	var records [][]byte
	for id := range messages {
		fmt.Fprintf(&file, "BO_ %d M%[1]d: %d E\n", id, length)
		for i := range length {
			fmt.Fprintf(&file, " SG_ S%d_%d : %d|8@1+ (0.5,-40) [0|0] \"\" E\n", id, i, 8*i)
		}
		records = append(records, (&frame{id: uint32(id), length: length}).record())
	}
	path := filepath.Join(b.TempDir(), "load.dbc")
	must(b, os.WriteFile(path, []byte(file.String()), 0o600))
	pair, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_DGRAM, 0)
	must(b, err)
	defer unix.Close(pair[1])
	s := drivertest.Parse(b, Driver, entry(plain+", dbc: "+path, "")).(*spec)
	s.network = pairedNetwork{pair[0]}
	d := drivertest.Open(b, s, drivertest.Host(b)).Start()

	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	runtime.GC()
	period := time.Duration(47+8*length) * time.Microsecond
	frames := int(loadTime / period)
	before := cpuOfOtherThreads()
	began := time.Now()
	for i := range frames {
		// It spins, since no timer is fine enough to space the frames evenly.
		for time.Since(began) < time.Duration(i)*period {
			continue
		}
		_, err := unix.Write(pair[1], records[i%messages])
		must(b, err)
	}
	took := time.Since(began)
	used := cpuOfOtherThreads() - before
	d.MustRead(messages * length)
	b.ReportMetric(float64(frames)/took.Seconds(), "frames/s")
	b.ReportMetric(100*used.Seconds()/loadTime.Seconds(), "%core")
	b.ReportMetric(0, "ns/op")
}

func cpuOfOtherThreads() time.Duration {
	var process, thread unix.Timespec
	_ = unix.ClockGettime(unix.CLOCK_PROCESS_CPUTIME_ID, &process)
	_ = unix.ClockGettime(unix.CLOCK_THREAD_CPUTIME_ID, &thread)
	return time.Duration(process.Nano() - thread.Nano())
}
