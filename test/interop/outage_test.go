//go:build interop

package interop

import (
	"encoding/json"
	"strings"
	"testing"

	"tidegate/test/lab"
)

func TestEveryReadingArrivesOnceMosquittoIsBack(t *testing.T) {
	t.Parallel()
	for _, away := range []string{"from the start", "from midway"} {
		t.Run(away, func(t *testing.T) {
			t.Parallel()
			device, url := lab.Modbus(t)
			polls := lab.CountPolls(device, 0)
			broker := lab.NewMosquitto(t).Start()
			sub := lastingSubscriber(t, broker, "tidegate/lab/telemetry")
			records := func() (all []lab.Record) {
				for line := range strings.Lines(sub.Output()) {
					var batch []lab.Record
					if json.Unmarshal([]byte(line), &batch) == nil {
						all = append(all, batch...)
					}
				}
				return all
			}
			g := lab.NewGateway(t, `
devices: {meter: {modbus: {url: %q, timeout: 1m}, poll: 20ms, points: {n: {holding: 0}}}}
uplinks: {cloud: {mqtt: {url: "mqtt://%s"}}}
`, url, broker.Address)
			if away == "from midway" {
				g.Start()
				lab.Eventually(t, "the first readings", func() bool { return len(records()) > 10 })
			}
			lab.Must(t, broker.Stop())
			if g.Process == nil {
				g.Start()
			}
			polls.AwaitMore(t, 70)
			lab.Must(t, g.Stop())
			g.Start()
			polls.AwaitMore(t, 20)
			broker.Start()
			polls.AwaitAll(t, "meter", "n", records)
		})
	}
}

// lastingSubscriber has a session that outlasts the broker, and reconnects by itself. Its output begins with empty arrays.
func lastingSubscriber(t *testing.T, broker *lab.Mosquitto, topic string) *lab.Process {
	sub := lab.Start(t, broker.Client("mosquitto_sub", "-q", "1", "-c", "-i", "cloud", "-t", topic))
	lab.Eventually(t, "the subscription", func() bool {
		err := broker.Client("mosquitto_pub", "-t", topic, "-m", "[]").Run()
		return err == nil && sub.Output() != ""
	})
	return sub
}
