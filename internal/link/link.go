// Package link has what every outgoing network connection needs: an address,
// TLS settings, a byte count, paced retries and an HTTP client.
package link

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"net/url"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"

	"tidegate/internal/conf"
	"tidegate/internal/hint"
	"tidegate/internal/secret"
)

// URL is the address of a server. It never holds a user name or password.
type URL struct{ url.URL }

// UnmarshalText implements encoding.TextUnmarshaler.
func (u *URL) UnmarshalText(text []byte) error {
	parsed, err := url.Parse(string(text))
	if err != nil || parsed.Hostname() == "" {
		return errors.New("expected scheme://host:port")
	}
	if parsed.User != nil {
		return errors.New("credentials do not belong in the URL; give them their own keys")
	}
	u.URL = *parsed
	return nil
}

// Redacted is u without its secrets or its query, which can hold a token. Print only this.
func (u *URL) Redacted() string {
	return secret.Hide((&url.URL{Scheme: u.Scheme, Host: u.Host, Path: u.Path}).String())
}

// CheckScheme records a problem at n unless u is unset or has an allowed scheme.
func (u *URL) CheckScheme(n conf.Node, allowed ...string) {
	if u.Host != "" && !slices.Contains(allowed, u.Scheme) {
		n.Errorf("the URL must start with one of: %s://", strings.Join(allowed, "://, "))
	}
}

// HubPort is where tidegate-hub listens unless it is told otherwise.
const HubPort = "7443"

var schemes = map[string]struct {
	port   string
	secure bool
}{
	"mqtt":  {"1883", false},
	"mqtts": {"8883", true},
	"http":  {"80", false},
	"https": {"443", true},
	"ws":    {"80", false},
	"wss":   {"443", true},
	"grpc":  {HubPort, false},
	"grpcs": {HubPort, true},
}

// Secure reports whether the scheme uses TLS.
func (u *URL) Secure() bool { return schemes[u.Scheme].secure }

// Address is host:port, with the scheme's usual port if u has none.
func (u *URL) Address() string {
	if u.Port() != "" {
		return u.Host
	}
	return net.JoinHostPort(u.Hostname(), schemes[u.Scheme].port)
}

// TLS is the `tls` section of a connection. Verification cannot be turned off.
type TLS struct {
	CA         conf.File `yaml:"ca_file" doc:"PEM certificates to trust in place of the system's."`
	Cert       conf.File `yaml:"cert_file" doc:"PEM client certificate."`
	Key        conf.File `yaml:"key_file" doc:"PEM private key of the client certificate."`
	ServerName string    `yaml:"server_name" doc:"Name to expect in the server's certificate, if not the URL's host."`
	ALPN       []string  `yaml:"alpn" doc:"Protocol names to offer in the handshake, for a server that tells its services apart by them."`
}

// Config builds the client configuration, and records problems at n.
func (t TLS) Config(n conf.Node) *tls.Config {
	config, trusted := Trusting(t.CA)
	if !trusted {
		n.Get("ca_file").Errorf("`ca_file` holds no PEM certificate")
	}
	config.ServerName = t.ServerName
	config.NextProtos = t.ALPN
	if slices.ContainsFunc(t.ALPN, func(name string) bool { return name == "" || len(name) > 255 }) {
		n.Get("alpn").Errorf("each name in `alpn` must be 1 to 255 bytes long")
	}
	if t.Cert != nil || t.Key != nil {
		pair, err := tls.X509KeyPair(t.Cert, t.Key)
		if err != nil {
			n.Errorf("`cert_file` and `key_file` must hold a certificate and its key: %v", err)
		}
		config.Certificates = []tls.Certificate{pair}
	}
	return config
}

// Trusting returns a client configuration that trusts the PEM certificates in ca,
// or the system's if ca is nil. It reports false if ca holds no certificate.
func Trusting(ca []byte) (config *tls.Config, ok bool) {
	config = &tls.Config{MinVersion: tls.VersionTLS12, ClientSessionCache: tls.NewLRUClientSessionCache(4)}
	if ca == nil {
		return config, true
	}
	config.RootCAs = x509.NewCertPool()
	return config, config.RootCAs.AppendCertsFromPEM(ca)
}

// ErrHandshake marks a failure of TLS with a server that was reached.
var ErrHandshake = errors.New("TLS")

// Meter counts the bytes of TCP payload on the connections that it dials.
type Meter struct {
	Sent, Received atomic.Int64
	Bill           *Bill // if set, counts them too, as a carrier would
}

// Dial opens a counted TCP connection.
func (m *Meter) Dial(ctx context.Context, address string) (net.Conn, error) {
	// TCP keepalives are off: protocols bring their own, and every byte is billed.
	conn, err := (&net.Dialer{KeepAlive: -1}).DialContext(ctx, "tcp", address)
	m.Bill.dialled(address, err)
	if err != nil {
		return nil, err
	}
	return m.Count(conn), nil
}

// DialURL is Dial, followed by a TLS handshake if the scheme has one.
func (m *Meter) DialURL(ctx context.Context, u URL, config *tls.Config) (net.Conn, error) {
	raw, err := m.Dial(ctx, u.Address())
	if err != nil || !u.Secure() {
		return raw, err
	}
	config = config.Clone()
	config.ServerName = cmp.Or(config.ServerName, u.Hostname())
	conn := tls.Client(raw, config)
	if err := conn.HandshakeContext(ctx); err != nil {
		_ = raw.Close()
		if isEOF(err) {
			err = hint.Restate("the server hung up during the handshake", err)
		}
		err = fmt.Errorf("%w: %w", ErrHandshake, err)
		if _, plain := errors.AsType[tls.RecordHeaderError](err); plain || errors.Is(err, syscall.ECONNRESET) {
			err = hint.With(err, "check that the server speaks TLS on that port")
		}
		return nil, err
	}
	return conn, nil
}

// Count returns conn with its bytes counted.
func (m *Meter) Count(conn net.Conn) net.Conn {
	m.Bill.opened(Socket(conn))
	return &meteredConn{conn, m}
}

type meteredConn struct {
	net.Conn
	meter *Meter
}

func (c *meteredConn) Read(p []byte) (int, error) {
	n, err := c.Conn.Read(p)
	c.meter.Received.Add(int64(n))
	c.meter.Bill.add(n)
	return n, err
}

func (c *meteredConn) Write(p []byte) (int, error) {
	n, err := c.Conn.Write(p)
	c.meter.Sent.Add(int64(n))
	c.meter.Bill.add(n)
	return n, err
}

func (c *meteredConn) Close() error {
	c.meter.Bill.closing(Socket(c.Conn))
	return c.Conn.Close()
}
