package fleet

import (
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/nats-io/nats.go/jetstream"
	"golang.org/x/text/encoding/unicode"

	"tidegate/hub"
	"tidegate/test/lab"
)

func TestReadingsAndCommandsOutliveALostLinkAndAKilledHub(t *testing.T) {
	t.Parallel()
	const name = "Werk 7.süd"
	ca := lab.NewAuthority(t)
	h := lab.NewHub(t, ca, "").Start()
	device, url := lab.Modbus(t)
	polls := lab.CountPolls(device, 0)
	link := lab.Relay(t, h.Address)
	g := namedGateway(t, name, `
devices: {meter: {modbus: {url: %q}, poll: 10ms, points: {n: {holding: 0}, limit: {holding: 1, writable: true}}}}
uplinks: {hub: {grpc: {url: "grpcs://%s", token: %q, tls: {ca_file: %q}, linger: 50ms}}}
`, url, link.Address(), h.CLI("token", "issue", name), ca.File).Start()
	awaitRecords := func() {
		lab.Eventually(t, "records to be stored", func() bool {
			return h.Metric("gateways") == 1 && h.Metric("records_total") > 20
		})
	}

	awaitRecords()
	link.Cut(true)
	polls.AwaitMore(t, 20)
	link.Cut(false)
	lab.Eventually(t, "a new stream", func() bool { return h.Metric("connects_total") == 2 })
	h.Kill()
	h.Start()
	awaitRecords()
	records := h.Consume("tidegate.Werk%207%2Esüd.*")
	polls.AwaitAll(t, "meter", "n", records)
	requireOnce(t, records())

	if list := h.CLI("gateways"); !regexp.MustCompile(`(?m)^Werk 7.süd +online `).MatchString(list) {
		t.Error(list)
	}
	for range 2 {
		h.CLI("call", name, "write", `{"device":"meter","point":"limit","value":60}`, "--id", "once")
	}
	if device.Get(1) != 60 || device.Writes() != 1 {
		t.Errorf("the register holds %d after %d writes", device.Get(1), device.Writes())
	}
	output, err := h.Command("call", name, "write", `{"device":"meter","point":"n","value":1}`).CombinedOutput()
	if err == nil || !strings.Contains(string(output), "not_writable") {
		t.Errorf("%v: %s", err, output)
	}
	lab.Start(t, h.Command("tail", name)).AwaitOutput(t, `{"gateway":"Werk 7.süd","device":"meter",`)
	lab.Must(t, h.Stop())
	g.AwaitOutput(t, "the hub is stopping")
}

func TestAGatewayRestoredFromABackupLosesNothing(t *testing.T) {
	t.Parallel()
	ca := lab.NewAuthority(t)
	h := lab.NewHub(t, ca, "").Start()
	device, url := lab.Modbus(t)
	polls := lab.CountPolls(device, 0)
	records := h.Consume("tidegate.lab.telemetry")
	g := lab.NewGateway(t, `
devices: {meter: {modbus: {url: %q}, poll: 10ms, points: {n: {holding: 0}}}}
uplinks: {hub: {grpc: {url: "grpcs://%s", token: %q, tls: {ca_file: %q}, linger: 0s}}}
`, url, h.Address, h.CLI("token", "issue", "lab"), ca.File)
	run := func() {
		first := polls.Load() + 2 // the stop before may have left one read under way
		g.Start()
		polls.AwaitMore(t, 20)
		for n := range int64(10) {
			lab.Eventually(t, fmt.Sprint("poll ", first+n), func() bool {
				return slices.ContainsFunc(records(), func(r lab.Record) bool { return r.Values["n"].Int() == first+n })
			})
		}
		lab.Must(t, g.Stop())
	}
	run()
	backup := t.TempDir()
	_ = os.Remove(filepath.Join(g.StateDir, "admin.sock"))
	lab.Must(t, os.CopyFS(backup, os.DirFS(g.StateDir)))
	run()
	lab.Must(t, os.RemoveAll(g.StateDir))
	lab.Must(t, os.CopyFS(g.StateDir, os.DirFS(backup)))
	run()
	requireOnce(t, records())
}

