package e2e

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"tidegate/internal/link"
	"tidegate/internal/mqttconn"
	"tidegate/sim/tbsim"
	"tidegate/test/lab"
)

const twoWayConnector = `{"broker": {"host": "127.0.0.1", "port": %s},
"mapping": [
	{"topicFilter": "pump", "converter": {"deviceNameJsonExpression": "Pump",
		"attributes": [{"key": "kind", "value": "P2"}], "timeseries": [{"key": "both", "value": "${a}:${b.c}"}]}},
	{"topicFilter": "s/+/up", "converter": {"deviceNameTopicExpression": "(?<=s/)(.*?)(?=/up)",
		"timeseries": [{"key": "t", "type": "double", "value": "${t}"}]}},
	{"topicFilter": "raw", "converter": {"type": "bytes", "deviceNameExpression": "No. [0:2]",
		"timeseries": [{"key": "t", "value": "[2:]"}]}}],
"requestsMapping": {
	"connectRequests": [{"topicFilter": "s/+/hello", "deviceNameTopicExpression": "(?<=s/)(.*?)(?=/hello)"}],
	"disconnectRequests": [{"topicFilter": "s/+/bye", "deviceNameTopicExpression": "(?<=s/)(.*?)(?=/bye)"}],
	"serverSideRpc": [{"methodFilter": "ask", "valueExpression": "${params}", "responseTimeout": 5000,
		"requestTopicExpression": "q/${deviceName}/${requestId}", "responseTopicExpression": "a/${deviceName}/${requestId}"}]}}`

// answeringDevices replies to each request with who was asked what. A reply to some other request goes first.
func answeringDevices(t *testing.T, broker string) (publish func(topic, body string)) {
	var url link.URL
	lab.Must(t, url.UnmarshalText([]byte("mqtt://"+broker)))
	requests := make(chan mqttconn.Incoming, 16)
	options := mqttconn.Options{Handle: func(m mqttconn.Incoming) { requests <- m }}
	options.ClientID = "devices"
	conn, err := mqttconn.Dial(t.Context(), url, options)
	lab.Must(t, err)
	t.Cleanup(conn.Close)
	lab.Must(t, conn.Subscribe(t.Context(), "q/#"))
	publish = func(topic, body string) {
		_ = conn.PublishWait(t.Context(), mqttconn.Publication{Topic: topic, Payload: []byte(body)})
	}
	go func() {
		for {
			select {
			case m := <-requests:
				m.Ack()
				levels := strings.Split(m.Topic, "/")
				publish("a/"+levels[1]+"/0", `"stale"`)
				publish("a/"+levels[1]+"/"+levels[2], fmt.Sprintf(`[%q,%s]`, levels[1], m.Payload))
			case <-conn.Done():
				return
			}
		}
	}()
	return publish
}

func TestAnImportedMQTTConnectorAnswersCallsToTheDevicesThatItsTopicsName(t *testing.T) {
	t.Parallel()
	server, address := startThingsBoard(t, tbsim.Options{})
	broker := lab.Broker(t)
	path := filepath.Join(t.TempDir(), "mqtt.json")
	lab.Must(t, os.WriteFile(path, fmt.Appendf(nil, twoWayConnector, broker[strings.LastIndex(broker, ":")+1:]), 0o600))
	config, _ := exec.Command(lab.Build(t, "tidegate"), "import", "tb-gateway", path).Output()
	filled := strings.NewReplacer("localhost:1883", address, "YOUR_ACCESS_TOKEN", "tok").Replace(string(config))
	lab.NewGateway(t, "%s", filled).Start()
	publish := answeringDevices(t, broker)

	lab.Eventually(t, "the readings", func() bool {
		publish("pump", `{"a":"x","b":{"c":2}}`)
		publish("raw", "A721.5")
		publish("s/Hall/hello", "")
		pump := server.Device("Pump")
		return pump.Latest("both") == "x:2" && pump.Attributes["kind"] == "P2" &&
			server.Device("No. A7").Latest("t") != nil && server.Device("Hall").Connected
	})
	for _, c := range []struct{ device, params, want string }{
		{"Pump", `{"on":true}`, `["Pump",{"on":true}]`},
		{"Hall", `7`, `["Hall",7]`},
		{"Hall", `null`, `["Hall",""]`},
	} {
		if got := tbReply(t, server.Call(c.device, "ask", c.params)); got != c.want {
			t.Errorf("%s answered %s with %s", c.device, c.params, got)
		}
	}
	if got := tbReply(t, server.Call("No. A7", "ask", "1")); !strings.Contains(got, `"error"`) {
		t.Errorf("a device of another entry answered %s", got)
	}
	publish("s/Hall/bye", "")
	lab.Eventually(t, "the device to be disconnected", func() bool { return !server.Device("Hall").Connected })
	if names := strings.Join(server.Names(), ", "); strings.Contains(names, "/") {
		t.Errorf("the server has a device under its local name: %s", names)
	}
}
