//go:build !slim

package bacnet

import (
	"io"
	"strings"
	"testing"
	"time"

	"tidegate/drivers/bacnet/wire"
	"tidegate/drivers/drivertest"
	sim "tidegate/sim/bacnetsim"
)

// scan looks at node 1.
func (s *site) scan(devices string) (string, error) {
	a := defaultAccess()
	wantError(s.t, a.URL.UnmarshalText([]byte("udp://192.0.2.1")), nil)
	var out strings.Builder
	run := newScan(&a)
	run.station = s.station
	run.out = &out
	run.wait = time.Second
	wantError(s.t, run.setRange(devices), nil)
	err := run.run(s.t.Context(), io.Discard)
	return out.String(), err
}

func TestAScanPrintsPointsThatCanBePasted(t *testing.T) {
	onSite(t, func(t *testing.T, s *site) {
		device := s.node(1).Add(sim.Options{Instance: 5, Remote: behind(7, 12), MaxAPDU: 128})
		device.SetProperty("device:5", wire.ObjectName, sim.Text("AHU 1\nuplinks: {}"))
		device.Set("analog-input:1", sim.Real(21.5))
		device.SetProperty("analog-input:1", wire.ObjectName, sim.Text("Supply Temp."))
		device.SetProperty("analog-input:1", wire.Units, sim.Enumerated(62))
		device.Set("binary-input:1", sim.Enumerated(1))
		device.SetProperty("binary-input:1", wire.ObjectName, sim.Text("supply temp"))
		device.Set("multi-state-value:1", sim.Unsigned(2))
		device.SetProperty("multi-state-value:1", wire.ObjectName, sim.Text("#1"))
		device.SetProperty("multi-state-value:1", wire.StateText, sim.Text("off"), sim.Text(`${HOME}"}`))
		device.SetProperty("file:1", wire.ObjectName, sim.Text("backup"))
		out, err := s.scan("5")
		wantError(t, err, nil)
		wantEqual(t, "output", out, `devices:
  ahu_1_uplinks:  # "AHU 1\nuplinks: {}", "Tidegate" "Simulator"
    bacnet: {url: "udp://192.0.2.1:47808", device: 5, network: 7, mac: 12}
    points:
      supply_temp: {object: "analog-input:1", unit: "°C"}  # "Supply Temp." 21.5
      supply_temp_2: {object: "binary-input:1"}  # "supply temp" true
      multi_state_value_1_1: {object: "multi-state-value:1", enum: {1: "off", 2: "$${HOME}\"}"}}  # "#1" 2
      # file:1 "backup" has no plain present value
`)
		entry := strings.SplitN(out, "\n", 3)[2]
		d := drivertest.Open(t, drivertest.Parse(t, Driver, entry), s.host)
		wantEqual(t, "reading", d.Now(), `supply_temp=21.5 supply_temp_2=true multi_state_value_1_1="${HOME}\"}"`)
	})
}

func TestAScanListsEveryObjectOfEveryKindOfDevice(t *testing.T) {
	onSite(t, func(t *testing.T, s *site) {
		router := s.node(1)
		kinds := []sim.Options{{}, {MaxAPDU: 206, Segments: true}, {MaxAPDU: 206}, {MaxAPDU: 128, Multiple: sim.Rejects}}
		for i, options := range kinds {
			options.Instance = uint32(i)
			options.Remote = behind(7, byte(i))
			addInputs(router.Add(options), 400)
		}
		out, err := s.scan("0-100")
		wantError(t, err, nil)
		wantEqual(t, "points", strings.Count(out, "{object:"), 400*len(kinds))
		wantEqual(t, "last points", strings.Count(out, `# "analog-input:399" 399`), len(kinds))
	})
}

func TestAScanFindsADeviceWhoseIAmDoesNotArrive(t *testing.T) {
	onSite(t, func(t *testing.T, s *site) {
		node := s.node(1)
		_, err := s.scan("0-100")
		wantEqual(t, "with no device, a silence", isSilence(err), true)
		addNumbered(node, 42, wire.Remote{})
		node.SetTamper(func(datagram []byte, send func([]byte)) {
			if apduOf(datagram).Type != wire.Unconfirmed {
				send(datagram)
			}
		})
		out, err := s.scan("0-100")
		wantError(t, err, nil)
		wantIn(t, out, "device: 42}", "analog-input:1")
	})
}
