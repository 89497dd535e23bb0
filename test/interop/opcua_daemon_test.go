//go:build interop

package interop

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"

	"tidegate/test/lab"
)

const uaSite = `
devices:
  polled:
    poll: 100ms
    opcua: {url: %[1]q, fingerprint: %[2]q, timeout: 3s}
    points:
      speed: {node: "nsu=urn:press;s=Speed"}
      by_index: {node: "ns=2;s=Speed"}
      mute: {node: "nsu=urn:press;s=Mute", writable: true}
      count: {path: Press/Count, writable: true, permissive: {when: speed > 10, safe: [0]}}
      barred: {path: Press/Count, writable: true, permissive: {when: speed > 100}}
  subscribed:
    poll: %[4]s
    opcua: {url: %[1]q, fingerprint: %[2]q, timeout: 3s, subscribe: true}
    points:
      speed: {node: "nsu=urn:press;s=Speed"}
uplinks: {cloud: {mqtt: {url: "mqtt://%[3]s"}}}
`

func wantCLI(t *testing.T, g *lab.Gateway, want string, args ...string) string {
	t.Helper()
	output, _ := g.CLI(args...)
	if !strings.Contains(output, want) {
		t.Fatalf("%v printed no %q in:\n%s", args, want, output)
	}
	return output
}

// commission does what the messages say, and returns the server's fingerprint.
func commission(t *testing.T, g *lab.Gateway, server *lab.OPCUA) string {
	g.Configure("devices: {press: {opcua: {url: %q, timeout: 20s}, points: {speed: {path: Press/Speed}}}}", server.URL)
	pin := server.Fingerprint()
	wantCLI(t, g, "fingerprint: "+pin, "doctor")
	first := wantCLI(t, g, "fingerprint: "+pin, "read", "press")
	own := regexp.MustCompile(`gateway's certificate \(thumbprint (\w+)`).FindString(first)
	if own == "" {
		t.Fatalf("the gateway's own certificate is not shown: %s", first)
	}
	scan := []string{"scan", server.URL, "--fingerprint", pin, "--timeout", "20s"}
	wantCLI(t, g, own, scan...)
	server.Do(fmt.Sprintf(`server.serverCertificateManager.trustCertificate(require("fs").readFileSync(%q))`,
		filepath.Join(g.StateDir, "opcua-certificate.der")))
	found, err := g.Command(scan...).Output()
	lab.Must(t, err)
	g.Configure("%s", found)
	wantCLI(t, g, "Presse Süd", "read", "server")
	wantCLI(t, g, `Good Double "12.5"`, "read", "server", "--trace")
	return pin
}

func TestOPCUAThroughRestartsAFreezeAndRenumbering(t *testing.T) {
	t.Parallel()
	server := lab.NewOPCUA(t, lab.OPCUAOptions{Wary: true}).Start()
	broker := lab.Broker(t)
	cloud := lab.NewCloud(t, broker)
	g := lab.NewGateway(t, "")
	pin := commission(t, g, server)
	g.Configure(uaSite, server.URL, pin, broker, "100ms")
	g.Start()
	// awaitBoth waits until each device's last record matches.
	awaitBoth := func(what string, match func(lab.Record) bool) {
		t.Helper()
		for _, device := range []string{"polled", "subscribed"} {
			lab.Eventually(t, device+" "+what, func() bool {
				records := slices.DeleteFunc(slices.Clone(cloud.Records()), func(r lab.Record) bool { return r.Device != device })
				bySeq := func(a, b lab.Record) int { return cmp.Compare(a.Seq, b.Seq) }
				return len(records) > 0 && match(slices.MaxFunc(records, bySeq))
			})
		}
	}
	reading := func(r lab.Record) bool { return r.Values["speed"].Good() }
	offline := func(r lab.Record) bool { return r.Type == "offline" }
	awaitBoth("to read", reading)

	wantCLI(t, g, "", "write", "polled", "count", "11")
	wantCLI(t, g, "not permitted", "write", "polled", "barred", "12")
	wantCLI(t, g, "unknown", "write", "polled", "mute", "13")

	g.Configure(uaSite, server.URL, pin, broker, "200ms")
	wantCLI(t, g, "", "reload")
	awaitBoth("to read after a reload", reading)
	lab.Eventually(t, "one subscription in one session", func() bool {
		return server.Do("Object.values(server.engine._sessions).map((s) => s.currentSubscriptionCount)") == "1"
	})

	server.Signal(syscall.SIGSTOP)
	awaitBoth("to notice the freeze", offline)
	wantCLI(t, g, "no answer from the server", "status")
	if output, err := g.CLI("write", "polled", "count", "0"); err == nil {
		t.Errorf("a write to a frozen server passed: %s", output)
	}
	server.Signal(syscall.SIGCONT)
	awaitBoth("to read after the freeze", reading)
	if got := server.Do("writes"); got != "Count=11,Mute=13" {
		t.Errorf("the server got the writes %s", got)
	}

	server.Kill()
	awaitBoth("to notice the crash", offline)
	server.Renumbered = true
	server.Start()
	awaitBoth("to read after the renumbering", reading)
	cloud.Await("the index to be refused", func(r lab.Record) bool { return strings.Contains(r.Errors["by_index"], "nsu=") })
	wantCLI(t, g, "", "write", "polled", "count", "14")
	if got := server.Do("writes"); got != "Count=14" {
		t.Errorf("the restarted server got the writes %s", got)
	}
	for _, r := range cloud.Records() {
		for _, point := range []string{"speed", "by_index"} {
			if v := r.Values[point]; v.Good() && v.Float() != 12.5 {
				t.Fatalf("a wrong value: %+v", r)
			}
		}
	}

	// The server trusts only the first certificate, so this shows that it outlasts a crash.
	g.Kill()
	g.Start()
	wantCLI(t, g, "12.5", "read", "subscribed")
	if info, err := os.Stat(filepath.Join(g.StateDir, "opcua-identity.pem")); err != nil || info.Mode().Perm() != 0o600 {
		t.Errorf("the key's file is %v, %v", info, err)
	}
}
