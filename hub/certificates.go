package hub

import (
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"sync/atomic"

	"tidegate/internal/conf"
)

// Certificates are the hub's TLS files, which can be read again while it serves.
type Certificates struct {
	Cert, Key string
	ClientCA  string // if set, a certificate that it has signed admits the gateway in its common name

	current atomic.Pointer[tls.Config]
}

// Load reads the files. After an error, those that were read before stay in use.
func (c *Certificates) Load() error {
	cert, err := conf.ReadText(c.Cert)
	if err != nil {
		return err
	}
	key, err := conf.ReadText(c.Key)
	if err != nil {
		return err
	}
	pair, err := tls.X509KeyPair(cert, key)
	if err != nil {
		return fmt.Errorf("the hub's certificate and key: %w", err)
	}
	config := &tls.Config{MinVersion: tls.VersionTLS12, Certificates: []tls.Certificate{pair}}
	if c.ClientCA != "" {
		pem, err := conf.ReadText(c.ClientCA)
		if err != nil {
			return err
		}
		config.ClientAuth = tls.VerifyClientCertIfGiven
		config.ClientCAs = x509.NewCertPool()
		if !config.ClientCAs.AppendCertsFromPEM(pem) {
			return fmt.Errorf("%s holds no PEM certificate", c.ClientCA)
		}
	}
	c.current.Store(config)
	return nil
}

// Own is the hub's certificate, as of the latest Load.
func (c *Certificates) Own() *tls.Certificate { return &c.current.Load().Certificates[0] }

// Config follows the latest Load.
func (c *Certificates) Config() *tls.Config {
	return &tls.Config{MinVersion: tls.VersionTLS12, GetConfigForClient: func(*tls.ClientHelloInfo) (*tls.Config, error) {
		return c.current.Load(), nil
	}}
}
