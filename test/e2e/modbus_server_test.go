package e2e

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"io"
	"math"
	"net"
	"slices"
	"strings"
	"testing"
	"time"

	"tidegate/sim/modbussim"
	"tidegate/test/lab"
)

// Modbus functions.
const (
	readCoils      = 1
	readHolding    = 3
	readInput      = 4
	writeCoil      = 5
	writeRegister  = 6
	diagnostics    = 8
	writeRegisters = 16
)

// Modbus exceptions, as hmi.ask gives them.
const (
	illegalFunction = "exception 1"
	illegalAddress  = "exception 2"
	illegalValue    = "exception 3"
	deviceFailure   = "exception 4"
	deviceBusy      = "exception 6"
	noPath          = "exception 10"
	noReply         = "exception 11"
)

// hmi is a Modbus TCP client that shares no code with the gateway.
type hmi struct {
	net.Conn
	t *testing.T
}

func connectHMI(t *testing.T, from, address string) hmi {
	t.Helper()
	conn, err := (&net.Dialer{LocalAddr: &net.TCPAddr{IP: net.ParseIP(from)}}).Dial("tcp", address)
	lab.Must(t, err)
	t.Cleanup(func() { _ = conn.Close() })
	return hmi{conn, t}
}

// ask returns a read's registers, "ok" for a write, the exception, or "closed". A request's values follow its address.
func (h hmi) ask(unit, function byte, address uint16, values ...uint16) string {
	body := binary.BigEndian.AppendUint16([]byte{unit, function}, address)
	if function == writeRegisters {
		body = append(body, 0, byte(len(values)), byte(2*len(values)))
	}
	body, _ = binary.Append(body, binary.BigEndian, values)
	_ = h.SetDeadline(time.Now().Add(lab.Patience))
	_, _ = h.Write(modbussim.TCP.Frame([]byte{0x12, 0x34}, body))
	header := make([]byte, 6)
	if _, err := io.ReadFull(h, header); err != nil {
		return "closed"
	}
	reply := make([]byte, header[5])
	_, _ = io.ReadFull(h, reply)
	switch {
	case header[0] != 0x12 || header[1] != 0x34 || reply[0] != unit:
		return fmt.Sprintf("foreign reply % X % X", header, reply)
	case reply[1] == function|0x80:
		return fmt.Sprint("exception ", reply[2])
	case function > readInput && bytes.Equal(reply, body[:6]):
		return "ok"
	case function < readHolding:
		return fmt.Sprintf("%d", reply[3:])
	}
	registers := make([]uint16, len(reply[3:])/2)
	_, _ = binary.Decode(reply[3:], binary.BigEndian, registers)
	return fmt.Sprint(registers)
}

func (h hmi) expect(want string, unit, function byte, address uint16, values ...uint16) {
	h.t.Helper()
	if got := h.ask(unit, function, address, values...); got != want {
		h.t.Errorf("unit %d, function %d at %d with %v: got %s, want %s", unit, function, address, values, got, want)
	}
}

func (h hmi) await(want string, unit, function byte, address uint16, values ...uint16) {
	h.t.Helper()
	lab.Eventually(h.t, "the server to answer "+want, func() bool { return h.ask(unit, function, address, values...) == want })
}

func float32Registers(f float32) []uint16 {
	return []uint16{uint16(math.Float32bits(f) >> 16), uint16(math.Float32bits(f))}
}

