package e2e

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"tidegate/sim/tbsim"
	"tidegate/test/lab"
)

func TestImportedConnectorsKeepTheirDevicesAndMethods(t *testing.T) {
	t.Parallel()
	server, address := startThingsBoard(t, tbsim.Options{})
	writes := make(chan string, 10)
	web := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path != "/state" {
			writes <- r.RequestURI
		}
		_, _ = io.WriteString(w, `{"v":1.5}`)
	}))
	defer web.Close()
	broker := lab.Broker(t)
	rest := lab.FreeAddress(t)
	socket := lab.FreeAddress(t)
	const keys = `[{"key": "level", "type": "double", "value": "${v}"}]`
	args := []string{"import", "tb-gateway"}
	for name, text := range map[string]string{
		"mqtt": fmt.Sprintf(`{"broker": {"host": "127.0.0.1", "port": %s}, "mapping": [{"topicFilter": "s/+/up",
			"converter": {"deviceNameTopicExpression": "(?<=s/)(.*?)(?=/up)", "timeseries": %s}}]}`, lab.Port(broker), keys),
		"request": fmt.Sprintf(`{"host": %q,
			"mapping": [{"url": "state", "converter": {"deviceNameJsonExpression": "Polled", "telemetry": %s}}],
			"serverSideRpc": [{"methodFilter": "set", "requestUrlExpression": "set?to=${params}"}]}`, web.URL, keys),
		"rest": fmt.Sprintf(`{"server": {"port": %s}, "mapping": [{"endpoint": "/in",
			"security": {"type": "basic", "username": "u", "password": "a-long-password"},
			"converter": {"deviceNameExpression": "${name}", "timeseries": %s}}]}`, lab.Port(rest), keys),
		"socket": fmt.Sprintf(`{"socket": {"port": %s},
			"devices": [{"address": "*:*", "deviceName": "Raw", "telemetry": [{"key": "level", "byteFrom": 2}]}]}`,
			lab.Port(socket)),
	} {
		path := filepath.Join(t.TempDir(), name+".json")
		lab.Must(t, os.WriteFile(path, []byte(text), 0o600))
		args = append(args, path)
	}
	config, _ := exec.Command(lab.Build(t, "tidegate"), args...).Output()
	filled := strings.NewReplacer("localhost:1883", address, "YOUR_ACCESS_TOKEN", "tok").Replace(string(config))
	lab.NewGateway(t, "%s", filled).Start()

	lab.AwaitPort(t, rest)
	answer, err := http.Post("http://u:a-long-password@"+rest+"/in", "application/json",
		strings.NewReader(`{"name":"Pushed","v":1.5}`))
	lab.Must(t, err)
	lab.Must(t, answer.Body.Close())
	lab.AwaitPort(t, socket)
	conn, err := net.Dial("tcp", socket)
	lab.Must(t, err)
	defer conn.Close()
	_, _ = io.WriteString(conn, "v=1.5")
	// A second gateway stands for the device that publishes.
	publisher := lab.NewGateway(t, `devices: {d: {mqtt: {url: "mqtt://%s"},
  points: {v: {writable: true, publish: s/Hall/up, command: '{"v":{value}}'}}}}`, broker)
	lab.Eventually(t, "the published reading", func() bool {
		_, _ = publisher.CLI("write", "d", "v", "1.5")
		return slices.Contains(server.Names(), "Hall")
	})
	for _, name := range []string{"Hall", "Polled", "Pushed", "Raw"} {
		lab.Eventually(t, name+"'s reading", func() bool { return strings.Contains(fmt.Sprint(server.Device(name)), "1.5") })
	}
	reply := tbReply(t, server.Call("Polled", "set", "7"))
	if len(writes) != 1 || <-writes != "/set?to=7" {
		t.Errorf("the method answered %s, and did not send its one request", reply)
	}
	if slices.Contains(server.Names(), "topic_s_up/Hall") {
		t.Errorf("the server has a device under its local name: %q", server.Names())
	}
}
