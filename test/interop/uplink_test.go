//go:build interop

package interop

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"tidegate/buffer"
	"tidegate/test/lab"
)

// uplinkSite is Mosquitto with a second listener for the gateway, and a subscriber on the first.
type uplinkSite struct {
	*lab.Gateway
	t       *testing.T
	broker  *lab.Mosquitto
	cloud   *lab.Cloud
	polls   *lab.Polls
	address string // of the second listener
	devices string
}

func newUplinkSite(t *testing.T, lines ...string) *uplinkSite {
	t.Parallel()
	s := &uplinkSite{t: t, address: lab.FreeAddress(t), Gateway: lab.NewGateway(t, "")}
	s.broker = lab.NewMosquitto(t, append([]string{
		"listener " + lab.Port(s.address) + " 127.0.0.1",
		"socket_domain ipv4",
	}, lines...)...).Start()
	lab.AwaitPort(t, s.address)
	s.cloud = lab.NewCloud(t, s.broker.Address)
	device, url := lab.Modbus(t)
	s.polls = lab.CountPolls(device, 0)
	s.devices = fmt.Sprintf("devices:\n  meter: {modbus: {url: %q}, poll: 20ms, points: {n: {holding: 0}}}\n", url)
	return s
}

func (s *uplinkSite) use(format string, args ...any) *uplinkSite {
	s.Configure("%suplinks: {cloud: {mqtt: {%s}}}", s.devices, fmt.Sprintf(format, args...))
	return s
}

func (s *uplinkSite) awaitAll() {
	s.t.Helper()
	s.polls.AwaitMore(s.t, 5)
	s.polls.AwaitAll(s.t, "meter", "n", s.cloud.Records)
}

func forEachMQTTVersion(t *testing.T, test func(t *testing.T, version string)) {
	t.Parallel()
	for _, version := range []string{"5", "3.1.1"} {
		t.Run(version, func(t *testing.T) { test(t, version) })
	}
}

func TestTheUplinkWorksOverEveryScheme(t *testing.T) {
	forEachMQTTVersion(t, func(t *testing.T, version string) {
		for _, scheme := range []string{"mqtt", "mqtts", "ws", "wss"} {
			t.Run(scheme, func(t *testing.T) {
				var lines []string
				authority := lab.NewAuthority(t)
				if strings.HasPrefix(scheme, "ws") {
					lines = append(lines, "protocol websockets")
				}
				if scheme == "mqtts" || scheme == "wss" {
					cert, key := authority.Issue("broker")
					lines = append(lines, "cafile "+authority.File, "certfile "+cert, "keyfile "+key, "require_certificate true")
				}
				cert, key := authority.Issue("lab")
				s := newUplinkSite(t, lines...)
				s.use(`url: "%s://%s/mqtt?token=hunter2", version: %q, tls: {ca_file: %q, cert_file: %q, key_file: %q}`,
					scheme, s.address, version, authority.File, cert, key).Start()
				s.cloud.AwaitOnline(true)
				s.awaitAll()
				if response := s.cloud.Call("ping", nil); response.Error != nil {
					t.Error(response.Error)
				}
				status, _ := s.CLI("status", "--json")
				if !strings.Contains(status, s.address+"/mqtt") || strings.Contains(status+s.Output(), "hunter2") {
					t.Errorf("want the URL without its token, got %s", status)
				}
				s.Kill()
				s.cloud.AwaitOnline(false) // the will
			})
		}
	})
}

func TestAnUnknownCertificateOrAWrongPasswordKeepsTheDataQueued(t *testing.T) {
	forEachMQTTVersion(t, func(t *testing.T, version string) {
		authority := lab.NewAuthority(t)
		passwords := filepath.Join(t.TempDir(), "passwords")
		lab.Must(t, exec.Command("mosquitto_passwd", "-c", "-b", passwords, "lab", "right").Run())
		cert, key := authority.Issue("broker")
		s := newUplinkSite(t, "certfile "+cert, "keyfile "+key, "password_file "+passwords)
		const settings = `url: "mqtts://%s", version: %q, username: lab, password: %s, tls: {ca_file: %q, server_name: %q}`
		s.use(settings, s.address, version, "right", lab.NewAuthority(t).File, "").Start()
		s.AwaitOutput(t, "unknown authority")
		s.use(settings, s.address, version, "right", authority.File, "another.example").Signal(syscall.SIGHUP)
		s.AwaitOutput(t, "another.example")
		s.use(settings, s.address, version, "wrong", authority.File, "").Signal(syscall.SIGHUP)
		s.AwaitOutput(t, "the broker refused to connect")
		if len(s.cloud.Records()) > 0 {
			t.Error("something was sent")
		}
		s.use(settings, s.address, version, "right", authority.File, "").Signal(syscall.SIGHUP)
		s.awaitAll()
	})
}

func TestAnAccessRuleThatRefusesTelemetryKeepsItQueued(t *testing.T) {
	rules := filepath.Join(t.TempDir(), "acl")
	const allowed = "topic readwrite #\nuser lab\ntopic readwrite tidegate/lab/rpc/#\ntopic write tidegate/lab/status\n" +
		"topic write tidegate/lab/events\n"
	lab.Must(t, os.WriteFile(rules, []byte(allowed), 0o600))
	// With no limit on its queue, Mosquitto 2.0.11 hangs up after each refusal.
	s := newUplinkSite(t, "acl_file "+rules, "max_queued_messages 100000")
	s.use(`url: "mqtt://%s", username: lab`, s.address).Start()
	s.AwaitOutput(t, "(0x87), on topic tidegate/lab/telemetry")
	s.cloud.AwaitOnline(true)
	if response := s.cloud.Call("ping", nil); response.Error != nil {
		t.Error(response.Error)
	}
	lab.Must(t, os.WriteFile(rules, []byte(allowed+"topic write tidegate/lab/telemetry\n"), 0o600))
	s.broker.Signal(syscall.SIGHUP)
	// What was in flight when the rule changed may overtake what was refused just before.
	last := s.polls.Load()
	lab.Eventually(t, "every poll", func() bool {
		got := map[int64]bool{}
		for _, r := range s.cloud.Records() {
			if n := r.Values["n"].Int(); r.Type == "" && n <= last {
				got[n] = true
			}
		}
		return int64(len(got)) == last
	})
}

