//go:build system

package install

import (
	"fmt"
	"os"
	"os/exec"
	"strings"
	"sync"
	"testing"

	"golang.org/x/sys/unix"

	"tidegate/test/lab"
)

const siteConfig = `gateway: {name: lab}
devices: {meter: {modbus: {url: %q, timeout: 1m}, poll: 20ms, points: {n: {holding: 0}}}}
uplinks: {cloud: {mqtt: {url: "mqtt://%s", username: lab, password: "${MQTT_PASSWORD}"}}}
`

// brokerWithPassword starts Mosquitto with a second address, which takes only the user lab.
func brokerWithPassword(t *testing.T, password string) (open, guarded string) {
	t.Helper()
	passwords := t.TempDir() + "/passwords"
	guarded = lab.FreeAddress(t)
	sh(t, `mosquitto_passwd -c -b "$1" lab "$2"`, passwords, password)
	open = lab.FreeAddress(t)
	listener := func(address string) string {
		return "listener " + strings.TrimPrefix(address, "127.0.0.1:") + " 127.0.0.1\n"
	}
	config := "per_listener_settings true\nuser root\nmax_queued_messages 0\n" +
		listener(open) + "allow_anonymous true\n" + listener(guarded) + "password_file " + passwords + "\n"
	lab.Must(t, os.WriteFile(passwords+".conf", []byte(config), 0o600))
	lab.Start(t, exec.Command("mosquitto", "-c", passwords+".conf"))
	lab.AwaitPort(t, guarded)
	return open, guarded
}

