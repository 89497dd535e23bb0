//go:build bench

package bench

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"tidegate/test/lab"
)

const telegrafHTTPConfig = `
[agent]
interval = "100ms"
flush_interval = "1s"
omit_hostname = true
[[inputs.http]]
urls = [%s]
data_format = "json"
[[outputs.mqtt]]
servers = ["tcp://%s"]
topic = "telegraf"
qos = 1
layout = "batch"
data_format = "json"
`

// BenchmarkHTTPDevices gives the CPU time for each value that reaches a broker, from 20 devices on lighttpd that
// are polled ten times a second. If TELEGRAF names that program, it does the same work meanwhile, with no disk buffer.
// Devices on one server take turns, where Telegraf asks for them all at once.
func BenchmarkHTTPDevices(b *testing.B) {
	for _, points := range []int{20, 200} {
		for _, servers := range []int{1, 20} {
			name := fmt.Sprintf("points=%d/servers=%d", points, servers)
			b.Run(name, func(b *testing.B) { benchmarkHTTPDevices(b, points, servers) })
		}
	}
}

func benchmarkHTTPDevices(b *testing.B, points, servers int) {
	var fields, declared, urls []string
	for i := range points {
		fields = append(fields, fmt.Sprintf(`"p%d":%d.25`, i, 200+i))
		declared = append(declared, fmt.Sprintf("p%d: {json: p%[1]d}", i))
	}
	var server *lab.Lighttpd
	var devices strings.Builder
	for i := range 20 {
		if i < servers {
			server = lab.NewLighttpd(b).Start()
		}
		server.Put(fmt.Sprint(i), "{"+strings.Join(fields, ",")+"}")
		urls = append(urls, fmt.Sprintf(`"http://%s/%d"`, server.Address, i))
		fmt.Fprintf(&devices, "  d%d: {profile: meter, http: {url: %s}}\n", i, urls[i])
	}
	ours := countReadings(b)
	ours.process = lab.NewGateway(b, "profiles: {meter: {poll: 100ms, points: {%s}}}\ndevices:\n%s"+
		"uplinks: {cloud: {mqtt: {url: \"mqtt://%s\"}}}\n", strings.Join(declared, ", "), &devices, ours.broker).Start().Process
	pollers := []*httpPoller{ours}
	if program := os.Getenv("TELEGRAF"); program != "" {
		theirs := countReadings(b)
		config := filepath.Join(b.TempDir(), "telegraf.conf")
		lab.Must(b, os.WriteFile(config, fmt.Appendf(nil, telegrafHTTPConfig, strings.Join(urls, ","), theirs.broker), 0o600))
		theirs.process = lab.Start(b, exec.Command(program, "--config", config))
		pollers = append(pollers, theirs)
	}
	for _, p := range pollers {
		lab.Eventually(b, "readings", func() bool { return p.readings.Load() > 400 })
	}
	for _, p := range pollers {
		p.readings.Store(0)
		p.cpuBefore = p.process.CPUTime()
	}
	for b.Loop() {
		time.Sleep(10 * time.Second)
	}
	b.ReportMetric(ours.cpuPerReading()/float64(points), "cpu-µs/value")
	b.ReportMetric(float64(ours.readings.Load())/b.Elapsed().Seconds(), "readings/s")
	for _, theirs := range pollers[1:] {
		b.ReportMetric(theirs.cpuPerReading()/float64(points), "telegraf-cpu-µs/value")
		b.ReportMetric(ours.cpuPerReading()/theirs.cpuPerReading(), "ratio")
	}
}

// httpPoller is a program under test, with a broker of its own.
type httpPoller struct {
	broker    string
	process   *lab.Process
	readings  atomic.Int64
	cpuBefore time.Duration
}

func countReadings(b *testing.B) *httpPoller {
	broker := lab.NewMosquitto(b).Start()
	p := &httpPoller{broker: broker.Address}
	subscriber := exec.Command("mosquitto_sub", "-h", "127.0.0.1", "-p", broker.Port, "-t", "#")
	subscriber.Stdout = p
	lab.Start(b, subscriber)
	return p
}

// Write counts readings by the name of their first point.
func (p *httpPoller) Write(published []byte) (int, error) {
	p.readings.Add(int64(strings.Count(string(published), `"p0":200.25`)))
	return len(published), nil
}

func (p *httpPoller) cpuPerReading() float64 {
	return float64((p.process.CPUTime() - p.cpuBefore).Microseconds()) / float64(p.readings.Load())
}