func TestACommandThatReplacesTheUplinkIsStillAnswered(t *testing.T) {
	t.Parallel()
	ca := lab.NewAuthority(t)
	h := lab.NewHub(t, ca, "").Start()
	const config = `uplinks: {hub: {allow: [config], grpc: {url: "grpcs://%s", token: %q, tls: {ca_file: %q}, linger: %s}}}`
	token := h.CLI("token", "issue", "lab")
	g := lab.NewGateway(t, config, h.Address, token, ca.File, "1s").Start()
	awaitGateway(t, h)
	text := fmt.Sprintf("gateway: {name: lab, state_dir: %q}\n"+config, g.StateDir, h.Address, token, ca.File, "2s")
	params, err := json.Marshal(map[string]string{"yaml": text})
	lab.Must(t, err)
	h.CLI("call", "lab", "config.set", string(params))
	lab.Eventually(t, "a new stream", func() bool { return h.Metric("connects_total") == 2 })
}

func TestAClientCertificateAdmitsItsGatewayUntilItIsRevoked(t *testing.T) {
	t.Parallel()
	ca := lab.NewAuthority(t)
	h := lab.NewHub(t, ca, "", "--client-ca", ca.File).Start()
	cert, key := ca.Issue("north")
	const uplink = `uplinks: {hub: {grpc: {url: "grpcs://%s", tls: {ca_file: %q, cert_file: %q, key_file: %q}}}}`
	north := namedGateway(t, "north", uplink, h.Address, ca.File, cert, key).Start()
	south := namedGateway(t, "south", uplink, h.Address, ca.File, cert, key).Start()
	cert, key = lab.NewAuthority(t).Issue("north")
	stranger := namedGateway(t, "north", uplink, h.Address, ca.File, cert, key).Start()

	south.AwaitOutput(t, `its credentials are for \"north\", but it is named \"south\"`)
	stranger.AwaitOutput(t, "uplink is down")
	north.AwaitOutput(t, "uplink is connected")
	h.CLI("token", "revoke", "north")
	north.AwaitOutput(t, "the certificate has been revoked")
	if n := h.Metric("connects_total"); n != 1 {
		t.Errorf("%v streams were accepted", n)
	}
}

func TestTokensAndCertificatesMayBeSavedOnWindows(t *testing.T) {
	t.Parallel()
	ca := lab.NewAuthority(t)
	h := lab.NewHub(t, ca, "", "--client-ca", ca.File)
	for _, path := range []string{h.Cert, h.Key, ca.File} {
		pem, err := os.ReadFile(path)
		lab.Must(t, err)
		lab.Must(t, os.WriteFile(path, []byte("\uFEFF"+strings.ReplaceAll(string(pem), "\n", "\r\n")), 0o600))
	}
	utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().
		String(h.Start().CLI("token", "issue", "lab") + "\r\n")
	lab.Must(t, err)
	token := filepath.Join(t.TempDir(), "token")
	lab.Must(t, os.WriteFile(token, []byte(utf16), 0o600))
	g := lab.NewGateway(t, `uplinks: {hub: {grpc: {url: "grpcs://%s", token_file: %q, tls: {ca_file: %q}}}}`,
		h.Address, token, ca.File).Start()
	g.AwaitOutput(t, "uplink is connected")
}

func TestAGatewaySaysWhyItCannotConnect(t *testing.T) {
	t.Parallel()
	ca := lab.NewAuthority(t)
	h := lab.NewHub(t, ca, "").Start()
	g := lab.NewGateway(t, `
uplinks:
  plain:    {grpc: {url: "grpc://%[1]s"}}
  doubting: {grpc: {url: "grpcs://%[1]s", tls: {ca_file: %[3]q}}}
  misnamed: {grpc: {url: "grpcs://%[1]s", tls: {ca_file: %[2]q, server_name: other.example}}}
  bare:     {grpc: {url: "grpcs://%[1]s", tls: {ca_file: %[2]q}}}
`, h.Address, ca.File, lab.NewAuthority(t).File).Start()
	for _, reason := range []string{
		"use grpcs://",
		"unknown authority",
		"other.example",
		"neither a token nor a client certificate",
	} {
		g.AwaitOutput(t, reason)
	}
}

