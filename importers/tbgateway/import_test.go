package tbgateway

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"tidegate/edge/config"
	"tidegate/importers/convert"
	"tidegate/importers/convert/converttest"
	"tidegate/test/lab"
)

// run imports the first of the files, which are names and contents in turn, and checks the config.
func run(t *testing.T, files ...string) (yaml, report string, err error) {
	t.Helper()
	dir := t.TempDir()
	for pair := range slices.Chunk(files, 2) {
		lab.Must(t, os.WriteFile(filepath.Join(dir, pair[0]), []byte(pair[1]), 0o600))
	}
	result, err := Import([]string{filepath.Join(dir, files[0])})
	if err != nil {
		return "", "", err
	}
	text, err := result.YAML()
	lab.Must(t, err)
	if _, err := config.Parse("out.yaml", text, config.Whole); err != nil {
		t.Errorf("%v\n%s", err, text)
	}
	for _, line := range result.Report {
		report += strings.Join(strings.Fields(line.String()), " ") + "\n"
	}
	return string(text), report, nil
}

func want(t *testing.T, files []string, parts ...string) {
	t.Helper()
	yaml, report, err := run(t, files...)
	lab.Must(t, err)
	for _, part := range parts {
		if !strings.Contains(yaml+report, part) {
			t.Errorf("no %q in:\n%s%s", part, yaml, report)
		}
	}
}

// master is a connector with one device, and one point besides those in more.
func master(more string) []string {
	return []string{"modbus.json",
		`{"master": {"slaves": [{"host": "::1", "port": 502, "type": "tcp", "method": "socket",
		"unitId": 1, "deviceName": "D", "pollPeriod": 1000,
		"attributes": [{"tag": "id", "type": "16uint", "functionCode": 4, "objectsCount": 1, "address": 99}], ` + more + `}]}}`}
}

func item(kind string, function, count int, more string) string {
	return fmt.Sprintf(`[{"tag": "p", "type": %q, "functionCode": %d, "objectsCount": %d, "address": 10%s}]`,
		kind, function, count, more)
}

func TestOrders(t *testing.T) {
	for orders, layout := range map[string]string{
		``:                     `type: uint32, order: DCBA}`,
		`"byteOrder": "big", `: `type: uint32, order: CDAB}`,
		`"wordOrder": "BIG", `: `type: uint32, order: BADC}`,
		`"byteOrder": "BIG", "wordOrder": "BIG", `: `type: uint32}`,
	} {
		want(t, master(orders+`"timeseries": `+item("32uint", 3, 2, "")), "p: {holding: 10, "+layout)
	}
	want(t, master(`"rpc": []`), "id: {input: 99, type: uint16, order: BADC, send: attribute}", "and so LITTLE")
}

