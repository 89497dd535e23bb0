package e2e

import (
	"crypto/rand"
	"errors"
	"net"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"syscall"
	"testing"
	"time"

	"tidegate/test/lab"
)

// serviceManager stands in for systemd, and returns a function that waits for a notification.
func serviceManager(t *testing.T, g *lab.Gateway) (await func(prefix string)) {
	socket, err := net.ListenPacket("unixgram", "@tidegate-"+rand.Text())
	lab.Must(t, err)
	t.Cleanup(func() { _ = socket.Close() })
	g.Env = append(g.Env, "NOTIFY_SOCKET="+socket.LocalAddr().String())
	return func(prefix string) {
		t.Helper()
		lab.Must(t, socket.SetDeadline(time.Now().Add(lab.Patience)))
		data := make([]byte, 4096)
		for {
			n, _, err := socket.ReadFrom(data)
			if err != nil {
				t.Fatalf("waiting for %s: %v", prefix, err)
			}
			if strings.HasPrefix(string(data[:n]), "STOPPING") && prefix != "STOPPING=1" {
				t.Fatalf("STOPPING came while waiting for %s, and systemd would end the process", prefix)
			}
			if strings.HasPrefix(string(data[:n]), prefix) {
				return
			}
		}
	}
}

func TestServiceManagerIsToldOfEachStep(t *testing.T) {
	t.Parallel()
	g := lab.NewGateway(t, `uplinks: {away: {mqtt: {url: "mqtt://%s"}}}`, lab.FreeAddress(t))
	await := serviceManager(t, g)
	g.Env = append(g.Env, "WATCHDOG_USEC=2000000")
	g.Process = lab.Start(t, g.Command("run"))
	await("READY=1")
	await("STATUS=0 of 0 devices online")
	await("WATCHDOG=1")
	g.Signal(syscall.SIGHUP)
	await("RELOADING=1\nMONOTONIC_USEC=")
	await("READY=1")
	lab.Must(t, g.Call("restart", nil, nil))
	await("RELOADING=1")
	await("READY=1")
	g.Signal(syscall.SIGTERM)
	await("STOPPING=1")
	lab.Must(t, g.Wait())
}

func TestRunWithABadConfigExitsWith78(t *testing.T) {
	t.Parallel()
	output, err := lab.NewGateway(t, "bufer: {}").CLI("run")
	if exit, ok := errors.AsType[*exec.ExitError](err); !ok || exit.ExitCode() != 78 || !strings.Contains(output, "`buffer`") {
		t.Errorf("%v: %s", err, output)
	}
}

func TestDoctorLeavesARunningGatewayAlone(t *testing.T) {
	t.Parallel()
	broker := lab.Broker(t)
	cloud := lab.NewCloud(t, broker)
	g := lab.NewGateway(t, `uplinks: {cloud: {mqtt: {url: "mqtt://%s"}}}`, broker)
	if output, _ := g.CLI("doctor"); !containsAll(output, "daemon: it is not running", broker+" answers") {
		t.Error(output)
	}
	g.Start()
	cloud.AwaitOnline(true)
	lab.Eventually(t, "doctor to see the connection", func() bool {
		output, _ := g.CLI("doctor")
		return strings.Contains(output, "uplink cloud: connected")
	})
	var s struct{ Uplinks []struct{ Connects int } }
	lab.Must(t, g.Call("status", nil, &s))
	if s.Uplinks[0].Connects != 1 {
		t.Errorf("the uplink has connected %d times", s.Uplinks[0].Connects)
	}
	g.Configure(`devices: {meter: {modbus: {url: "rtu://%s/ttyUSB9"}, points: {n: {holding: 0}}}}`, g.Dir)
	if output, err := g.CLI("doctor"); err == nil || !strings.Contains(output, "ttyUSB9: it is not there, and meter needs it") {
		t.Errorf("%v: %s", err, output)
	}
}

func TestStarterConfigIsValidWithAndWithoutItsExamples(t *testing.T) {
	t.Parallel()
	g := lab.NewGateway(t, "")
	if output, err := g.CLI("init"); err == nil || !strings.Contains(output, "already there") {
		t.Fatalf("%v: %s", err, output)
	}
	lab.Must(t, os.Remove(g.Config))
	_, err := g.CLI("init")
	lab.Must(t, err)
	if output, _ := g.CLI("check"); !strings.Contains(output, "valid: 0 devices") {
		t.Error(output)
	}
	text, _ := os.ReadFile(g.Config)
	lab.Must(t, os.WriteFile(g.Config, regexp.MustCompile(`(?m)^#([a-z]|  [a-z]|    )`).ReplaceAll(text, []byte("$1")), 0o600))
	g.Env = []string{"MQTT_PASSWORD=x"}
	if output, _ := g.CLI("check"); !strings.Contains(output, "valid: 3 devices, 7 points, 1 uplink") {
		t.Error(output)
	}
}