const servedSite = `
devices:
  boiler:
    modbus: {url: %q, timeout: 3s}
    poll: 20ms
    points:
      temp:  {holding: 0, type: int16, scale: 0.1, no_value: 0x8000}
      limit: {holding: 10, writable: true, max: 90}
      total: {holding: 11, type: uint32, writable: true}
      fixed: {holding: 13}
      pump:  {coil: 0, writable: true, permissive: {when: '$devices.station.mode == "auto"', safe: false}}
  station:
    variables: {}
    points:
      mode:     {enum: [stop, auto, manual], initial: stop, writable: true}
      setpoint: {initial: 60, min: 20, max: 90, unit: "%%", writable: true}
rules:
  main:
    - compute: {temp_f: temp * 1.8 + 32}
      for: [boiler]
uplinks:
  cloud: {mqtt: {url: "mqtt://%s"}}
modbus_server:
  listen: %s
  max_connections: 3
  clients: [127.0.0.1, 127.0.0.2/31]
  units:
    1:
      points:
        - {device: boiler, point: temp_f, holding: 0, type: float32}
        - {device: boiler, point: temp, holding: 2, type: int16, no_value: 0x8000}
        - {device: boiler, point: temp, holding: 3, scale: 0.1}
        - {device: station, point: mode, holding: 10, enum: {0: stop, 1: auto}, writable: true}
        - {device: station, point: setpoint, holding: 11, type: float32, writable: true}
        - {device: boiler, point: limit, holding: 13}
        - {device: boiler, point: pump, coil: 3, writable: true}
    2:
      gaps: zero
      points:
        - {device: boiler, point: temp, input: 0, type: float32, no_value: 0x7FC00000}
        - {device: station, point: setpoint, input: 3}
    7: {device: boiler}
    8: {device: boiler, writable: true}
`

type served struct {
	*lab.Gateway
	hmi
	boiler  *modbussim.Device
	cloud   *lab.Cloud
	address string
}

func startServed(t *testing.T) served {
	t.Parallel()
	boiler, url := lab.Modbus(t)
	boiler.Set(0, 215)
	broker := lab.Broker(t)
	s := served{boiler: boiler, cloud: lab.NewCloud(t, broker), address: lab.FreeAddress(t)}
	s.Gateway = lab.NewGateway(t, servedSite, url, broker, s.address).Start()
	s.hmi = connectHMI(t, "127.0.0.1", s.address)
	s.await(fmt.Sprint(append(float32Registers(70.7), 22, 215)), 1, readHolding, 0, 4)
	return s
}

func TestTheModbusServerNeverServesAnOldOrWrappedNumber(t *testing.T) {
	s := startServed(t)
	s.expect(illegalAddress, 1, readHolding, 1, 2)
	s.expect(illegalAddress, 1, readHolding, 0, 1)
	s.expect(illegalAddress, 1, readHolding, 2, 9)
	s.expect(noPath, 5, readHolding, 0, 1)
	s.expect(illegalFunction, 1, diagnostics, 0, 0)
	s.expect(fmt.Sprint(append(float32Registers(21.5), 0, 60, 0)), 2, readInput, 0, 5)
	s.expect("[215 0]", 7, readHolding, 0, 2)

	s.boiler.Set(0, 0xFFCE) // -5 °C, which an unsigned register cannot hold
	s.await("[65531]", 1, readHolding, 2, 1)
	s.expect(deviceFailure, 1, readHolding, 3, 1)
	if output, _ := s.CLI("status"); !strings.Contains(output, "boiler/temp, at unit 1 holding 3: -5 does not fit") {
		t.Errorf("status does not explain it:\n%s", output)
	}

	noValue := func() {
		t.Helper()
		s.await("[32768]", 1, readHolding, 2, 1)
		s.await(deviceFailure, 1, readHolding, 0, 2)
		s.expect("[32704 0 0 60]", 2, readInput, 0, 4)
	}
	s.boiler.Set(0, 0x8000)
	noValue()
	s.boiler.Set(0, 100)
	s.await(fmt.Sprint(float32Registers(50)), 1, readHolding, 0, 2)
	s.boiler.Silence(true)
	noValue()
	s.expect(noReply, 7, readHolding, 0, 1)
	s.boiler.Silence(false)
	s.await("[100]", 7, readHolding, 0, 1)
}