// TestSystemdLifeOfThePackage follows one gateway from install to purge. No reading may be lost on the way.
func TestSystemdLifeOfThePackage(t *testing.T) {
	c := boot(t)
	dist(t, c.root+"/srv", "1.0.0", "tidegate")
	dist(t, c.root+"/srv", "1.0.1", "tidegate tidegate-slim")
	device, url := lab.Modbus(t)
	polls := lab.CountPolls(device, 0)
	var answering sync.Mutex
	count := device.OnRead
	device.OnRead = func() {
		answering.Lock()
		defer answering.Unlock()
		count()
	}
	open, guarded := brokerWithPassword(t, "s3cret #1")
	cloud := lab.NewCloud(t, open)
	link := lab.Relay(t, guarded)
	config := fmt.Sprintf(siteConfig, url, link.Address())
	delivered := func() {
		t.Helper()
		polls.AwaitMore(t, 10)
		polls.AwaitAll(t, "meter", "n", cloud.Records)
	}

	t.Log("it starts on install, without privileges")
	c.run("dpkg -i /srv/1.0.0/tidegate_*.deb")
	contains(t, c.run("systemctl is-enabled tidegate; systemctl is-active tidegate"), "enabled\nactive")
	contains(t, c.run("id tidegate; cat /proc/"+c.show("MainPID")+"/status"),
		"(dialout)", "(gpio)", "(i2c)", "CapEff:\t0000000000000400", "Seccomp:\t2")
	complaints := c.run("systemd-analyze verify --man=no tidegate.service tidegate-provision.service tidegate-report.service")
	if complaints != "" {
		t.Error(complaints)
	}
	t.Log(c.run("systemd-analyze security --threshold=24 tidegate >/tmp/score; tail -1 /tmp/score"))

	t.Log("it may open CAN sockets")
	checkAddressFamilies(t, c)

	t.Log("a first config that is bad stops a start for good")
	c.write("/etc/tidegate/tidegate.yaml", "bufer: {}\n")
	_, _ = c.try("systemctl restart tidegate")
	contains(t, c.run("systemctl show tidegate -p SubState -p ExecMainStatus -p StatusText"),
		"SubState=failed", "ExecMainStatus=78", "bufer")
	contains(t, c.run("journalctl --sync; journalctl -u tidegate -p err..err -n 5"), "did you mean `buffer`")
	c.write("/etc/tidegate/tidegate.yaml", "")
	c.run("systemctl start tidegate")

	t.Log("it takes a secret that only root can read")
	c.write("/etc/tidegate/tidegate.yaml", config)
	c.write("/etc/tidegate/secrets.yaml", `MQTT_PASSWORD: "s3cret #1"`)
	c.run("tidegate check; ! setpriv --reuid tidegate --regid tidegate --init-groups cat /etc/tidegate/secrets.yaml")
	refusal, _ := c.try("tidegate reload")
	contains(t, refusal, "systemctl restart tidegate")
	c.run("systemctl restart tidegate")
	delivered()

	t.Log("a bad config fails a reload, and a start runs the last good one")
	c.write("/etc/tidegate/tidegate.yaml", config+"bufer: {}\n")
	if _, err := c.try("systemctl reload tidegate"); err == nil {
		t.Error("the reload succeeded")
	}
	delivered()
	c.run("systemctl restart tidegate")
	delivered()
	contains(t, c.run("! tidegate status"), "the last good config is running", "did you mean `buffer`")
	c.write("/etc/tidegate/tidegate.yaml", config)
	c.write("/etc/systemd/system/tidegate.service.d/test.conf", "[Service]\nWatchdogSec=4\nRestartSec=0\n")
	c.run("systemctl daemon-reload; systemctl restart tidegate; systemctl reload tidegate")

	t.Log("the restart command and SIGHUP keep the process")
	pid := c.show("MainPID")
	cloud.AwaitOnline(true)
	c.run("tidegate call restart")
	lab.Eventually(t, "the second start", func() bool {
		return strings.Count(c.run("journalctl _PID="+pid), "msg=starting") == 2
	})
	c.await("SubState", "running")
	c.run("kill -HUP " + pid)
	delivered()
	c.await("SubState", "running")
	c.await("MainPID", pid)

	t.Log("an upgrade and a change of build keep the config and the backlog")
	link.Cut(true)
	polls.AwaitMore(t, 400) // longer than the watchdog's period, which an outage must not trip
	c.await("MainPID", pid)
	c.run("dpkg -i /srv/1.0.1/tidegate_*.deb")
	contains(t, c.run("tidegate call ping"), "1.0.1")
	c.run("dpkg -i /srv/1.0.1/tidegate-slim_*.deb; dpkg --purge tidegate; systemctl is-enabled tidegate")
	polls.AwaitMore(t, 20)
	c.run("dpkg --remove tidegate-slim; ! systemctl is-active tidegate")
	c.run("dpkg -i /srv/1.0.1/tidegate_*.deb; dpkg --purge tidegate-slim")
	link.Cut(false)
	delivered()

	t.Log("the watchdog ends a frozen process, and then a poll that hangs in a live one")
	c.run("kill -STOP " + c.show("MainPID"))
	c.await("NRestarts", "1")
	polls.AwaitMore(t, 5)
	func() {
		answering.Lock()
		defer answering.Unlock()
		c.await("NRestarts", "2")
	}()
	contains(t, c.run("journalctl --sync; journalctl -u tidegate -p err"), "Watchdog timeout",
		`a poll of device \"meter\" has been running`)
	after := polls.Load()
	cloud.Await("a reading after the restart", func(r lab.Record) bool { return r.Values["n"].Int() > after+5 })

	t.Log("a purge leaves nothing")
	c.run("dpkg --purge tidegate")
	left := c.run("find /etc /usr /var/lib /run/tidegate* -name '*tidegate*' ! -name tidegate.service.d 2>/dev/null || true")
	if left != "" {
		t.Errorf("left behind:\n%s", left)
	}
	if units := c.run("systemctl list-units --all --no-legend 'tidegate*'"); units != "" {
		t.Errorf("left behind:\n%s", units)
	}
}

// checkAddressFamilies works on a kernel without CAN. It asks for a socket of a type that does not exist, from within
// the unit. The kernel calls that invalid before it looks at the family, so only the unit's filter refuses the family.
func checkAddressFamilies(t *testing.T, c *container) {
	t.Helper()
	const dropIn = "/etc/systemd/system/tidegate.service.d/probe.conf"
	c.write("/srv/probe.pl", fmt.Sprintf(`socket(S, %d, 15, 0); print "can: $!\n"; socket(S, %d, 15, 0); print "packet: $!\n";`,
		unix.AF_CAN, unix.AF_PACKET))
	c.write(dropIn, "[Service]\nExecStartPre=/bin/sh -c 'perl /srv/probe.pl >/run/tidegate/probe'\n")
	contains(t, c.run("systemctl daemon-reload; systemctl restart tidegate; cat /run/tidegate/probe"),
		"can: Invalid argument", "packet: Address family not supported")
	c.run("rm " + dropIn + "; systemctl daemon-reload")
}

