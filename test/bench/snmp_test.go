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

	paho "github.com/eclipse/paho.mqtt.golang"

	"tidegate/test/lab"
)

const (
	snmpPoints = 50
	snmpColumn = "1.3.6.1.4.1.8072.9999"
	snmpValue  = 7654321
)

// BenchmarkSNMP gives the CPU for each value from snmpd to Mosquitto. If TELEGRAF
// is the path of that program, it gives its CPU for the same job too, and the ratio.
func BenchmarkSNMP(b *testing.B) {
	var objects []string
	for i := range snmpPoints {
		objects = append(objects, fmt.Sprintf("override .%s.1.%d integer %d", snmpColumn, i+1, snmpValue))
	}
	for _, devices := range []int{10, 100} {
		b.Run(fmt.Sprintf("%dx%d", devices, snmpPoints), func(b *testing.B) {
			agent := lab.NewSNMPD(b).Start(objects...)
			broker := lab.NewMosquitto(b).Start()
			delivered := countSNMPValues(b, broker.Address)
			cost := func(p *lab.Process) float64 {
				before := delivered.Load()
				lab.Eventually(b, "values", func() bool { return delivered.Load() > before })
				time.Sleep(2 * time.Second)
				values := delivered.Load()
				used := p.CPUTime()
				time.Sleep(10 * time.Second)
				defer p.Kill()
				return float64(p.CPUTime()-used) / float64(delivered.Load()-values)
			}
			ours := cost(lab.NewGateway(b, "%s", snmpConfig(devices, agent.Address, broker.Address)).Start().Process)
			b.ReportMetric(0, "ns/op")
			b.ReportMetric(ours, "cpu-ns/value")
			program := os.Getenv("TELEGRAF")
			if program == "" {
				return
			}
			for _, way := range []string{"fields", "table"} {
				path := filepath.Join(b.TempDir(), "telegraf.conf")
				lab.Must(b, os.WriteFile(path, []byte(telegrafSNMPConfig(way, devices, agent.Address, broker.Address)), 0o600))
				theirs := cost(lab.Start(b, exec.Command(program, "--config", path)))
				b.ReportMetric(theirs, "telegraf-"+way+"-ns/value")
				b.ReportMetric(ours/theirs, "×telegraf-"+way)
			}
		})
	}
}

// countSNMPValues counts the values that reach the broker, in any JSON.
func countSNMPValues(b *testing.B, broker string) *atomic.Int64 {
	var count atomic.Int64
	client := paho.NewClient(paho.NewClientOptions().AddBroker("tcp://" + broker))
	await := func(token paho.Token) {
		token.Wait()
		lab.Must(b, token.Error())
	}
	await(client.Connect())
	b.Cleanup(func() { client.Disconnect(0) })
	await(client.Subscribe("#", 0, func(_ paho.Client, m paho.Message) {
		count.Add(int64(strings.Count(string(m.Payload()), fmt.Sprint(":", snmpValue))))
	}))
	return &count
}

func snmpConfig(devices int, agent, broker string) string {
	var text strings.Builder
	text.WriteString("profiles:\n  p:\n    poll: 1s\n    points:\n")
	for i := range snmpPoints {
		fmt.Fprintf(&text, "      r%d: {oid: %s.1.%d}\n", i, snmpColumn, i+1)
	}
	text.WriteString("devices:\n")
	for i := range devices {
		fmt.Fprintf(&text, "  d%d: {profile: p, snmp: {url: 'udp://%s', community: lab}}\n", i, agent)
	}
	fmt.Fprintf(&text, "uplinks: {cloud: {mqtt: {url: 'mqtt://%s'}}}", broker)
	return text.String()
}

// telegrafSNMPConfig reads the objects as single fields, or as a table's column, which it fetches in bulk.
func telegrafSNMPConfig(way string, devices int, agent, broker string) string {
	var text strings.Builder
	fmt.Fprintf(&text, `
[agent]
interval = "1s"
flush_interval = "1s"
snmp_translator = "gosmi"
metric_buffer_limit = 100000
[[outputs.mqtt]]
servers = ["tcp://%s"]
topic = "telegraf"
qos = 1
layout = "batch"
data_format = "json"
`, broker)
	for range devices {
		fmt.Fprintf(&text, "[[inputs.snmp]]\nagents = ['udp://%s']\ncommunity = 'lab'\npath = []\nmax_repetitions = 25\n", agent)
		if way == "table" {
			fmt.Fprintf(&text, "[[inputs.snmp.table]]\nname = 't'\nindex_as_tag = true\n"+
				"[[inputs.snmp.table.field]]\nname = 'r'\noid = '.%s.1'\n", snmpColumn)
			continue
		}
		for i := range snmpPoints {
			fmt.Fprintf(&text, "[[inputs.snmp.field]]\nname = 'r%d'\noid = '.%s.1.%d'\n", i, snmpColumn, i+1)
		}
	}
	return text.String()
}
