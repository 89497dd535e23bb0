package e2e

import (
	"os"
	"strings"
	"testing"

	"tidegate/test/lab"
)

func TestARunawayScriptCostsNeitherTheMemoryNorAReading(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		script, logged string
		mostMiB        int64
	}{
		"doubling": {"var s = 'x'; for (var i = 0; i < 32; i++) s += s; msg.last = s[0];", "a string or array would be over", 90},
		"growing":  {"var a = []; for (;;) a.push('x'.repeat(100).repeat(100));", "it took over 32 MiB", 200},
		"keeping":  {"(globalThis.history ??= []).push('x'.repeat(1e3).repeat(1e3));", "global variables were cleared: history", 90},
	} {
		t.Run(name, func(t *testing.T) {
			device, url := lab.Modbus(t)
			polls, broker := lab.CountPolls(device, 0), lab.Broker(t)
			cloud := lab.NewCloud(t, broker)
			g := lab.NewGateway(t, `
devices: {d: {modbus: {url: %q}, poll: 10ms, points: {n: {holding: 0}}}}
rules: {main: [{script: {transform: "%s return {msg: msg};", timeout: 1s}}]}
uplinks: {cloud: {mqtt: {url: "mqtt://%s"}}}`, url, c.script, broker).Start()
			polls.AwaitMore(t, 200)
			polls.AwaitAll(t, "d", "n", cloud.Records)
			peak := g.PeakRSS() >> 20
			// A ready program may be a race build, which takes several times the memory.
			if t.Logf("peak %d MiB", peak); peak > c.mostMiB && os.Getenv("TIDEGATE_BIN") == "" || !strings.Contains(g.Output(), c.logged) {
				t.Errorf("it took %d MiB, or did not log %q", peak, c.logged)
			}
		})
	}
}
