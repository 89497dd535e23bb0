package e2e

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"tidegate/edge/command"
	"tidegate/sim/modbussim"
	"tidegate/test/lab"
)

// boilerConfig takes the device's URL and the broker's address.
const boilerConfig = `
devices:
  boiler:
    modbus: {url: %q, timeout: 2s}
    points:
      temp:     {holding: 0, type: int16, scale: 0.1}
      setpoint: {holding: 1, type: int16, scale: 0.1, writable: true, min: -5, max: 90}
uplinks:
  cloud: {mqtt: {url: "mqtt://%s", username: lab, password: hunter2}}
`

func startBoiler(t *testing.T) (*lab.Gateway, *modbussim.Device, *lab.Cloud) {
	t.Parallel()
	device, url := lab.Modbus(t)
	broker := lab.Broker(t)
	cloud := lab.NewCloud(t, broker)
	g := lab.NewGateway(t, boilerConfig, url, broker).Start()
	cloud.AwaitOnline(true)
	return g, device, cloud
}

func writeRequest(id, point, value, more string) string {
	return fmt.Sprintf(`{"id":%q,"method":"write","params":{"device":"boiler","point":%q,"value":%s}%s}`, id, point, value, more)
}

func wantCode(t *testing.T, r command.Response, want command.Code) {
	t.Helper()
	if r.Error == nil || r.Error.Code != want {
		t.Errorf("got %s, want the code %s", r.JSON(), want)
	}
}

func TestRefusedCommandsSayWhyAndWriteNothing(t *testing.T) {
	_, device, cloud := startBoiler(t)
	for _, c := range []struct {
		request string
		want    command.Code
	}{
		{writeRequest("a", "temp", "1", ""), command.NotWritable},
		{writeRequest("b", "setpoint", "91", ""), command.InvalidValue},
		{writeRequest("c", "setpoint", "null", ""), command.InvalidValue},
		{writeRequest("d", "setpoin", "1", ""), command.UnknownPoint},
		{writeRequest("e", "setpoint", "1", fmt.Sprintf(`,"expires":%d`, time.Now().UnixMilli()-1)), command.Expired},
		{writeRequest("f", "setpoint", "1", `,"expiry":1`), command.BadRequest},
		{writeRequest("g", "setpoint", `"`+strings.Repeat("x", 2<<20)+`"`, ""), command.TooLarge},
		{`{"id":"h","method":"read","params":{"device":"kettle"}}`, command.UnknownDevice},
		{
			`{"id":"i","method":"raw.write","params":{"device":"boiler","table":"holding","address":0,"values":[1]}}`,
			command.Forbidden,
		},
		{
			`{"id":"j","method":"raw.read","params":{"device":"boiler","table":"holding","address":0}}`,
			command.Forbidden,
		},
		{`{"id":"k","method":"config.get"}`, command.Forbidden},
		{`{"id":"l","method":"config.set","params":{"yaml":"{}"}}`, command.Forbidden},
		{`{"id":"m","method":"shell"}`, command.UnknownMethod},
		{`{"method":"ping"}`, command.BadRequest},
		{`reboot`, command.BadRequest},
	} {
		wantCode(t, cloud.Send(c.request), c.want)
	}
	if device.Writes() != 0 {
		t.Errorf("the device got %d writes", device.Writes())
	}
	audit := cloud.Await("the audit of a refusal", func(r lab.Record) bool {
		return r.Type == "audit" && r.Values["id"].Text() == "a"
	})
	if audit.Device != "boiler" {
		t.Errorf("the audit is of the device %q", audit.Device)
	}
	for name, want := range map[string]string{"caller": "uplink:cloud", "point": "temp", "value": "1", "result": "not_writable"} {
		if got := audit.Values[name].String(); got != want {
			t.Errorf("the audit's %s is %s, want %s", name, got, want)
		}
	}
}

func TestARepeatedIDRunsOnceAcrossACrash(t *testing.T) {
	g, device, cloud := startBoiler(t)
	request := writeRequest("a1", "setpoint", "-2.5", "")
	want := `{"id":"a1","result":{"device":"boiler","point":"setpoint","value":-2.5}}`
	for round := range 3 {
		if round == 2 {
			g.Kill()
			cloud.AwaitOnline(false)
			g.Start()
			cloud.AwaitOnline(true)
		}
		if got := string(cloud.Send(request).JSON()); got != want || device.Writes() != 1 || int16(device.Get(1)) != -25 {
			t.Fatalf("round %d: got %s after %d writes, and the register holds %d", round, got, device.Writes(), device.Get(1))
		}
	}
	wantCode(t, cloud.Send(writeRequest("a1", "setpoint", "3", "")), command.IDReused)
}

