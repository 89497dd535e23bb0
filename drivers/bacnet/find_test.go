//go:build !slim

package bacnet

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"tidegate/drivers"
	"tidegate/drivers/bacnet/wire"
	"tidegate/drivers/drivertest"
	"tidegate/internal/message"
	sim "tidegate/sim/bacnetsim"
)

const input = "t: {object: 'analog-input:1'}"

// addNumbered adds a device whose input holds its instance.
func addNumbered(node *sim.Node, instance uint32, at wire.Remote) *sim.Device {
	device := node.Add(sim.Options{Instance: instance, Remote: at})
	device.Set("analog-input:1", sim.Real(float32(instance)))
	return device
}

func TestDevicesThatShareARoutersAddressAreToldApart(t *testing.T) {
	onSite(t, func(t *testing.T, s *site) {
		router := s.node(1)
		addNumbered(router, 1, wire.Remote{})
		addNumbered(router, 2, behind(7, 5))
		addNumbered(router, 3, behind(8, 5))
		addNumbered(router, 4, wire.Remote{Network: 8, MAC: "\x00\x05"})
		for settings, want := range map[string]string{
			"":                                "t=1",
			"device: 1":                       "t=1",
			"device: 2":                       "t=2",
			"device: 3, network: 8":           "t=3",
			"network: 7, mac: 5":              "t=2",
			"network: 8, mac: 0x0005":         "t=4",
			"device: 2, network: 8":           "no device answered Who-Is for device 2",
			"device: 2, network: 8, mac: 5":   "network 8 mac 5 is not device 2",
			"device: 2, network: 9, mac: 5":   "the router has no way to network 9",
			"device: 2, network: 7, mac: 100": "no reply from 192.0.2.1:47808 network 7 mac 100",
			"device: 9":                       "the device at 192.0.2.1:47808 is not device 9",
		} {
			wantIn(t, s.open("url: 'udp://192.0.2.1', "+settings, input).Now(), want)
		}
	})
}

func TestAnotherDeviceAtTheAddressIsNeitherReadNorWritten(t *testing.T) {
	for _, multiple := range []sim.Multiple{sim.Serves, sim.Rejects, sim.AllOrNothing} {
		onSite(t, func(t *testing.T, s *site) {
			node := s.node(1)
			node.Add(sim.Options{Instance: 1, Multiple: multiple}).Set("analog-output:1", sim.Real(1))
			const point = "p: {object: 'analog-output:1', writable: true, priority: 8}"
			reader := s.open(here, point)
			writer := s.open(here, point)
			reader.MustRead(1)
			writer.MustRead(1)
			other := node.Add(sim.Options{Instance: 2, Multiple: multiple})
			other.Set("analog-output:1", sim.Real(2))
			wantIn(t, reader.Now(), "is not device 1")
			wantIn(t, fmt.Sprint(writer.Write(t.Context(), "p", message.IntValue(5))), "is not device 1")
			wantEqual(t, "writes", other.Requests(wire.WriteProperty), 0)
		})
	}
}

func TestADeviceIsFoundThroughABBMDAndAgainWhenItMoves(t *testing.T) {
	onSite(t, func(t *testing.T, s *site) {
		first := s.node(1)
		second := s.node(2)
		bbmd := s.node(3)
		wantIn(t, s.open("device: 5, bbmd: 'udp://192.0.2.3'", input).Now(), "refused the gateway")
		wantIn(t, s.open("device: 5, bbmd: 'udp://192.0.2.4'", input).Now(), "no reply from the BBMD")
		bbmd.BecomeBBMD(first, second)
		addNumbered(first, 5, wire.Remote{})
		d := s.open("device: 5, bbmd: 'udp://192.0.2.3'", input)
		wantEqual(t, "reading", d.Now(), "t=5")

		addNumbered(first, 6, wire.Remote{})
		addNumbered(second, 5, behind(7, 1))
		wantIn(t, d.Now(), "is not device 5")
		wantEqual(t, "after the move", d.Now(), "t=5")
	})
}