func TestReads(t *testing.T) {
	for _, c := range []struct{ entry, expected string }{
		{item("16INT", 4, 2, ""), "p: {input: 10, type: int16}"},
		{item("long", 3, 4, `, "multiplier": 3`), "p: {holding: 10, type: int64, scale: 3}"},
		{item("8int", 3, 1, `, "divider": 3, "multiplier": 2`), "p: {holding: 10, type: int8, byte: high, divide: 3}"},
		{item("float", 3, 2, ""), "type: float32, round: 6}"},
		{item("32float", 3, 2, `, "round": 1, "divider": 100`), "divide: 100, round: 3}"},
		{item("bytes", 3, 3, ""), "type: hex, length: 6}"},
		{item("bit", 3, 1, ""), "p: {holding: 10, bit: 7}"},
		{item("bits", 3, 16, `, "bit": 9`), "p: {holding: 10, bit: 1, bits: 1}"},
		{item("bits", 3, 3, `, "bit": 9`), "p: {holding: 10, bit: 7, bits: 1}"},
		{item("bits", 3, 10, ""), "bit_list: [14, 15, 0, 1, 2, 3, 4, 5, 6, 7]}"},
		{item("bits", 2, 1, `, "bitTargetType": "int"`), "p: {discrete: 10, type: uint16}"},
		{item("bits", 1, 4, `, "bit": 0`), "p: {coil: 13, type: uint16}"},
		{item("bits", 1, 16, ""), "bit_list: [7, 6, 5, 4, 3, 2, 1, 0, 15, 14, 13, 12, 11, 10, 9, 8]}"},
		{item("bits", 1, 10, ""), "bit_list: [7, 6, 5, 4, 3, 2, 1, 0, 9, 8]}"},
		{item("16int", 3, 1, `, "variants": {"1": "${ON}"}`), `enum: {'1': '$${ON}'}`},
		{item("bits", 1, 1, `, "variants": {"True": "on", "False": "off"}`), `enum: {'0': off, '1': on}`},
		{
			item("32int", 3, 2, `, "address": "10-13"`),
			"p_10: {holding: 10, type: int32}\n" +
				"      p_12: {holding: 12, type: int32}\n      id:",
		},
		{item("bits", 1, 1, `, "address": "4-5", "tag": "u${unitId}c${address}"`), "u1c5: {coil: 5}"},
		{item("16int", 3, 1, `, "tag": "id"`), "- rename: {id_2: id}"},
		{item("32int", 3, 1, ""), `not imported device "D", p: a 32int does not fit`},
		{item("16int", 1, 1, ""), `not imported device "D", p: coils cannot be`},
		{item("64int", 3, 4, `, "address": 65534`), `not imported device "D", p: it runs past`},
		{item("16int", 3, 1, `, "offset": 5`), `not imported device "D", p: offset`},
		{
			item("16int", 3, 1, `, "divider": 2, "variants": {"1.5": "x"}`),
			`differs device "D", p: its variants are left out`,
		},
		{item("16int", 3, 1, `, "reportStrategy": {"type": "ON_CHANGE"}`), "- on_change: {points: [p], heartbeat: 0s}"},
		{
			item("32float", 3, 2, `, "reportStrategy": {"type": "ON_CHANGE_OR_REPORT_PERIOD", "reportPeriod": 5000}`),
			"- deadband: {points: [p], heartbeat: 5s, by: 0.001}",
		},
		{
			item("16int", 3, 1, `, "reportStrategy": {"type": "ON_REPORT_PERIOD", "reportPeriod": 9000}`),
			"type: int16, poll: 9s}",
		},
	} {
		want(t, master(`"byteOrder": "BIG", "wordOrder": "BIG", "timeseries": `+c.entry), c.expected)
	}
}

func TestWritesOpenOnlyWhatWasWritable(t *testing.T) {
	for _, c := range []struct {
		lists    string
		expected []string
	}{
		{
			`"rpc": ` + item("16int", 16, 1, ""),
			[]string{
				"p: {holding: 10, type: int16, send: never, writable: true, write_with: multiple}",
				"p: {write: p}",
			},
		},
		{`"rpc": ` + item("16int", 3, 1, ""), []string{"p: {holding: 10, type: int16, send: never}", "p: {read: p}"}},
		{`"rpc": ` + item("32int", 6, 2, ""), []string{"write_with: single}", "wrote only the first"}},
		{
			`"rpc": ` + item("bits", 15, 2, ""),
			[]string{"bit_list: [7, 6], send: never", "also cleared their neighbours"},
		},
		{
			`"timeseries": ` + item("bits", 1, 1, "") + `, "attributeUpdates": ` + item("bits", 5, 1, ""),
			[]string{"p: {coil: 10, writable: true, shared: true}"},
		},
		{
			`"timeseries": ` + item("16int", 3, 1, `, "divider": 10`) +
				`, "attributeUpdates": ` + item("16int", 6, 1, `, "divider": 10`),
			[]string{
				"p: {holding: 10, type: int16, divide: 10}",
				"p_2: {holding: 10, type: int16, send: never, writable: true}", "shared:\n            p: p_2",
			},
		},
	} {
		want(t, master(`"byteOrder": "BIG", "wordOrder": "BIG", `+c.lists), c.expected...)
	}
}

