//go:build interop

package interop

import (
	"bytes"
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"tidegate/test/lab"
)

type sparkplugMetric struct {
	Name         string
	Alias        uint64
	Value        any
	IsHistorical bool
	Properties   map[string]struct{ Value any }
}

type sparkplugMessage struct {
	Topic   string
	Seq     int
	Metrics []sparkplugMetric
}

// eclipseCodec finds sparkplug-payload where .ci/run installs it.
func eclipseCodec(args ...string) *exec.Cmd {
	cmd := exec.Command("node", append([]string{"testdata/sparkplug.js"}, args...)...)
	cmd.Env = append(os.Environ(), "NODE_PATH="+os.ExpandEnv("$HOME/.cache/tidegate/node_modules"))
	return cmd
}

// sparkplugHost subscribes with mosquitto_sub, and reads with Eclipse's decoder.
func sparkplugHost(t *testing.T, broker *lab.Mosquitto) func() []sparkplugMessage {
	t.Helper()
	if output, err := eclipseCodec("{}").CombinedOutput(); err != nil {
		t.Fatalf("install sparkplug-payload as .ci/run does: %v: %s", err, output)
	}
	pipe, feed, err := os.Pipe()
	lab.Must(t, err)
	decode := eclipseCodec()
	decode.Stdin = pipe
	decoder := lab.Start(t, decode)
	sub := broker.Client("mosquitto_sub", "-t", "spBv1.0/plant/#", "-F", "%t %x")
	sub.Stdout = feed
	lab.Must(t, sub.Start())
	t.Cleanup(func() {
		_ = sub.Process.Kill()
		_ = sub.Wait()
		_ = feed.Close()
		_ = pipe.Close()
	})
	lab.Eventually(t, "the subscription", func() bool {
		sparkplugPublish(t, broker, "spBv1.0/plant/ready", `{"timestamp":1}`)
		return strings.Contains(decoder.Output(), "ready")
	})
	return func() (all []sparkplugMessage) {
		for line := range strings.Lines(decoder.Output()) {
			var m sparkplugMessage
			if strings.HasSuffix(line, "\n") {
				lab.Must(t, json.Unmarshal([]byte(line), &m))
				all = append(all, m)
			}
		}
		return all
	}
}

func sparkplugPublish(t *testing.T, broker *lab.Mosquitto, topic, payload string, flags ...string) {
	t.Helper()
	encoded, err := eclipseCodec(payload).Output()
	lab.Must(t, err)
	pub := broker.Client("mosquitto_pub", append(flags, "-q", "1", "-t", topic, "-s")...)
	pub.Stdin = bytes.NewReader(encoded)
	lab.Must(t, pub.Run())
}

// sparkplugPolls resolves aliases as a host does. It returns whether each poll first came as historical data.
func sparkplugPolls(t *testing.T, messages []sparkplugMessage) map[int64]bool {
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
			messages := sparkplugHost(t, broker)
			const commands = "spBv1.0/plant/DCMD/lab/meter"
			sparkplugPublish(t, broker, commands, `{"metrics":[{"name":"set","type":"Int16","value":9}]}`, "-r")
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

			sparkplugPublish(t, broker, commands, `{"metrics":[{"name":"set","type":"Int16","value":-7}]}`)
			lab.Eventually(t, "the write to show", func() bool {
				return slices.ContainsFunc(messages(), func(m sparkplugMessage) bool {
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
	messages := sparkplugHost(t, broker)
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
