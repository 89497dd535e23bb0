package config

import (
	"errors"
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"tidegate/drivers"
)

const meterProfile = "profiles: {meter: {modbus: {url: 'tcp://192.0.2.1'}, points: {volts: {input: 0}}}}\n"

func TestARangeOfUnitsIsADeviceForEach(t *testing.T) {
	for entry, want := range map[string]string{
		"meter-{unit}: {profile: meter, modbus: {unit: 1-3}}":               "meter-1 meter-2 meter-3",
		"flat {unit} east: {profile: meter, modbus: {unit: [9, 2-3]}}":      "flat 2 east flat 3 east flat 9 east",
		"m: {profile: meter, modbus: {unit: '1, 5 - 6'}}":                   "m-1 m-5 m-6",
		"m: {profile: meter, modbus: {unit: 0x10}}":                         "m",
		"m: {profile: meter, modbus: {unit: 3-1}}":                          "such as 1-30",
		"m: {profile: meter, modbus: {unit: 1-256}}":                        "from 0 to 255",
		"m: {profile: meter, modbus: {unit: []}}":                           "from 0 to 255",
		"m-{unit}: {profile: meter, modbus: {unit: 4}}":                     "needs a range",
		"m: {profile: meter, modbus: {unit: 1-3}}\n  m-2: {profile: meter}": "also makes a device `m-2`",
	} {
		c, err := Parse("site.yaml", []byte(meterProfile+"devices:\n  "+entry), Whole)
		if err != nil && !strings.Contains(err.Error(), want) || err == nil && strings.Join(c.DeviceNames(), " ") != want {
			t.Errorf("%s: %v, want %q", entry, err, want)
		}
	}
}

func TestChangingARangeLeavesItsOtherDevicesOpen(t *testing.T) {
	digestOf := func(entry string) any { return mustParse(t, meterProfile+"devices:\n  "+entry).Devices[0].Digest }
	alone := digestOf("m-2: {profile: meter, modbus: {unit: 2}}")
	if digestOf("m: {profile: meter, modbus: {unit: 2-5}}") != alone ||
		digestOf("m: {profile: meter, modbus: {unit: 3-5}}") == alone {
		t.Error("a device of a range does not have the digest of its own entry")
	}
}

const includingConfig = "include: [meter.yaml]\n" + "gateway: {name: site, state_dir: state}\ndevices: {m: {profile: meter}}\n"

func pointsOfFirst(c *Config) string {
	var names []string
	points, _ := c.Devices[0].Spec.Points()
	for _, p := range points {
		names = append(names, p.Name)
	}
	return strings.Join(names, " ")
}

func TestSleepIsALengthOfTimeOrEndless(t *testing.T) {
	sleepOf := func(value string) drivers.Sleep {
		return mustParse(t, meterProfile+"devices: {m: {profile: meter, sleeps: "+value+"}}").Devices[0].Sleep
	}
	if sleepOf("18h") != drivers.Sleep(18*time.Hour) || sleepOf("false") != 0 || sleepOf("true") < sleepOf("100000h") {
		t.Errorf("18h, false and true give %d, %d and %d", sleepOf("18h"), sleepOf("false"), sleepOf("true"))
	}
	if _, err := Parse("site.yaml", []byte(meterProfile+"devices: {m: {profile: meter, sleeps: nightly}}"), Whole); err == nil {
		t.Error("`sleeps: nightly` is taken")
	}
}

func TestProblemsInAnIncludedFileNameThatFile(t *testing.T) {
	s := newSite(t, "tidegate.yaml", includingConfig, "meter.yaml", "\ufeff"+strings.ReplaceAll(meterProfile, "\n", "\r\n"))
	for text, want := range map[string]string{
		"\n\n" + strings.Replace(meterProfile, "input", "inptu", 1): "meter.yaml:3:71: unknown key `inptu`",
		"profiles: [":                        "meter.yaml:2:1: not valid YAML",
		meterProfile + "include: other.yaml": "meter.yaml:2:1: unknown key `include`",
		meterProfile + "uplinks: {}":         "meter.yaml:2:1: unknown key `uplinks`",
		"":                                   "tidegate.yaml:3:24: unknown profile",
	} {
		s.write("meter.yaml", text)
		if _, err := Load(s.path("tidegate.yaml"), Whole); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%v, want %q", err, want)
		}
	}
	s.write("meter.yaml", meterProfile)
	_, err := Parse(s.path("tidegate.yaml"), []byte(includingConfig+meterProfile), Whole)
	if err == nil || !strings.Contains(err.Error(), "already given in "+s.path("meter.yaml:1")) {
		t.Errorf("a profile that is given twice: %v", err)
	}
}

func TestIncludedFilesTravelWithARemoteConfigAndAreKept(t *testing.T) {
	s := newSite(t, "tidegate.yaml", includingConfig, "meter.yaml", meterProfile)
	before := s.running.Digest
	change := Change{YAML: new(strings.Replace(includingConfig, "meter.yaml", "new/meter.yaml", 1))}
	change.Files = map[string]string{"new/meter.yaml": strings.Replace(meterProfile, "volts", "amps", 1)}
	s.accept(change)
	s.start(nil)
	if got := pointsOfFirst(s.running); got != "amps" || s.running.Digest == before {
		t.Errorf("after a restart the device has %q", got)
	}
	if _, err := os.Stat(s.path("new")); !errors.Is(err, os.ErrNotExist) {
		t.Errorf("the push wrote beside the config: %v", err)
	}
}