func TestEveryFormOfAConnectorGivesTheSameConfig(t *testing.T) {
	link := `"type": "serial", "method": "ascii", "port": "/dev/ttyS1", "baudrate": 4800, "parity": "E", "timeout": 0.5, ` +
		`"retries": false, "byteOrder": "BIG"`
	device := `"unitId": 7, "deviceName": "Zähler: 1", "timeseries": [{"tag": "t", "type": "int", "functionCode": 3, "address": 1, `
	current := `{"master": {"slaves": [{` + link + `, "pollPeriod": 250, ` + device + `"objectsCount": 2}]}]}}`
	for _, text := range []string{
		current,
		"\uFEFF" + strings.ReplaceAll(current, ", ", ",\r\n\t"),
		`{"server": {` + link + `, "devices": [{"timeseriesPollPeriod": "250", ` + device + `"registerCount": 2}]}]}}`,
		`{"name": "modbus", "type": "modbus", "configurationJson": ` + current + `}`,
		`{"modbus": {"type": "modbus", "configurationJson": ` + current + `}}`,
	} {
		want(t, []string{"c.json", text}, `devices:
  'Zähler: 1':
    modbus: {url: 'ascii:///dev/ttyS1', baud: 4800, parity: even, unit: 7, timeout: 500ms, retries: 0, max_gap: 0}
    poll: 250ms
    points:
      t: {holding: 1, type: int32, order: CDAB}
uplinks:`)
	}
}

func TestWhatAnotherKeyOverridesIsListed(t *testing.T) {
	with := func(text string) []string {
		files := master(`"timeseriesPollPeriod": 9`)
		return []string{files[0], "{" + text + "," + files[1][1:]}
	}
	want(t, with(`"server": {}`), `imported device "D"`, "poll: 1s", "left out timeseriesPollPeriod")
	want(t, with(`"server": {"parity": "E", "devices": []}`), "not imported connector modbus: master", "used 8N1")
	want(t, []string{
		"s.json",
		`{"devices": [{"name": "S", "port": "/dev/ttyS0", "baudrate": 300, "timeseries": [{"key": "a"}], ` +
			`"telemetry": [{"key": "b"}]}]}`,
	},
		`not imported device "S": telemetry`)
}

func TestTheMainFile(t *testing.T) {
	want(t, append([]string{"tb_gateway.yaml", `
thingsboard:
  host: tb.example
  port: 8883
  remoteShell: true
  mystery: 1
  deviceDpRateLimits: "100:1,"
  rateLimits: DEFAULT_TELEMETRY_RATE_LIMIT
  statistics: {enable: false, commands: [{command: id}]}
  reportStrategy: {type: ON_CHANGE}
  security: {type: usernamePassword, username: u, password: "a${B}", tls: true, insecure: true}
connectors:
  - {name: Plant, type: modbus, configuration: modbus.json}
  - {name: Cell, type: ftp, configuration: ftp.json}`}, master(`"timeseries": `+item("16int", 3, 1, ""))...),
		"url: mqtts://tb.example:8883", "password: a$${B}", "devices: {points: '100:1,'}",
		"statistics: 0s", "connector: Plant", "- on_change:",
		"not imported thingsboard.remoteShell", "not imported thingsboard.statistics: commands",
		"not imported thingsboard: mystery", "not imported connector Cell", "differs thingsboard.security.insecure")

	provisioned := []string{
		"tb_gateway.json",
		`{"thingsboard": {"host": "h", "provisioning": {"type": "MQTT_BASIC", "provisionDeviceKey": "k", ` +
			`"provisionDeviceSecret": "s"}}}`,
	}
	want(t, provisioned, "credentials: basic", "device_name: '{device}'")
	want(t, append(provisioned, ".credentials", `{"accessToken": "given"}`), "token: given")
}

func TestTwoEntriesForOneDevice(t *testing.T) {
	files := master(`"unitId": 2`)
	device := strings.TrimSuffix(strings.TrimPrefix(files[1], `{"master": {"slaves": [`), "]}}")
	want(t, []string{"m.json", `{"master": {"slaves": [` + device + "," + device + "," + device + "]}}"},
		"- set: {device: D}\n    for: [D 3]", `differs device "D 2"`)
}

