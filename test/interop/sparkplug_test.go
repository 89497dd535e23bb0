//go:build interop

package interop

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"tidegate/test/lab"
)

// sparkplugPolls resolves aliases as a host does. It returns whether each poll first came as historical data.
func sparkplugPolls(t *testing.T, messages []lab.SparkplugMessage) map[int64]bool {
	polls := map[int64]bool{}
	names := map[uint64]string{}
	current := 0.0
	for _, m := range messages {
		for _, metric := range m.Metrics {
			if strings.Contains(m.Topic, "/DBIRTH/") {
				names[metric.Alias] = metric.Name
			} else if !strings.Contains(m.Topic, "/DDATA/") {
				continue
			}
			n, _ := metric.Value.(float64)
			switch name := names[metric.Alias]; {
			case metric.Value == nil && metric.Name != "":
			case name == "temp" && n == -12.3, name == "set", name == "pump" && metric.Value == false:
			case name != "n":
				t.Fatalf("%s: %q is %+v", m.Topic, name, metric)
			case !metric.IsHistorical && n < current:
				t.Fatalf("poll %v passed for the present after poll %v", n, current)
			default:
				if !metric.IsHistorical {
					current = n
				}
				if _, seen := polls[int64(n)]; !seen && metric.Name == "" {
					polls[int64(n)] = metric.IsHistorical
				}
			}
		}
	}
	return polls
}

const sparkplugSite = `
devices:
  meter:
    modbus: {url: %q, timeout: 1m}
    poll: 20ms
    points:
      n: {holding: 0}
      temp: {holding: 1, type: int16, scale: 0.1, unit: °C}
      set: {holding: 2, type: int16, writable: true}
      pump: {holding: 3, bit: 0}
uplinks: {scada: {sparkplug: {url: "mqtt://%s", group: plant, version: %s}}}
`

func TestEverySparkplugValueArrivesAcrossAnOutageAndACrash(t *testing.T) {
	t.Parallel()
	for _, version := range []string{"5", "3.1.1"} {
		t.Run(version, func(t *testing.T) {
			t.Parallel()
			device, url := lab.Modbus(t)
			device.Set(1, 65536-123)
			polls := lab.CountPolls(device, 0)
			broker := lab.NewMosquitto(t).Start()
			messages := lab.SparkplugHost(t, broker)
			const commands = "spBv1.0/plant/DCMD/lab/meter"
			lab.SparkplugPublish(t, broker, commands, `{"metrics":[{"name":"set","type":"Int16","value":9}]}`, "-r")
			link := lab.Relay(t, broker.Address)
			g := lab.NewGateway(t, sparkplugSite, url, link.Address(), version).Start()
			lab.Eventually(t, "the first data", func() bool { return len(sparkplugPolls(t, messages())) > 10 })

			link.Cut(true)
			polls.AwaitMore(t, 30)
			duringOutage := polls.Load() - 5
			lab.Must(t, g.Stop())
			g.Start()
			polls.AwaitMore(t, 20)
			link.Cut(false)
			last := polls.Load()
			lab.Eventually(t, "the backlog", func() bool {
				_, arrived := sparkplugPolls(t, messages())[last]
				return arrived
			})
			got := sparkplugPolls(t, messages())
			for n := int64(1); n <= last; n++ {
				if _, arrived := got[n]; !arrived {
					t.Fatalf("poll %d of %d is missing", n, last)
				}
			}
			if !got[duringOutage] {
				t.Errorf("poll %d, from the outage, was not historical", duringOutage)
			}

			g.Kill()
			g.Start()
			var bdSeqs []any
			lab.Eventually(t, "a third birth", func() bool {
				bdSeqs = nil
				for _, m := range messages() {
					if m.Topic == "spBv1.0/plant/NBIRTH/lab" {
						bdSeqs = append(bdSeqs, m.Metrics[0].Value)
					}
				}
				return len(bdSeqs) >= 3
			})
			if len(slices.Compact(slices.Clone(bdSeqs))) != len(bdSeqs) {
				t.Errorf("births had the bdSeqs %v", bdSeqs)
			}

			lab.SparkplugPublish(t, broker, commands, `{"metrics":[{"name":"set","type":"Int16","value":-7}]}`)
			lab.Eventually(t, "the write to show", func() bool {
				return slices.ContainsFunc(messages(), func(m lab.SparkplugMessage) bool {
					return strings.Contains(m.Topic, "/DDATA/") && m.Metrics[2].Value == -7.0
				})
			})
			for _, m := range messages() {
				if strings.Contains(m.Topic, "/DDATA/") && m.Metrics[2].Value == 9.0 {
					t.Fatal("the retained command ran")
				}
				isWholeBirth := strings.Contains(m.Topic, "/DBIRTH/") && len(m.Metrics) == 4
				if isWholeBirth && m.Metrics[1].Properties["engUnit"].Value != "°C" {
					t.Fatalf("the birth has no unit: %+v", m.Metrics[1])
				}
			}
		})
	}
}

func TestSparkplugDataThatAccessRulesDropIsKept(t *testing.T) {
	t.Parallel()
	rules := filepath.Join(t.TempDir(), "acl")
	lab.Must(t, os.WriteFile(rules, []byte("topic readwrite #\ntopic deny spBv1.0/plant/DDATA/#\n"), 0o600))
	broker := lab.NewMosquitto(t, "acl_file "+rules, "max_queued_messages 1000").Start()
	messages := lab.SparkplugHost(t, broker)
	device, url := lab.Modbus(t)
	device.Set(1, 65536-123)
	polls := lab.CountPolls(device, 0)
	g := lab.NewGateway(t, sparkplugSite, url, broker.Address, "5").Start()
	lab.Eventually(t, "the status to name the topic", func() bool {
		status, _ := g.CLI("status")
		return strings.Contains(status, "spBv1.0/plant/DDATA/lab/meter")
	})
	lab.Must(t, os.WriteFile(rules, []byte("topic readwrite #\n"), 0o600))
	broker.Signal(syscall.SIGHUP)
	last := polls.Load()
	lab.Eventually(t, "every poll", func() bool {
		got := sparkplugPolls(t, messages())
		for n := int64(1); n <= last; n++ {
			if _, arrived := got[n]; !arrived {
				return false
			}
		}
		return true
	})
}
