//go:build interop

package interop

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"tidegate/edge/command"
	"tidegate/internal/message"
	"tidegate/test/lab"
)

const (
	setpointOID = "1.3.6.1.4.1.8072.9999.1.0"
	snmpUser    = "username: op, auth: sha256, auth_password: labauthpass, privacy: aes, privacy_password: labprivpass"
)

func TestSNMPThroughRestartsAndAFrozenAgent(t *testing.T) {
	t.Parallel()
	for version, login := range map[string]string{"1": "community: lab", "2c": "community: lab", "3": snmpUser} {
		t.Run(version, func(t *testing.T) {
			t.Parallel()
			agent := lab.NewSNMPD(t)
			start := func(raw int, engine string) {
				agent.Start(fmt.Sprintf("override -rw .%s integer %d", setpointOID, raw), "engineID "+engine)
			}
			start(215, "first")
			broker := lab.Broker(t)
			cloud := lab.NewCloud(t, broker)
			g := lab.NewGateway(t, `
devices:
  d:
    snmp: {url: "udp://%s", version: %s, %s, timeout: 1s}
    poll: 100ms
    points:
      missing: {oid: 1.3.6.1.4.1.8072.9999.7.0}
      setpoint: {oid: %s, scale: 0.1, writable: true}
      sets: {oid: 1.3.6.1.2.1.11.17.0}
      packets: {oid: 1.3.6.1.2.1.11.1.0, counter: increase}
uplinks: {cloud: {mqtt: {url: "mqtt://%s"}}}`, agent.Address, version, login, setpointOID, broker).Start()
			await := func(setpoint, sets string) {
				t.Helper()
				from := len(cloud.Records())
				lab.Eventually(t, "setpoint "+setpoint+" after "+sets+" sets", func() bool {
					records := cloud.Records()[from:]
					return len(records) > 0 && records[len(records)-1].Values["setpoint"].String() == setpoint &&
						records[len(records)-1].Values["sets"].String() == sets
				})
			}
			write := func(value int64) error {
				return g.Call("write", command.WriteParams{Device: "d", Point: "setpoint", Value: message.IntValue(value)}, nil)
			}
			await("21.5", "0")
			lab.Must(t, write(30))
			await("30", "1")

			agent.Signal(syscall.SIGSTOP)
			if err := write(99); err == nil {
				t.Error("a frozen agent confirmed a write")
			}
			agent.Signal(syscall.SIGCONT)
			await("30", "1")

			for i, engine := range []string{"first", "second"} {
				agent.Kill()
				start(405+10*i, engine)
				await(fmt.Sprintf("%d.5", 40+i), "0")
				lab.Must(t, write(30))
				await("30", "1")
			}
			for _, r := range cloud.Records() {
				setpoint := r.Values["setpoint"]
				wrong := setpoint.Good() && !slices.Contains([]string{"21.5", "30", "40.5", "41.5"}, setpoint.String())
				if wrong || r.Values["missing"].Good() || r.Values["packets"].Int() > 10_000 {
					t.Errorf("a wrong value: %v", r.Values)
				}
			}
		})
	}
}

func TestSNMPCommissioning(t *testing.T) {
	t.Parallel()
	agent := lab.NewSNMPD(t).Start("override .1.3.6.1.2.1.33.1.2.5.0 integer 273", "override .1.3.6.1.2.1.33.1.4.1.0 integer 5")
	profiles, err := os.ReadFile(filepath.Join(lab.Root(), "packaging/examples/snmp-profiles.yaml"))
	lab.Must(t, err)
	g := lab.NewGateway(t, `%s
devices:
  ups: {profile: ups, snmp: {url: "udp://%[2]s", community: lab}}
  port: {profile: interface, snmp: {url: "udp://%[2]s", %[3]s, row: lo}}
  stranger: {profile: ups, snmp: {url: "udp://%[2]s", community: other, timeout: 100ms}}
  garbled: {profile: ups, snmp: {url: "udp://%[2]s", %[4]s, timeout: 1s}}
  forgetful: {profile: ups, snmp: {url: "udp://%[2]s", username: op, auth: sha256, auth_password: notthepassword}}`,
		profiles, agent.Address, snmpUser, strings.Replace(snmpUser, "labprivpass", "notthepassword", 1))
	expect := func(want string, args ...string) string {
		t.Helper()
		output, _ := g.CLI(args...)
		if !strings.Contains(strings.Join(strings.Fields(output), " "), want) {
			t.Errorf("%v printed %s\nwant %q", args, output, want)
		}
		return output
	}
	expect("battery_voltage 27.3", "read", "ups")
	expect(`source "battery"`, "read", "ups")
	expect(`state "up"`, "read", "port")
	expect(`Integer "273"`, "read", "ups", "--trace")
	expect("an agent ignores a wrong one", "read", "stranger")
	expect("privacy", "read", "garbled")
	expect("the login failed", "read", "forgetful")
	expect("SNMP agent "+agent.Address, "doctor")
	for _, version := range []string{"1", "2c"} {
		scan := g.Command("scan", "snmp://"+agent.Address, "--community=lab", "--snmp-version", version, "--oid=1.3.6.1.2.1.33")
		points, err := scan.Output()
		lab.Must(t, err)
		g.Configure("devices:\n d:\n  snmp: {url: 'udp://%s', community: lab}\n  %s",
			agent.Address, strings.ReplaceAll(string(points), "\n", "\n  "))
		expect("oid_2_1_33_1_2_5_0 273 oid_2_1_33_1_4_1_0 5", "read", "d")
	}
}