func TestTheLastGoodConfigKeepsItsIncludedFiles(t *testing.T) {
	s := newSite(t, "tidegate.yaml", includingConfig, "meter.yaml", meterProfile)
	s.must(os.Remove(s.path("meter.yaml")))
	s.start(nil)
	if got := pointsOfFirst(s.running); got != "volts" {
		t.Errorf("the device has %q", got)
	}
}

func TestARemoteConfigCannotIncludeALocalFile(t *testing.T) {
	local := includingConfig + `uplinks: {cloud: {mqtt: {url: "mqtt://192.0.2.9", password_file: token}}}`
	s := newSite(t, "tidegate.yaml", local, "meter.yaml", meterProfile, "token", "hush: hush", "other.yaml", "hush: hush")
	for _, name := range []string{"other.yaml", s.path("other.yaml"), "x/../other.yaml", "token", "absent.yaml"} {
		_, err := s.Check(Change{YAML: new(strings.Replace(local, "meter.yaml", "meter.yaml, "+name, 1))})
		if err == nil || !strings.Contains(err.Error(), "a remote config may only use") || strings.Contains(err.Error(), "hush") {
			t.Errorf("%s: %v", name, err)
		}
	}
	reaching := `profiles: {meter: {mqtt: {url: "mqtt://192.0.2.9", topic: t, password_file: other.yaml}}}`
	_, err := s.Check(Change{YAML: &local, Files: map[string]string{"meter.yaml": reaching}})
	if err == nil || !strings.Contains(err.Error(), "a remote config may only use") {
		t.Errorf("a file that came with the config: %v", err)
	}
}

func TestAnIncludedFileIsShownWithoutItsSecretsAndCanBeSetAgain(t *testing.T) {
	profile := `profiles: {meter: {mqtt: {url: "mqtt://192.0.2.9", topic: t, username: u, password: swordfish}}} # was hunter2`
	s := newSite(t, "tidegate.yaml", includingConfig, "meter.yaml", profile)
	before := s.running.Devices[0].Digest
	files, err := s.running.doc.RedactedIncludes()
	s.must(err)
	shown := files["meter.yaml"]
	if !strings.Contains(shown, "topic") || strings.Contains(shown, "swordfish") || strings.Contains(shown, "hunter2") {
		t.Fatalf("shown as %q", shown)
	}
	s.accept(Change{YAML: new(includingConfig), Files: files})
	s.accept(Change{YAML: new(includingConfig + "queue: {high: 5}")})
	s.start(nil)
	if s.running.Devices[0].Digest != before || s.running.Queue.High != 5 {
		t.Error("the device's settings have changed, or the remote config does not run")
	}
}

func TestDevicesShareAProfilesPointsUnlessASettingChangesThem(t *testing.T) {
	for _, c := range []struct{ point, first, alike, other string }{
		{"json: v", "http: {url: 'http://192.0.2.1'}", "http: {url: 'http://192.0.2.2'}",
			"http: {url: 'http://192.0.2.1', decimal_comma: true}"},
		{"json: v", "mqtt: {url: 'mqtt://192.0.2.1', topic: a}", "mqtt: {url: 'mqtt://192.0.2.1', topic: b}",
			"mqtt: {url: 'mqtt://192.0.2.1', topic: c, decimal_comma: true}"},
		{"json: v", "mqtt: {url: 'mqtt://192.0.2.1', topic: a}", "mqtt: {url: 'mqtt://192.0.2.1', topic: b}",
			"mqtt: {url: 'mqtt://192.0.2.1', topic: 'c/{point}'}"},
		{"json: v", "mqtt: {url: 'mqtt://192.0.2.1', topic: a}", "mqtt: {url: 'mqtt://192.0.2.1', topic: b}",
			"http: {url: 'http://192.0.2.1'}"},
		{"oid: 1.3.6.1.2, row_by: 1.3.6.1.3", "snmp: {url: 'udp://192.0.2.1', community: c, row: eth0}",
			"snmp: {url: 'udp://192.0.2.2', community: c, row: eth0}", "snmp: {url: 'udp://192.0.2.1', community: c, row: eth1}"},
		{"node: i=2258", "opcua: {url: 'opc.tcp://192.0.2.1', security: none}", "opcua: {url: 'opc.tcp://192.0.2.2', security: none}",
			"opcua: {url: 'opc.tcp://192.0.2.1', security: none, subscribe: true}"},
	} {
		const site = "profiles: {p: {points: {v: {%s}}}}\ndevices: {a: {profile: p, %s}, b: {profile: p, %s}, c: {profile: p, %s}}"
		devices := mustParse(t, fmt.Sprintf(site, c.point, c.first, c.alike, c.other)).Devices
		point := func(device int) *drivers.Point {
			points, _ := devices[device].Spec.Points()
			return &points[0]
		}
		if point(0) != point(1) {
			t.Errorf("%s and %s have the point in memory twice", c.first, c.alike)
		}
		if point(0) == point(2) {
			t.Errorf("%s has the point of %s", c.other, c.first)
		}
	}
}
