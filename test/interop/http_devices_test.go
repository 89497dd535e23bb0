//go:build interop

package interop

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"tidegate/test/lab"
)

const httpDevicesConfig = `
devices:
  relay:
    http: {url: "http://%s/%s/status", username: user, password: open-sesame, timeout: 2s}
    poll: 100ms
    points:
      power: {json: "meters[0].power", divide: 10, unit: %s}
      level: {writable: true, write: "set.sh?level={value}", permissive: {when: "power > 0"}}
  door:
    http: {push: {listen: %q, token: "0123456789ab"}}
uplinks: {cloud: {mqtt: {url: "mqtt://%s"}}}
`

func TestHTTPDevicesOnLighttpd(t *testing.T) {
	for _, login := range []string{"basic", "md5", "sha256"} {
		t.Run(login, func(t *testing.T) {
			t.Parallel()
			testHTTPDevices(t, login)
		})
	}
}

func testHTTPDevices(t *testing.T, login string) {
	server := lab.NewLighttpd(t)
	setPower := func(tenths int) { server.Put(login+"/status", fmt.Sprintf(`{"meters":[{"power":%d}]}`, tenths)) }
	setPower(215)
	// The script notes each write that it carries out. At level 3 it kills the server before it answers.
	server.Put(login+"/set.sh", `echo "$QUERY_STRING" >>../writes
if [ "$QUERY_STRING" = level=3 ]; then kill -9 $PPID; fi
printf 'Content-Type: text/plain\r\n\r\nok'`)
	server.Start()
	broker := lab.Broker(t)
	cloud := lab.NewCloud(t, broker)
	listen := lab.FreeAddress(t)
	g := lab.NewGateway(t, httpDevicesConfig, server.Address, login, "W", listen, broker)
	if output, err := g.CLI("read", "relay", "--trace"); err != nil || !strings.Contains(output, "< 200") {
		t.Fatalf("read without the daemon: %v: %s", err, output)
	}
	awaitPower := func(tenths int) {
		setPower(tenths)
		cloud.Await("a new reading", func(r lab.Record) bool { return r.Values["power"].Float() == float64(tenths)/10 })
	}
	write := func(level, want string) {
		t.Helper()
		output, err := g.CLI("write", "relay", "level", level)
		mustFail := want != ""
		if (err != nil) != mustFail || !strings.Contains(output, want) {
			t.Fatalf("writing %s gave %v: %s", level, err, output)
		}
	}
	g.Start()
	awaitPower(215)
	write("1", "")
	awaitPower(0)
	write("2", "not permitted")
	awaitPower(225)
	write("3", "outcome unknown")
	server.Kill()
	server.Start()
	awaitPower(235)

	server.Signal(syscall.SIGSTOP)
	_, frozenErr := g.CLI("write", "relay", "level", "4")
	cloud.Await("the frozen server to be noticed", func(r lab.Record) bool {
		return r.Type == "offline" && strings.Contains(r.Values["reason"].Text(), "in time")
	})
	server.Signal(syscall.SIGCONT)
	awaitPower(245)

	g.Configure(httpDevicesConfig, server.Address, login, "watts", listen, broker)
	lab.Must(t, g.Call("reload", nil, nil))
	awaitPower(255)
	answer, err := http.Get("http://" + listen + "/door?token=0123456789ab&open=1")
	lab.Must(t, err)
	lab.Must(t, answer.Body.Close())
	g.Kill()
	g.Start()
	cloud.Await("the push", func(r lab.Record) bool { return r.Device == "door" && r.Values["open"].Int() == 1 })
	awaitPower(265)
	write("5", "")

	log, err := os.ReadFile(filepath.Join(server.Dir, "writes"))
	lab.Must(t, err)
	// The write to the frozen server has failed, and may or may not have been waiting there.
	if got := strings.Replace(string(log), "level=4\n", "", 1); frozenErr == nil || got != "level=1\nlevel=3\nlevel=5\n" {
		t.Errorf("the server carried out %q; the write while it was frozen gave %v", log, frozenErr)
	}
	served := []float64{21.5, 0, 22.5, 23.5, 24.5, 25.5, 26.5}
	for _, r := range cloud.Records() {
		if r.Type == "" && r.Device == "relay" && !slices.Contains(served, r.Values["power"].Float()) {
			t.Errorf("a wrong reading: %v", r.Values)
		}
	}
}
