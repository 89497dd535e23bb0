package e2e

import (
	"crypto/tls"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"

	"tidegate/test/lab"
)

// webhook is an HTTP server that takes what comes with the token "right-token".
type webhook struct {
	*httptest.Server
	mu     sync.Mutex
	bodies map[string][]string // by path
}

func startWebhook(t *testing.T) *webhook {
	h := &webhook{bodies: map[string][]string{}}
	h.Server = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Authorization") != "Bearer right-token" {
			http.Error(w, "who is "+r.Header.Get("Authorization")+"?", http.StatusUnauthorized)
			return
		}
		body, _ := io.ReadAll(r.Body)
		h.mu.Lock()
		defer h.mu.Unlock()
		h.bodies[r.URL.Path] = append(h.bodies[r.URL.Path], string(body))
	}))
	t.Cleanup(h.Close)
	return h
}

func (h *webhook) at(path string) []string {
	h.mu.Lock()
	defer h.mu.Unlock()
	return slices.Clone(h.bodies[path])
}

func TestATrialTakesBackAnHTTPLoginThatIsRefused(t *testing.T) {
	t.Parallel()
	hook := startWebhook(t)
	s := &site{t: t, broker: lab.Broker(t)}
	s.device, s.url = lab.Modbus(t)
	polls := lab.CountPolls(s.device, 0)
	s.Cloud = lab.NewCloud(t, s.broker)
	// Events are left out, and passing over them must not count as the server's word.
	s.Gateway = lab.NewGateway(t, siteConfig+`  hook:
    http: {url: %q, token: right-token, linger: 0s, shape: {path: /data, body: {seq: "{{ $seq }}", values: "{{ $values }}"}}}
`, s.url, "", s.broker, hook.URL).Start()
	s.AwaitOnline(true)
	lab.Eventually(t, "a reading", func() bool { return len(hook.at("/data")) > 0 })

	s.push(doomed, "(secret uplinks.hook.http.token)", "wrong-token")
	s.wantVerdict("rolled_back", "401 Unauthorized")
	if records, _ := json.Marshal(s.Records()); strings.Contains(string(records)+s.Output(), "wrong-token") {
		t.Error("the token that the server repeated has been shown")
	}
	polls.AwaitAll(t, "boiler", "temp", func() (records []lab.Record) {
		for _, body := range hook.at("/data") {
			record := lab.Record{Device: "boiler"}
			lab.Must(t, json.Unmarshal([]byte(body), &record))
			records = append(records, record)
		}
		return records
	})
}

func TestARawBodyKeepsAValueInItsPlace(t *testing.T) {
	t.Parallel()
	hook := startWebhook(t)
	_, url := lab.Modbus(t)
	cases := []struct{ contentType, raw, want string }{
		{"text/plain", "mode {{ mode }}\n", "mode a\"<b>&c=,\\\n"},
		{"application/json", `{"m":"{{ mode }}"}`, `{"m":"a\"\u003cb\u003e\u0026c=,\\"}`},
		{"application/xml", "<m>{{ mode }}</m>", `<m>a&quot;&lt;b&gt;&amp;c=,\</m>`},
		{"application/x-www-form-urlencoded", "m={{ mode }}", "m=a%22%3Cb%3E%26c%3D%2C%5C"},
		{"text/csv", "1,{{ mode }}", `1,a%22<b>&c%3D%2C\`},
		{"text/plain", `a{{ "\n" }}b`, "a%0Ab"},
		{"application/xml", "{{ mode }}", `a"<b>&c=,\`},
	}
	var nodes []string
	for i, c := range cases {
		nodes = append(nodes, fmt.Sprintf(
			`{http: {url: "%s/%d", raw: %q, headers: {Content-Type: %s, Authorization: Bearer right-token}}}`,
			hook.URL, i, c.raw, c.contentType))
	}
	lab.NewGateway(t, `
devices: {d: {modbus: {url: %q, timeout: 30s}, points: {mode: {holding: 0, enum: {0: 'a"<b>&c=,\'}}}}}
rules: {main: [%s]}`, url, strings.Join(nodes, ", ")).Start()
	for i, c := range cases {
		path := fmt.Sprint("/", i)
		lab.Eventually(t, path, func() bool { return len(hook.at(path)) > 0 })
		if got := hook.at(path)[0]; got != c.want {
			t.Errorf("%s: %s", c.contentType, got)
		}
	}
}

func TestALPNNamesAreOfferedInTheHandshake(t *testing.T) {
	t.Parallel()
	listener := lab.Listen(t)
	lab.NewGateway(t, `uplinks: {cloud: {mqtt: {url: "mqtts://%s", tls: {alpn: x-amzn-mqtt-ca}}}}`, listener.Addr()).Start()
	conn, err := listener.Accept()
	lab.Must(t, err)
	defer conn.Close()
	var offered []string
	_ = tls.Server(conn, &tls.Config{GetConfigForClient: func(hello *tls.ClientHelloInfo) (*tls.Config, error) {
		offered = hello.SupportedProtos
		return nil, net.ErrClosed
	}}).Handshake()
	if !slices.Equal(offered, []string{"x-amzn-mqtt-ca"}) {
		t.Error(offered)
	}
}
