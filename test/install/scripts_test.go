//go:build system

package install

import (
	"fmt"
	"strings"
	"testing"

	"tidegate/test/lab"
)

const scriptConfig = `
gateway: {name: lab}
devices:
  meter: {modbus: {url: %q}, poll: 50ms, points: {n: {holding: 0}, size: {holding: 1}}}
rules:
  main:
    - script: {timeout: 1s, transform: "var s = 'x'.repeat(msg.size); msg.area = s.replace(/x/g, s).length; return {msg: msg};"}
uplinks: {cloud: {mqtt: {url: "mqtt://%s"}}}
`

// TestSystemdRunsScriptsInItsSandbox shows that the unit lets the daemon start, limit and replace the process for scripts.
func TestSystemdRunsScriptsInItsSandbox(t *testing.T) {
	c := boot(t)
	sh(t, `cp "$2" "$1/usr/bin/tidegate"; cp systemd/tidegate.service "$1/etc/systemd/system/"`, c.root, lab.Build(t, "tidegate"))
	device, url := lab.Modbus(t)
	polls := lab.CountPolls(device, 0)
	broker := lab.Broker(t)
	cloud := lab.NewCloud(t, broker)
	scripted := func(size uint16) {
		t.Helper()
		device.Set(1, size)
		cloud.Await("a scripted reading", func(r lab.Record) bool { return r.Values["area"].Int() == int64(size*size) })
	}
	device.Set(1, 1)
	c.write("/etc/tidegate/tidegate.yaml", fmt.Sprintf(scriptConfig, url, broker))
	c.run("useradd --system --user-group tidegate; systemctl daemon-reload; systemctl start tidegate")
	daemon := c.show("MainPID")
	scripted(2)
	contains(t, c.run("systemctl show tidegate -p OOMPolicy"), "continue")
	child := strings.Fields(c.run("cat /proc/" + daemon + "/task/*/children"))[0]
	contains(t, c.run("cd /proc/"+child+"; cat oom_score_adj status"), "1000\n", "tidegate-script", "Seccomp:\t2")

	t.Log("a script that takes too much memory is killed, and the next runs after an upgrade has replaced the program")
	c.run("cp /bin/false /usr/bin/tidegate.new; mv /usr/bin/tidegate.new /usr/bin/tidegate")
	device.Set(1, 60000)
	lab.Eventually(t, "the limit on memory", func() bool {
		return strings.Contains(c.run("journalctl -u tidegate"), "passed its memory limit")
	})
	scripted(3)
	polls.AwaitAll(t, "meter", "n", cloud.Records)
	c.await("MainPID", daemon)
	c.run("systemctl stop tidegate")
	c.await("Result", "success")
}
