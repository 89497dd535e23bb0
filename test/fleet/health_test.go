package fleet

import (
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"tidegate/hub/overview"
	"tidegate/internal/health"
	"tidegate/test/lab"
)

// awaitListed waits until the first gateway in the list is as wanted.
func awaitListed(t *testing.T, h *lab.Hub, what string, wanted func(overview.Gateway) bool) (g overview.Gateway) {
	t.Helper()
	lab.Eventually(t, what, func() bool {
		time.Sleep(100 * time.Millisecond)
		var list []overview.Gateway
		lab.Must(t, json.Unmarshal([]byte(h.CLI("gateways", "--json")), &list))
		g = list[0]
		return wanted(g)
	})
	return g
}

func TestHealthFollowsARealGatewayThroughATrialAFaultAndALostLink(t *testing.T) {
	t.Parallel()
	ca := lab.NewAuthority(t)
	h := lab.NewHub(t, ca, "").Start()
	device, url := lab.Modbus(t)
	link := lab.Relay(t, h.Address)
	gateway := lab.NewGateway(t, `
devices: {meter: {modbus: {url: %q, timeout: 200ms}, poll: 100ms, points: {n: {holding: 0}}}}
uplinks: {hub: {allow: [config], grpc: {url: "grpcs://%s", token: %q, tls: {ca_file: %q}, linger: 50ms}}}
`, url, link.Address(), h.CLI("token", "issue", "lab"), ca.File).Start()
	type config struct{ YAML, Version string }
	call := func(args ...string) (answer config) {
		lab.Must(t, json.Unmarshal([]byte(h.CLI(append([]string{"call", "lab"}, args...)...)), &answer))
		return answer
	}
	awaitConfig := func(version string, origin health.Origin) {
		t.Helper()
		awaitListed(t, h, "the "+string(origin)+" config "+version, func(g overview.Gateway) bool {
			return g.Health != nil && g.Health.ConfigVersion == version && g.Health.ConfigOrigin == origin
		})
	}

	awaitListed(t, h, "a reading", func(g overview.Gateway) bool {
		return g.Health != nil && g.Health.Devices == 1 && g.Health.DevicesOffline == 0 && !g.Health.LastReading.IsZero()
	})
	local := call("config.get")
	awaitConfig(local.Version, health.Local)

	t.Log("a remote config has the version that config.set promised, even after a restart")
	params, err := json.Marshal(map[string]any{"yaml": strings.Replace(local.YAML, "100ms", "90ms", 1), "trial_seconds": 4})
	lab.Must(t, err)
	remote := call("config.set", string(params))
	if remote.Version == local.Version {
		t.Errorf("both configs have the version %q", local.Version)
	}
	awaitConfig(remote.Version, health.Remote)
	lab.Must(t, gateway.Stop())
	awaitListed(t, h, "the stop", func(g overview.Gateway) bool { return g.Status == overview.Offline })
	device.Silence(true)
	gateway.Start()
	awaitConfig(remote.Version, health.Remote)

	t.Log("a dead device is in the list and the metrics")
	g := awaitListed(t, h, "the fault", func(g overview.Gateway) bool { return g.Health != nil && g.Health.DevicesOffline == 1 })
	namesDevice := strings.Contains(g.Health.Problem, "meter has been offline")
	if g.Status != overview.Fault || !namesDevice || g.Health.LastReading.IsZero() {
		t.Errorf("%s: %+v", g.Status, g.Health)
	}
	const offline = `tidegate_hub_gateway_devices_offline{gateway="lab"} 1`
	scrape := func() string { return lab.PageOrNothing("http://" + h.Metrics + "/metrics") }
	lab.Eventually(t, offline, func() bool { return strings.Contains(scrape(), offline) })

	t.Log("without the link it is only the last health")
	link.Cut(true)
	g = awaitListed(t, h, "the loss", func(g overview.Gateway) bool { return g.Status == overview.Offline })
	if g.Health != nil || g.LastHealth.DevicesOffline != 1 {
		t.Errorf("%+v, and last %+v", g.Health, g.LastHealth)
	}
	lab.Eventually(t, "the metric to end", func() bool {
		page := scrape()
		return strings.Contains(page, `{gateway="lab",status="offline"} 1`) && !strings.Contains(page, offline)
	})
}

func passwordFile(t *testing.T, text string) string {
	path := filepath.Join(t.TempDir(), "password")
	lab.Must(t, os.WriteFile(path, []byte(text), 0o600))
	return path
}

func TestTheFleetPageBeyondLoopbackHasTLSAPasswordAndKnownNames(t *testing.T) {
	t.Parallel()
	ca := lab.NewAuthority(t)
	address := lab.FreeAddress(t)
	_, port, _ := net.SplitHostPort(address)
	lab.NewHub(t, ca, "", "--page", ":"+port, "--page-hosts", "fleet.example",
		"--page-password-file", passwordFile(t, "\ufeffsesame\r\n")).Start()
	pem, err := os.ReadFile(ca.File)
	lab.Must(t, err)
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(pem)
	client := &http.Client{Transport: &http.Transport{TLSClientConfig: &tls.Config{RootCAs: roots}}}
	defer client.CloseIdleConnections()
	for _, c := range []struct {
		method, host, password string
		code                   int
		text                   string
	}{
		{"GET", "fleet.example", "sesame", 200, `"gateways":[]`},
		{"GET", "fleet.example", "guess", 401, "--page-password-file"},
		{"GET", "other.example", "sesame", 421, "--page-hosts"},
		{"POST", "fleet.example", "sesame", 405, ""},
	} {
		request, err := http.NewRequest(c.method, "https://"+address+"/view.json", nil)
		lab.Must(t, err)
		request.Host = c.host
		request.SetBasicAuth("anyone", c.password)
		response, err := client.Do(request)
		lab.Must(t, err)
		body, _ := io.ReadAll(response.Body)
		_ = response.Body.Close()
		if response.StatusCode != c.code || !strings.Contains(string(body), c.text) {
			t.Errorf("%+v: %s: %s", c, response.Status, body)
		}
	}
}

func TestAnUnsafeOrUnclearFleetPageIsRefused(t *testing.T) {
	t.Parallel()
	h := lab.NewHub(t, lab.NewAuthority(t), "")
	good := passwordFile(t, "sesame")
	for _, c := range [][2]string{
		{"--page :0", "give --page-password-file"},
		{"--page :0 --page-password-file " + good, "in the clear"},
		{"--page 8080", "--page: "},
		{"--page " + lab.Listen(t).Addr().String(), "address already in use"},
		{"--page 127.0.0.1:0 --page-password-file " + passwordFile(t, "\n"), "must hold one line"},
		{"--page 127.0.0.1:0 --page-hosts https://fleet.example", "no scheme or port"},
		{"--page-password-file " + good, "need --page"},
	} {
		output, err := h.Command(strings.Fields("run --listen 127.0.0.1:0 --nats-port 0 " + c[0])...).CombinedOutput()
		if err == nil || !strings.Contains(string(output), c[1]) {
			t.Errorf("%s: %v: %s", c[0], err, output)
		}
	}
}
