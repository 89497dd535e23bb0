package e2e

import (
	"net"
	"os"
	"strings"
	"sync"
	"testing"

	"tidegate/sim/mbussim"
	"tidegate/test/lab"
)

func TestTheMBusExampleReadsItsMeters(t *testing.T) {
	t.Parallel()
	heat := &mbussim.Meter{Address: 5, ID: "00000005", Telegrams: mbussim.Fixed("0406393000001F", "025AC102312B00")}
	meters := &mbussim.Bus{Meters: []*mbussim.Meter{heat}}
	converter := lab.ServeInTurn(t, func(client net.Conn) { meters.Serve(client) })
	water := &mbussim.Meter{ID: "12345678", Telegrams: mbussim.Fixed("0C1378563412013B19")}
	var serving sync.WaitGroup
	t.Cleanup(serving.Wait) // after the line has been closed
	port, far := lab.SerialLine(t)
	serving.Go(func() { (&mbussim.Bus{Meters: []*mbussim.Meter{water}}).Serve(far) })
	example, err := os.ReadFile("../../packaging/examples/mbus.yaml")
	lab.Must(t, err)
	config := strings.NewReplacer("192.0.2.25:10001", converter, "/dev/ttyUSB0", port).Replace(string(example))
	g := lab.NewGateway(t, "%s", config)
	wantOutput(t, g, "read heat --trace", "> 10 7B 05 80 16", "energy_wh 12345000", "flow_temperature_c 70.5", "power_w no value")
	wantOutput(t, g, "doctor", "port "+port)

	g.Start()
	awaitReadings := func() {
		lab.Eventually(t, "a reading of each meter", func() bool {
			devices := g.Snapshot().Devices
			return len(devices) == 2 && devices[0].Readings > 0 && devices[1].Readings > 0
		})
	}
	awaitReadings()
	wantOutput(t, g, "read water", "litres 12345678 l", "volume_flow_m3h 0.025 m³/h")
	g.Configure("%s", strings.Replace(config, "scale: 1000, unit: l", "scale: 10, unit: hl", 1))
	wantOutput(t, g, "reload")
	awaitReadings()
	wantOutput(t, g, "read water", "litres 123456.78 hl")
	wantOutput(t, g, "status", "heat", "water", "online")
}
