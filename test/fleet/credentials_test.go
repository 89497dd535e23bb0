package fleet

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"tidegate/test/lab"
)

func readText(t *testing.T, path string) string {
	data, err := os.ReadFile(path)
	lab.Must(t, err)
	return string(data)
}

// The hub moves from one authority to another, and the gateway follows with a key that it makes itself.
func TestAuthoritiesAndCertificatesAreRenewedFromAfar(t *testing.T) {
	t.Parallel()
	old := lab.NewAuthority(t)
	next := lab.NewAuthority(t)
	both := readText(t, old.File) + readText(t, next.File)
	clients := filepath.Join(t.TempDir(), "clients.pem")
	lab.Must(t, os.WriteFile(clients, []byte(both), 0o600))
	h := lab.NewHub(t, old, "", "--client-ca", clients).Start()
	cert, key := old.Issue("lab")
	const config = "uplinks: {hub: {allow: [config], grpc: {url: 'grpcs://%s', tls: {ca_file: %q, cert_file: %q, " +
		"key_file: %q}}}}\n%s"
	g := lab.NewGateway(t, config, h.Address, old.File, cert, key, "").Start()
	awaitGateway(t, h)
	events := h.Consume("tidegate.lab.events")

	var seen uint64
	renew := func(seconds int, files map[string]string, want string) {
		t.Helper()
		params, err := json.Marshal(map[string]any{"files": files, "trial_seconds": seconds})
		lab.Must(t, err)
		call := h.Command("call", "lab", "credentials.set", "-")
		call.Stdin = strings.NewReader(string(params))
		if output, err := call.CombinedOutput(); err != nil {
			t.Fatalf("%v: %s", err, output)
		}
		lab.Eventually(t, "a verdict", func() bool {
			for _, r := range events() {
				if state := r.Values["state"].Text(); r.Type == "config" && r.Seq > seen && state != "on_trial" {
					seen = r.Seq
					if state != want {
						t.Fatalf("got %v, want %s", r.Values, want)
					}
					return true
				}
			}
			return false
		})
	}
	var request struct{ CSR string }
	lab.Must(t, json.Unmarshal([]byte(h.CLI("call", "lab", "credentials.request")), &request))
	renew(2, map[string]string{cert: lab.NewAuthority(t).Sign(request.CSR)}, "rolled_back")
	renew(10, map[string]string{cert: next.Sign(request.CSR), old.File: both}, "accepted")

	for _, r := range events() {
		if strings.Contains(r.Values["params"].Text(), "CERTIFICATE") {
			t.Errorf("an audit holds credentials: %v", r.Values)
		}
	}

	lab.Must(t, h.Stop())
	h.Cert, h.Key = next.Issue("hub")
	lab.Must(t, os.WriteFile(clients, []byte(readText(t, next.File)), 0o600))
	g.Configure(config, h.Address, old.File, cert, key, "queue: {high: 99}")
	g.Kill()
	h.Start()
	g.Start()
	awaitGateway(t, h)

	// ThingsBoard's provisioning sends its `key` to the server.
	text, err := json.Marshal(map[string]string{"yaml": strings.Replace(readText(t, g.Config), "uplinks: {",
		"uplinks: {tb: {thingsboard: {url: 'mqtt://"+lab.FreeAddress(t)+"', provision: {secret: s, key_file: '"+key+"'}}}, ", 1)})
	lab.Must(t, err)
	output, err := h.Command("call", "lab", "config.set", string(text)).CombinedOutput()
	if err == nil || !strings.Contains(string(output), "names a private key") {
		t.Errorf("%v: %s", err, output)
	}
}
