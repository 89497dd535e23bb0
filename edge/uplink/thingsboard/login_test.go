package thingsboard

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"tidegate/edge/uplink"
	"tidegate/internal/conf"
	"tidegate/rules"
	"tidegate/sim/tbsim"
	"tidegate/test/lab"
)

func TestBasicLogin(t *testing.T) {
	r := newRig(t, tbsim.Options{
		Login: tbsim.Login{ClientID: "c", Username: "u", Password: "p"},
	}, "client_id: c\nusername: u\npassword: p")
	r.dial().stop()
	r.yaml += "x"
	if err := r.tryDial(); err == nil || !strings.Contains(strings.ToLower(err.Error()), "not authorized") {
		t.Errorf("a wrong password gave %v", err)
	}
}

// selfSigned returns a certificate for loopback, and a file that holds it with its key.
func selfSigned(t *testing.T) (tls.Certificate, string) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	lab.Must(t, err)
	template := &x509.Certificate{IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)}, NotAfter: time.Now().Add(time.Hour)}
	der, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	lab.Must(t, err)
	private, err := x509.MarshalPKCS8PrivateKey(key)
	lab.Must(t, err)
	path := filepath.Join(t.TempDir(), "pair.pem")
	lab.Must(t, os.WriteFile(path, append(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: private}),
		pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der})...), 0o600))
	return tls.Certificate{Certificate: [][]byte{der}, PrivateKey: key}, path
}

func TestCertificateLogin(t *testing.T) {
	server, ca := selfSigned(t)
	client, pair := selfSigned(t)
	for extra, o := range map[string]tbsim.Options{
		"": {Login: tbsim.Login{Certificate: client.Certificate[0]}},
		"provision: {key: k, secret: k, credentials: x509}": {ProvisionKey: "k"},
	} {
		l := tls.NewListener(lab.Listen(t), &tls.Config{
			Certificates: []tls.Certificate{server},
			ClientAuth:   tls.RequestClientCert,
		})
		startRig(t, o, l, fmt.Sprintf("url: mqtts://%s\ntls: {ca_file: %s, cert_file: %s, key_file: %[3]s}\n%s",
			l.Addr(), ca, pair, extra)).dial()
	}
}

func TestProvisioningHappensOnce(t *testing.T) {
	for _, kind := range []string{"token", "basic"} {
		t.Run(kind, func(t *testing.T) {
			r := newRig(t, tbsim.Options{ProvisionKey: "k"}, "provision: {key: k, secret: k, credentials: "+kind+"}")
			r.dial().stop()
			if n := r.dial().count("/provision/request"); n != 1 {
				t.Errorf("%d requests", n)
			}
		})
	}
}

func TestALostProvisioningAnswerLocksNothingOut(t *testing.T) {
	r := newRig(t, tbsim.Options{ProvisionKey: "k"}, "provision: {key: k, secret: k}")
	r.Ignore("/provision/response")
	r.dial()
}

func TestProvisioningNeedsNoAnswerToItsSubscription(t *testing.T) {
	r := newRig(t, tbsim.Options{ProvisionKey: "k", NoSuback: true}, "provision: {key: k, secret: k}")
	r.timing.answer = 200 * time.Millisecond
	r.dial()
}

func TestAPreparedDevicesOwnCredentialsReplaceOurs(t *testing.T) {
	for asked, login := range map[string]tbsim.Login{"token": {Username: "u", Password: "p"}, "basic": {Username: "theirs"}} {
		t.Run(asked, func(t *testing.T) {
			r := newRig(t, tbsim.Options{
				ProvisionKey: "k",
				Prepared:     true,
				Login:        login,
			}, "provision: {key: k, secret: k, credentials: "+asked+"}")
			r.dial().stop()
			if n := r.dial().count("/provision/request"); n != 1 {
				t.Errorf("%d requests", n)
			}
		})
	}
}

func TestALostAnswerForAPreparedDeviceNamesTheWayBack(t *testing.T) {
	o := tbsim.Options{ProvisionKey: "k", Prepared: true, Login: tbsim.Login{Username: "theirs"}}
	r := newRig(t, o, "provision: {key: k, secret: k}")
	r.Ignore("/provision/response")
	if r.tryDial() == nil {
		t.Fatal("logged in without the credentials")
	}
	r.Ignore("")
	if err := r.tryDial(); err == nil || !strings.Contains(err.Error(), "provisionState") {
		t.Errorf("got %v", err)
	}
}

func TestRefusedProvisioningSaysWhy(t *testing.T) {
	r := newRig(t, tbsim.Options{ProvisionKey: "k"}, "provision: {key: k, secret: wrong}")
	if err := r.tryDial(); err == nil || !strings.Contains(err.Error(), "NOT_FOUND") {
		t.Errorf("got %v", err)
	}
}

func TestSettingsProblems(t *testing.T) {
	for yaml, want := range map[string]string{
		"": "needs a login",
		`token: t, device_name: "{site} {device}"`:                   "no other braces",
		`token: t, device_name: "{gateway}"`:                         "must have {device}",
		"provision: {key: k, secret: s, name: boiler}":               "would evict",
		"token: t, username: u":                                      "only one of",
		"token: t, version: 3.1.1":                                   "needs MQTT 5",
		"token: t, statistics: 5ms":                                  "at least 1s",
		"provision: {key: k, secret: s, credentials: x509}":          "needs `tls`",
		"token: t, limits: {devices: {points: 10/s}}":                "count:seconds",
		"token: t, devices: {boilr: {}}":                             "did you mean `boiler`",
		"token: t, devices: {heater: {methods: {m: {}}}}":            "either `read` or `write`",
		"token: t, devices: {heater: {methods: {m: {read: tmp}}}}":   "did you mean `temp`",
		"token: t, devices: {boiler: {methods: {m: {write: temp}}}}": "unknown writable point",
		"token: t, devices: {boiler: {shared: {a: temp}}}":           "unknown writable point",
	} {
		doc := conf.Parse("t.yaml", []byte(`{url: "mqtt://localhost", `+yaml+"}"))
		devices := []rules.Device{{Name: "boiler", Profile: "heater", Points: []string{"temp"}}}
		parse(doc.Root(), &uplink.Site{Gateway: "lab", Devices: devices})
		if got := fmt.Sprint(doc.Err(), doc.Demands()); !strings.Contains(got, want) {
			t.Errorf("%s: got %v, want %q", yaml, got, want)
		}
	}
}
