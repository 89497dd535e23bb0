package e2e

import (
	"encoding/base64"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"tidegate/edge/command"
	"tidegate/test/lab"
)

// No interface is needed to see which signals a device has. test/system reads them from a bus.
func TestADBCFileIsKeptWithTheConfigThatReadsIt(t *testing.T) {
	t.Parallel()
	file := func(signal string) string {
		return "BO_ 1 Status: 8 E\n SG_ " + signal + " : 0|8@1+ (1,0) [0|0] \"\" E\n"
	}
	broker := lab.Broker(t)
	cloud := lab.NewCloud(t, broker)
	g := lab.NewGateway(t, `
devices: {genset: {can: {interface: absent0, dbc: engine.dbc}}}
uplinks: {cloud: {allow: [config], mqtt: {url: "mqtt://%s"}}}`, broker)
	path := filepath.Join(g.Dir, "engine.dbc")
	save := func(text string) { lab.Must(t, os.WriteFile(path, []byte(text), 0o600)) }
	await := func(signal string) {
		t.Helper()
		lab.Eventually(t, "the signal "+signal, func() bool {
			var devices any
			return g.Call("devices", nil, &devices) == nil && strings.Contains(fmt.Sprint(devices), signal)
		})
	}
	save(file("First"))
	g.Start()
	await("First")
	save(file("Edited"))
	lab.Must(t, g.Call("reload", nil, nil))
	await("Edited")
	lab.Eventually(t, "the config to be kept as good", func() bool {
		kept, _ := os.ReadFile(filepath.Join(g.StateDir, "good-config.json"))
		return strings.Contains(string(kept), base64.StdEncoding.EncodeToString([]byte(file("Edited"))))
	})

	g.Kill()
	save("BO_ 1 Status: 8 E\n SG_ Cut : 0|8@")
	g.Start()
	await("Edited")
	save(file("Edited"))
	lab.Must(t, g.Call("reload", nil, nil))

	cloud.AwaitOnline(true)
	var running struct{ YAML string }
	lab.Must(t, g.Call("config.get", nil, &running))
	push := func(text string) command.Response {
		files := map[string]string{"engine.dbc": text}
		return cloud.Call("config.set", map[string]any{"yaml": running.YAML, "files": files, "trial_seconds": roomy})
	}
	wantCode(t, push("no signals"), command.InvalidConfig)
	lab.Must(t, push(file("Pushed")).Decode(nil))
	cloud.Await("the config to be accepted", func(r lab.Record) bool {
		return r.Type == "config" && r.Values["state"].Text() == "accepted"
	})
	g.Kill()
	g.Start()
	await("Pushed")
}
