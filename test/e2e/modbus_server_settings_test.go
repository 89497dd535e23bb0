package e2e

import (
	"path/filepath"
	"strings"
	"testing"
	"time"

	"tidegate/test/lab"
)

func TestRequestsPastTheModbusServersRateWaitAndAreAllAnswered(t *testing.T) {
	t.Parallel()
	address := lab.FreeAddress(t)
	lab.NewGateway(t, `
devices:
  station: {variables: {}, points: {setpoint: {initial: 60}}}
modbus_server:
  listen: %s
  max_rate: 20
  units: {1: {points: [{device: station, point: setpoint, holding: 0}]}}`, address).Start()
	first := connectHMI(t, "127.0.0.1", address)
	second := connectHMI(t, "127.0.0.1", address)
	first.await("[60]", 1, readHolding, 0, 1)

	began := time.Now()
	for range 11 {
		first.expect("[60]", 1, readHolding, 0, 1)
		second.expect("[60]", 1, readHolding, 0, 1)
	}
	// Two may come at once, and the other 20 share the rate. A slow machine only makes this longer.
	if took := time.Since(began); took < 900*time.Millisecond {
		t.Errorf("22 requests were answered in %v", took)
	}
}

func TestDoctorChecksTheModbusServersSerialPort(t *testing.T) {
	t.Parallel()
	port := filepath.Join(t.TempDir(), "ttyHMI")
	g := lab.NewGateway(t, `
devices:
  station: {variables: {}, points: {setpoint: {initial: 60}}}
modbus_server:
  serial: {port: %q}
  units: {1: {points: [{device: station, point: setpoint, holding: 0}]}}`, port)
	out, _ := g.CLI("doctor")
	if !strings.Contains(out, port) || !strings.Contains(out, "it is not there, and modbus_server needs it") {
		t.Errorf("doctor said:\n%s", out)
	}
}

func TestAMapCannotServeAPointThatIsNeverPolled(t *testing.T) {
	t.Parallel()
	g := lab.NewGateway(t, `
devices:
  boiler: {modbus: {url: "tcp://127.0.0.1:1"}, points: {temp: {input: 0}, hidden: {input: 1, send: never}}}
modbus_server:
  listen: 127.0.0.1:1502
  units: {1: {points: [{device: boiler, point: hidden, holding: 0}]}}`)
	if out, err := g.CLI("check"); err == nil || !strings.Contains(out, "`hidden` of `boiler` is not polled") {
		t.Errorf("check gave %v:\n%s", err, out)
	}
}