func TestTwoDevicesWithOneInstanceAreRefused(t *testing.T) {
	onSite(t, func(t *testing.T, s *site) {
		router := s.node(1)
		addNumbered(router, 5, behind(7, 1))
		addNumbered(router, 5, behind(7, 2))
		wantIn(t, s.open("url: 'udp://192.0.2.1', device: 5", input).Now(), "device 5 is both at", "mac 1", "mac 2")
	})
}

func TestADeadDeviceIsSoughtSeldomAndComesBack(t *testing.T) {
	onSite(t, func(t *testing.T, s *site) {
		device := addNumbered(s.node(1), 1, behind(7, 1))
		d := s.open(here+", network: 7, retries: 0", input).Start()
		pass(5 * time.Second)
		device.SetSilent(true)
		pass(10 * time.Minute)
		if searches := device.Searches(); searches > 20 {
			t.Errorf("%d searches in 10 minutes", searches)
		}
		device.SetSilent(false)
		pass(10 * time.Second)
		wantEqual(t, "state", d.Feed.Status().State, drivers.Online)
		wantEqual(t, "offline events", strings.Count(strings.Join(d.Sent(), "\n"), "offline"), 1)
	})
}

func TestASlowNetworkGetsOneRequestAtATime(t *testing.T) {
	onSite(t, func(t *testing.T, s *site) {
		const answerTime = 200 * time.Millisecond
		router := s.node(1)
		var last time.Time
		router.SetTamper(func(datagram []byte, send func([]byte)) {
			if time.Since(last) < answerTime {
				t.Error("a request came while another was being answered")
			}
			last = time.Now()
			delay(answerTime)(datagram, send)
		})
		var devices []*drivertest.Device
		for i := range byte(10) {
			addNumbered(router, uint32(i), behind(7, i))
			devices = append(devices, s.open(fmt.Sprintf("url: 'udp://192.0.2.1', network: 7, mac: %d", i), input).Start())
		}
		pass(time.Minute)
		router.SetTamper(nil) // a device that stops does not wait for its answer
		for _, d := range devices {
			if status := d.Feed.Status(); status.Readings < 25 || status.Failures > 0 {
				t.Errorf("a device did not get its share: %+v", status)
			}
		}
		use := devices[0].Device.(drivers.OnBus).BusUse()
		wantEqual(t, "bus", use, drivers.BusUse{Name: "192.0.2.1 network 7", Busy: time.Minute, Requests: 300})
	})
}

func TestDeadDevicesDoNotHoldUpTheirNetwork(t *testing.T) {
	onSite(t, func(t *testing.T, s *site) {
		addNumbered(s.node(1), 1, behind(7, 1))
		live := s.open(here+", network: 7, mac: 1", input).Start()
		for mac := 2; mac < 6; mac++ {
			s.open(fmt.Sprintf("url: 'udp://192.0.2.1', network: 7, mac: %d", mac), input).Start()
		}
		pass(time.Minute)
		before := live.Feed.Status().Readings
		pass(time.Minute)
		wantEqual(t, "readings in a minute", live.Feed.Status().Readings-before, 60)
	})
}

func TestABusyRouterIsAskedAgainAfterAPause(t *testing.T) {
	onSite(t, func(t *testing.T, s *site) {
		router := s.node(1)
		addNumbered(router, 1, behind(7, 1))
		busyUntil := time.Now().Add(time.Second)
		router.SetTamper(func(datagram []byte, send func([]byte)) {
			if time.Now().Before(busyUntil) {
				datagram = wire.RouterRefusal{Network: 7, Reason: wire.RouterBusy}.Frame().Bytes()
			}
			send(datagram)
		})
		wantEqual(t, "reading", s.open(here+", network: 7, mac: 1", input).Now(), "t=1")
	})
}
