//go:build interop

package interop

import (
	"bytes"
	"fmt"
	"strings"
	"testing"

	"tidegate/edge/command"
	"tidegate/test/lab"
)

func TestMosquittoPubWritesALibmodbusRegisterAndReadsItBack(t *testing.T) {
	t.Parallel()
	broker := lab.NewMosquitto(t).Start()
	cloud := lab.NewCloud(t, broker.Address)
	publish := func(request string, flags ...string) command.Response {
		t.Helper()
		next := len(cloud.Responses())
		args := append([]string{"-q", "1", "-t", "tidegate/lab/rpc/request", "-m", request}, flags...)
		lab.Must(t, broker.Client("mosquitto_pub", args...).Run())
		lab.Eventually(t, "an answer", func() bool { return len(cloud.Responses()) > next })
		return cloud.Responses()[next]
	}
	g := lab.NewGateway(t, `
devices:
  plc: {modbus: {url: %q}, points: {setpoint: {holding: 40, type: int16, scale: 0.1, writable: true}}}
uplinks:
  cloud: {allow: [raw], mqtt: {url: "mqtt://%s"}}
`, lab.Libmodbus(t), broker.Address).Start()
	cloud.AwaitOnline(true)

	const write = `{"id":%q,"method":"write","params":{"device":"plc","point":"setpoint","value":%v}}`
	lab.Must(t, publish(fmt.Sprintf(write, "w", -12.5)).Decode(nil))

	// A retained command is refused when it arrives, and again at the next connection.
	if r := publish(fmt.Sprintf(write, "old", 99), "-r"); r.Error == nil || r.Error.Code != command.Retained {
		t.Errorf("got %s", r.JSON())
	}
	lab.Must(t, g.Stop())
	g.Start()
	lab.Eventually(t, "the second refusal", func() bool { return len(cloud.Responses()) == 3 })
	if r := cloud.Responses()[2]; r.Error == nil || r.Error.Code != command.Retained {
		t.Errorf("got %s", r.JSON())
	}

	for request, want := range map[string]string{
		`{"id":"r","method":"read","params":{"device":"plc"}}`:                                    `"values":{"setpoint":-12.5}`,
		`{"id":"x","method":"raw.read","params":{"device":"plc","table":"holding","address":40}}`: `"values":[65411]`,
	} {
		if got := string(publish(request).JSON()); !strings.Contains(got, want) {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}

func TestAFloodOfCommandsIsAnsweredWhilePollingGoesOn(t *testing.T) {
	t.Parallel()
	const flood = 3000
	device, url := lab.Modbus(t)
	polls := lab.CountPolls(device, 0)
	broker := lab.NewMosquitto(t).Start()
	cloud := lab.NewCloud(t, broker.Address)
	lab.NewGateway(t, `
devices:
  plc: {modbus: {url: %q, timeout: 1m}, poll: 10ms, points: {n: {holding: 0}, out: {holding: 1, writable: true}}}
uplinks:
  cloud: {mqtt: {url: "mqtt://%s"}}
`, url, broker.Address).Start()
	cloud.AwaitOnline(true)

	var requests bytes.Buffer
	for i := range flood {
		fmt.Fprintf(&requests, `{"id":%d,"method":"write","params":{"device":"plc","point":"out","value":%[1]d}}`+"\n", i)
	}
	pub := broker.Client("mosquitto_pub", "-q", "1", "-t", "tidegate/lab/rpc/request", "-l")
	pub.Stdin = &requests
	lab.Must(t, pub.Run())
	lab.Eventually(t, "every answer", func() bool { return len(cloud.Responses()) >= flood })
	ids := map[string]bool{}
	written := 0
	busy := 0
	for _, r := range cloud.Responses() {
		ids[string(r.ID)] = true
		if r.Error == nil {
			written++
		} else if r.Error.Code == command.Busy {
			busy++
		}
	}
	if len(ids) != flood || busy == 0 || written != device.Writes() {
		t.Errorf("%d requests were answered, %d as busy and %d as written; the device got %d writes",
			len(ids), busy, written, device.Writes())
	}
	polls.AwaitMore(t, 1)
	polls.AwaitAll(t, "plc", "n", cloud.Records)
}

func TestACommandDoesNotOutliveAStalledLinkToMosquitto(t *testing.T) {
	t.Parallel()
	lab.RefusesAStalledCommand(t, lab.NewMosquitto(t).Start().Address)
}
