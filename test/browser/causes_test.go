//go:build system

package browser

import (
	"io"
	"os"
	"path/filepath"
	"testing"

	"tidegate/sim/tbsim"
	"tidegate/test/lab"
)

func TestQuietDevicesShowTheirPresentCauseAndTheirAge(t *testing.T) {
	broker := lab.Relay(t, lab.Broker(t))
	broker.Cut(true)
	port, far := lab.SerialLine(t)
	laterPort, _ := lab.SerialLine(t)
	plug := filepath.Join(t.TempDir(), "ttyUSB0")
	g := lab.NewGateway(t, `
http: {listen: "127.0.0.1:0"}
devices:
  tank: {mqtt: {url: "mqtt://%s", topic: tank}}
  scale: {serial: {port: %q, match: '(?P<kg>\S+) kg', offline_after: 1h}}
  gps: {serial: {port: %q, format: nmea, offline_after: 1h}}
`, broker.Address(), port, plug).Start()
	b := open(t, g.Snapshot().Page+"#devices")
	b.resize(phone)
	b.see("[data-device=tank] .note", broker.Address())
	b.see("[data-device=gps] .note", "ttyUSB0")
	_, err := io.WriteString(far, "\n12.5 kg\n12.5 kg\n")
	lab.Must(t, err)
	b.see("[data-point=kg].good:not(.old)", "12.5")

	broker.Cut(false)
	lab.Must(t, os.Symlink(laterPort, plug))
	b.see("[data-device=tank] .note", "the broker is back, but the device has sent nothing since")
	b.see("[data-device=gps] .note", "the port is back, but the device has sent nothing since")
	b.see("[data-point=kg].old .value", "s ago")
	b.look("quiet")
}

func TestEachUplinkSaysWhatIsSo(t *testing.T) {
	_, url := lab.Modbus(t)
	acl := filepath.Join(t.TempDir(), "acl")
	lab.Must(t, os.WriteFile(acl, []byte("topic read #\ntopic write tidegate/lab/status\n"), 0o600))
	refusing := lab.NewMosquitto(t, "acl_file "+acl, "max_queued_messages 100000").Start()
	// With no limit on its queue, Mosquitto 2.0.11 hangs up after each refusal.
	rude := lab.NewMosquitto(t, "acl_file "+acl).Start()
	hung := lab.Listen(t)
	g := lab.NewGateway(t, `
http: {listen: "127.0.0.1:0"}
devices: {meter: {modbus: {url: %q}, poll: 100ms, points: {power: {holding: 0}}}}
uplinks:
  refusing: {mqtt: {url: "mqtt://%s"}}
  rude: {mqtt: {url: "mqtt://%s"}}
  hung: {mqtt: {url: "mqtt://%s"}}
`, url, refusing.Address, rude.Address, hung.Addr()).Start()
	b := open(t, g.Snapshot().Page)
	b.resize(phone)
	b.see("[data-panel=Uplinks] .row .badge.fault", "not delivering")
	b.see("[data-panel=Uplinks] .row:nth-child(2) .note.fault", "not authorized")
	b.see("[data-stage=Uplinks].fault", "0 of 3 working")
	b.lacks("main", "Catching up")
	b.see("#verdict", "Uplink hung has been down")
	b.see("#verdict", "no answer in time")
	b.lacks("main", "context")
	b.look("uplinks")
}

func TestALingeringUplinkIsNotSaidToFillTheBuffer(t *testing.T) {
	_, url := lab.Modbus(t)
	g := lab.NewGateway(t, `
http: {listen: "127.0.0.1:0"}
devices: {meter: {modbus: {url: %q}, poll: 20ms, points: {power: {holding: 0}}}}
buffer: {sync: 200ms}
uplinks: {cloud: {mqtt: {url: "mqtt://%s", linger: 20s}}}
`, url, lab.Broker(t)).Start()
	b := open(t, g.Snapshot().Page)
	b.see("[data-panel=Uplinks]", "collects messages for 20s")
	b.await(`/oldest 1\ds/.test(pipeline.innerText)`)
	b.lacks("main", "full in")
	b.lacks("main", "Catching up")
}

// With no GPIO chip on the machine, the GPIO device shows why it is offline.
func TestThingsBoardAndGRPCUplinksWithSerialAndGPIODevices(t *testing.T) {
	ca := lab.NewAuthority(t)
	hub := lab.NewHub(t, ca, "").Start()
	tb := lab.Listen(t)
	go tbsim.New(tbsim.Options{Login: tbsim.Login{Username: "tok"}}).Serve(tb)
	port, far := lab.SerialLine(t)
	g := lab.NewGateway(t, `
http: {listen: "127.0.0.1:0"}
devices:
  scale: {serial: {port: %q, match: '(?P<kg>\S+) kg'}}
  door: {gpio: {chip: no-such-chip}, points: {open: {line: 17}}}
uplinks:
  tb: {thingsboard: {url: "mqtt://%s", token: tok}}
  hub: {grpc: {url: "grpcs://%s", token: %q, tls: {ca_file: %q}}}
`, port, tb.Addr(), hub.Address, hub.CLI("token", "issue", "lab"), ca.File).Start()
	b := open(t, g.Snapshot().Page)
	b.resize(phone)
	b.see("[data-stage=Uplinks].ok", "2 of 2 working")
	_, err := io.WriteString(far, "\n12.5 kg\n12.5 kg\n")
	lab.Must(t, err)
	b.click("[data-device=scale] h3")
	b.see("[data-device=scale] [data-point=kg]", "12.5")
	b.see("[data-device=door].fault .note", "GPIO")
	b.see("[data-panel=Uplinks]", "thingsboard · mqtt://")
	b.see("[data-panel=Uplinks]", "grpc · grpcs://")
	b.await(`!panels.innerText.includes('never')`)
	b.look("mixed")
}