func TestTheModbusServerWritesOnlyThroughTheCommandPath(t *testing.T) {
	s := startServed(t)
	s.expect(illegalFunction, 7, writeRegister, 10, 50)
	s.expect(illegalAddress, 1, writeRegister, 13, 50)
	s.expect(illegalValue, 8, writeRegister, 10, 91)
	s.expect(illegalValue, 8, writeRegisters, 10, 91, 0, 1)
	s.expect(illegalAddress, 8, writeRegister, 11, 1)
	s.expect(illegalAddress, 8, writeRegister, 13, 1)
	s.expect(illegalAddress, 8, writeRegisters, 10, 50, 0, 1, 1)
	s.expect(illegalAddress, 8, writeCoil, 1, 0xFF00)
	s.expect(deviceFailure, 8, writeCoil, 0, 0xFF00) // the permissive
	s.expect(deviceFailure, 1, writeCoil, 3, 0xFF00)
	if n := s.boiler.Writes(); n != 0 {
		t.Errorf("%d refused writes reached the device", n)
	}
	s.expect(illegalAddress, 1, writeRegister, 11, 0x4200)
	s.expect(illegalValue, 1, writeRegister, 10, 2)
	s.expect(illegalValue, 1, writeRegisters, 11, 0x7FC0, 0)
	s.expect(illegalValue, 1, writeRegisters, 10, append([]uint16{1}, float32Registers(95)...)...)
	s.expect(fmt.Sprint(append([]uint16{0}, float32Registers(60)...)), 1, readHolding, 10, 3)

	wanted := append([]uint16{1}, float32Registers(72.3)...)
	s.expect("ok", 1, writeRegisters, 10, wanted...)
	s.expect(fmt.Sprint(wanted), 1, readHolding, 10, 3)
	s.expect("ok", 8, writeRegisters, 10, 50, 1, 2)
	s.expect("[50 1 2]", 7, readHolding, 10, 3)
	s.expect("ok", 1, writeCoil, 3, 0xFF00)
	s.await("[1]", 1, readCoils, 3, 1)

	for _, want := range []string{"setpoint 72.3 ok", "limit 91 invalid_value", "pump true not_permitted", "  not_writable"} {
		lab.Eventually(t, "the audit of "+want, func() bool {
			return slices.ContainsFunc(s.cloud.Records(), func(r lab.Record) bool {
				value := strings.TrimPrefix(r.Values["value"].String(), "null")
				got := r.Values["point"].Text() + " " + value + " " + r.Values["result"].Text()
				return r.Values["caller"].Text() == "service:modbus_server 127.0.0.1" && got == want
			})
		})
	}

	s.Kill()
	s.Start()
	connectHMI(t, "127.0.0.1", s.address).expect(fmt.Sprint(wanted), 1, readHolding, 10, 3)
}

func TestTheModbusServerBoundsItsClients(t *testing.T) {
	s := startServed(t)
	connectHMI(t, "127.0.0.4", s.address).expect("closed", 1, readHolding, 2, 1)

	first := connectHMI(t, "127.0.0.2", s.address)
	first.expect("[22]", 1, readHolding, 2, 1)
	for range 5 {
		connectHMI(t, "127.0.0.2", s.address).expect("[22]", 1, readHolding, 2, 1)
	}
	first.expect("closed", 1, readHolding, 2, 1)
	s.expect("[22]", 1, readHolding, 2, 1)

	garbled := connectHMI(t, "127.0.0.2", s.address)
	_, _ = garbled.Write([]byte("GET / HTTP/1.1\r\n\r\n"))
	garbled.expect("closed", 1, readHolding, 2, 1)

	// Requests may come in pieces, and several at once.
	two := bytes.Repeat(modbussim.TCP.Frame([]byte{0, 1}, []byte{1, 3, 0, 2, 0, 1}), 2)
	for piece := range slices.Chunk(two, 5) {
		_, _ = s.hmi.Write(piece)
	}
	want := bytes.Repeat(modbussim.TCP.Frame([]byte{0, 1}, []byte{1, 3, 2, 0, 22}), 2)
	got := make([]byte, len(want))
	if _, err := io.ReadFull(s.hmi, got); err != nil || !bytes.Equal(got, want) {
		t.Errorf("got % X (%v), want % X", got, err, want)
	}

	lab.Eventually(t, "writes to be refused as too many", func() bool { return s.ask(7, writeRegister, 10, 1) == deviceBusy })
	s.expect("[22]", 1, readHolding, 2, 1)
}

