package e2e

import (
	"sync"
	"testing"

	"tidegate/internal/mqttconn"
	"tidegate/test/lab"
)

func TestAnEntityGoesWithTheRuleThatMadeItsPoint(t *testing.T) {
	t.Parallel()
	const site = `
devices: {boiler: {modbus: {url: %q}, poll: 50ms, points: {temp: {holding: 0}}}}
rules: {main: [%s]}
uplinks: {home: {mqtt: {url: "mqtt://%s", home_assistant: true}}}
`
	const (
		first   = `{script: {timeout: 1s, transform: "msg.a = 1; return {msg: msg};"}},`
		second  = `{script: {timeout: 1s, transform: "msg.b = 2; return {msg: msg};"}},`
		compute = `{compute: {c: temp + 3}},`
	)
	_, url := lab.Modbus(t)
	broker := lab.Broker(t)
	var announced sync.Map // by topic
	lab.Subscribe(t, broker, "homeassistant/#", func(m mqttconn.Incoming) { announced.Store(m.Topic, len(m.Payload) > 0) })
	g := lab.NewGateway(t, site, url, first+second+compute, broker).Start()
	await := func(want string) {
		t.Helper()
		lab.Eventually(t, "the entities"+want, func() bool {
			got := ""
			for _, point := range []string{"temp", "a", "b", "c"} {
				if has, _ := announced.Load("homeassistant/sensor/tidegate--lab--boiler/" + point + "/config"); has == true {
					got += " " + point
				}
			}
			return got == want
		})
	}
	await(" temp a b c")
	for _, step := range []struct{ nodes, want string }{
		{second + compute, " temp b c"},
		{second, " temp b"},
		{first + second, " temp a b"},
		{"", " temp"},
	} {
		g.Configure(site, url, step.nodes, broker)
		lab.Must(t, g.Call("reload", nil, nil))
		await(step.want)
	}
}
