package config

import (
	"fmt"
	"strings"
	"testing"

	"tidegate/internal/message"
)

// writtenOut is a config of Modbus devices d1, d2 and so on, one to a line from line 2, with the given ends to their entries.
func writtenOut(ends ...string) string {
	var text strings.Builder
	text.WriteString("devices:\n")
	for i, end := range ends {
		fmt.Fprintf(&text, "  d%d: {modbus: {url: 'tcp://192.0.2.%[1]d'%s}\n", i+1, end)
	}
	return text.String()
}

func TestDevicesSharePointsThatAreWrittenOutAlike(t *testing.T) {
	const first = `}, points: {v: {holding: 0, writable: true, max: 5, permissive: {min_on: 1s}}}`
	other := func(from, to string) string { return strings.Replace(first, from, to, 1) }
	text := writtenOut(first, first, other("max: 5", "max: 50"), other("0,", "1,"), other("v:", "w:"), ", order: BADC"+first)
	c := mustParse(t, text)

	shared := c.Point("d1", "v")
	if c.Point("d2", "v") != shared {
		t.Error("equal points are in memory twice")
	}
	for _, name := range []string{"d3", "d4", "d5", "d6"} {
		if c.Point(name, "v") == shared {
			t.Errorf("%s has the points of d1", name)
		}
	}
	for name, takes := range map[string]bool{"d1": false, "d2": false, "d3": true} {
		seen, _ := c.Rules.Device(name)
		if _, err := seen.Writes[0].ReadsAs(message.IntValue(20), message.Value{}); (err == nil) != takes {
			t.Errorf("a rule's write of 20 to %s gives %v", name, err)
		}
	}
	d1, _ := c.Rules.Device("d1")
	d2, _ := c.Rules.Device("d2")
	d5, _ := c.Rules.Device("d5")
	if &d1.Points[0] != &d2.Points[0] || d2.Name != "d2" || d2.Digest == d1.Digest || fmt.Sprint(d5.Points) != "[w]" {
		t.Errorf("rules know %+v, %+v and %+v", d1, d2, d5)
	}
}

func TestPointsThatDifferOnlyInQuotesAreNotShared(t *testing.T) {
	t.Setenv("OFF", "0")
	const device = `  %s:
    serial: {port: /dev/%[1]s}
    points:
      v:
        writable: true
        commands: {0: stop, 1: start}
        permissive:
          min_on: 1s
          stopped: %s
`
	c := mustParse(t, "devices:\n"+fmt.Sprintf(device, "plain", "${OFF}")+fmt.Sprintf(device, "quoted", `"${OFF}"`))
	plain := c.Point("plain", "v").Permissive.Stopped
	quoted := c.Point("quoted", "v").Permissive.Stopped
	if !plain.IsNumber() || quoted.Kind() != message.Text {
		t.Errorf("`stopped` is %s without quotes and %s with them", plain.AppendJSON(nil), quoted.AppendJSON(nil))
	}
}

func TestEachCopyOfAMistakenPointIsReported(t *testing.T) {
	const end = "}, points: {v: {input: 0, writable: true}}"
	_, err := Parse("site.yaml", []byte(writtenOut(end, end)), Whole)
	for _, place := range []string{"site.yaml:2:", "site.yaml:3:"} {
		if !strings.Contains(fmt.Sprint(err), place) {
			t.Errorf("no problem at %s in: %v", place, err)
		}
	}
}

func TestQuotingAVariableChangesTheDevice(t *testing.T) {
	t.Setenv("OFF", "0")
	const config = `devices:
  pump:
    serial: {port: /dev/pump}
    points:
      v:
        unit: %s
        writable: true
        commands: {0: stop, 1: start}
        permissive:
          min_on: 1s
          stopped: %s
`
	before := mustParse(t, fmt.Sprintf(config, "V", "${OFF}"))
	for text, wantSame := range map[string]bool{
		fmt.Sprintf(config, `"V"`, "${OFF}"): true,
		fmt.Sprintf(config, "V", `"${OFF}"`): false,
	} {
		after := mustParse(t, text)
		sameConfig := after.Digest == before.Digest
		sameDevice := after.Devices[0].Digest == before.Devices[0].Digest
		if sameConfig != wantSame || sameDevice != wantSame {
			t.Errorf("the config is the same: %v, and the device: %v, with:\n%s", sameConfig, sameDevice, text)
		}
	}
}
