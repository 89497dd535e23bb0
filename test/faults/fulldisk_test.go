//go:build faults

package faults

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"tidegate/test/lab"
)

func TestACommandOnAFullDiskRunsOnce(t *testing.T) {
	for _, fullFromTheStart := range []bool{false, true} {
		dir, fill := smallDisk(t)
		device, url := lab.Modbus(t)
		broker := lab.Broker(t)
		cloud := lab.NewCloud(t, broker)
		g := lab.NewGateway(t, "")
		g.StateDir = filepath.Join(dir, "state")
		g.Configure(`
devices: {pump: {modbus: {url: %q}, points: {speed: {holding: 0, writable: true}}}}
uplinks: {cloud: {mqtt: {url: "mqtt://%s"}}}
`, url, broker)
		write := func() {
			cloud.AwaitOnline(true)
			lab.Must(t, cloud.Send(`{"id":"a1","method":"write","params":{"device":"pump","point":"speed","value":7}}`).
				Decode(nil))
			_ = g.Stop() // which fails on a full disk
			cloud.AwaitOnline(false)
		}
		if fullFromTheStart {
			lab.Must(t, os.WriteFile(filepath.Join(dir, "other"), []byte("the filler alone would fit"), 0o600))
			fill(true)
			g.Start()
		} else {
			g.Start()
			fill(true)
		}
		write()
		if !fullFromTheStart {
			// The room that was reserved outlasts a reboot.
			g.Env = []string{"RUNTIME_DIRECTORY=" + t.TempDir()}
		}
		g.Start()
		write()
		fill(false)
		g.Start()
		write()
		if device.Writes() != 1 {
			t.Errorf("full from the start is %v: %d writes", fullFromTheStart, device.Writes())
		}
	}
}

func TestAStopWithDiskAndTmpfsFullSaysWhatIsLost(t *testing.T) {
	dir, fill := smallDisk(t)
	p := newPlant(t, filepath.Join(dir, "state"), "buffer: {sync: 100ms}")
	runtime := filepath.Join(dir, "run")
	lab.Must(t, os.Mkdir(runtime, 0o700))
	p.Env = []string{"RUNTIME_DIRECTORY=" + runtime}
	p.sink.setDown(true)
	p.Start()
	fill(true)
	lab.Eventually(t, "the status to say so", func() bool {
		output, _ := p.CLI("status")
		return strings.Contains(output, "neither to disk nor to tmpfs")
	})
	p.meter.AwaitMore(t, 35)
	if p.Stop() == nil || !regexp.MustCompile(`so \d+ messages are lost`).MatchString(p.Output()) {
		t.Fatal("the stop does not say that messages are lost")
	}
	fill(false)
	p.sink.setDown(false)
	p.Start()
	lab.Eventually(t, "the report", func() bool {
		return slices.ContainsFunc(p.sink.received(), func(r lab.Record) bool {
			return r.Type == "dropped" && r.Values["reason"].Text() == "disk_failed" && r.Values["count"].Int() >= 35
		})
	})
}
