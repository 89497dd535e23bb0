package tbgateway

import "testing"

const roomConverter = `"converter": {"type": "json",
	"deviceInfo": {"deviceNameExpression": "Room 1", "deviceProfileExpression": "Thermostat"},
	"attributes": [{"key": "model", "type": "string", "value": "${info.model}"}],
	"timeseries": [{"key": "t", "type": "double", "value": "${temp}"}, {"key": "both", "type": "string", "value": "${a}:${b}"}]}`

func TestMQTTConnector(t *testing.T) {
	want(t, []string{"mqtt.json", `{"broker": {"host": "127.0.0.1", "port": 1884, "version": 4},
		"mapping": [{"topicFilter": "room", ` + roomConverter + `}, {"topicFilter": "more", ` + roomConverter + `},
			{"topicFilter": "s/+/up", "converter": {"type": "bytes", "deviceNameTopicExpression": "(?<=s/)(.*?)(?=/up)",
				"timeseries": [{"key": "t", "type": "raw", "value": "[2:4]"}]}},
			{"topicFilter": "all", "converter": {"deviceNameJsonExpression": "SN-${id}", "timeseries": ["*"]}},
			{"topicFilter": "raw", "converter": {"type": "bytes", "deviceInfo": {"deviceNameExpression": "[0:4]"},
				"timeseries": [{"key": "x", "value": "[4:6]", "hexMode": true}]}},
			{"topicFilter": "own", "converter": {"type": "custom", "extension": "Mine"}}],
		"requestsMapping": {
			"attributeUpdates": [{"deviceNameFilter": "Room", "attributeFilter": "mode", "retain": true,
				"topicExpression": "set/${attributeKey}", "valueExpression": "{\"m\":\"${attributeValue}\"}"}],
			"serverSideRpc": [
				{"methodFilter": "setT", "requestTopicExpression": "${deviceName}/${methodName}", "valueExpression": "${params}"},
				{"methodFilter": "ask", "requestTopicExpression": "q/${requestId}", "valueExpression": "${params}",
					"responseTopicExpression": "a", "responseTimeout": 100},
				{"methodFilter": "stop", "deviceNameFilter": "SN-1.*", "requestTopicExpression": "q", "valueExpression": "0"},
				{"methodFilter": "off", "requestTopicExpression": "q", "valueExpression": "0"},
				{"methodFilter": "any.*", "requestTopicExpression": "q", "valueExpression": "${params}"}]}}`},
		"version: 3.1.1, topic: room}", "t: {json: temp, as: number}", "model: {json: info.model, as: text, send: attribute}",
		"setT: {publish: Room 1/setT, command: '{value:json}', as: json, writable: true}", "setT: {write: setT}",
		"setT: {publish: '{device}/setT'", "names: '{id}'", "off: {write: off, value: true}",
		"a call to one would reach them all", "may match only some of the devices",
		"retain: true, writable: true, shared: true}", "set: {device: Room 1}",
		"device_match: '^([ -~]{4})'", "x: {at: 4, as: hex, to: 6}",
		"s/{device}/up", "t: {at: 2, as: text, to: 4}", "topic: all, device: id}",
		`replace($device, "topic_all/", "SN-", 1)`,
		"both: {join: '{a}:{b}', as: text}", "Mine is Python code", "without ${requestId} in both", "its methodFilter is a pattern")
}

func TestATopicPatternMustPickOneWholeLevel(t *testing.T) {
	for _, c := range [][3]string{
		{"a/+/+/up", `(?<=a\/)(.*?)(?=\/up)`, ""},
		{"a/+/up", `(?<=a/)(.*)`, ""},
		{"a/+", `(?<=a/)(.*)`, "a/{device}"},
		{"+/up", `.*(?=/up)`, "{device}/up"},
		{"a/+/up", `\d+`, ""},
	} {
		if got, _ := withDeviceLevel(c[0], c[1]); got != c[2] {
			t.Errorf("%q: got %q", c, got)
		}
	}
}

func TestRequestConnector(t *testing.T) {
	want(t, []string{"request.json", `{"host": "https://192.0.2.1", "security": {"type": "basic", "username": "u", "password": "p"},
		"mapping": [{"url": "state", "scanPeriod": 2.5, "dataUnpackExpression": "${data}", ` + roomConverter + `},
			{"url": "list", "converter": {"type": "json", "deviceNameJsonExpression": "${id}"}}],
		"serverSideRpc": [
			{"deviceNameFilter": "Room.*", "methodFilter": "on", "requestUrlExpression": "${deviceName}?v=${params}"},
			{"deviceNameFilter": "Room", "methodFilter": "part", "requestUrlExpression": "x"},
			{"methodFilter": "far", "requestUrlExpression": "http://192.0.2.9/${params}"}]}`},
		"https://192.0.2.1/state", "auth: basic, username: u, password: p", "poll: 2.5s", "t: {json: data.temp, as: number}",
		"/Room%201?v={value}", "the server's certificate is checked", `named by "${id}"`,
		`"part": its deviceNameFilter matches no`, "RPC far: its server or login is not")
}

func TestRESTConnector(t *testing.T) {
	file := func(security string) []string {
		return []string{"rest.json", `{"server": {"host": "127.0.0.1", "port": "5000"},
			"mapping": [{"endpoint": "/in", "security": ` + security + `, ` + roomConverter + `}],
			"requestsMapping": {"serverSideRpc": [{"methodFilter": "set", "HTTPMethod": "PUT",
				"requestUrlExpression": "http://192.0.2.2/v", "valueExpression": "${params}"}]}}`}
	}
	want(t, file(`{"type": "basic", "username": "u", "password": "a-long-password"}`),
		"path: /in, token: a-long-password}", "http://192.0.2.2/", "set: {write: /v, method: PUT, answer: {}, command: '{value:json}'")
	want(t, file(`{"type": "anonymous"}`), "its pushes are refused until")
	want(t, []string{"rest.json", `{"server": {"port": 5000}, "mapping": [{"endpoint": "/all",
		"converter": {"deviceNameExpression": "${name}", "timeseries": [{"key": "t", "value": "${t}"}]}}]}`},
		"device: name}}", `replace($device, "endpoint_all/", "", 1)`)
}

func TestSocketConnector(t *testing.T) {
	want(t, []string{"socket.json", `{"socket": {"address": "0.0.0.0", "type": "UDP", "port": 5001}, "devices": [
		{"address": "192.0.2.*:*", "deviceName": "A",
			"telemetry": [{"key": "all", "byteFrom": 0, "byteTo": -1}, {"key": "part", "byteFrom": 2, "byteTo": -2}],
			"serverSideRpc": [{"methodRPC": "say", "methodProcessing": "write"}, {"methodRPC": "idle", "methodProcessing": "read"}]},
		{"address": "192.0.2.7:9", "deviceName": "B"}]}`},
		"udp://0.0.0.0:5001", "from: [192.0.2.0/24]", "all: {at: 0, as: text}", "part: {at: 2, as: text, to: -2}",
		"say: {write: say}", "idle: the Python gateway sends nothing", `"B": devices are told apart`)
}
