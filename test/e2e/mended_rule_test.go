package e2e

import (
	"slices"
	"testing"

	"tidegate/edge/status"
	"tidegate/test/lab"
)

func TestARuleNodeStopsFailingWithTheConfigThatMadeItFail(t *testing.T) {
	t.Parallel()
	const config = `
devices: {boiler: {variables: {}, poll: 1h, points: {temp: {initial: %s}}}}
rules: {main: [{alarm: {type: overheat, when: temp > 85}}]}
uplinks: {cloud: {mqtt: {url: "mqtt://%s"}}}
`
	broker := lab.FreeAddress(t)
	g := lab.NewGateway(t, config, "text", broker).Start()
	isFailing := func() bool {
		return slices.ContainsFunc(g.Snapshot().Rules, func(n status.Node) bool { return n.Failing })
	}
	reload := func(temp string) {
		g.Configure(config, temp, broker)
		lab.Must(t, g.Call("reload", nil, nil))
		lab.Must(t, g.Call("reload", nil, nil)) // which waits for the first to be applied
	}
	lab.Eventually(t, "the node to fail", isFailing)
	reload("70")
	if isFailing() {
		t.Error("the node is still listed as failing")
	}
	reload("other")
	lab.Eventually(t, "the node to fail again", isFailing)
}
