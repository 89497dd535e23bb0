// Package e2e runs the real binary against simulators and an embedded broker. It needs only Go.
package e2e

import (
	"testing"

	"tidegate/test/lab"
)

func TestBacklogSurvivesAnOutageAndARestart(t *testing.T) {
	t.Parallel()
	device, url := lab.Modbus(t)
	polls := lab.CountPolls(device, 0)
	broker := lab.Broker(t)
	cloud := lab.NewCloud(t, broker)
	link := lab.Relay(t, broker)
	g := lab.NewGateway(t, `
devices: {meter: {modbus: {url: %q}, poll: 10ms, points: {n: {holding: 0}}}}
uplinks: {cloud: {mqtt: {url: "mqtt://%s"}}}
`, url, link.Address()).Start()

	cloud.AwaitOnline(true)
	polls.AwaitMore(t, 10)
	link.Cut(true)
	cloud.AwaitOnline(false)
	polls.AwaitMore(t, 150)
	lab.Must(t, g.Stop())
	g.Start()
	polls.AwaitMore(t, 10)
	link.Cut(false)
	polls.AwaitAll(t, "meter", "n", cloud.Records)
}
