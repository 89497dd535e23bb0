//go:build !slim

package tbgateway

import "testing"

func canFile(lists string) []string {
	return []string{"bus.json", `{"interface": "socketcan", "channel": "can1", "backend": {"fd": true},
		"devices": [{"name": "Truck", "timeseries": [{"key": "ok", "nodeId": 1, "value": "0:1:bool"}], ` + lists + `}]}`}
}

func TestCANValuesKeepTheirPlaceAndScale(t *testing.T) {
	for _, c := range []struct{ entry, expected string }{
		{`"value": "4:2:int", "expression": "value / 4"`, "byte: 4, bits: 16, order: big, divide: 4,"},
		{`"value": "1:2:little:long:signed", "expression": "value*0.1 - 40"`,
			"byte: 1, bits: 16, type: signed, scale: 0.1, offset: -40,"},
		{`"value": "0:1:int", "expression": "value + 3"`, "byte: 0, bits: 8, offset: 3,"},
		{`"value": "4:2:int", "expression": "bool(value & 0b100)"`, "start: 42, type: bool"},
		{`"value": "0:4:big:float", "isExtendedId": true`, "extended: true, byte: 0, bits: 32, order: big, type: float"},
		{`"value": {"start": 2, "length": 3, "type": "string"}`, "byte: 2, bits: 24, type: string"},
		{`"value": "0:2:raw", "command": "2:2:little:8717"`, "type: hex, mux: {byte: 2, bits: 16, is: 8717}"},
		{`"value": "0:1:int", "command": {"start": 1, "length": 1, "value": 7}`, "mux: {byte: 1, bits: 8, is: 7}"},
		{`"value": "0:1:int", "polling": {"dataInHex": "AB"}`, "a poll never sends"},
		{`"value": "0:1:int", "expression": "value + 1 * 2"`, "is Python"},
		{`"value": "0:1:int", "expression": "value2"`, "is Python"},
		{`"value": "0:-1:string"`, "runs to the end of the frame"},
		{`"value": "0:4:string:utf-16"`, "has no equivalent"},
		{`"value": "0:1:int", "command": "0:1:300"`, "its command is not a number that fits"},
	} {
		want(t, canFile(`"attributes": [{"key": "p", "nodeId": 41, `+c.entry+`}]`), "interface: can1", c.expected)
	}
}

func TestCANWritesSendTheSameBytes(t *testing.T) {
	want(t, canFile(`"enableUnknownRpc": true,
		"attributeUpdates": [{"attribute": "level", "nodeId": 64, "dataLength": 4,
			"dataExpression": "value + 5", "dataByteorder": "little"}],
		"serverSideRpc": [{"method": "dim", "nodeId": 4},
			{"method": "dim", "nodeId": 5, "dataLength": 2, "dataBefore": "00AA", "dataAfter": "01"},
			{"method": "reset", "nodeId": 6, "isFd": true, "bitrateSwitch": true, "dataInHex": "00 10"},
			{"method": "odd", "nodeId": 7, "dataInHex": "aa b"},
			{"method": "speed", "nodeId": 8, "dataExpression": "min(a, b)"}]`),
		"level: {id: 64, byte: 0, bits: 32, offset: -5, frame: 00 00 00 00, send: never, writable: true, shared: true}",
		"dim: {id: 5, byte: 2, bits: 16, order: big, frame: 00 AA 00 00 01,", "dim: {write: dim}",
		"type: hex, fd: true, bitrate_switch: true", `reset: {write: reset, value: '"0010"'}`,
		"not whole bytes in hex", `"min(a, b)" is Python`, "let a caller send any frame")
}

func TestCANNeedsSocketCAN(t *testing.T) {
	want(t, []string{"bus.json", `{"interface": "slcan", "channel": "/dev/ttyACM0", "devices": []}`},
		"only socketcan is supported")
}
