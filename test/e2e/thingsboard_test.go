package e2e

import (
	"bufio"
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"tidegate/sim/tbsim"
	"tidegate/test/lab"
)

func startThingsBoard(t *testing.T, o tbsim.Options) (_ *tbsim.Server, address string) {
	o.Login.Username = "tok"
	server := tbsim.New(o)
	l := lab.Listen(t)
	go server.Serve(l)
	t.Cleanup(func() {
		if faults := server.Faults(); len(faults) > 0 {
			t.Errorf("the server found faults: %q", faults)
		}
	})
	return server, l.Addr().String()
}

func tbReply(t *testing.T, call *tbsim.Call) string {
	t.Helper()
	select {
	case reply := <-call.Reply:
		return reply
	case <-time.After(lab.Patience):
		t.Fatal("no reply")
		return ""
	}
}

// tbAwait waits until the server has a value, as JSON, for a key of telemetry or an attribute.
func tbAwait(t *testing.T, server *tbsim.Server, device, key, want string) {
	t.Helper()
	var got []byte
	defer func() {
		t.Helper()
		if t.Failed() {
			t.Logf("%s has %s", key, got)
		}
	}()
	lab.Eventually(t, key+" = "+want, func() bool {
		d := server.Device(device)
		value, isAttribute := d.Attributes[key]
		if !isAttribute {
			value = d.Latest(key)
		}
		got, _ = json.Marshal(value)
		return string(got) == want
	})
}

// tbImport runs an importer on files with the given names and contents, and returns the config.
func tbImport(t *testing.T, args []string, files map[string]string) string {
	t.Helper()
	var report bytes.Buffer
	cmd := exec.Command(lab.Build(t, "tidegate"), append([]string{"import"}, args...)...)
	cmd.Dir = t.TempDir()
	cmd.Stderr = &report
	for name, text := range files {
		lab.Must(t, os.WriteFile(filepath.Join(cmd.Dir, name), []byte(text), 0o600))
	}
	config, err := cmd.Output()
	// Status 3 comes with a config that passes check, and a report of what differs.
	if err != nil && cmd.ProcessState.ExitCode() != 3 {
		t.Fatalf("%v\n%s\n%s", err, config, &report)
	}
	return string(config)
}

func TestThingsBoardLosesNothingThroughARateLimitedDrain(t *testing.T) {
	t.Parallel()
	for name, o := range map[string]tbsim.Options{
		"reported": {
			MaxPayload: 4096,
			Devices:    tbsim.Limits{Messages: "10:1", Telemetry: "10:1,600:60", Points: "2000:1"},
			Gateway:    tbsim.Limits{Messages: "20:1", Telemetry: "5:1"},
		},
		"unreported":     {Tenant: tbsim.Limits{Telemetry: "12:1"}},
		"unreported 4.2": {Tenant: tbsim.Limits{Telemetry: "12:1"}, Old: true},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			server, address := startThingsBoard(t, o)
			link := lab.Relay(t, address)
			link.Cut(true)
			config := "devices:\n"
			polls := map[string]*lab.Polls{}
			for _, name := range []string{"a", "b", "c"} {
				device, url := lab.Modbus(t)
				polls[name] = lab.CountPolls(device, 0)
				config += fmt.Sprintf("  %s: {modbus: {url: %q}, poll: 10ms, points: {n: {holding: 0}, x: {holding: 1}}}\n",
					name, url)
			}
			g := lab.NewGateway(t, "%suplinks: {tb: {thingsboard: {url: \"mqtt://%s\", token: tok}}}",
				config, link.Address()).Start()
			polls["a"].AwaitMore(t, 200)
			link.Cut(false)
			lab.Eventually(t, "the drain to begin", func() bool { return server.Device("a").Latest("n") != nil })
			polls["a"].AwaitMore(t, 100)
			for name, p := range polls {
				last := p.Load()
				lab.Eventually(t, "the backlog of "+name, func() bool {
					n, _ := server.Device(name).Latest("n").(int64)
					return n >= last
				})
				arrived := slices.Collect(maps.Values(server.Device(name).Series["n"]))
				for n := range last {
					if !slices.Contains(arrived, any(n+1)) {
						t.Fatalf("poll %d of %s is missing", n+1, name)
					}
				}
			}
			if _, limited := server.Counts(); (limited > 0) != (o.Tenant != tbsim.Limits{}) {
				t.Errorf("the gateway met a limit %d times:\n%s", limited, g.Output())
			}
		})
	}
}

