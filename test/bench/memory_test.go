//go:build bench

package bench

import (
	"encoding/json"
	"flag"
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"go.yaml.in/yaml/v4"

	"tidegate/test/lab"
)

var cgroup = flag.String("cgroup", "", "directory of a cgroup, with a memory limit, for the daemon of BenchmarkConfigMemory")

// writtenOut returns the `devices` section of a load, with no profile. The devices' points are alike.
func (l load) writtenOut(addresses []string) string {
	var config strings.Builder
	config.WriteString("devices:\n")
	points := l.pointsYAML()
	for i := range l.devices {
		fmt.Fprintf(&config, "  d%d:\n    poll: %v\n    modbus: {url: \"tcp://%s\", unit: %d}\n%s",
			i, l.poll, addresses[i], 1+i/200, points)
	}
	return config.String()
}

// restyle rewrites a section that has each point on one line: with each setting on a line of its own, all as JSON,
// or with names that no two devices share.
func restyle(b *testing.B, section, style string) string {
	switch style {
	case "unlike":
		devices := strings.SplitAfter(section, "points:\n")
		for i, device := range devices {
			devices[i] = strings.ReplaceAll(device, `      "`, fmt.Sprintf(`      "%d_`, i))
		}
		return strings.Join(devices, "")
	case "block":
		unfold := strings.NewReplacer(": {", ":\n       ", ", ", "\n       ", "}", "")
		return unfold.Replace(section)
	case "json":
		var file struct{ Devices any }
		lab.Must(b, yaml.Unmarshal([]byte(section), &file))
		text, err := json.Marshal(file.Devices)
		lab.Must(b, err)
		return fmt.Sprintf("devices: %s\n", text)
	default:
		return section
	}
}

// BenchmarkConfigMemory gives the peak RSS of each thing that reads a config in which every point is written out.
func BenchmarkConfigMemory(b *testing.B) {
	for _, l := range largeConfigs {
		for _, style := range []string{"flow", "block", "json", "unlike"} {
			b.Run(fmt.Sprintf("%dx%d/%s", l.devices, l.points, style), func(b *testing.B) {
				measureConfigMemory(b, l, style)
			})
		}
	}
}

func measureConfigMemory(b *testing.B, l load, style string) {
	const uplink = "uplinks: {cloud: {mqtt: {url: \"mqtt://%s\", username: lab, password: \"${PASSWORD}\"}}}\n"
	uplinks := fmt.Sprintf(uplink, lab.Broker(b))
	devices := restyle(b, l.writtenOut(l.serve(b).addresses), style)
	g := lab.NewGateway(b, "%s%s", devices, uplinks)
	g.Cgroup = *cgroup
	g.Env = []string{"PASSWORD=first password"}
	b.ReportMetric(0, "ns/op")

	// The kernel's own account of a child's peak includes this process's.
	check := lab.Start(b, g.Command("check"))
	var peak int64
	for !check.Exited() {
		peak = max(peak, check.PeakRSS())
		time.Sleep(2 * time.Millisecond)
	}
	b.ReportMetric(float64(peak>>20), "check-MiB")

	var used time.Duration
	report := func(step string) {
		b.ReportMetric(float64(g.PeakRSS()>>20), step+"-MiB")
		b.ReportMetric(float64((g.CPUTime() - used).Milliseconds()), step+"-cpu-ms")
		used = g.CPUTime()
		lab.Must(b, os.WriteFile(fmt.Sprintf("/proc/%d/clear_refs", g.Pid), []byte("5"), 0)) // resets the peak
	}
	start := func() {
		used = 0
		g.Start()
		lab.Eventually(b, "the first polls", func() bool {
			time.Sleep(time.Second)
			return g.Snapshot().Counts.Online == l.devices
		})
	}

	start()
	report("start")

	lab.Must(b, g.Call("config.get", nil, nil))
	report("get")

	// The gateway keeps the last four files.
	for i := range 4 {
		g.Configure("%s%squeue: {high: %d}\n", devices, uplinks, 1000+i)
		lab.Must(b, g.Call("reload", nil, nil))
	}
	report("reloads")

	// A config that is sent is at most 1 MiB, but a new password is tried with the whole local file.
	lab.Must(b, g.Call("credentials.set", map[string]any{"secrets": map[string]string{"PASSWORD": "second password"}}, nil))
	lab.Must(b, g.Call("config.rollback", nil, nil))
	lab.Must(b, g.Call("config.set", map[string]string{"yaml": uplinks, "tag": "small"}, nil))
	lab.Must(b, g.Call("config.rollback", nil, nil))
	report("set")

	lab.Must(b, g.Stop())
	g.Configure("%s%squeue: {hihg: 1}\n", devices, uplinks)
	start()
	report("last-good")
}
