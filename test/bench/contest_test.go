//go:build bench

package bench

import (
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"sync/atomic"
	"testing"
	"time"

	"tidegate/test/lab"
)

const contestSpan = 10 * time.Second

// telegrafOutput takes the interval, the kind of buffer and its folder, and the broker.
const telegrafOutput = `
[agent]
interval = %q
flush_interval = "1s"
metric_batch_size = 5000
metric_buffer_limit = 200000
buffer_strategy = %q
buffer_directory = %q
omit_hostname = true
snmp_translator = "gosmi"
[[outputs.mqtt]]
servers = ["tcp://%s"]
topic = "telegraf"
qos = 1
layout = "batch"
data_format = "json"
`

// contest is a job of reading devices and publishing their values to Mosquitto. If the environment
// variable TELEGRAF names that program, it does the same job at the same time: once at its best, with its
// buffer in memory, and once with it on disk, which like the gateway's outlasts a crash.
type contest struct {
	config string // the gateway's profiles and devices
	// telegraf has Telegraf's inputs, for each way in which it can do the job.
	telegraf map[string]string
	poll     time.Duration
	// Each time that mark is in a payload, it stands for so many values.
	mark          string
	valuesPerMark int
}

// run reports the CPU for each value that reached the broker, and its ratio to Telegraf's.
func (c contest) run(b *testing.B) {
	ours := c.newEntrant(b)
	ours.process = lab.NewGateway(b, "%s\nuplinks: {cloud: {mqtt: {url: 'mqtt://%s'}}}", c.config, ours.broker).Start().Process
	entrants := map[string]*entrant{"": ours}
	if program := os.Getenv("TELEGRAF"); program != "" {
		for way, inputs := range c.telegraf {
			entrants[way] = c.startTelegraf(b, program, "memory", inputs)
			entrants[way+"-on-disk"] = c.startTelegraf(b, program, "disk", inputs)
		}
	}
	for _, e := range entrants {
		lab.Eventually(b, "values", func() bool { return e.marks.Load() > 0 })
	}
	time.Sleep(2500 * time.Millisecond) // to begin and end between two flushes
	for _, e := range entrants {
		e.marks.Store(0)
		e.cpu = e.process.CPUTime()
	}
	time.Sleep(contestSpan)
	for _, e := range entrants {
		e.values = float64(e.marks.Load()) * float64(c.valuesPerMark)
		e.cpu = e.process.CPUTime() - e.cpu
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(ours.cost(), "cpu-ns/value")
	b.ReportMetric(ours.values/contestSpan.Seconds(), "values/s")
	b.ReportMetric(float64(ours.process.PeakRSS())/(1<<20), "peak-MiB")
	for way, theirs := range entrants {
		if theirs != ours {
			b.ReportMetric(ours.cost()/theirs.cost(), "×"+way)
		}
	}
}

func (c contest) startTelegraf(b *testing.B, program, buffer, inputs string) *entrant {
	e := c.newEntrant(b)
	path := filepath.Join(b.TempDir(), "telegraf.conf")
	config := fmt.Sprintf(telegrafOutput, c.poll, buffer, b.TempDir(), e.broker) + inputs
	lab.Must(b, os.WriteFile(path, []byte(config), 0o600))
	e.process = lab.Start(b, exec.Command(program, "--config", path))
	return e
}

// entrant is a program in a contest, with a broker of its own.
type entrant struct {
	broker  string
	process *lab.Process
	mark    []byte
	marks   atomic.Int64
	tail    []byte // of the output so far, which may be the start of a mark

	cpu    time.Duration
	values float64
}

func (c contest) newEntrant(b *testing.B) *entrant {
	e := &entrant{broker: lab.NewMosquitto(b).Start().Address, mark: []byte(c.mark)}
	subscriber := exec.Command("mosquitto_sub", "-L", "mqtt://"+e.broker+"/#")
	subscriber.Stdout = e
	lab.Start(b, subscriber)
	return e
}

// Write takes what has been published.
func (e *entrant) Write(published []byte) (int, error) {
	e.tail = append(e.tail, published...)
	e.marks.Add(int64(bytes.Count(e.tail, e.mark)))
	e.tail = append(e.tail[:0], e.tail[max(0, len(e.tail)-len(e.mark)+1):]...)
	return len(published), nil
}

func (e *entrant) cost() float64 { return float64(e.cpu) / e.values }

// lines joins the texts that line gives for 0 to n-1.
func lines(n int, line func(i int) string) string {
	var text bytes.Buffer
	for i := range n {
		text.WriteString(line(i) + "\n")
	}
	return text.String()
}

// sameDevices returns a config of devices that share a profile. point and device give the settings of each.
func sameDevices(poll time.Duration, points int, point func(i int) string, devices int, device func(i int) string) string {
	return fmt.Sprintf("profiles:\n p:\n  poll: %v\n  points:\n%sdevices:\n%s", poll,
		lines(points, func(i int) string { return fmt.Sprintf("   p%d: {%s}", i, point(i)) }),
		lines(devices, func(i int) string { return fmt.Sprintf(" d%d: {profile: p, %s}", i, device(i)) }))
}