func TestThingsBoardRefusingOneMessageHoldsNoOtherBack(t *testing.T) {
	t.Parallel()
	for _, code := range []byte{0x99, 0x83} { // after the second, the server hangs up
		t.Run(fmt.Sprintf("%#x", code), func(t *testing.T) { tbRefuseOne(t, code) })
	}
}

func tbRefuseOne(t *testing.T, code byte) {
	t.Parallel()
	server, address := startThingsBoard(t, tbsim.Options{Reject: "poison", RejectWith: code})
	device, url := lab.Modbus(t)
	polls := lab.CountPolls(device, 0)
	g := lab.NewGateway(t, `
devices:
  good: {modbus: {url: %q}, poll: 10ms, points: {n: {holding: 0}}}
  bad: {modbus: {url: %[1]q, unit: 2}, poll: 1h, points: {poison: {holding: 1}}}
uplinks: {tb: {thingsboard: {url: "mqtt://%s", token: tok}}}`, url, address).Start()
	polls.AwaitMore(t, 20)
	last := polls.Load()
	lab.Eventually(t, "later readings, and word of the refused one", func() bool {
		n, _ := server.Device("good").Latest("n").(int64)
		return n > last &&
			strings.Contains(fmt.Sprintf("%s", server.Device("").Latest("event_set_aside")), fmt.Sprintf("%#x", code))
	})
	lab.Must(t, g.Stop())
}

func TestAnImportedGatewayServesThingsBoard(t *testing.T) {
	t.Parallel()
	server, address := startThingsBoard(t, tbsim.Options{})
	device, url := lab.Modbus(t)
	device.Set(0, 0x0102, 0x0304, 0x0080, 0xD700)
	device.SetBit(0, true)
	config := tbImport(t, []string{"tb-gateway", "tb_gateway.json"}, map[string]string{
		"tb_gateway.json": `{"thingsboard": {"host": "127.0.0.1", "port": ` +
			lab.Port(address) + `, "security": {"accessToken": "tok"},
			"remoteConfiguration": true}, "connectors": [{"name": "Plant", "type": "modbus", "configuration": "plant.json"}]}`,
		"plant.json": `{"master": {"slaves": [{"host": "127.0.0.1", "port": ` +
			lab.Port(url) + `, "type": "tcp", "method": "socket", "unitId": 1,
			"deviceName": "Pump 1", "deviceType": "pump", "pollPeriod": 20,
			"timeseries": [
				{"tag": "total", "type": "32uint", "functionCode": 3, "objectsCount": 2, "address": 0},
				{"tag": "flag", "type": "bits", "functionCode": 3, "objectsCount": 1, "address": 2},
				{"tag": "temp", "type": "16int", "functionCode": 3, "objectsCount": 1, "address": 3, "divider": 10},
				{"tag": "coils", "type": "bits", "functionCode": 1, "objectsCount": 3, "address": 0},
				{"tag": "half", "type": "16float", "functionCode": 3, "objectsCount": 1, "address": 10},
				{"tag": "big", "type": "64uint", "functionCode": 3, "objectsCount": 4, "address": 11}],
			"attributes": [{"tag": "model", "type": "string", "functionCode": 3, "objectsCount": 2, "address": 20}],
			"attributeUpdates": [{"tag": "temp", "type": "16int", "functionCode": 6, "objectsCount": 1, "address": 3}],
			"rpc": [
				{"tag": "setHalf", "type": "16float", "functionCode": 16, "objectsCount": 1, "address": 10},
				{"tag": "setBig", "type": "64uint", "functionCode": 16, "objectsCount": 4, "address": 11},
				{"tag": "setModel", "type": "string", "functionCode": 16, "objectsCount": 2, "address": 20},
				{"tag": "setRun", "type": "bits", "functionCode": 6, "objectsCount": 1, "address": 1},
				{"tag": "getRaw", "type": "16uint", "functionCode": 3, "objectsCount": 1, "address": 1}]}]}}`,
	})
	lab.NewGateway(t, "%s", config).Start()
	for key, want := range map[string]string{
		"total":         fmt.Sprint(0x04030201),
		"flag":          "true",
		"temp":          "21.5",
		"coils":         "[false,false,true]",
		"connectorName": `"Plant"`,
	} {
		tbAwait(t, server, "Pump 1", key, want)
	}
	for _, c := range []struct{ method, params, key, want string }{
		{"setHalf", "0.067017", "half", "0.067017"},
		{"setBig", "18446744073709551557", "big", `"18446744073709551557"`},
		{"setModel", `"P-20"`, "model", `"P-20"`},
	} {
		if got := tbReply(t, server.Call("Pump 1", c.method, c.params)); got != `{"result":{"value":`+c.params+`}}` {
			t.Errorf("%s answered %s", c.method, got)
		}
		tbAwait(t, server, "Pump 1", c.key, c.want)
	}
	if got := tbReply(t, server.Call("Pump 1", "getRaw", "null")); got != fmt.Sprintf(`{"result":{"value":%d}}`, 0x0403) {
		t.Errorf("getRaw answered %s", got)
	}
	tbReply(t, server.Call("Pump 1", "setRun", "true"))
	tbAwait(t, server, "Pump 1", "total", fmt.Sprint(0x01000201)) // the whole register is 1
	if got := tbReply(t, server.Call("", "config.get", "null")); !strings.Contains(got, "setRun") {
		t.Errorf("config.get answered %s", got)
	}
	server.Share("Pump 1", "temp", "300") // the Python gateway writes it unscaled
	tbAwait(t, server, "Pump 1", "temp", "30")
	if got := server.Device("Pump 1").Profile; got != "pump" {
		t.Errorf("the profile is %q", got)
	}
}

