//go:build !slim

package snmp

import (
	"testing"

	"tidegate/drivers/drivertest"
)

func TestAPointThatIsNeverSentIsKnownToBeUnpolled(t *testing.T) {
	points, _ := drivertest.Parse(t, Driver,
		`{snmp: {url: "udp://ups"}, points: {a: {oid: 1.3.6.1}, b: {oid: 1.3.6.2, send: never}}}`).Points()
	if points[0].Unpolled || !points[1].Unpolled {
		t.Errorf("got %v and %v", points[0].Unpolled, points[1].Unpolled)
	}
}
