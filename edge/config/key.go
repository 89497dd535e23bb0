package config

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"fmt"
	"slices"
)

// keyFile is the only key under which a config may use a private key that was made on the gateway.
const keyFile = "key_file"

// newKey is a private key that was made here, and waits for its certificate.
type newKey struct {
	Input string `json:"input"` // the file that it is to stand in for
	PEM   []byte `json:"pem"`
}

func (k *newKey) certifiedBy(files map[string]string) bool {
	for _, contents := range files {
		if _, err := tls.X509KeyPair([]byte(contents), k.PEM); err == nil {
			return true
		}
	}
	return false
}

// SigningRequest returns a certificate request, as PEM, for a key that is kept in
// the state directory. That takes the place of the named file once a change brings
// its certificate. Until then each request is for the same key, so one may be repeated.
// With no file named, it is the one that the uplinks use.
func (s *Store) SigningRequest(file, commonName string) (string, error) {
	input, err := s.keyInput(file)
	if err != nil {
		return "", err
	}
	next := s.stored
	if next.NewKey == nil || next.NewKey.Input != input {
		next.NewKey, err = makeKey(input)
		if err != nil {
			return "", err
		}
	}
	block, _ := pem.Decode(next.NewKey.PEM)
	if block == nil {
		return "", errors.New("the stored key is damaged")
	}
	key, err := x509.ParsePKCS8PrivateKey(block.Bytes)
	if err != nil {
		return "", err
	}
	template := &x509.CertificateRequest{Subject: pkix.Name{CommonName: commonName}}
	request, err := x509.CreateCertificateRequest(rand.Reader, template, key)
	if err != nil {
		return "", err
	}
	if err := s.replace(next); err != nil {
		return "", fmt.Errorf("cannot store the key: %w", err)
	}
	return string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE REQUEST", Bytes: request})), nil
}

func (s *Store) keyInput(file string) (string, error) {
	if file != "" {
		return s.local.doc.File(file).Input(), nil
	}
	var files []string
	for _, u := range s.running.Uplinks {
		files = append(files, u.login["tls.key"].Values...)
	}
	slices.Sort(files)
	files = slices.Compact(files)
	if len(files) != 1 {
		return "", fmt.Errorf("the uplinks have %d key files; give `key_file`, the name that the config is to use", len(files))
	}
	return s.local.doc.File(files[0]).Input(), nil
}

func makeKey(input string) (*newKey, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, err
	}
	der, err := x509.MarshalPKCS8PrivateKey(key)
	if err != nil {
		return nil, err
	}
	return &newKey{input, pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: der})}, nil
}