func TestSizeLimitsShrinkBatchesAndSetAsideOnlyWhatCannotFit(t *testing.T) {
	t.Parallel()
	for _, test := range []struct{ version, limit string }{
		{"5", "max_packet_size"},
		{"3.1.1", "max_packet_size"},
		{"5", "message_size_limit"},
	} {
		t.Run(test.version+"_"+test.limit, func(t *testing.T) {
			s := newUplinkSite(t, test.limit+" 2000")
			_, url := lab.Modbus(t)
			s.devices += fmt.Sprintf("  wide: {modbus: {url: %q}, poll: 1h, points: {", url)
			for i := range 30 {
				s.devices += fmt.Sprintf("p%0100d: {holding: %[1]d}, ", i)
			}
			s.devices += "}}\n"
			s.use(`url: "mqtt://%s"`, lab.FreeAddress(t)).Start()
			s.polls.AwaitMore(t, 80)
			s.use(`url: "mqtt://%s", version: %q`, s.address, test.version).Signal(syscall.SIGHUP)
			s.awaitAll()
			s.cloud.Await("the report", func(r lab.Record) bool { return r.Type == "set_aside" && r.Values["count"].Int() == 1 })
			output, err := s.CLI("buffer", "export", "--set-aside")
			if err != nil || strings.Count(output, "\n") != 1 || !strings.Contains(output, `"device":"wide"`) {
				t.Fatalf("%v: %s", err, output)
			}

			roomy := lab.NewMosquitto(t).Start()
			cloud := lab.NewCloud(t, roomy.Address)
			s.use(`url: "mqtt://%s"`, roomy.Address).Signal(syscall.SIGHUP)
			cloud.AwaitOnline(true)
			if output, err := s.CLI("buffer", "replay"); err != nil || output != "1 queued again, 0 set aside now\n" {
				t.Errorf("%v: %s", err, output)
			}
			cloud.Await("the wide reading", func(r lab.Record) bool { return r.Device == "wide" && len(r.Values) == 30 })
			var stats buffer.Stats
			lab.Must(t, s.Call("buffer", nil, &stats))
			if len(stats.Dropped) > 0 ||
				slices.ContainsFunc(s.cloud.Records(), func(r lab.Record) bool { return r.Type == "dropped" }) {
				t.Errorf("%+v", stats)
			}
		})
	}
}

func TestABrokersOwnLimitsAreNoObstacle(t *testing.T) {
	forEachMQTTVersion(t, func(t *testing.T, version string) {
		limits := []string{"retain_available false", "max_qos 1", "max_inflight_messages 1", "max_packet_size 1000"}
		if version == "5" {
			limits = append(limits, "max_keepalive 10") // MQTT 3.1.1 cannot be told of it
		}
		s := newUplinkSite(t, limits...)
		s.use(`url: "mqtt://%s", version: %q`, s.address, version).Start()
		s.cloud.AwaitOnline(true)
		s.awaitAll()
		if response := s.cloud.Call("ping", nil); response.Error != nil {
			t.Error(response.Error)
		}
		s.Kill()
		s.cloud.AwaitOnline(false) // the will
	})
}

func TestABrokerThatCannotAcknowledgeIsNamedAsTheCause(t *testing.T) {
	s := newUplinkSite(t, "max_qos 0")
	s.use(`url: "mqtt://%s"`, s.address).Start()
	s.AwaitOutput(t, "does not support QoS 1")
}

func TestClonesThatEvictEachOtherAreToldWhy(t *testing.T) {
	forEachMQTTVersion(t, func(t *testing.T, version string) {
		s := newUplinkSite(t)
		s.use(`url: "mqtt://%s", version: %q`, s.address, version).Start()
		lab.NewGateway(t, `uplinks: {cloud: {mqtt: {url: "mqtt://%s"}}}`, s.address).Start()
		s.AwaitOutput(t, "cloned gateway")
	})
}

func TestTheAzurePresetUsesItsTopics(t *testing.T) {
	s := newUplinkSite(t)
	subscriber := lab.Start(t, s.broker.Client("mosquitto_sub", "-v", "-t", "devices/lab/messages/events/#"))
	s.use(`url: "mqtt://%s", preset: azure, sas_key: c2VjcmV0`, s.address).Start()
	for _, kind := range []string{"telemetry [{", "response {"} {
		lab.Eventually(t, kind, func() bool {
			_ = s.broker.Client("mosquitto_pub", "-t",
				"devices/lab/messages/devicebound/%24.mid=1", "-m", `{"id":1,"method":"ping"}`).Run()
			return strings.Contains(subscriber.Output(),
				"devices/lab/messages/events/$.ct=application%2Fjson&$.ce=utf-8&kind="+kind)
		})
	}
	if !strings.Contains(s.broker.Output(), "u'127.0.0.1/lab/?api-version=2021-04-12'") {
		t.Error(s.broker.Output())
	}
}
