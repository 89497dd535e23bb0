package httpdevice

import (
	"crypto/sha256"
	"crypto/tls"
	"encoding/hex"
	"errors"
	"slices"
	"strings"

	"tidegate/internal/conf"
	"tidegate/internal/hint"
	"tidegate/internal/link"
)

type tlsSettings struct {
	link.TLS
	Fingerprint string `yaml:"fingerprint" doc:"SHA-256 of the one certificate to accept, whatever its name, dates and signer."`
	Legacy      bool   `yaml:"legacy" doc:"Also allows TLS 1.0 and 1.1, and old ciphers."`
}

func (t tlsSettings) config(n conf.Node) *tls.Config {
	config := t.Config(n)
	if t.Legacy {
		config.MinVersion = tls.VersionTLS10
		for _, suite := range slices.Concat(tls.CipherSuites(), tls.InsecureCipherSuites()) {
			config.CipherSuites = append(config.CipherSuites, suite.ID)
		}
	}
	if t.Fingerprint == "" {
		return config
	}
	want := strings.ToLower(strings.ReplaceAll(t.Fingerprint, ":", ""))
	if sum, err := hex.DecodeString(want); err != nil || len(sum) != sha256.Size {
		n.Get("fingerprint").Errorf("`fingerprint` is the SHA-256 of a certificate: 64 hex digits, with or without colons")
	}
	if t.CA != nil {
		n.Errorf("give `ca_file` or `fingerprint`, not both")
	}
	config.InsecureSkipVerify = true // VerifyConnection takes the place of the usual checks
	config.VerifyConnection = func(state tls.ConnectionState) error {
		if got := fingerprint(state.PeerCertificates[0].Raw); got != want {
			return hint.New("the device's certificate has another fingerprint, "+got,
				"if the device or its certificate was replaced, change `tls.fingerprint`")
		}
		return nil
	}
	return config
}

func fingerprint(certificate []byte) string {
	sum := sha256.Sum256(certificate)
	return hex.EncodeToString(sum[:])
}

// withFingerprint adds to an error about a certificate how to accept that certificate.
func withFingerprint(err error) error {
	refused, ok := errors.AsType[*tls.CertificateVerificationError](err)
	if !ok || len(refused.UnverifiedCertificates) == 0 {
		return err
	}
	return hint.Withf(err, "give its authority as `tls.ca_file`, or, if it is the device's own, set `tls: {fingerprint: %s}`",
		fingerprint(refused.UnverifiedCertificates[0].Raw))
}
