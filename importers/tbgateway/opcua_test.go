package tbgateway

import "testing"

func opcuaFile(server, device string) []string {
	return []string{"opcua.json", `{"server": {"url": "192.0.2.20:4840", "security": "Basic256Sha256", ` + server + `},
		"mapping": [{"deviceInfo": {"deviceNameExpression": "Press"}, ` + device + `}]}`}
}

const pressSpeed = `"deviceNodePattern": "Root\\.Objects\\.Press", "timeseries": [{"key": "speed", "value": "${Speed}"}]`

func TestOPCUANodesAreFoundByIDAndByPath(t *testing.T) {
	want(t, opcuaFile(`"enableSubscriptions": false, "pollPeriodInMillis": 2000`, `"deviceNodePattern": "Root\\.Objects\\.Press",
		"attributes": [{"key": "serial", "type": "identifier", "value": "${ns=2;i=7}"}],
		"timeseries": [
			{"key": "speed", "type": "path", "value": "${Motor\\.2:Speed}"},
			{"key": "flow", "type": "path", "value": "${Root\\.Objects\\.Pump\\.l/min}"},
			{"key": "any", "type": "path", "value": "${Zone\\d+}"}],
		"attributes_updates": [
			{"key": "speed", "type": "path", "value": "Root\\.Objects\\.Press\\.Motor\\.Speed"},
			{"key": "mode", "type": "identifier", "value": "ns=2;s=Mode"}],
		"rpc_methods": [{"method": "home", "arguments": []}, {"method": "move", "arguments": [{"value": 2}, {"value": "a"}]}]`),
		"security: none}", "poll: 2s",
		"speed: {path: Press/Motor/Speed, writable: true, shared: true}",
		"flow: {path: [Pump, l/min]}",
		`serial: {node: ns=2;i=7, send: attribute}`,
		`mode: {node: ns=2;s=Mode, send: never, writable: true, shared: true}`,
		`not imported device "Press", any: its path or its device's is a pattern`,
		"reply: output", "home: {path: Press, method: home, send: never, writable: true}",
		"home: {write: home, default: '[]'}", `move: {write: move, default: '[2,"a"]'}`)
}

func TestOPCUAIsSecureOnlyWithACertificate(t *testing.T) {
	want(t, opcuaFile(`"identity": {"type": "cert.PEM", "mode": "Sign", "cert": "c.pem", "privateKey": "k.pem"}`, pressSpeed),
		"security: sign, policy: Basic256Sha256, subscribe: true}", "`tidegate doctor` prints the `fingerprint`")
	want(t, opcuaFile(`"identity": {"type": "basic", "username": "u", "password": "p"}`, pressSpeed),
		"security: none, username: u, password: p, clear_password: true")
}

func TestOPCUAInTheOldFormSaysWhatNeedsALiveServer(t *testing.T) {
	want(t, []string{"opcua.json", `{"server": {"url": "plc:4840", "disableSubscriptions": true, "mapping": [{
		"deviceNodePattern": "Root\\.Objects\\.Press", "deviceNamePattern": "Press ${Root\\.Objects\\.Press\\.Serial}",
		"timeseries": [{"key": "speed", "path": "${Speed}"}]}]}}`},
		"speed: {path: Press/Speed}", "only the live server can fill in")
}
