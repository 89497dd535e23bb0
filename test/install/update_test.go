//go:build system

package install

import (
	"fmt"
	"os"
	"strconv"
	"strings"
	"testing"

	"tidegate/test/lab"
)

// TestSystemdUpdatesAndGoesBack has a read-only /usr, the shipped unit and root at the command line.
func TestSystemdUpdatesAndGoesBack(t *testing.T) {
	c := boot(t)
	dist(t, c.root+"/srv", "1.0.0", "tidegate")
	t.Setenv("PREVIOUS", c.root+"/srv/1.0.0")
	dist(t, c.root+"/srv", "1.1.0", "tidegate")
	publisher := lab.NewPublisher(t)
	publisher.Dir = c.root + "/root"
	publisher.Release("1.2.0+crash")
	publisher.Release("1.2.0+hangs")
	patch := sh(t, `ls "$1"/srv/1.1.0/updates/*.patch`, c.root)
	sh(t, `cp "$1" "$2/patch"`, patch, publisher.Dir)
	binary := publisher.Publish("new", readFile(t, c.root+"/srv/1.1.0/updates/tidegate_1.1.0_amd64"))
	sh(t, `cp "$1.minisig" "$2/patch.minisig"`, binary, publisher.Dir)

	device, url := lab.Modbus(t)
	polls := lab.CountPolls(device, 0)
	broker := lab.Broker(t)
	cloud := lab.NewCloud(t, broker)
	c.run("dpkg -i /srv/1.0.0/tidegate_*.deb; mount --bind /usr /usr; mount -o remount,bind,ro /usr")
	c.write("/etc/tidegate/tidegate.yaml", fmt.Sprintf(`gateway: {name: lab}
devices: {meter: {modbus: {url: %q, timeout: 1m}, poll: 50ms, points: {n: {holding: 0}}}}
rules: {main: [{script: "msg.scripted = 1; return {msg, metadata, msgType}"}]}
uplinks: {cloud: {mqtt: {url: "mqtt://%s"}}}
buffer: {max_size: 16MiB}
update: {keys: [%s], trial: 10s}
`, url, broker, publisher.Key))
	c.run("tidegate check; systemctl reload tidegate")
	cloud.AwaitOnline(true)
	delivered := func() {
		t.Helper()
		polls.AwaitMore(t, 10)
		polls.AwaitAll(t, "meter", "n", cloud.Records)
		if records := cloud.Records(); !records[len(records)-1].Values["scripted"].Good() {
			t.Errorf("the script did not run: %v", records[len(records)-1])
		}
	}
	delivered()

	t.Log("a patch is applied within 64 MiB; the wrong signature keeps the daemon there to be asked")
	pid := c.show("MainPID")
	c.run("cp /root/patch /root/wrong; cp /root/tidegate_1.2.0+crash.minisig /root/wrong.minisig")
	contains(t, c.run("! tidegate update /root/wrong"), "does not match its signature")
	peak := c.run("sed -n 's/^VmHWM:[^0-9]*//p' /proc/" + pid + "/status")
	t.Log("the daemon's peak was", peak)
	if kiB, err := strconv.Atoi(strings.TrimSuffix(peak, " kB")); err != nil || kiB > 64<<10 {
		t.Error("that is too much")
	}

	t.Log("a patch that `make dist` made is installed, in the same process")
	contains(t, c.run("tidegate update /root/patch --wait"), "1.1.0 accepted")
	c.await("SubState", "running")
	c.await("MainPID", pid)
	contains(t, c.run("tidegate version; tidegate call ping; cat /proc/"+pid+"/status"),
		"tidegate 1.1.0", `"1.1.0"`, "Seccomp:\t2")
	delivered()

	t.Log("versions that crash and hang give way to the one before")
	for name, reason := range map[string]string{"crash": "ended during its trial", "hangs": "it hung"} {
		output, err := c.try("tidegate update /root/tidegate_1.2.0+" + name)
		if err == nil || !strings.Contains(output, reason) {
			t.Fatalf("%v: %s", err, output)
		}
		contains(t, c.run("tidegate version; systemctl is-active tidegate"), "tidegate 1.1.0\nactive")
	}
	delivered()

	t.Log("root does not run a slot that the service's user has changed")
	slot := c.run("ls /var/lib/tidegate/services.d/update.d/tidegate-*")
	c.run("systemctl stop tidegate; setpriv --reuid tidegate --regid tidegate --init-groups sh -c 'echo >>" + slot + "'")
	contains(t, c.run("tidegate version"), "does not match its signature", "tidegate 1.0.0")
	c.run("truncate -s -1 " + slot + "; systemctl start tidegate")
	contains(t, c.run("tidegate call ping"), `"1.1.0"`)

	t.Log("a package that is as new takes over")
	c.run("mount -o remount,bind,rw /usr; dpkg -i /srv/1.1.0/tidegate_*.deb; test ! -e " + slot)
	contains(t, c.run("readlink /proc/"+c.show("MainPID")+"/exe"), "/usr/bin/tidegate")
	delivered()
}

func readFile(t *testing.T, path string) []byte {
	t.Helper()
	data, err := os.ReadFile(path)
	lab.Must(t, err)
	return data
}