func TestOneDevicesMethodsNeverReachAnother(t *testing.T) {
	plant := func(names ...string) []string {
		for i, name := range names {
			names[i] = fmt.Sprintf(`{"host": "::1", "port": 502, "unitId": %d, "deviceName": %q, `+
				`"deviceType": "pump", "rpc": %s}`, i+1, name, item("16int", 6, 1, ""))
		}
		return []string{"m.json", `{"master": {"slaves": [` + strings.Join(names, ",") + "]}}"}
	}
	want(t, plant("pump"), "profile: pump\n")
	want(t, plant("pump", "spare"), "pump:\n    profile: pump type\n", "spare:\n    profile: pump type\n", "differs type pump")
	want(t, plant("D", "D 2", "D"), `differs device "D 3"`)
	if _, _, err := run(t, plant("D", "D", "D 2")...); err == nil || !strings.Contains(err.Error(), "slaves[2]") {
		t.Errorf("got %v", err)
	}
}

func TestAConnectorThatIsSwitchedOffStaysOff(t *testing.T) {
	connector := `{"type": "modbus", "configurationJson": ` + master(`"attributeUpdates": ` + item("16int", 6, 1, ""))[1] + "}"
	yaml, report, err := run(t, "c.json",
		`{"active_connectors": ["On"], "Off": `+connector+`, "On": `+strings.Replace(connector, `"D"`, `"E"`, 1)+"}")
	lab.Must(t, err)
	if strings.Contains(yaml, "  D:") || !strings.Contains(yaml, "  E:") ||
		!strings.Contains(report, "not imported connector Off") {
		t.Errorf("got:\n%s%s", yaml, report)
	}
}

func TestSerial(t *testing.T) {
	want(t, []string{"s.json",
		`{"devices": [{"name": "S", "type": "scale", "port": "/dev/ttyUSB0", "baudrate": 2400, "delimiter": ";",
		"telemetry": [{"key": "kg", "type": "float", "untilDelimiter": "k"},
			{"key": "raw", "type": "x", "fromByte": 1, "toByte": 3}, {"key": "t", "type": "int", "fromDelimiter": "T="}],
		"attributes": [{"key": "id", "type": "string", "fromByte": 4, "toByte": -3}],
		"attributeUpdates": [{"attributeOnPlatform": "tare", "stringToDevice": "${deviceName} ${tare}\\\n"}],
		"serverSideRpc": [{"method": "say", "type": "string"}]},
		{"name": "Own", "port": "/dev/ttyUSB1", "converter": "MyConverter"}]}`},
		"profile: scale", "kg: {match: '(?s)^(.*?)(?:k|$)', as: number}",
		"raw: {at: 1, to: 3, as: hex}", "t: {match: '(?s)T=(.*?)$', as: number}",
		"id: {at: 4, to: -2, as: text, send: attribute}",
		`command: "S {value}\\x5C\n", writable: true, shared: true}`, "say: {write: say}",
		`not imported device "Own": its converter MyConverter is Python code`)
}

// serial is a connector with one device.
func serial(more string) []string {
	return []string{
		"s.json",
		`{"devices": [{"name": "S", "port": "/dev/ttyUSB0", "converter": "SerialUplinkConverter", ` +
			`"downlink_converter": "SerialDownlinkConverter", ` + more + `}]}`,
	}
}

