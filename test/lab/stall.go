package lab

import (
	"testing"
	"time"

	"tidegate/edge/command"
)

// RefusesAStalledCommand checks, through the MQTT broker at address, that a write
// that a stalled link holds up past its deadline does not run, and that the next does.
func RefusesAStalledCommand(t testing.TB, address string) {
	device, url := Modbus(t)
	cloud := NewCloud(t, address)
	link := Relay(t, address)
	NewGateway(t, `
devices: {meter: {modbus: {url: %q}, poll: 100ms, points: {limit: {holding: 1, writable: true}}}}
uplinks: {cloud: {mqtt: {url: "mqtt://%s"}}}
`, url, link.Address()).Start()
	cloud.AwaitOnline(true)
	write := func(value int) *command.Error {
		return cloud.Call("write", map[string]any{"device": "meter", "point": "limit", "value": value}).Error
	}
	time.AfterFunc(command.Deadline+2*time.Second, link.Stall())
	if e := write(1); e == nil || e.Code != command.Expired || device.Writes() != 0 {
		t.Fatalf("answered with %v, after %d writes", e, device.Writes())
	}
	Eventually(t, "a fresh write to run", func() bool { return write(2) == nil })
	if device.Get(1) != 2 || device.Writes() != 1 {
		t.Errorf("the register holds %d after %d writes", device.Get(1), device.Writes())
	}
}