func TestSystemdTarballAndHub(t *testing.T) {
	c := boot(t)
	dist(t, c.root+"/srv", "1.0.0", "tidegate tidegate-slim tidegate-hub")
	c.run("cd /srv; tar xf 1.0.0/tidegate-slim_*.tar.gz; tidegate-slim_*/install")
	contains(t, c.run("systemctl is-enabled tidegate; systemctl is-active tidegate; command -v tidegate; tidegate call ping"),
		"enabled\nactive\n/usr/local/bin/tidegate", "1.0.0")

	listen := lab.FreeAddress(t)
	database := lab.NewPostgres(t).Create("plant")
	c.write("/etc/tidegate-hub/hub.env", fmt.Sprintf("TIDEGATE_HUB_LISTEN=%s\nTIDEGATE_HUB_NATS_PORT=%s\nTIDEGATE_HUB_POSTGRES=%s\n",
		listen, lab.Port(lab.FreeAddress(t)), database))
	c.run("dpkg -i /srv/1.0.0/tidegate-hub_*.deb; systemctl is-active tidegate-hub; systemctl reload tidegate-hub")
	token := c.run("tidegate-hub token issue plant-7 2>/dev/null")
	t.Log(c.run("systemd-analyze security --threshold=20 tidegate-hub >/tmp/score; tail -1 /tmp/score"))

	t.Log("the sink is off until it is enabled, and then copies what a gateway sends")
	c.run("! systemctl is-active tidegate-hub-sink")
	if complaints := c.run("systemd-analyze verify --man=no tidegate-hub.service tidegate-hub-sink.service"); complaints != "" {
		t.Error(complaints)
	}
	t.Log(c.run("systemd-analyze security --threshold=20 tidegate-hub-sink >/tmp/score; tail -1 /tmp/score"))
	c.run("systemctl enable --now tidegate-hub-sink")
	c.write("/etc/tidegate/tidegate.yaml", fmt.Sprintf(`gateway: {name: plant-7}
devices: {station: {variables: {}, points: {level: {initial: 1, writable: true}}}}
uplinks: {hub: {grpc: {url: "grpc://%s", token: %q}}}
`, listen, token))
	c.run("tar xf /srv/1.0.0/tidegate_*.tar.gz -C /srv; /srv/tidegate_*/install; systemctl restart tidegate")
	awaitLevels := func(want string) {
		t.Helper()
		lab.Eventually(t, "the levels "+want+" in the database", func() bool {
			got, _ := lab.TryQuery(t.Context(), database, "SELECT string_agg(DISTINCT value::text, ' ') FROM tidegate.readings")
			return got == want
		})
	}
	awaitLevels("1")

	t.Log("an upgrade of the package starts the sink again, and a purge removes it")
	const sinkPID = "systemctl show --value -p MainPID tidegate-hub-sink"
	before := c.run(sinkPID)
	c.run("dpkg -i /srv/1.0.0/tidegate-hub_*.deb; tidegate write station level 2")
	awaitLevels("1 2")
	if c.run(sinkPID) == before {
		t.Error("the sink still runs the program from before the upgrade")
	}
	c.run("dpkg --purge tidegate-hub; test ! -e /var/lib/tidegate-hub; test ! -e /etc/tidegate-hub")
	c.run("! systemctl is-active tidegate-hub-sink")
	if left := c.run("find /etc/systemd -name 'tidegate-hub*'"); left != "" {
		t.Errorf("left behind:\n%s", left)
	}
}

func TestLintianFindsNothing(t *testing.T) {
	dir := t.TempDir()
	dist(t, dir, "1.0.0", "tidegate tidegate-slim tidegate-hub")
	sh(t, `lintian --fail-on error,warning "$1"/1.0.0/*.deb`, dir)
}
