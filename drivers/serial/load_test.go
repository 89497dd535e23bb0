//go:build bench

package serial_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/creack/pty"
	"golang.org/x/sys/unix"

	"tidegate/drivers/serial"
	"tidegate/test/lab"
)

func cpuTime(t *testing.T, pid int) (total time.Duration) {
	threads, err := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/schedstat", pid))
	lab.Must(t, err)
	for _, path := range threads {
		var ran time.Duration
		text, _ := os.ReadFile(path)
		_, _ = fmt.Sscan(string(text), &ran)
		total += ran
	}
	return total
}

// TestLoadOfAFullLine prints the CPU that the whole daemon takes to read and
// buffer every frame of a line that never pauses, arriving as from a UART's FIFO.
func TestLoadOfAFullLine(t *testing.T) {
	const bytesPerSecond, fifo, seconds = 11520, 16, 4
	serial.EachSensor(func(name, entry string, frame func(int) string) {
		far, near, err := pty.Open()
		lab.Must(t, err)
		defer far.Close()
		defer near.Close()
		g := lab.NewGateway(t, "devices: {d: %s}", strings.Replace(entry, "PORT", near.Name(), 1)).Start()
		var stream []byte
		frames := 0
		for ; len(stream) < seconds*bytesPerSecond; frames++ {
			stream = append(stream, frame(frames)...)
		}
		time.Sleep(time.Second)
		before := cpuTime(t, g.Pid)
		began := time.Now()
		for at := 0; at < len(stream); at += fifo {
			_ = unix.Nanosleep(new(unix.NsecToTimespec(int64(max(0,
				time.Duration(at)*time.Second/bytesPerSecond-time.Since(began))))), nil)
			_, _ = far.Write(stream[at:min(at+fifo, len(stream))])
		}
		time.Sleep(100 * time.Millisecond)
		used := cpuTime(t, g.Pid) - before
		var status struct{ Devices []struct{ Readings int } }
		lab.Must(t, g.Call("status", nil, &status))
		if status.Devices[0].Readings != frames {
			t.Errorf("%s: %d of %d frames were read", name, status.Devices[0].Readings, frames)
		}
		lab.Must(t, g.Stop())
		fmt.Printf("%-9s %4d frames/s  %.2f%% of a core\n", name, frames/seconds, 100*used.Seconds()/seconds)
	})
}