func TestAnImportedSerialMethodAnswersWithTheDevicesReply(t *testing.T) {
	t.Parallel()
	server, address := startThingsBoard(t, tbsim.Options{})
	port, far := lab.SerialLine(t)
	heard := make(chan string, 10)
	go func() {
		requests := bufio.NewReader(far)
		for {
			request, err := requests.ReadString('?')
			if err != nil {
				return
			}
			heard <- request
			_, _ = far.WriteString(map[string]string{"ID?": "XK 3190\r\n", "KG?": "W=12.5\r\n", "LB?": "W=over\r\n"}[request])
		}
	}()
	config := tbImport(t, []string{"tb-gateway", "tb_gateway.json"}, map[string]string{
		"tb_gateway.json": `{"thingsboard": {"host": "127.0.0.1", "port": ` +
			lab.Port(address) + `, "security": {"accessToken": "tok"}},
			"connectors": [{"type": "serial", "configuration": "serial.json"}]}`,
		"serial.json": `{"devices": [{"name": "Scale", "port": "` + port +
			`", "converter": "SerialUplinkConverter", "downlink_converter": "SerialDownlinkConverter",
			"attributeUpdates": [{"attributeOnPlatform": "price", "stringToDevice": "{\"é\":\n$${price}}?"}],
			"serverSideRpc": [{"method": "ask", "withResponse": true, "responseType": "string", "responseTimeoutSec": 3},
				{"method": "weigh", "withResponse": true, "responseType": "float",
					"responseFromByte": 2, "responseTimeoutSec": 3}, {"method": "tell"}]}]}`,
	})
	g := lab.NewGateway(t, "%s", config).Start()
	server.Share("Scale", "price", "5")
	lab.Eventually(t, "the attribute to be written", func() bool { return len(heard) > 0 })
	if got := <-heard; got != "{\"é\":\n$5}?" {
		t.Errorf("the device got %q", got)
	}
	if got, err := g.CLI("write", "Scale", "weigh", "KG?"); !strings.Contains(got, "which answered 12.5") {
		t.Errorf("the command line printed %s (%v)", got, err)
	}
	for _, c := range []struct{ method, params, want string }{
		{"ask", `"ID?"`, `{"result":"XK 3190"}`},
		{"weigh", `"KG?"`, `{"result":12.5}`},
		{"weigh", `"LB?"`, `{"code":"outcome_unknown"`},
		{"tell", `"T?"`, `{"success":true}`},
	} {
		if got := tbReply(t, server.Call("Scale", c.method, c.params)); !strings.HasPrefix(got, c.want) {
			t.Errorf("%q answered %s", c, got)
		}
	}
}