func TestAMessageOverTheHubsLimitHoldsNothingUp(t *testing.T) {
	t.Parallel()
	ca := lab.NewAuthority(t)
	setsAside(t, ca, lab.NewHub(t, ca, "", "--max-message", "16KiB").Start(), "over the hub's limit")
}

func TestAMessageOverTheStreamsLimitHoldsNothingUp(t *testing.T) {
	t.Parallel()
	ca := lab.NewAuthority(t)
	h := lab.NewHub(t, ca, "").Start()
	js, err := jetstream.New(h.Connect())
	lab.Must(t, err)
	stream, err := js.Stream(t.Context(), hub.DataStream)
	lab.Must(t, err)
	config := stream.CachedInfo().Config
	config.MaxMsgSize = 16 << 10
	_, err = js.UpdateStream(t.Context(), config)
	lab.Must(t, err)
	lab.Must(t, h.Stop())
	setsAside(t, ca, h.Start(), "over NATS's limit")
}

// setsAside runs a gateway that has one reading of 20 kB among small ones.
func setsAside(t *testing.T, ca *lab.Authority, h *lab.Hub, reason string) {
	device, url := lab.Modbus(t)
	_, wideURL := lab.Modbus(t)
	polls := lab.CountPolls(device, 0)
	var points []string
	for i := range 100 {
		points = append(points, fmt.Sprintf("p%0190d: {holding: %d}", i, i))
	}
	lab.NewGateway(t, `
devices:
  meter: {modbus: {url: %q}, poll: 10ms, points: {n: {holding: 0}}}
  wide:  {modbus: {url: %q}, poll: 1h, points: {%s}}
uplinks: {hub: {grpc: {url: "grpcs://%s", token: %q, tls: {ca_file: %q}, linger: 50ms}}}
`, url, wideURL, strings.Join(points, ", "), h.Address, h.CLI("token", "issue", "lab"), ca.File).Start()
	records := h.Consume("tidegate.lab.*")
	lab.Eventually(t, "word of the refusal", func() bool {
		return slices.ContainsFunc(records(), func(r lab.Record) bool {
			return r.Type != "" && strings.Contains(fmt.Sprint(r.Values), reason)
		})
	})
	polls.AwaitMore(t, 50)
	polls.AwaitAll(t, "meter", "n", records)
}

func TestSIGHUPRenewsTheCertificate(t *testing.T) {
	t.Parallel()
	h := lab.NewHub(t, lab.NewAuthority(t), "").Start()
	next := lab.NewAuthority(t)
	cert, key := next.Issue("hub")
	lab.Must(t, os.Rename(cert, h.Cert))
	h.Signal(syscall.SIGHUP)
	h.AwaitOutput(t, "keeping the certificates")
	lab.Must(t, os.Rename(key, h.Key))
	h.Signal(syscall.SIGHUP)
	h.AwaitOutput(t, "read the certificates again")
	roots := x509.NewCertPool()
	pem, err := os.ReadFile(next.File)
	lab.Must(t, err)
	roots.AppendCertsFromPEM(pem)
	conn, err := tls.Dial("tcp", h.Address, &tls.Config{RootCAs: roots, NextProtos: []string{"h2"}})
	lab.Must(t, err)
	_ = conn.Close()
}

func TestTheHubRefusesWhatIsUnsafeOrUnclear(t *testing.T) {
	t.Parallel()
	h := lab.NewHub(t, lab.NewAuthority(t), "")
	taken := lab.Listen(t).Addr().String()
	for args, want := range map[string]string{
		"run --listen :0":         "in the clear",
		"run --tls-cert cert.pem": "go together",
		"run --max-message lots":  "--max-message",
		"run --replicas 3":        "needs a cluster",
		"gateways":                "no hub has run in",
		"gateways --nats nats://u:se%cret@127.0.0.1:1": "percent-encoded",
		"token isue lab": `unknown command "isue"`,
		"run --listen 127.0.0.1:0 --nats-port " + taken[strings.IndexByte(taken, ':')+1:]: "address already in use",
	} {
		output, err := h.Command(strings.Fields(args)...).CombinedOutput()
		if err == nil || !strings.Contains(string(output), want) || strings.Contains(string(output), "cret") {
			t.Errorf("%s: %v: %s", args, err, output)
		}
	}
}
