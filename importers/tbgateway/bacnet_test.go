//go:build !slim

package tbgateway

import "testing"

func bacnetFile(device string) []string {
	return []string{"building.json", `{"application": {"objectName": "gw", "host": "0.0.0.0", "objectIdentifier": 599},
		"foreignDevice": {"address": "192.0.2.1", "ttl": 900},
		"devices": [{"deviceInfo": {"deviceNameExpression": "AHU", "deviceProfileExpression": "default"}, ` + device + `}]}`}
}

const bacnetReading = `"timeseries": [{"key": "t", "objectType": "analogInput", "objectId": 1, "propertyId": "presentValue"}]`

func TestBACnetKeepsKeysValuesAndWrites(t *testing.T) {
	want(t, bacnetFile(`"host": "192.0.2.24", "port": "47809", "mask": "24", "pollPeriod": 5000,
		"altResponsesAddresses": ["192.0.2.25"],
		"timeseries": [{"key": "t", "objectType": "analogInput", "objectId": 0.0, "propertyId": "presentValue"},
			{"key": "on", "objectType": "binaryValue", "objectId": "1", "propertyId": ["presentValue"]},
			{"key": "all", "objectType": "analogInput", "objectId": "*", "propertyId": "presentValue"},
			{"key": "${objectName}", "objectType": "analogInput", "objectId": 2, "propertyId": ["presentValue", "objectName"]}],
		"attributes": [{"key": "mode", "objectType": "multiStateValue", "objectId": 3,
			"propertyId": ["presentValue", "objectName"]}],
		"attributeUpdates": [{"key": "level", "objectType": "analogOutput", "objectId": 1, "propertyId": "presentValue"}],
		"serverSideRpc": [
			{"method": "start", "requestType": "writeProperty", "requestTimeout": 10000, "priority": 8,
				"objectType": "binaryOutput", "objectId": 1, "propertyId": "presentValue"},
			{"method": "hold", "requestType": "writeProperty", "priority": 6,
				"objectType": "binaryOutput", "objectId": 1, "propertyId": "presentValue"},
			{"method": "ask", "requestType": "readProperty",
				"objectType": "analogOutput", "objectId": 2, "propertyId": "presentValue"}]`),
		"udp://192.0.2.24:47809'}", "poll: 5s", "points: 7, RPC methods: 2",
		"t: {object: 'analog-input:0', round: 2}", "'binary-value:1', scale: 1}", "mode.present-value", "mode.object-name",
		"priority: 16, send: never, writable: true, shared: true}", "scale: 1, priority: 8, send: never, writable: true}",
		"start: {write: start}", "ask: {read: ask}", "null is refused", "at priority 6",
		`"analogInput:* presentValue" is not one property`, "its key is read from the live device",
		"altResponsesAddresses are not used")
}

func TestBACnetEntriesMustNameOneDevice(t *testing.T) {
	const several = "do not name one device"
	for entry, expected := range map[string]string{
		`"address": "192.0.2.24/24"`:                  `bacnet: {url: 'udp://192.0.2.24:47808'}`,
		`"host": "192.0.2.24", "deviceId": 0`:         `47808', device: 0}`,
		`"host": "*", "port": 47808, "deviceId": [7]`: `bacnet: {device: 7, bbmd: 'udp://192.0.2.1:47808'}`,
		`"address": "2001:5@192.0.2.2"`:               `192.0.2.2:47808', network: 2001, mac: 5}`,
		`"address": "2001:*", "deviceId": "7"`:        `bacnet: {device: 7, network: 2001, bbmd:`,
		`"address": "2001:5"`:                         several,
		`"host": "192.0.2.X"`:                         several,
		`"host": "192.0.2.24", "deviceId": "1-9"`:     several,
	} {
		want(t, bacnetFile(entry+", "+bacnetReading), expected)
	}
}

func TestBACnetInItsLegacyForm(t *testing.T) {
	want(t, []string{"old.json", `{"general": {"objectName": "gw", "address": "0.0.0.0:47808", "objectIdentifier": 599},
		"devices": [{"deviceName": "Unit ${objectName}", "deviceType": "ahu", "address": "192.0.2.24:10520", "attributes": "*",
			"timeseries": [{"key": "t", "type": "string", "objectId": "analogOutput:1", "propertyId": "presentValue"}]}]}`},
		"udp://192.0.2.24:10520", "'analog-output:1'", "rename it to what ThingsBoard calls it", "it asks for every object")
}