func TestASerialReplyIsTakenOnlyWhereItCannotBeAReading(t *testing.T) {
	const methods = `"serverSideRpc": [{"method": "ask", "withResponse": true, "responseType": "float", ` +
		`"responseFromByte": 2, "responseTimeoutSec": 0.5}, {"method": "ask"}]`
	want(t, serial(methods),
		"reply: '(?s).', answer: {at: 2, as: number}, writable: true}", "silence: 500ms}, timeout: 500ms}", "ask: {write: ask}")
	want(t, serial(strings.Replace(methods, "0.5", "60", 1)), "timeout: 9s}", `differs device "S", RPC ask: it waits 9s`)

	yaml, report, err := run(t, serial(methods+`, "telemetry": [{"key": "kg", "type": "float"}]`)...)
	lab.Must(t, err)
	if strings.Contains(yaml, "writable") ||
		!strings.Contains(report, `not imported device "S", RPC ask: nothing in the file tells its reply`) ||
		!strings.Contains(report, "writable: true, reply: PATTERN, answer: {at: 2, as: number}}}") {
		t.Errorf("got:\n%s%s", yaml, report)
	}
}

func TestWhatChangesInASerialDeviceIsReported(t *testing.T) {
	const every = `, "type": "int", "reportStrategy": {"type": "ON_REPORT_PERIOD", "reportPeriod": `
	for _, c := range []struct {
		more     string
		expected []string
	}{
		{
			`"telemetry": [{"key": "a", "type": "int", "fromByte": 4, "toByte": 2}]`,
			[]string{"a: {at: 4, to: 6, as: number}"},
		},
		{`"telemetry": [{"key": "a"}]`, []string{`differs device "S", a: it ends before the frame's delimiter`}},
		{
			`"telemetry": [{"key": "a"` + every + `2000}}, {"key": "b"` + every + `9000}}]`,
			[]string{"poll: 2s", `differs device "S": its keys have different`},
		},
		{
			`"telemetry": [{"key": "a", "type": "int"}, {"key": "b"` + every + `9000}}]`,
			[]string{
				"offline_after: 0s}\n    points:",
				`differs device "S": its keys have different`,
			},
		},
		{
			`"attributeUpdates": [{"attributeOnPlatform": "a", "stringToDevice": "GO"}]`,
			[]string{`differs device "S", attribute update a: its text has no ${a}`},
		},
		{
			`"attributeUpdates": [{"attributeOnPlatform": "a", "stringToDevice": "{value} ${a}"}, ` +
				`{"attributeOnPlatform": "b", "stringToDevice": "${b}"}]`,
			[]string{`not imported device "S", attribute update a`, "points: 1,"},
		},
		{
			`"downlink_converter": null, "serverSideRpc": [{"method": "m"}]`,
			[]string{`differs device "S": its RPC methods write`},
		},
	} {
		want(t, serial(c.more), c.expected...)
	}
}

func TestMistakesAreNamed(t *testing.T) {
	for _, c := range []struct{ text, expected string }{
		{"{\n\"master\": {,}}", "c.json:2: not valid JSON"},
		{"[]", "expected a JSON object"},
		{"{\"name\": \"Z\xe4hler\"}", "not UTF-8"},
		{`{"bus": {}}`, "neither tb_gateway.json nor"},
		{strings.Repeat("[", 1e5), "not valid JSON"},
		{`{"master": {"slaves": [{}]}}`, "master.slaves[0].unitId: is missing"},
		{master(`"unitId": 300`)[1], "unitId: expected a whole number from 0 to 255"},
		{master(`"timeseries": {}`)[1], "timeseries: expected a list"},
		{master(`"timeseries": ` + item("16int", 3, 1, `, "divider": "0,1"`))[1], `divider: "0,1" is not a number`},
		{master(`"timeseries": ` + item("16int", 3, 1, `, "address": "9-2"`))[1], "a range such as"},
		{
			`{"thingsboard": {"host": "h", "security": {"accessToken": "t"}}, ` +
				`"connectors": [{"type": "modbus", "configuration": "gone.json"}]}`,
			"gone.json: no such file",
		},
	} {
		if _, _, err := run(t, "c.json", c.text); err == nil || !strings.Contains(err.Error(), c.expected) {
			t.Errorf("%.60s: got %v, want %q", c.text, err, c.expected)
		}
	}
}

