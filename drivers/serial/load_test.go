//go:build bench

package serial_test

import (
	"strings"
	"testing"
	"time"

	"github.com/creack/pty"
	"golang.org/x/sys/unix"

	"tidegate/drivers/serial"
	"tidegate/test/lab"
)

const (
	bytesPerSecond = 11520
	fifoSize       = 16
	loadSeconds    = 4
)

// BenchmarkLoadOfAFullLine measures the CPU that the whole daemon takes to read and
// buffer every frame of a line that never pauses, arriving as from a UART's FIFO.
func BenchmarkLoadOfAFullLine(b *testing.B) {
	serial.EachSensor(func(name, entry string, frame func(int) string) {
		b.Run(name, func(b *testing.B) { measureLoad(b, entry, frame) })
	})
}

func measureLoad(b *testing.B, entry string, frame func(int) string) {
	far, near, err := pty.Open()
	lab.Must(b, err)
	defer far.Close()
	defer near.Close()
	g := lab.NewGateway(b, "devices: {d: %s}", strings.Replace(entry, "PORT", near.Name(), 1)).Start()
	var stream []byte
	frames := 0
	for len(stream) < loadSeconds*bytesPerSecond {
		stream = append(stream, frame(frames)...)
		frames++
	}
	time.Sleep(time.Second)

	before := g.CPUTime()
	began := time.Now()
	for at := 0; at < len(stream); at += fifoSize {
		due := began.Add(time.Duration(at) * time.Second / bytesPerSecond)
		wait := unix.NsecToTimespec(max(0, time.Until(due).Nanoseconds()))
		_ = unix.Nanosleep(&wait, nil)
		_, _ = far.Write(stream[at:min(at+fifoSize, len(stream))])
	}
	time.Sleep(100 * time.Millisecond)
	used := g.CPUTime() - before

	var status struct{ Devices []struct{ Readings int } }
	lab.Must(b, g.Call("status", nil, &status))
	if status.Devices[0].Readings != frames {
		b.Errorf("%d of %d frames were read", status.Devices[0].Readings, frames)
	}
	lab.Must(b, g.Stop())
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(float64(frames)/loadSeconds, "frames/s")
	b.ReportMetric(100*used.Seconds()/loadSeconds, "%-of-a-core")
}
