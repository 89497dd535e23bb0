package e2e

import (
	"bufio"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"tidegate/edge/command"
	"tidegate/test/lab"
)

func TestASecretIsHiddenWhereverItGoes(t *testing.T) {
	t.Parallel()
	device, url := lab.Modbus(t)
	broker := lab.Broker(t)
	page := lab.FreeAddress(t)
	cloud := lab.NewCloud(t, broker)
	g := lab.NewGateway(t, `
http: {listen: %q}
profiles:
  unused: {mqtt: {url: "mqtt://%[4]s", password: hunter2}}
devices:
  lock:
    modbus: {url: %[2]q}
    poll: 50ms
    points:
      state: {holding: 0}
      code: {holding: 1, writable: true, send: never}
  sensor:
    mqtt: {url: "ws://%[4]s/${KEY}", topic: "in/${KEY}"}
rules:
  main:
    - write:
        point: code
        value: ${PIN}
      for: [lock]
    - publish: {url: "mqtt://%[4]s", topic: "out/${KEY}"}
      for: [lock]
uplinks:
  cloud: {allow: [config], mqtt: {url: "mqtt://%[3]s"}}
  away: {mqtt: {url: "ws://%[4]s/${KEY}/mqtt"}}
`, page, url, broker, lab.FreeAddress(t))
	lab.Must(t, os.WriteFile(filepath.Join(g.Dir, "secrets.yaml"), []byte("KEY: hunter2\nPIN: 47113\n"), 0o600))
	g.Start()
	cloud.AwaitOnline(true)
	audit := cloud.Await("the write's audit", func(r lab.Record) bool { return r.Type == "audit" })
	if got := audit.Values["value"].Text(); got != "${PIN}" || device.Get(1) != 47113 {
		t.Errorf("wrote %d, and the audit says %q", device.Get(1), got)
	}
	cloud.Await("the sensor to fail", func(r lab.Record) bool { return r.Type == "offline" })

	outputs := map[string]string{"the log": g.Output(), "the records": fmt.Sprint(cloud.Records())}
	for _, method := range []string{"status", "logs", "devices", "config.get"} {
		outputs[method] = string(cloud.Call(method, nil).JSON())
	}
	for _, args := range []string{"status", "status --json", "check", "doctor", "rules graph", "read sensor"} {
		outputs[args], _ = g.CLI(strings.Fields(args)...)
	}
	for _, path := range []string{"/view.json", "/status.json", "/metrics", "/healthz"} {
		_, outputs[path] = lab.Fetch(t, "http://"+page+path)
	}
	for name, output := range outputs {
		if strings.Contains(output, "hunter2") || strings.Contains(output, " 47113") {
			t.Errorf("%s shows a secret:\n%s", name, output)
		}
	}
	if !strings.Contains(outputs["status"], "/${KEY}/mqtt") || !strings.Contains(outputs["rules graph"], "PIN") {
		t.Errorf("the variables' names do not stand in for them:\n%s\n%s", outputs["status"], outputs["rules graph"])
	}
}

func TestADevicesTextCannotDriveTheTerminal(t *testing.T) {
	t.Parallel()
	device, url := lab.Modbus(t)
	device.Set(0, 1)
	g := lab.NewGateway(t, `
devices:
  panel:
    modbus: {url: %q}
    points:
      text: {holding: 0, enum: {1: "a\u009b\u202e\u007fb"}}
uplinks:
  away: {mqtt: {url: "mqtt://%s"}}
`, url, lab.FreeAddress(t)).Start()
	for _, args := range [][]string{
		{"read", "panel"},
		{"read", "panel", "--json"},
		{"call", "read", `{"device":"panel"}`},
		{"buffer", "export"},
		{"buffer", "export", "--format", "csv"},
	} {
		var output string
		lab.Eventually(t, "the text in "+strings.Join(args, " "), func() bool {
			output, _ = g.CLI(args...)
			return strings.Contains(output, "text")
		})
		if strings.ContainsAny(output, "\u009b\u202e\u007f") {
			t.Errorf("%q prints %q", args, output)
		}
	}
	output, _ := g.CLI("read", "panel", "--json")
	var read struct{ Values struct{ Text string } }
	if err := json.Unmarshal([]byte(output), &read); err != nil || read.Values.Text != "a\u009b\u202e\u007fb" {
		t.Errorf("the escaped JSON means %q, %v", read.Values.Text, err)
	}
}

