//go:build system

package install

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"tidegate/test/lab"
)

// firstReleaseConfig adds up a counter and a point that is always 1, so both totals follow from the number of the poll.
const firstReleaseConfig = `gateway: {name: lab}
devices:
  meter: {modbus: {url: %q, timeout: 1m}, poll: 20ms, points: {n: {holding: 0}, one: {holding: 1}}}
rules:
  main:
    - total: {point: n}
    - total: {point: one, of: value}
    - compute: {origin: '"local"'}
    - alarm: {type: running, when: n > 5}
uplinks:
  cloud:
    allow: [config]
    mqtt: {url: "mqtt://%s", username: lab, password: "${MQTT_PASSWORD}"}
  hub:
    grpc: {url: "grpcs://%s", token: "${HUB_TOKEN}", tls: {ca_file: /etc/tidegate/ca.pem}}
`

func TestSystemdUpgradeFromTheFirstReleaseLosesNothing(t *testing.T) {
	c := boot(t)
	sh(t, `test/install/first-release "$1/first-release"; cp "$1"/first-release/*.deb "$2/srv/first.deb"`, debian(t), c.root)
	dist(t, c.root+"/srv", "1.0.0", "tidegate")
	device, url := lab.Modbus(t)
	device.Set(1, 1)
	polls := lab.CountPolls(device, 0)
	open, guarded := brokerWithPassword(t, "s3cret")
	cloud := lab.NewCloud(t, open)
	ca := lab.NewAuthority(t)
	hub := lab.NewHub(t, ca, "").Start()
	stored := hub.Consume("tidegate.lab.*")
	toCloud := lab.Relay(t, guarded)
	toHub := lab.Relay(t, hub.Address)
	// With these delays, a cut leaves messages that have arrived and that the gateway has to send again.
	toCloud.Delay(700 * time.Millisecond)
	toHub.Delay(700 * time.Millisecond)

	t.Log("the first release runs, and accepts a remote config")
	c.run("dpkg -i /srv/first.deb")
	c.write("/etc/tidegate/ca.pem", string(readFile(t, ca.File)))
	c.write("/etc/tidegate/secrets.yaml", "MQTT_PASSWORD: s3cret\nHUB_TOKEN: "+hub.CLI("token", "issue", "lab"))
	c.write("/etc/tidegate/tidegate.yaml", fmt.Sprintf(firstReleaseConfig, url, toCloud.Address(), toHub.Address()))
	c.run("tidegate check; systemctl restart tidegate")
	contains(t, c.run("tidegate call ping"), `"0.1.0"`)
	cloud.AwaitOnline(true)
	pushConfig(t, cloud, "local", "remote")
	accepted := cloud.Await("the config to be accepted", func(r lab.Record) bool { return r.Values["state"].Text() == "accepted" })
	polls.AwaitMore(t, 10)
	polls.AwaitAll(t, "meter", "n", cloud.Records)
	polls.AwaitAll(t, "meter", "n", stored)

	t.Log("the package is upgraded in an outage")
	toCloud.Cut(true)
	toHub.Cut(true)
	polls.AwaitMore(t, 500)
	c.run("dpkg -i /srv/1.0.0/tidegate_*.deb; tidegate check")
	contains(t, c.run("systemctl is-enabled tidegate; systemctl is-active tidegate; tidegate call ping"),
		"enabled\nactive", `"1.0.0"`)
	polls.AwaitMore(t, 100)

	t.Log("a reload and a second start keep all that was taken over")
	c.run("systemctl reload tidegate; systemctl restart tidegate")
	polls.AwaitMore(t, 100)
	toCloud.Cut(false)
	toHub.Cut(false)
	for uplink, records := range map[string]func() []lab.Record{"cloud": cloud.Records, "hub": stored} {
		polls.AwaitAll(t, "meter", "n", records)
		repeats := checkUpgraded(t, uplink, records(), accepted.Seq)
		t.Logf("%s: %d records, of which %d are repeats", uplink, len(records()), repeats)
		if uplink == "hub" && repeats > 0 {
			t.Error("the hub has stored repeats")
		}
	}

	t.Log("the cloud can change the config again")
	cloud.AwaitOnline(true)
	pushConfig(t, cloud, "remote", "second")
	cloud.Await("the second config", func(r lab.Record) bool { return r.Values["origin"].Text() == "second" })
	c.await("NRestarts", "0")
}

// pushConfig changes the text that the rules add to each reading.
func pushConfig(t *testing.T, cloud *lab.Cloud, from, to string) {
	t.Helper()
	var running struct{ YAML string }
	lab.Must(t, cloud.Call("config.get", nil).Decode(&running))
	edited := strings.Replace(running.YAML, `"`+from+`"`, `"`+to+`"`, 1)
	lab.Must(t, cloud.Call("config.set", map[string]any{"yaml": edited}).Decode(nil))
}

// checkUpgraded checks identities, totals, the alarm, and that the remote config made each reading after seq accepted.
func checkUpgraded(t *testing.T, uplink string, records []lab.Record, accepted uint64) (repeats int) {
	t.Helper()
	seen := map[lab.Identity]bool{}
	polled := map[int64]lab.Identity{}
	raised := 0
	for _, r := range records {
		id := r.Identity()
		if seen[id] {
			repeats++
			continue
		}
		seen[id] = true
		switch r.Type {
		case "dropped":
			t.Errorf("%s: the gateway reports a loss: %v", uplink, r.Values)
		case "alarm":
			raised++
		case "":
			n := r.Values["n"].Int()
			if first, again := polled[n]; again {
				t.Fatalf("%s: poll %d came as %v and as %v", uplink, n, first, id)
			}
			polled[n] = id
			if r.Values["n_total"].Float() != float64(n-1) || r.Values["one_total"].Float() != float64(n) {
				t.Fatalf("%s: the totals are wrong in %v", uplink, r.Values)
			}
			if r.Seq > accepted && r.Values["origin"].Text() != "remote" {
				t.Fatalf("%s: the remote config did not make %v", uplink, r.Values)
			}
		}
	}
	if raised != 1 {
		t.Errorf("%s: an alarm that stood throughout has %d events", uplink, raised)
	}
	return repeats
}
