package tbgateway

import (
	"strings"
	"testing"

	"tidegate/test/lab"
)

func slaveFile(link, values string) []string {
	return []string{"modbus.json", `{"slave": {"sendDataToThingsBoard": true, "deviceName": "PLC", "unitId": 3,
		"byteOrder": "BIG", "wordOrder": "LITTLE", ` + link + `, "values": {` + values + `}}}`}
}

const (
	onLoopback = `"type": "tcp", "host": "127.0.0.1", "port": 5026, "method": "socket"`
	oneValue   = `"input_registers": [{"timeseries":
		[{"tag": "n", "type": "16int", "address": 0, "objectsCount": 1, "value": 4}]}]`
)

func TestTheSlaveBecomesVariablesInAMap(t *testing.T) {
	want(t, slaveFile(onLoopback, `
		"holding_registers": {
			"attributes": [{"tag": "name", "type": "string", "address": 1, "objectsCount": 2, "value": "ON"},
				{"tag": "blank", "type": "string", "address": 40, "objectsCount": 2, "value": ""}],
			"timeseries": [{"tag": "level", "type": "16int", "address": 3, "objectsCount": 1, "value": 215, "divider": 10},
				{"tag": "total", "type": "32uint", "address": 4, "objectsCount": 2, "value": 0}],
			"attributeUpdates": [
				{"tag": "preset", "type": "32uint", "functionCode": 16, "address": 4, "objectsCount": 2, "value": 0}],
			"rpc": [{"tag": "setSpeed", "type": "16int", "functionCode": 6, "address": 9, "objectsCount": 1, "value": 22},
				{"tag": "setLevel", "type": "16int", "functionCode": 6, "address": 3, "objectsCount": 1, "value": 0}]},
		"coils_initializer": {
			"attributes": [{"tag": "run", "type": "8int", "address": 5, "objectsCount": 1, "value": 0}]},
		`+oneValue),
		"variables: {}",
		"listen: ", "127.0.0.1:5026",
		"level: {initial: 21.5, writable: true}",
		"run: {initial: false, writable: true}",
		"{device: PLC, point: level, holding: 3, type: int16, divide: 10, writable: true}",
		"{device: PLC, point: total, holding: 4, type: uint32, order: CDAB, writable: true}",
		"{device: PLC, point: name, holding: 1, type: string, length: 4, writable: true}",
		"{device: PLC, point: run, coil: 5, writable: true}",
		"input: 0, type: int16}",
		"preset: total",
		"setSpeed: {write: setSpeed}",
		"setLevel: level has holding 3, with another type or scale",
	)
}

func TestTheSlavesLink(t *testing.T) {
	want(t, slaveFile(`"type": "tcp", "host": "0.0.0.0", "port": 502`, oneValue), "clients: [127.0.0.1]", "add yours")
	want(t, slaveFile(`"type": "serial", "method": "rtu", "port": "/dev/ttyUSB1", "parity": "E"`, oneValue),
		"serial: {port: /dev/ttyUSB1, baud: 19200, parity: even}")
	want(t, slaveFile(`"type": "udp", "host": "127.0.0.1", "port": 502`, oneValue), "its `type` is \"udp\"")
}

func TestASlaveThatThePythonGatewayDoesNotRunOpensNoPort(t *testing.T) {
	files := slaveFile(onLoopback, oneValue)
	files[1] = strings.Replace(files[1], "true", "false", 1)
	yaml, report, err := run(t, files...)
	lab.Must(t, err)
	if strings.Contains(yaml, "modbus_server") || !strings.Contains(report, "only with sendDataToThingsBoard") {
		t.Errorf("got\n%s%s", yaml, report)
	}
}