func TestAnUnansweredWriteHasAnUnknownOutcomeAndIsNotReplayed(t *testing.T) {
	g, device, cloud := startBoiler(t)
	lab.Must(t, g.Call("read", command.ReadParams{Device: "boiler"}, nil))
	device.Silence(true)
	request := writeRequest("a1", "setpoint", "60", "")
	wantCode(t, cloud.Send(request), command.OutcomeUnknown)
	device.Silence(false)
	lab.Eventually(t, "the device to answer again", func() bool {
		return cloud.Call("read", command.ReadParams{Device: "boiler"}).Error == nil
	})
	wantCode(t, cloud.Send(request), command.OutcomeUnknown)
	if device.Writes() != 1 {
		t.Errorf("the device got %d writes", device.Writes())
	}
}

func TestEveryQueryAnswersWithoutASecret(t *testing.T) {
	g, _, cloud := startBoiler(t)
	for method, want := range map[string]string{
		"ping":    `"name":"lab"`,
		"status":  `"boiler"`,
		"devices": `"writable":true,"min":-5,"max":90`,
		"logs":    "starting",
		"alarms":  "[]",
		"reload":  `"changed":false`,
	} {
		if got := string(cloud.Call(method, nil).JSON()); !strings.Contains(got, want) || strings.Contains(got, "hunter2") {
			t.Errorf("%s: got %s, want %s", method, got, want)
		}
	}
	if strings.Contains(g.Output(), "hunter2") {
		t.Error("the log holds the password")
	}
}

func TestRestartAnswersAndComesBack(t *testing.T) {
	g, _, cloud := startBoiler(t)
	const request = `{"id":"r","method":"restart"}`
	lab.Must(t, cloud.Send(request).Decode(nil))
	lab.Eventually(t, "a second connection", func() bool { return strings.Count(g.Output(), "msg=starting") == 2 })
	cloud.AwaitOnline(true)
	lab.Must(t, cloud.Send(request).Decode(nil))
	lab.Must(t, cloud.Call("ping", nil).Decode(nil))

	g.Configure("devices: 7")
	wantCode(t, cloud.Call("restart", nil), command.InvalidConfig)
	if starts := strings.Count(g.Output(), "msg=starting"); starts != 2 {
		t.Errorf("the gateway started %d times", starts)
	}
}

func TestAWriteWithNoDaemonIsCheckedAndAuditedLater(t *testing.T) {
	g, device, cloud := startBoiler(t)
	lab.Must(t, g.Stop())
	output, err := g.CLI("write", "boiler", "setpoint", "-6")
	if err == nil || !strings.Contains(output, "below the minimum of -5") {
		t.Errorf("got %v: %s", err, output)
	}
	if output, err := g.CLI("write", "boiler", "setpoint", "-4.5"); err != nil || int16(device.Get(1)) != -45 {
		t.Errorf("got %v: %s", err, output)
	}
	if output, err := g.CLI("read", "boiler"); err != nil || output != "temp      0\nsetpoint  -4.5\n" {
		t.Errorf("got %v: %s", err, output)
	}
	g.Start()
	cloud.Await("the audit", func(r lab.Record) bool {
		return r.Type == "audit" && r.Values["caller"].Text() == "cli" &&
			r.Values["value"].String() == "-4.5" && r.Values["result"].Text() == "ok"
	})
}

func TestSlipsOnTheCommandLineNameTheFix(t *testing.T) {
	t.Parallel()
	g := lab.NewGateway(t, "devices: {}")
	awaitCLI(t, g, "read", 1, `usage: tidegate read DEVICE \[POINT\.\.\.\]`)
	awaitCLI(t, g, "check site.yaml", 1, "-c site.yaml")
}

func TestACommandDoesNotOutliveAStalledLink(t *testing.T) {
	t.Parallel()
	lab.RefusesAStalledCommand(t, lab.Broker(t))
}
