package e2e

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"tidegate/edge/status"
	"tidegate/test/lab"
)

func TestAQuietDeviceLosesItsLinksErrorWhenTheLinkIsBack(t *testing.T) {
	t.Parallel()
	broker := lab.Relay(t, lab.Broker(t))
	broker.Cut(true)
	port, _ := lab.SerialLine(t)
	plug := filepath.Join(t.TempDir(), "ttyUSB0")
	g := lab.NewGateway(t, `
devices:
  tank: {mqtt: {url: "mqtt://%s", topic: tank}}
  gps: {serial: {port: %q, format: nmea, offline_after: 1h}}
`, broker.Address(), plug).Start()
	lab.Eventually(t, "both to be offline", func() bool { return g.Snapshot().Counts.Offline == 2 })
	broker.Cut(false)
	lab.Must(t, os.Symlink(port, plug))
	lab.Eventually(t, "their present causes", func() bool {
		return !slices.ContainsFunc(g.Snapshot().Devices, func(d status.Device) bool {
			return d.State != status.Offline || !strings.Contains(d.LastError, "is back, but the device has sent nothing")
		})
	})
}

func TestTheSnapshotTellsWhichWaysWereTakenAndWhoseAlarmIsActive(t *testing.T) {
	t.Parallel()
	hot, hotURL := lab.Modbus(t)
	_, coldURL := lab.Modbus(t)
	hot.Set(0, 90)
	g := lab.NewGateway(t, `
devices:
  hot: {modbus: {url: %q}, poll: 50ms, points: {temp: {holding: 0}}}
  cold: {modbus: {url: %q}, poll: 50ms, points: {temp: {holding: 0}}}
rules:
  main:
    - alarm: {type: heat, when: {warning: temp > 70, critical: temp > 85}}
      for: [hot]
      next: {created: note, cleared: note}
    - alarm: {type: heat, when: temp > 50}
      for: [cold]
  note:
    - throttle: 1s
`, hotURL, coldURL).Start()
	lab.Eventually(t, "the alarm to be noted", func() bool { return g.Snapshot().Rules[2].Messages > 0 })
	nodes := g.Snapshot().Rules
	if nodes[0].Alarms != 1 || nodes[0].Severity != "critical" || nodes[1].Alarms != 0 {
		t.Errorf("the alarm is not on its own node alone: %+v", nodes)
	}
	taken := map[string]int64{}
	for _, edge := range nodes[0].Edges {
		taken[edge.Relation] = edge.Messages
	}
	if taken["created"] != 1 || taken["cleared"] != 0 {
		t.Errorf("taken: %v", taken)
	}
}
