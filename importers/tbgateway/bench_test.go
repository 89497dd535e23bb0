package tbgateway

import (
	"fmt"
	"strings"
	"testing"

	"tidegate/importers/convert/converttest"
)

// plant is a connector whose points each have an RPC method and an attribute update, and whose devices each have a type.
func plant(devices, points int) []string {
	list := func(tag string, function int) string {
		var items []string
		for i := range points {
			items = append(items,
				fmt.Sprintf(`{"tag": "%s%d", "type": "16int", "functionCode": %d, "objectsCount": 1, "address": %[2]d}`,
					tag, i, function))
		}
		return strings.Join(items, ",")
	}
	var slaves []string
	for i := range devices {
		slaves = append(slaves,
			fmt.Sprintf(`{"host": "plc%d.example", "port": 502, "unitId": 1, "deviceName": "D%[1]d", "deviceType": "T%[1]d",
			"reportStrategy": {"type": "ON_CHANGE"}, "timeseries": [%s], "rpc": [%s], "attributeUpdates": [%s]}`,
				i, list("p", 3), list("set", 6), list("wish", 6)))
	}
	return []string{`{"master": {"slaves": [` + strings.Join(slaves, ",") + `]}}`}
}

func BenchmarkImport(b *testing.B) {
	converttest.Growth(b, "devices", 30, Import, func(n int) []string { return plant(n, 20) })
	converttest.Growth(b, "points", 200, Import, func(n int) []string { return plant(1, n) })
}
