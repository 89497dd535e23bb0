//go:build !slim

package rules

import (
	"strings"
	"testing"
	"time"

	"tidegate/internal/message"
)

func TestANodesStateIsBoundedOverAllItsDevices(t *testing.T) {
	for name, script := range map[string]string{
		"state":   `{timeout: 1s, filter: "state.log = 'x'.repeat(1e3).repeat(1e3); return true;"}`,
		"prevMsg": `{timeout: 1s, generate: "return {metadata: {log: 'x'.repeat(1e3).repeat(1e3)}};"}`,
	} {
		r, chain := &recorder{}, "main: [{script: "+script+"}]"
		e := Simulate(mustCompile(t, chain, benchSite(9, 1)), r.host(), time.Now(), nil)
		for i, d := range benchSite(9, 1).Devices {
			e.Feed(reading(d.Name, int64(i), 0))
		}
		expect(t, r.values(message.Telemetry, "n"), "0 1 2 3 4 5 6 7 8")
		if s := e.Stats()[0]; s.Failures != 1 || !strings.Contains(s.LastError, "for all its devices would be over 8 MiB") {
			t.Errorf("%s: %d failures: %s", name, s.Failures, s.LastError)
		}
		e.Swap(mustCompile(t, chain, benchSite(7, 1)))
		if e.Feed(reading("new", 9, 0)); e.Stats()[0].Failures != 1 {
			t.Errorf("%s: a device that has gone still takes room", name)
		}
		e.Close()
	}
}
