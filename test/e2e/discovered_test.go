package e2e

import (
	"slices"
	"strings"
	"testing"
	"time"

	"tidegate/edge/command"
	"tidegate/edge/status"
	"tidegate/internal/mqttconn"
	"tidegate/test/lab"
)

const discoveredRooms = `
devices:
  rooms:
    mqtt: {url: "mqtt://%s", topic: "home/{device}", time: ts, availability: {topic: "home/{device}/lwt"}}
    points:
      temp: {unit: °C}
      target: {json: target, writable: true, max: 30, publish: "home/{device}/set"}
http: {listen: "127.0.0.1:0"}
`

// homeBroker is a broker with a client that plays the rooms, and that collects what is written to them.
type homeBroker struct {
	t       *testing.T
	address string
	conn    *mqttconn.Conn
	written chan string
}

func newHomeBroker(t *testing.T) *homeBroker {
	h := &homeBroker{t: t, address: lab.Broker(t), written: make(chan string, 10)}
	h.conn = lab.Subscribe(t, h.address, "home/+/set", func(m mqttconn.Incoming) {
		h.written <- m.Topic + " " + string(m.Payload)
	})
	return h
}

func (h *homeBroker) publish(topic, payload string) {
	h.t.Helper()
	lab.Must(h.t, h.conn.PublishWait(h.t.Context(), mqttconn.Publication{Topic: topic, Payload: []byte(payload)}))
}

func (h *homeBroker) expectWrite(want string) {
	h.t.Helper()
	select {
	case got := <-h.written:
		if got != want {
			h.t.Errorf("the broker got %q, want %q", got, want)
		}
	case <-time.After(lab.Patience):
		h.t.Fatalf("the broker never got %q", want)
	}
}

func TestDiscoveredDevicesAreDevicesLikeAnyOther(t *testing.T) {
	t.Parallel()
	home := newHomeBroker(t)
	g := lab.NewGateway(t, discoveredRooms, home.address).Start()
	lab.Eventually(t, "the subscription", func() bool { return g.Snapshot().Counts.Online == 1 })
	home.publish("home/hall", `{"temp":19.5,"ts":1700000000}`)
	home.publish("home/attic", `{"temp":12.5,"ts":1700000001}`)
	lab.Eventually(t, "both rooms in the status", func() bool { return g.Snapshot().Counts.Online == 3 })

	var devices []command.Device
	lab.Must(t, g.Call("devices", nil, &devices))
	var listed []string
	for _, d := range devices {
		listed = append(listed, d.Name+" of "+d.Entry)
	}
	if want := []string{"rooms of ", "rooms/attic of rooms", "rooms/hall of rooms"}; !slices.Equal(listed, want) {
		t.Errorf("the devices are %q, want %q", listed, want)
	}

	var s status.Snapshot
	lab.Must(t, g.Call("status", status.Params{Values: []string{"rooms/hall"}}, &s))
	if temp := s.Devices[2].Values[0]; temp.Value.Float() != 19.5 || temp.DeviceTime != 1700000000_000 || *temp.Age > 3600 {
		t.Errorf("the hall's temperature is %+v", temp)
	}
	awaitCLI(t, g, "status rooms", 0, `(?s)rooms/attic.*12\.5.*rooms/hall.*19\.5`)
	awaitCLI(t, g, "read rooms/hall", 0, `temp +19\.5 +°C`)
	awaitCLI(t, g, "read rooms/*", 0, `(?s)12\.5.*19\.5`)
	if _, view := lab.Fetch(t, s.Page+"view.json?open=rooms/attic"); !strings.Contains(view, `"value":"12.5"`) {
		t.Errorf("the page's view lacks the attic's value: %s", view)
	}

	awaitCLI(t, g, "write rooms/hall target 31", 1, "above the maximum")
	awaitCLI(t, g, "write rooms/hal target 20", 1, "did you mean `rooms/hall`")
	awaitCLI(t, g, "write rooms/hall targte 20", 1, "did you mean `target`")
	awaitCLI(t, g, "write rooms target 20", 1, "stands for many devices")
	awaitCLI(t, g, "write rooms/hall target 21", 0, "wrote 21")
	home.expectWrite("home/hall/set 21")

	home.publish("home/hall/lwt", "offline")
	lab.Eventually(t, "the hall to be offline", func() bool { return g.Snapshot().Counts.Offline == 1 })
	code, text := lab.Fetch(t, s.Page+"healthz")
	if code != 503 || !strings.Contains(text, "Device rooms/hall has been offline") {
		t.Errorf("the health is %d: %s", code, text)
	}
	_, metrics := lab.Fetch(t, s.Page+"metrics")
	for _, want := range []string{
		`device_up{device="rooms/hall",driver="mqtt"} 0`,
		`device_up{device="rooms/attic",driver="mqtt"} 1`,
	} {
		if !strings.Contains(metrics, want) {
			t.Errorf("the metrics lack %s", want)
		}
	}

	lab.Must(t, g.Stop())
	awaitCLI(t, g, "write rooms/attic target 18", 0, "wrote 18")
	home.expectWrite("home/attic/set 18")
	awaitCLI(t, g, "write rooms/a/b target 18", 1, "does not fit the topic")
}

func TestAPointThatADeviceNamesItselfIsNotWritable(t *testing.T) {
	t.Parallel()
	home := newHomeBroker(t)
	g := lab.NewGateway(t, `devices: {hall: {mqtt: {url: "mqtt://%s", topic: home/hall}}}`, home.address).Start()
	lab.Eventually(t, "a reading", func() bool {
		home.publish("home/hall", `{"temp":19.5}`)
		return g.Snapshot().Devices[0].Readings > 0
	})
	awaitCLI(t, g, "write hall temp 20", 1, "not writable")
	awaitCLI(t, g, "write hall humidity 20", 1, "unknown point")
	lab.Must(t, g.Stop())
	awaitCLI(t, g, "write hall temp 20", 1, "not writable")
}
