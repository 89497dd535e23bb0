//go:build !slim

package opcua

import (
	"crypto/rand"
	"crypto/rsa"
	"crypto/sha1" //nolint:gosec // OPC UA servers list certificates by their SHA-1 thumbprint
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"time"

	"tidegate/internal/hint"
	"tidegate/internal/state"
)

// The gateway's own certificate, in the state directory.
const (
	identityFile    = "opcua-identity.pem"    // with its key
	certificateFile = "opcua-certificate.der" // for a server's trust list
)

// identity is the certificate by which servers know the gateway.
type identity struct {
	certificate *x509.Certificate
	key         *rsa.PrivateKey
	file        string // a copy of the certificate, if the gateway made it
}

func parseIdentity(certPEM, keyPEM []byte) (*identity, error) {
	pair, err := tls.X509KeyPair(certPEM, keyPEM)
	if err != nil {
		return nil, err
	}
	key, isRSA := pair.PrivateKey.(*rsa.PrivateKey)
	if !isRSA || len(pair.Leaf.URIs) == 0 {
		return nil, errors.New("OPC UA needs an RSA certificate with an application URI among its alternative names")
	}
	return &identity{certificate: pair.Leaf, key: key}, nil
}

// ownIdentity is nil if the connection needs none.
func (a *access) ownIdentity(home string) (*identity, error) {
	if a.Security == unsecured || a.identity != nil {
		return a.identity, nil
	}
	own, err := keptIdentity(home)
	if err != nil {
		return nil, hint.Withf(fmt.Errorf("the gateway's OPC UA certificate: %w", err),
			"run as the gateway's user; if %s is damaged, delete it and have servers trust the new one", identityFile)
	}
	return own, nil
}

// keptIdentity makes the certificate once, since an operator has to trust each new one.
func keptIdentity(home string) (*identity, error) {
	if err := state.MakeDir(home); err != nil {
		return nil, err
	}
	path := filepath.Join(home, identityFile)
	text, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		text, err = createIdentity(path)
	}
	if err != nil {
		return nil, err
	}
	own, err := parseIdentity(text, text)
	if err != nil {
		return nil, err
	}
	own.file = filepath.Join(home, certificateFile)
	if copied, _ := os.ReadFile(own.file); string(copied) != string(own.certificate.Raw) {
		err = state.WriteFile(own.file, own.certificate.Raw)
	}
	return own, err
}

// createIdentity returns what the file holds. Of several that create it at once, in any process, all get the first's.
func createIdentity(path string) ([]byte, error) {
	text, err := newIdentity()
	if err != nil {
		return nil, err
	}
	draft := path + "." + rand.Text()
	if err := state.WriteFile(draft, text); err != nil {
		return nil, err
	}
	defer os.Remove(draft)
	if err := os.Link(draft, path); err != nil && !errors.Is(err, fs.ErrExist) {
		return nil, err
	}
	if err := state.SyncDir(filepath.Dir(path)); err != nil {
		return nil, err
	}
	return os.ReadFile(path)
}

// newIdentity has fixed dates, because neither a board's clock nor a PLC's can be relied on.
func newIdentity() ([]byte, error) {
	key, err := rsa.GenerateKey(rand.Reader, 2048)
	if err != nil {
		return nil, err
	}
	host, _ := os.Hostname()
	keyID := sha256.Sum256(key.N.Bytes())
	template := &x509.Certificate{
		Subject:   pkix.Name{CommonName: "Tidegate@" + host, Organization: []string{"Tidegate"}},
		URIs:      []*url.URL{{Scheme: "urn", Opaque: "tidegate:" + strings.ToLower(rand.Text())}},
		DNSNames:  []string{host},
		NotBefore: time.Date(2000, 1, 1, 0, 0, 0, 0, time.UTC),
		NotAfter:  time.Date(2049, 12, 31, 0, 0, 0, 0, time.UTC),
		KeyUsage: x509.KeyUsageDigitalSignature | x509.KeyUsageContentCommitment | x509.KeyUsageKeyEncipherment |
			x509.KeyUsageDataEncipherment | x509.KeyUsageCertSign,
		ExtKeyUsage:           []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth, x509.ExtKeyUsageServerAuth},
		BasicConstraintsValid: true,
		SubjectKeyId:          keyID[:20],
		AuthorityKeyId:        keyID[:20],
	}
	der, err := x509.CreateCertificate(rand.Reader, template, template, &key.PublicKey, key)
	if err != nil {
		return nil, err
	}
	text := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der})
	return append(text, pem.EncodeToMemory(&pem.Block{Type: "RSA PRIVATE KEY", Bytes: x509.MarshalPKCS1PrivateKey(key)})...), nil
}

// thumbprint is how OPC UA servers name a certificate.
func thumbprint(der []byte) string {
	return fmt.Sprintf("%X", sha1.Sum(der)) //nolint:gosec // only shown, never trusted
}

func (i *identity) String() string {
	raw := i.certificate.Raw
	text := fmt.Sprintf("thumbprint %s, fingerprint %x", thumbprint(raw), sha256.Sum256(raw))
	if i.file != "" {
		text += ", in " + i.file
	}
	return text
}

func (i *identity) advice() string {
	return fmt.Sprintf("have the server trust the gateway's certificate (%s)", i)
}
