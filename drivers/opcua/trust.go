//go:build !slim

package opcua

import (
	"crypto/sha256"
	"crypto/x509"
	"encoding/hex"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"

	"github.com/gopcua/opcua/ua"

	"tidegate/internal/hint"
)

// fingerprint is the SHA-256 digest of a certificate.
type fingerprint [sha256.Size]byte

// UnmarshalText implements encoding.TextUnmarshaler. It takes hex digits, with or without colons or spaces.
func (f *fingerprint) UnmarshalText(text []byte) error {
	digest, err := hex.DecodeString(strings.NewReplacer(":", "", " ", "").Replace(string(text)))
	if err != nil || len(digest) != len(f) {
		return errors.New("expected the 64 hex digits of a SHA-256 fingerprint, as `tidegate doctor` prints it")
	}
	copy(f[:], digest)
	return nil
}

func (f fingerprint) String() string { return hex.EncodeToString(f[:]) }

func (a *access) loadFiles() error {
	if a.CA != nil {
		a.authorities = x509.NewCertPool()
		if !a.authorities.AppendCertsFromPEM(a.CA) {
			return errors.New("`ca_file` holds no PEM certificate")
		}
	}
	if a.Cert == nil && a.Key == nil {
		return nil
	}
	var err error
	a.identity, err = parseIdentity(a.Cert, a.Key)
	if err != nil {
		return fmt.Errorf("`cert_file` and `key_file`: %w", err)
	}
	return nil
}

func (a *access) mode() ua.MessageSecurityMode {
	switch a.Security {
	case unsecured:
		return ua.MessageSecurityModeNone
	case signed:
		return ua.MessageSecurityModeSign
	}
	return ua.MessageSecurityModeSignAndEncrypt
}

// chooseEndpoint never settles for less than the config asks. An endpoint's own address is
// not used, since servers often give a name that only they can resolve.
func (a *access) chooseEndpoint(endpoints []*ua.EndpointDescription) (*ua.EndpointDescription, error) {
	policies := []string{"Aes256_Sha256_RsaPss", "Aes128_Sha256_RsaOaep", "Basic256Sha256"}
	if a.Security == unsecured {
		policies = []string{"None"}
	} else if a.Policy != "" {
		policies = []string{a.Policy}
	}
	for _, policy := range policies {
		for _, e := range endpoints {
			if e.SecurityMode == a.mode() && policyName(e.SecurityPolicyURI) == policy {
				return e, nil
			}
		}
	}
	var offered []string
	for _, e := range endpoints[:min(len(endpoints), 20)] {
		offered = append(offered, describeEndpoint(e))
	}
	slices.Sort(offered)
	return nil, hint.Withf(errors.New("the server does not offer the security that the config asks for"),
		"enable it on the server, or set one that it offers: %s", strings.Join(slices.Compact(offered), ", "))
}

func policyName(uri string) string { return strings.TrimPrefix(uri, ua.SecurityPolicyURIPrefix) }

func describeEndpoint(e *ua.EndpointDescription) string {
	security := encrypted
	switch e.SecurityMode {
	case ua.MessageSecurityModeNone:
		return "{security: none}"
	case ua.MessageSecurityModeSign:
		security = signed
	}
	return fmt.Sprintf("{security: %s, policy: %.40s}", security, policyName(e.SecurityPolicyURI))
}

// chooseLogin returns the server's way to log in that suits the config, and whether that encrypts a password to
// the server's certificate.
func (a *access) chooseLogin(e *ua.EndpointDescription) (_ *ua.UserTokenPolicy, encrypts bool, _ error) {
	want := ua.UserTokenTypeAnonymous
	if a.Username != "" {
		want = ua.UserTokenTypeUserName
	}
	var plain *ua.UserTokenPolicy
	for _, login := range e.UserIdentityTokens {
		if login.TokenType != want {
			continue
		}
		inherits := login.SecurityPolicyURI == ""
		if a.Username == "" || login.SecurityPolicyURI == ua.SecurityPolicyURINone || inherits && a.Security == unsecured {
			plain = login
			continue
		}
		return login, true, nil
	}
	switch {
	case plain == nil && a.Username == "":
		return nil, false, hint.New("the server takes no anonymous login", "give `username` and `password`")
	case plain == nil:
		return nil, false, hint.New("the server takes no login by password", "leave out `username` and `password`")
	case a.Username != "" && a.Security != encrypted && !a.ClearPassword:
		return nil, false, hint.New("the password would travel unencrypted, so it was not sent",
			"use `security: encrypt`, or allow it with `clear_password: true`")
	}
	return plain, false, nil
}

// checkServer returns an error unless the config trusts the endpoint's certificate. A fingerprint stands for that
// very certificate, whatever its dates and names. own is nil if the gateway shows none.
func (a *access) checkServer(e *ua.EndpointDescription, own *identity) error {
	chain, err := x509.ParseCertificates(e.ServerCertificate)
	if err != nil || len(chain) == 0 {
		return hint.New("the server has no certificate that can be read", "make a new one on the server")
	}
	shown := fingerprint(sha256.Sum256(chain[0].Raw))
	if shown == a.Fingerprint {
		return nil
	}
	cause := errors.New("the server's certificate is not trusted yet")
	if a.authorities != nil {
		err := a.checkIssuer(chain, e.Server.ApplicationURI)
		if err == nil {
			return nil
		}
		cause = fmt.Errorf("the server's certificate does not pass `ca_file`: %s", err.Error())
	} else if a.Fingerprint != (fingerprint{}) {
		cause = errors.New("the server's certificate is not the one that `fingerprint` names")
	}
	advice := fmt.Sprintf("if the server itself shows the thumbprint %s, set `fingerprint: %s`", thumbprint(chain[0].Raw), shown)
	if own != nil {
		advice += ". Then " + own.advice()
	}
	return hint.With(cause, advice)
}

func (a *access) checkIssuer(chain []*x509.Certificate, applicationURI string) error {
	options := x509.VerifyOptions{
		DNSName:       a.URL.Hostname(),
		Roots:         a.authorities,
		Intermediates: x509.NewCertPool(),
	}
	for _, issuer := range chain[1:] {
		options.Intermediates.AddCert(issuer)
	}
	if _, err := chain[0].Verify(options); err != nil {
		return err
	}
	if !slices.ContainsFunc(chain[0].URIs, func(u *url.URL) bool { return u.String() == applicationURI }) {
		return fmt.Errorf("it is not for the application %.100q", applicationURI)
	}
	return nil
}