func TestAConfigFitsInMemoryOrIsRefused(t *testing.T) {
	t.Parallel()
	const limit = 256 << 20
	away := lab.FreeAddress(t)
	points := func(n int) (text string) {
		for i := range n {
			text += fmt.Sprintf("      p%d: {holding: %[1]d, type: int16, scale: 0.1, unit: V}\n", i)
		}
		return text
	}
	device := func(i int) string { return fmt.Sprintf("  d%d:\n    modbus: {url: \"tcp://%s\"}\n", i, away) }
	var writtenOut, byAliases, byOverrides strings.Builder
	for i := range 300 {
		writtenOut.WriteString(device(i) + "    points:\n" + points(100))
	}
	byAliases.WriteString("devices:\n" + device(0) + "    points: &points\n" + points(300))
	byOverrides.WriteString("profiles:\n  meter:\n    points:\n" + points(1000) + "devices:\n")
	for i := 1; i < 1000; i++ {
		// Each differs a little, or they would share their points and fit.
		byAliases.WriteString(device(i) + fmt.Sprintf("    poll: %ds\n    points: *points\n", i))
		byOverrides.WriteString(device(i) + fmt.Sprintf("    profile: meter\n    points: {p0: {scale: %d}}\n", i))
	}
	broker := lab.Broker(t)
	uplinks := fmt.Sprintf("uplinks:\n  cloud: {allow: [config], mqtt: {url: \"mqtt://%s\"}}\n", broker)
	cloud := lab.NewCloud(t, broker)
	g := lab.NewGateway(t, "devices:\n%s%s", &writtenOut, uplinks)
	g.Env = []string{fmt.Sprint("GOMEMLIMIT=", limit/5*4)} // as under a MemoryMax of limit
	g.Start()
	cloud.AwaitOnline(true)

	var got struct{ YAML string }
	lab.Must(t, g.Call("config.get", nil, &got))
	if n := strings.Count(got.YAML, "holding:"); n != 30_000 {
		t.Errorf("config.get has %d points", n)
	}
	for name, text := range map[string]string{"aliases": byAliases.String(), "overrides": byOverrides.String()} {
		answer := cloud.Call("config.set", map[string]string{"yaml": text + uplinks})
		if e := answer.Error; e == nil || e.Code != command.InvalidConfig || !strings.Contains(e.Message, "too large for") {
			t.Errorf("%s: got %.300s", name, answer.JSON())
		}
	}
	g.WantPeakRSS(t, limit)
}

func TestWhatALibraryLogsOfAServersWordsHasNoSecret(t *testing.T) {
	t.Parallel()
	const token = "a-token-that-is-echoed"
	server := lab.ServeInTurn(t, func(client net.Conn) {
		request, err := http.ReadRequest(bufio.NewReader(client))
		if err != nil {
			return
		}
		_, _ = io.Copy(io.Discard, request.Body)
		_, _ = fmt.Fprint(client, "HTTP/1.1 200 OK\r\nContent-Length: 0\r\n\r\n", request.Header.Get("Authorization"))
		_, _ = io.Copy(io.Discard, client)
	})
	_, url := lab.Modbus(t)
	g := lab.NewGateway(t, `
devices: {meter: {modbus: {url: %q}, points: {n: {holding: 0}}}}
uplinks: {cloud: {http: {url: "http://%s/", token: %q}}}
`, url, server, token).Start()
	g.AwaitOutput(t, "Bearer ")
	if strings.Contains(g.Output(), token) {
		t.Error("the log has the token")
	}
}
