//go:build interop

package interop

import (
	"strings"
	"testing"

	"tidegate/test/lab"
)

func TestHomeAssistantSeesThePresentAndControlsWritablePoints(t *testing.T) {
	t.Parallel()
	broker := lab.NewMosquitto(t).Start()
	publish := func(topic, payload string, flags ...string) {
		args := append(flags, "-q", "1", "-t", topic, "-m", payload)
		lab.Must(t, broker.Client("mosquitto_pub", args...).Run())
	}
	publish("tidegate/lab/ha/boiler/set/set", "88", "-r")
	sub := lab.Start(t, broker.Client("mosquitto_sub", "-t", "#", "-F", "%t <%p>"))
	seen := 0
	await := func(text string) {
		t.Helper()
		lab.Eventually(t, text, func() bool { return strings.Contains(sub.Output()[seen:], text) })
	}
	await("<88>")

	device, url := lab.Modbus(t)
	device.Set(0, 215)
	link := lab.Relay(t, broker.Address)
	const site = `
devices:
  boiler:
    modbus: {url: %q, timeout: 1m}
    poll: 50ms
    points:
      temp: {holding: 0, scale: 0.1, unit: degC}
      set: {holding: 1, writable: true, min: 0, max: 90}
      %s
rules: {main: [{compute: {hot: temp > 50}}]}
uplinks: {home: {mqtt: {url: "mqtt://%s", home_assistant: %v}}}
`
	const sensor = "homeassistant/sensor/tidegate--lab--boiler/temp/config "
	const pump = "homeassistant/switch/tidegate--lab--boiler/pump/config "
	g := lab.NewGateway(t, site, url, "pump: {coil: 0, writable: true}", link.Address(), true).Start()
	await(`"unit_of_measurement":"°C","device_class":"temperature","state_class":"measurement"`)
	await(`"command_topic":"tidegate/lab/ha/boiler/set/set","min":0,"max":90`)
	await(pump + "<{")
	await("homeassistant/binary_sensor/tidegate--lab--boiler/hot/config <{")
	await(`tidegate/lab/status <{"online":true`)
	await(`"result":"retained"`)
	publish("tidegate/lab/ha/boiler/pump/set", "True")
	await(`ha/boiler/state <{"online":true,"points":{"temp":21.5,"set":0,"pump":true,"hot":false}}>`)

	link.Cut(true)
	await(`tidegate/lab/status <{"online":false`)
	seen = len(sub.Output())
	for _, tenths := range []uint16{300, 400} {
		device.Set(0, tenths)
		before := g.Snapshot().Flow.Buffered
		lab.Eventually(t, "more readings", func() bool { return g.Snapshot().Flow.Buffered > before+3 })
	}
	link.Cut(false)
	await(`"values":{"temp":30`)
	await(`"points":{"temp":40`)
	if strings.Contains(sub.Output(), `"points":{"temp":30`) {
		t.Error("the backlog passed for the present state")
	}

	await(sensor + "<{")
	seen = len(sub.Output())
	publish("homeassistant/status", "online")
	await(sensor + "<{")

	g.Configure(site, url, "", link.Address(), true)
	lab.Must(t, g.Call("reload", nil, nil))
	await(pump + "<>")

	lab.Must(t, g.Stop())
	g.Configure(site, url, "", link.Address(), false)
	g.Start()
	await(sensor + "<>")
	await("tidegate/lab/ha/boiler/state <>")
}
