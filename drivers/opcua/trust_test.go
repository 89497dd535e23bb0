//go:build !slim

package opcua

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/sha256"
	"crypto/x509"
	"fmt"
	"net/url"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/gopcua/opcua/ua"
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func TestAServerMustMatchItsFingerprintOrPassTheAuthority(t *testing.T) {
	public, key, _ := ed25519.GenerateKey(nil)
	future := time.Now().Add(time.Hour)
	root := &x509.Certificate{IsCA: true, BasicConstraintsValid: true, NotAfter: future}
	root.Subject.CommonName = "plant"
	root = must(x509.ParseCertificate(must(x509.CreateCertificate(rand.Reader, root, root, public, key))))
	issue := func(host, application string, until time.Time) *ua.EndpointDescription {
		leaf := &x509.Certificate{DNSNames: []string{host}, URIs: []*url.URL{must(url.Parse(application))}, NotAfter: until}
		return &ua.EndpointDescription{
			ServerCertificate: must(x509.CreateCertificate(rand.Reader, leaf, root, public, key)),
			Server:            &ua.ApplicationDescription{ApplicationURI: "urn:press"},
		}
	}
	good := issue("plc", "urn:press", future)
	expired := issue("plc", "urn:press", time.Date(2011, 1, 1, 0, 0, 0, 0, time.UTC))
	byAuthority := access{authorities: x509.NewCertPool()}
	byAuthority.URL.Host = "plc:4840"
	byAuthority.authorities.AddCert(root)
	pinned := access{Fingerprint: sha256.Sum256(good.ServerCertificate)}
	for _, c := range []struct {
		config access
		server *ua.EndpointDescription
		want   string
	}{
		{access{}, good, "not trusted yet"},
		{access{}, &ua.EndpointDescription{}, "no certificate"},
		{pinned, good, "<nil>"},
		{pinned, expired, "not the one"},
		{byAuthority, good, "<nil>"},
		{byAuthority, expired, "expired"},
		{byAuthority, issue("other", "urn:press", future), "not plc"},
		{byAuthority, issue("plc", "urn:oven", future), "not for the application"},
	} {
		if got := fmt.Sprint(c.config.checkServer(c.server, nil)); !strings.Contains(got, c.want) {
			t.Errorf("got %s, want %s", got, c.want)
		}
	}
}

func TestAPasswordIsNeverSentInClearUnlessAllowed(t *testing.T) {
	for _, policy := range []string{"", ua.SecurityPolicyURINone} {
		e := &ua.EndpointDescription{
			UserIdentityTokens: []*ua.UserTokenPolicy{{TokenType: ua.UserTokenTypeUserName, SecurityPolicyURI: policy}},
		}
		for _, c := range []struct {
			config  access
			refused bool
		}{
			{access{Security: unsecured}, true},
			{access{Security: signed}, policy != ""},
			{access{Security: encrypted}, false},
			{access{Security: unsecured, ClearPassword: true}, false},
		} {
			c.config.Username = "operator"
			if _, _, err := c.config.chooseLogin(e); (err != nil) != c.refused {
				t.Errorf("security %s with the token policy %q gave %v", c.config.Security, policy, err)
			}
		}
	}
}

func TestSecurityIsNeverLoweredToSuitTheServer(t *testing.T) {
	_, err := (&access{Security: encrypted}).chooseEndpoint([]*ua.EndpointDescription{
		{SecurityMode: ua.MessageSecurityModeNone, SecurityPolicyURI: ua.SecurityPolicyURINone},
		{SecurityMode: ua.MessageSecurityModeSign, SecurityPolicyURI: ua.SecurityPolicyURIBasic256Sha256},
		{SecurityMode: ua.MessageSecurityModeSignAndEncrypt, SecurityPolicyURI: ua.SecurityPolicyURIBasic128Rsa15},
	})
	if err == nil || !strings.Contains(err.Error(), "{security: encrypt, policy: Basic128Rsa15}") {
		t.Errorf("got %v, want what the server offers", err)
	}
}

func TestTheGatewayHasOneCertificateHoweverManyAskAtOnce(t *testing.T) {
	home := t.TempDir()
	var shown [3]string
	var asking sync.WaitGroup
	for i := range 2 {
		asking.Go(func() { shown[i] = must(keptIdentity(home)).String() })
	}
	asking.Wait()
	shown[2] = must(keptIdentity(home)).String()
	if shown[0] != shown[1] || shown[0] != shown[2] {
		t.Errorf("the certificates are %q", shown)
	}
}
