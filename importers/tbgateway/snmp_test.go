//go:build !slim

package tbgateway

import "testing"

func TestSNMPKeepsSingleObjectsAndNamesWhatItCannot(t *testing.T) {
	want(t, []string{"agents.json", `{"devices": [{"deviceName": "UPS", "deviceType": "power", "ip": "192.0.2.21",
		"community": "site", "pollPeriod": 5000,
		"attributes": [{"key": "name", "method": "get", "oid": ".1.3.6.1.2.1.1.5.0", "timeout": 6}],
		"telemetry": [{"key": "load", "method": "GET", "oid": "1.3.6.1.2.1.33.1.4.4.1.5.1"},
			{"key": "ports", "method": "bulkWalk", "oid": ["1.3.6.1.2.1.2"]},
			{"key": "kick", "method": "set", "oid": "1.3.6.1.2.1.1.6.0", "value": "x"},
			{"key": "blank", "method": "get", "oid": ""}],
		"attributeUpdateRequests": [{"attributeFilter": "place", "method": "set", "oid": "1.3.6.1.2.1.1.6.0"},
			{"attributeFilter": ".*", "method": "set", "oid": "1.3.6.1.2.1.1.4.0"}],
		"serverSideRpcRequests": [{"requestFilter": "mute", "method": "set", "oid": "1.3.6.1.2.1.33.1.9.8.0"},
			{"requestFilter": "uptime", "method": "get", "oid": "1.3.6.1.2.1.1.3.0"}]}]}`},
		"udp://192.0.2.21:161", "poll: 5s", "points: 5, RPC methods: 2",
		"send: attribute}", "send: never, writable: true, shared: true}", "mute: {write: mute}", "uptime: {read: uptime}",
		`ports: its method is "bulkwalk"`, "kick: its method is set, but a poll never writes",
		"is not an OID in numbers", "it must be one plain name")
}
