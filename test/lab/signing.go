package lab

import (
	"crypto/rand"
	"crypto/x509"
	"encoding/pem"
	"time"
)

// Sign returns a client certificate for a signing request, both as PEM.
func (a *Authority) Sign(request string) string {
	a.t.Helper()
	block, _ := pem.Decode([]byte(request))
	if block == nil {
		a.t.Fatalf("%q is not PEM", request)
	}
	parsed, err := x509.ParseCertificateRequest(block.Bytes)
	Must(a.t, err)
	Must(a.t, parsed.CheckSignature())
	template := &x509.Certificate{
		Subject:   parsed.Subject,
		NotBefore: time.Now().Add(-time.Hour),
		NotAfter:  time.Now().Add(24 * time.Hour),
		KeyUsage:  x509.KeyUsageDigitalSignature,
	}
	certificate, err := x509.CreateCertificate(rand.Reader, template, a.certificate, parsed.PublicKey, a.key)
	Must(a.t, err)
	return string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate}))
}
