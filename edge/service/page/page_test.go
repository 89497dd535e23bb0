package page

import (
	"context"
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"io"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"tidegate/edge/catalog"
	"tidegate/edge/service"
	"tidegate/edge/status"
	"tidegate/internal/conf"
	"tidegate/internal/web"
	"tidegate/test/lab"
)

func parseText(dir, text string) (Config, error) {
	doc := conf.Parse(filepath.Join(dir, "tidegate.yaml"), []byte(text))
	c := parseConfig(doc.Root())
	return c, doc.Err()
}

func TestOnlyLoopbackGoesWithoutAPassword(t *testing.T) {
	for text, want := range map[string]string{
		`{}`:                                    "",
		`listen: 127.0.0.1:80`:                  "",
		`listen: "[::1]:80"`:                    "",
		`listen: LocalHost:80`:                  "",
		`{listen: ":80", password: x}`:          "",
		`listen: ":80"`:                         "must give a password",
		`listen: 0.0.0.0:80`:                    "must give a password",
		`listen: "[::]:80"`:                     "must give a password",
		`listen: 192.0.2.1:80`:                  "must give a password",
		`{listen: ":80", password: ""}`:         "must give a password",
		`listen: 8080`:                          "IP address and a port",
		`listen: 127.0.0.1:70000`:               "IP address and a port",
		`listen: "http://127.0.0.1:80"`:         "IP address and a port",
		`listen: localhost.example:80`:          "IP address and a port",
		`{listen: 127.0.0.1:80, operate: true}`: "`operate` needs a `password`",
		`hosts: ["gw.example:80"]`:              "no scheme or port",
	} {
		if _, err := parseText("", text); (err == nil) != (want == "") || err != nil && !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", text, err, want)
		}
	}
}

func serve(t *testing.T, dir, text string) (address string) {
	c, err := parseText(dir, text)
	lab.Must(t, err)
	s := newServer(c, service.Env{
		Log:      slog.New(slog.DiscardHandler),
		Catalog:  &catalog.Catalog{},
		Snapshot: func() *status.Snapshot { return &status.Snapshot{Health: status.OK} },
	})
	lab.Must(t, s.err)
	var running sync.WaitGroup
	running.Go(func() { s.Run(t.Context()) })
	t.Cleanup(running.Wait)
	return s.listener.Addr().String()
}

func TestTLSServesTheNamesOfItsCertificateAndNothingWritable(t *testing.T) {
	public, private, err := ed25519.GenerateKey(nil)
	lab.Must(t, err)
	template := &x509.Certificate{DNSNames: []string{"gw.example"}, NotAfter: time.Now().Add(time.Hour)}
	der, err := x509.CreateCertificate(rand.Reader, template, template, public, private)
	lab.Must(t, err)
	key, err := x509.MarshalPKCS8PrivateKey(private)
	lab.Must(t, err)
	dir := t.TempDir()
	certificate := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der})
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(certificate)
	lab.Must(t, os.WriteFile(filepath.Join(dir, "c.pem"), certificate, 0o600))
	lab.Must(t, os.WriteFile(filepath.Join(dir, "k.pem"), pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key}), 0o600))
	if _, err := parseText(dir, `tls: {cert_file: c.pem}`); err == nil || !strings.Contains(err.Error(), "key_file") {
		t.Errorf("a certificate with no key: %v", err)
	}

	address := serve(t, dir, `{listen: "127.0.0.1:0", tls: {cert_file: c.pem, key_file: k.pem}}`)
	client := http.Client{Transport: &http.Transport{
		TLSClientConfig: &tls.Config{RootCAs: roots},
		DialContext:     func(context.Context, string, string) (net.Conn, error) { return net.Dial("tcp", address) },
	}}
	for request, want := range map[string]int{
		"GET /":        200,
		"GET /main.js": 200,
		"GET /healthz": 200,
		"GET /tail":    404,
		"POST /rpc":    405,
	} {
		method, path, _ := strings.Cut(request, " ")
		r, err := http.NewRequest(method, "https://gw.example"+path, nil)
		lab.Must(t, err)
		response, err := client.Do(r)
		lab.Must(t, err)
		lab.Must(t, response.Body.Close())
		if response.StatusCode != want {
			t.Errorf("%s: got %s", request, response.Status)
		}
	}
}

func TestClientsPastTheLimitAreClosedUntilOneLeaves(t *testing.T) {
	address := serve(t, "", `listen: "127.0.0.1:0"`)
	answered := func() (net.Conn, bool) {
		conn, err := net.Dial("tcp", address)
		lab.Must(t, err)
		t.Cleanup(func() { _ = conn.Close() })
		_, sending := io.WriteString(conn, "GET /icon.svg HTTP/1.1\r\nHost: localhost\r\n\r\n")
		_, reading := conn.Read(make([]byte, 1))
		return conn, errors.Join(sending, reading) == nil
	}
	var last net.Conn
	for i := range web.MaxClients/2 + 1 {
		conn, ok := answered()
		if ok != (i < web.MaxClients/2) {
			t.Fatalf("client %d answered: %v", i, ok)
		} else if ok {
			last = conn
		}
	}
	lab.Must(t, last.Close())
	lab.Eventually(t, "the place of a client that left to be given to another", func() bool {
		_, ok := answered()
		return ok
	})
}

func TestAStuckGatewaysReasonCannotDriveATerminal(t *testing.T) {
	s := &Server{env: service.Env{Stuck: func() error { return errors.New("meter\x1b[2J") }}}
	w := httptest.NewRecorder()
	s.serveLive(w, nil)
	if w.Code != http.StatusServiceUnavailable || w.Body.String() != `"meter\x1b[2J"`+"\n" {
		t.Errorf("%d %q", w.Code, w.Body)
	}
}
