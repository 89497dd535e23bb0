//go:build bench

package bench

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"tidegate/test/lab"
)

const opcuaNodes = 2000

// BenchmarkOPCUA polls Doubles from node-opcua, through the buffer, to Mosquitto.
func BenchmarkOPCUA(b *testing.B) {
	for _, c := range []struct {
		name     string
		devices  int
		poll     time.Duration
		security string
	}{
		{"2000-a-second", 1, time.Second, "none"},
		{"20000-a-second-encrypted", 1, 100 * time.Millisecond, "encrypt"},
		{"120000-a-second", 6, 100 * time.Millisecond, "none"},
	} {
		b.Run(c.name, func(b *testing.B) {
			server := lab.NewOPCUA(b, lab.OPCUAOptions{Values: opcuaNodes, Fast: true}).Start()
			settings := fmt.Sprintf("url: %q, security: %s", server.URL, c.security)
			if c.security != "none" {
				settings += fmt.Sprintf(", fingerprint: %q", server.Fingerprint())
			}
			var config strings.Builder
			fmt.Fprintf(&config, "profiles:\n plc:\n  poll: %v\n  opcua: {%s}\n  points:\n", c.poll, settings)
			for i := range opcuaNodes {
				fmt.Fprintf(&config, "   v%d: {node: \"nsu=urn:press;s=v%d\"}\n", i, i)
			}
			config.WriteString("devices:\n")
			for i := range c.devices {
				fmt.Fprintf(&config, " d%d: {profile: plc}\n", i)
			}
			g := lab.NewGateway(b, "%suplinks: {cloud: {%s}}", config.String(), mosquitto(b)).Start()
			lab.Eventually(b, "readings", func() bool { return g.Snapshot().Uplinks[0].Delivered > int64(5*c.devices) })
			before := g.Snapshot().Uplinks[0].Delivered
			used := g.CPUTime()
			began := time.Now()
			time.Sleep(15 * time.Second)
			used = g.CPUTime() - used
			values := float64(g.Snapshot().Uplinks[0].Delivered-before) * opcuaNodes
			b.ReportMetric(0, "ns/op")
			b.ReportMetric(float64(used)/values, "cpu-ns/value")
			b.ReportMetric(values/time.Since(began).Seconds(), "values/s")
			b.ReportMetric(float64(g.PeakRSS())/(1<<20), "peak-MiB")
			if output, err := g.CLI("read", "d0"); err != nil || strings.Contains(output, "Bad") {
				b.Errorf("the values are not all good: %v: %.300s", err, output)
			}
		})
	}
}

// BenchmarkOPCUAByTelegraf gives the first load to the Telegraf that $TELEGRAF names, with its buffer in memory.
func BenchmarkOPCUAByTelegraf(b *testing.B) {
	program := os.Getenv("TELEGRAF")
	if program == "" {
		b.Skip("TELEGRAF is not set")
	}
	server := lab.NewOPCUA(b, lab.OPCUAOptions{Values: opcuaNodes, Fast: true}).Start()
	broker := lab.NewMosquitto(b).Start()
	config := fmt.Sprintf(`
		[agent]
		interval = "1s"
		flush_interval = "1s"
		metric_batch_size = %d
		omit_hostname = true
		[[outputs.mqtt]]
		servers = ["tcp://%s"]
		topic = "telegraf"
		qos = 1
		layout = "batch"
		data_format = "json"
		[[inputs.opcua]]
		endpoint = %q
		security_policy = "None"
		security_mode = "None"
		tagexclude = ["id"]
		nodes = [`, opcuaNodes, broker.Address, server.URL)
	for i := range opcuaNodes {
		config += fmt.Sprintf("{name = 'v%d', namespace = '2', identifier_type = 's', identifier = 'v%d'},\n", i, i)
	}
	path := filepath.Join(b.TempDir(), "telegraf.conf")
	lab.Must(b, os.WriteFile(path, []byte(config+"]"), 0o600))
	// Each line is the length of a payload, which holds one poll.
	counter := lab.Start(b, exec.Command("mosquitto_sub", "-L", "mqtt://"+broker.Address+"/telegraf", "-F", "%l"))
	polls := func() int { return strings.Count(counter.Output(), "\n") }
	telegraf := lab.Start(b, exec.Command(program, "--config", path))
	lab.Eventually(b, "readings", func() bool { return polls() > 5 })
	before := polls()
	used := telegraf.CPUTime()
	began := time.Now()
	time.Sleep(15 * time.Second)
	values := float64(polls()-before) * opcuaNodes
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(float64(telegraf.CPUTime()-used)/values, "cpu-ns/value")
	b.ReportMetric(values/time.Since(began).Seconds(), "values/s")
	b.ReportMetric(float64(telegraf.PeakRSS())/(1<<20), "peak-MiB")
}