func FuzzImport(f *testing.F) {
	f.Add(master(`"timeseries": ` + item("bits", 1, 9, `, "bit": 3`) + `, "rpc": ` + item("32float", 16, 2, ""))[1])
	f.Add(`{"devices": [{"port": "/dev/x", "baudrate": 300, "telemetry": [{"key": "k", "fromByte": 2}], ` +
		`"serverSideRpc": [{"method": "m", "type": "int"}]}]}`)
	f.Add(serial(`"attributeUpdates": [{"attributeOnPlatform": "a", "stringToDevice": "${a}"}], ` +
		`"serverSideRpc": [{"method": "m", "withResponse": true, "responseToByte": -2}]`)[1])
	f.Add(`{"thingsboard": {"host": "h", "security": {"accessToken": "t"}, "reportStrategy": {"type": "ON_CHANGE"}}, ` +
		`"connectors": [{"type": "modbus", "configuration": "m"}]}`)
	// The files that the input names are never looked for on disk.
	open := func(string) (convert.Object, error) {
		return convert.Parse("m", []byte(master(`"timeseries": ` + item("16int", 3, 1, ""))[1]))
	}
	converttest.Fuzz(f, func(file convert.Object) (*convert.Result, error) { return translate([]convert.Object{file}, open) })
}

func TestBitsAreWrittenToARegister(t *testing.T) {
	for _, c := range []struct{ entry, expected string }{
		{item("bits", 6, 1, ""), "p: {holding: 10, type: bool, send: never, writable: true}"},
		{item("bit", 16, 1, ""), "p: {holding: 10, type: bool, send: never, writable: true, write_with: multiple}"},
		{item("bit", 6, 1, `, "bit": 3`), "ignores `bit` in a write"},
		{item("bits", 6, 2, ""), "p: {holding: 10, bit_list: [8, 9], send: never, writable: true}"},
		{
			item("bits", 16, 18, ""),
			"type: uint32, bit_list: [24, 25, 26, 27, 28, 29, 30, 31, 16, 17, 18, 19, 20, 21, 22, 23, 8, 9], ",
		},
	} {
		want(t, master(`"rpc": `+c.entry), c.expected, "p: {write: p}")
		want(t, master(`"attributeUpdates": `+c.entry), strings.TrimSuffix(c.expected, "}"), "shared: true}")
	}
}

func TestAConnectorMayBeABareListOfSlaves(t *testing.T) {
	files := master(`"rpc": []`)
	files[1] = strings.TrimSuffix(strings.TrimPrefix(files[1], `{"master": `), "}")
	want(t, files, "id: {input: 99", `imported device "D"`)
	want(t, append([]string{
		"tb_gateway.json",
		mainFile("", `{"name": "M", "type": "modbus", "configuration": "modbus.json"}`),
	}, files...), "id: {input: 99")
}

func mainFile(more, connectors string) string {
	return `{"thingsboard": {"host": "h", "security": {"accessToken": "t"}` + more + `}, "connectors": [` + connectors + `]}`
}

func TestWhatIsDroppedIsSummedUp(t *testing.T) {
	connectors := `{"name": "M", "type": "modbus", "configuration": "modbus.json"}, {"name": "O", "type": "odbc"}, ` +
		`{"name": "B", "type": "ble"}`
	want(t, append([]string{"tb_gateway.json", mainFile("", connectors)}, master(`"rpc": []`)...),
		"not imported connectors: 2 of 3 are left out")
	want(t, []string{"tb_gateway.json", mainFile("", "")}, "not imported connectors: there are none")
	want(t, master(`"type": " tcp "`), "not imported device \"D\": its `type` is \" tcp \"", "1 of 1 are left out")
	want(t, []string{"m.json", `{"master": {"slaves": []}}`}, "it has no device that can be imported")
}

func TestRemoteConfigurationAllowsTheConfigCommands(t *testing.T) {
	want(t, []string{"tb_gateway.json", mainFile(`, "remoteConfiguration": true`, "")}, "  tb:\n    allow: [config]\n")
	yaml, _, err := run(t, "tb_gateway.json", mainFile(`, "remoteConfiguration": false`, ""))
	if err != nil || strings.Contains(yaml, "allow") {
		t.Errorf("got %v and:\n%s", err, yaml)
	}
}
