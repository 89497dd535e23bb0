package e2e

import (
	"net"
	"os"
	"path/filepath"
	"testing"

	"tidegate/sim/modbussim"
	"tidegate/test/lab"
)

func TestACabinetIsBroughtUpWithTheBinaryAlone(t *testing.T) {
	t.Parallel()
	meter := &modbussim.Device{}
	meter.Set(0, 0x2B85, 0x4366, 215)
	port, far := lab.SerialLine(t)
	go (&modbussim.Bus{Units: map[uint8]*modbussim.Device{7: meter}}).Serve(far)
	g := lab.NewGateway(t, "")
	url := "rtu://" + port

	wantOutput(t, g, "scan "+url+" --units 7 --timeout 20s",
		`modbus: {url: "`+url+`", baud: 9600, parity: none, unit: 7}`, "found 1 unit")
	wantOutput(t, g, "scan "+url+" --units 8 --baud 9600 --timeout 5ms", "trying unit 8 at 9600 8N1", "no unit answered")
	wantOutput(t, g, "raw "+url+" --unit 7 --register 40001 --trace --timeout 20s",
		"0 40001 2B85 11141", "0 float32 9.468925e-13 230.17", "> 07 03 00 00 00 02 C4 6D")
	wantOutput(t, g, "raw "+url+" --unit 8 --holding 0 --timeout 5ms", "timeout: no reply from unit 8")
	if meter.Writes() != 0 {
		t.Error("commissioning wrote to the device")
	}

	sheet := filepath.Join(g.Dir, "meter.csv")
	lab.Must(t, os.WriteFile(sheet,
		[]byte("Meter\r\n\r\nRegister;Name;Format;Faktor;R/W\r\n40001;volts;FLOAT;;R\r\n40003;limit;U16;0,1;R/W\r\n"), 0o600))
	wantOutput(t, g, "import registers "+sheet, "--addresses register")
	profile, err := g.Command("import", "registers", sheet, "--addresses", "register", "--order", "CDAB", "--writable").Output()
	lab.Must(t, err)
	g.Configure("%sdevices: {m: {profile: meter, modbus: {url: %q, unit: 7, timeout: 20s}}}", profile, url)
	wantOutput(t, g, "read m", "volts 230.17 limit 21.5")
	wantOutput(t, g, "write m limit 6553.6", "does not fit")

	g.Start()
	wantOutput(t, g, "write m limit 30.5", "wrote 30.5")
	wantOutput(t, g, "raw m --holding 2 --count 1", "2 40003 0131 305")
	wantOutput(t, g, "scan "+url, "in use by another program")
}

func TestModbusSurvivesAMissingAndARepluggedAdapter(t *testing.T) {
	t.Parallel()
	name := filepath.Join(t.TempDir(), "by-id")
	broker := lab.Broker(t)
	cloud := lab.NewCloud(t, broker)
	lab.NewGateway(t, `
devices: {m: {modbus: {url: "rtu://%s"}, poll: 50ms, points: {n: {holding: 0}}}}
uplinks: {cloud: {mqtt: {url: "mqtt://%s"}}}
`, name, broker).Start()
	cloud.Await("the port to be missed", func(r lab.Record) bool { return r.Type == "offline" })
	for n := range uint16(2) {
		meter := &modbussim.Device{}
		meter.Set(0, n+1)
		port, far := lab.SerialLine(t)
		go (&modbussim.Bus{Units: map[uint8]*modbussim.Device{1: meter}}).Serve(far)
		_ = os.Remove(name)
		lab.Must(t, os.Symlink(port, name))
		cloud.Await("a reading", func(r lab.Record) bool { return r.Values["n"].Int() == int64(n+1) })
		lab.Must(t, far.Close())
	}
}

func TestModbusFramingMismatchIsNamed(t *testing.T) {
	t.Parallel()
	listener := lab.Listen(t)
	go func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			go func(conn net.Conn) {
				defer conn.Close()
				for {
					if _, err := conn.Read(make([]byte, 256)); err != nil {
						return
					}
					_, _ = conn.Write(modbussim.RTU.Frame(nil, []byte{1, 3, 4, 0, 0, 0, 0}))
				}
			}(conn)
		}
	}()
	wantOutput(t, lab.NewGateway(t, ""), "raw --holding 0 --timeout 20s tcp://"+listener.Addr().String(),
		"try rtu+tcp://"+listener.Addr().String())
}