func TestAnImportedChainRunsOnTheGateway(t *testing.T) {
	t.Parallel()
	server, address := startThingsBoard(t, tbsim.Options{})
	device, url := lab.Modbus(t)
	device.Set(0, 90)
	broker := lab.Broker(t)
	cloud := lab.NewCloud(t, broker)
	host, port, _ := strings.Cut(broker, ":")
	chain := strings.ReplaceAll(`{"ruleChain": {"name": "Root"}, "metadata": {"firstNodeIndex": 0, "nodes": [
		{"type": "@filter.TbMsgTypeSwitchNode", "name": "Type"},
		{"type": "@telemetry.TbMsgTimeseriesNode", "name": "Save"},
		{"type": "@metadata.TbGetAttributesNode", "name": "Limit", "configuration": {"sharedAttributeNames": ["max"],
			"tellFailureIfAbsent": true}},
		{"type": "@filter.TbJsFilterNode", "name": "Hot?",
			"configuration": {"jsScript": "return msg.temp > metadata.shared_max;"}},
		{"type": "@action.TbCreateAlarmNode", "name": "Raise", "configuration": {"alarmType": "Hot", "severity": "MAJOR",
			"alarmDetailsBuildJs": "return {};"}},
		{"type": "@transform.TbTransformMsgNode", "name": "Record",
			"configuration": {"jsScript": "return {msg: [{device: 'siren', values: {on: true}}]};"}},
		{"type": "@mqtt.TbMqttNode", "name": "Tell", "configuration": {"topicPattern": "tidegate/lab/telemetry", "host": "`+
		host+`", "port": `+port+`}}],
	"connections": [{"fromIndex": 0, "toIndex": 1, "type": "Post telemetry"},
		{"fromIndex": 1, "toIndex": 2, "type": "Success"}, {"fromIndex": 2, "toIndex": 3, "type": "Success"},
		{"fromIndex": 3, "toIndex": 4, "type": "True"}, {"fromIndex": 4, "toIndex": 5, "type": "Created"},
			{"fromIndex": 5, "toIndex": 6, "type": "Success"}]}}`, "@", "org.thingsboard.rule.engine.")
	server.Share("boiler", "max", "80")
	lab.NewGateway(t, `%s
devices: {boiler: {modbus: {url: %q}, poll: 20ms, points: {temp: {holding: 0}}}}
uplinks: {tb: {thingsboard: {url: "mqtt://%s", token: tok, shared_attributes: [max]}}}`,
		tbImport(t, []string{"tb-rule-chain", "--allow-network", "root.json"}, map[string]string{"root.json": chain}),
		url, address).Start()
	tbAwait(t, server, "boiler", "temp", "90")
	lab.Eventually(t, "the alarm", func() bool {
		return strings.Contains(fmt.Sprintf("%s", server.Device("boiler").Latest("alarm_Hot")),
			`"state":"created","severity":"major"`)
	})
	lab.Eventually(t, "the publication", func() bool {
		return slices.ContainsFunc(cloud.Records(), func(r lab.Record) bool { return r.Device == "siren" })
	})
}

func TestAConfigThatWouldMixSitesFailsItsCheckAndStillRuns(t *testing.T) {
	t.Parallel()
	g := lab.NewGateway(t, `
devices: {lab: {board: {}}}
uplinks: {tb: {thingsboard: {url: "mqtt://%s", token: t}}}
`, lab.FreeAddress(t))
	awaitCLI(t, g, "check", 1, "gateway's own device")
	g.Start()
	if output, _ := g.CLI("status"); !strings.Contains(output, "The config needs a change") {
		t.Errorf("status says:\n%s", output)
	}
}