func TestTheModbusServerFollowsReloadsAndTheAgeOfValues(t *testing.T) {
	t.Parallel()
	const site = `
devices:
  meter: {modbus: {url: %q}, poll: 1h, points: {power: {holding: %d}}}
modbus_server:
  listen: %s
  units:
    1:
      points:
        - {device: meter, point: power, input: 0}
        - {device: meter, point: power, input: 1, max_age: 300ms}
`
	meter, url := lab.Modbus(t)
	meter.Set(0, 5, 6)
	address := lab.FreeAddress(t)
	g := lab.NewGateway(t, site, url, 0, address).Start()
	h := connectHMI(t, "127.0.0.1", address)
	h.await("[5]", 255, readInput, 0, 1)
	h.await(deviceFailure, 1, readInput, 1, 1)
	h.expect("[5]", 1, readInput, 0, 1)

	g.Configure(site, url, 1, address)
	lab.Must(t, g.Call("reload", nil, nil))
	if got := h.ask(1, readInput, 0, 1); got != "[6]" && got != deviceFailure {
		t.Errorf("after the point was moved, the same connection read %s", got)
	}
	h.await("[6]", 1, readInput, 0, 1)

	g.Configure("")
	lab.Must(t, g.Call("reload", nil, nil))
	h.expect("closed", 1, readInput, 0, 1)
}

func TestTheModbusServerOnALineAnswersOnlyItsOwnUnits(t *testing.T) {
	t.Parallel()
	port, master := lab.SerialLine(t)
	g := lab.NewGateway(t, `
devices:
  station: {variables: {}, points: {setpoint: {initial: 60, writable: true}}}
modbus_server:
  serial: {port: %s}
  units: {1: {points: [{device: station, point: setpoint, holding: 0, writable: true}]}}
`, port).Start()
	g.AwaitOutput(t, "serving Modbus RTU")
	frame := func(body ...byte) []byte { return modbussim.RTU.Frame(nil, body) }
	_, err := master.Write(slices.Concat(
		frame(2, 6, 0, 0, 0, 1), frame(2, 6, 0, 0, 0, 1), // another unit's write and confirmation
		frame(0, 3, 0, 0, 0, 1), // a broadcast cannot read
		frame(0, 6, 0, 0, 0, 70),
		frame(1, 3, 0, 0, 0, 1),
	))
	lab.Must(t, err)
	want := frame(1, 3, 2, 0, 70)
	got := make([]byte, len(want))
	_, err = io.ReadFull(master, got)
	if err != nil || !bytes.Equal(got, want) {
		t.Errorf("the line carried % X (%v), want % X", got, err, want)
	}
}

func TestTheModbusServerReportsAnAddressThatIsTaken(t *testing.T) {
	t.Parallel()
	g := lab.NewGateway(t, `
devices:
  station: {variables: {}, points: {n: {initial: 1}}}
modbus_server:
  listen: %s
  serial: {port: %s/missing}
  units: {1: {points: [{device: station, point: n, input: 0}]}}
`, lab.Listen(t).Addr(), t.TempDir()).Start()
	g.AwaitOutput(t, "cannot use its port")
	output, _ := g.CLI("status")
	for _, want := range []string{"The Modbus server cannot listen", "address already in use", "no such serial port"} {
		if !strings.Contains(output, want) {
			t.Errorf("no %q in:\n%s", want, output)
		}
	}
}
