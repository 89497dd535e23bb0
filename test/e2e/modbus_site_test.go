package e2e

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"tidegate/edge/status"
	"tidegate/sim/modbussim"
	"tidegate/test/lab"
)

func TestLikeMetersGoFromAScanToReadingsWithOneEntry(t *testing.T) {
	t.Parallel()
	bus := &modbussim.Bus{Framing: modbussim.TCP, Units: map[uint8]*modbussim.Device{}}
	for unit := range uint8(5) {
		bus.Units[unit+1] = &modbussim.Device{}
		bus.Units[unit+1].Set(0, 2301+uint16(unit), 7)
	}
	bus.Units[4].Refuse = func(byte, uint16, uint16) byte { return 11 }
	listener := lab.Listen(t)
	go bus.Listen(listener)
	g := lab.NewGateway(t, "")
	url := "tcp://" + listener.Addr().String()

	devices, err := g.Command("scan", url, "--units", "1-5", "--timeout", "20s", "--profile", "meter").Output()
	lab.Must(t, err)
	if !strings.Contains(string(devices), "unit: [1-3, 5]") {
		t.Fatalf("scan printed %s", devices)
	}
	const profile = "profiles: {meter: {modbus: {timeout: 20s}, points: {volts: {input: 0, scale: 0.1, unit: V}, " +
		"amps: {input: 1}}}}"
	lab.Must(t, os.WriteFile(filepath.Join(g.Dir, "meter.yaml"), []byte(profile), 0o600))
	g.Configure("include: meter.yaml\n%s", devices)
	read := func() {
		wantOutput(t, g, "read meter-[25] v*", "meter-2: volts 230.2 V meter-5: volts 230.5 V")
		wantOutput(t, g, "read meter-3 --json am*", `"values":{"amps":7}}`)
		wantOutput(t, g, "read meter-3 volt", "did you mean `volts`")
		wantOutput(t, g, "read pump*", "no device matches")
	}
	read()
	g.Start()
	read()

	edited := strings.Replace(profile, "amps", "current", 1)
	lab.Must(t, os.WriteFile(filepath.Join(g.Dir, "meter.yaml"), []byte(edited), 0o600))
	wantOutput(t, g, "status", "An included file has changed")
	wantOutput(t, g, "reload", "reloaded")
	wantOutput(t, g, "read meter-1", "current 7")
	if output := wantOutput(t, g, "status"); strings.Contains(output, "has changed") {
		t.Errorf("after a reload: %s", output)
	}
}

func TestAMovedSunSpecModelGivesNoValueAndTakesNoWrite(t *testing.T) {
	t.Parallel()
	device, url := lab.Modbus(t)
	marker := []uint16{0x5375, 0x6E53}
	meter := []uint16{64001, 11, 800, 1, 0x8000, 0x8000, 0, 9, 0x7FC0, 0, 0, 0, 1}
	device.Set(50000, slices.Concat(marker, meter, []uint16{0xFFFF, 0})...)
	g := lab.NewGateway(t, "")
	wantOutput(t, g, "scan --units 1 --timeout 20s "+url, "SunSpec model 64001 at 50002")

	models, err := filepath.Abs("../../importers/sunspec/testdata")
	lab.Must(t, err)
	profile, err := g.Command("import", "sunspec", url, models, "--writable", "--timeout", "20s").Output()
	lab.Must(t, err)
	g.Configure("%sdevices: {pv: {profile: inverter, modbus: {url: %q, timeout: 20s}}}", profile, url)
	wantOutput(t, g, "read pv", `W 8000 W W_SF 1 WH 0.9 Conn "LIVE"`)
	wantOutput(t, g, "write pv Conn LIVE", "wrote")

	device.Set(50002, slices.Concat([]uint16{64003, 1, 5}, meter)...)
	wantOutput(t, g, "read pv W", "no value: it requires `model_64001` to be 64001, and holding 50002 holds 64003")
	wantOutput(t, g, "write pv Conn OFF", "nothing was written")
	if device.Writes() != 1 {
		t.Errorf("%d writes, want only the first", device.Writes())
	}

	file := filepath.Join(models, "model_64001.json")
	profile, err = g.Command("import", "registers", file, "--base", "50005").Output()
	lab.Must(t, err)
	g.Configure("%sdevices: {pv: {profile: model_64001, modbus: {url: %q, timeout: 20s}}}", profile, url)
	if output := wantOutput(t, g, "read pv --json", `"W":8000`); strings.Contains(output, "errors") {
		t.Errorf("points that are not implemented are errors: %s", output)
	}
}

func TestASleepingDeviceIsNoFault(t *testing.T) {
	t.Parallel()
	device, url := lab.Modbus(t)
	broker := lab.Broker(t)
	cloud := lab.NewCloud(t, broker)
	const config = `
devices: {pv: {sleeps: %s, poll: 50ms, modbus: {url: %q, timeout: 500ms}, points: {W: {holding: 0}}}}
uplinks: {cloud: {mqtt: {url: "mqtt://%s"}}}
`
	g := lab.NewGateway(t, config, "18h", url, broker)
	g.Start()
	cloud.Await("a reading", func(r lab.Record) bool { return r.Values["W"].Good() })
	device.Silence(true)
	cloud.Await("the sleep", func(r lab.Record) bool { return r.Type == "offline" && r.Values["asleep"].Bool() })
	var s status.Snapshot
	lab.Must(t, g.Call("status", nil, &s))
	if s.Health == status.Fault || s.Devices[0].State != status.Asleep ||
		!strings.Contains(string(s.Metrics()), "tidegate_healthy 1") {
		t.Errorf("the site is %s, with the device %s: %v", s.Health, s.Devices[0].State, s.Problems)
	}
	wantOutput(t, g, "status", "0 of 1 online, 1 asleep")
	wantOutput(t, g, "doctor", "0 of 1 online, 1 asleep")

	g.Configure(config, "1ms", url, broker)
	wantOutput(t, g, "reload")
	cloud.Await("too long a sleep", func(r lab.Record) bool {
		return r.Type == "offline" && strings.Contains(r.Values["reason"].Text(), "slept for longer than 1ms")
	})
	wantOutput(t, g, "status", "Device pv has been offline")
}
