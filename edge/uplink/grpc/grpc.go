// Package grpc is the uplink to tidegate-hub, or to any other receiver of the
// tidegate.v1 protocol.
package grpc

import (
	"crypto/tls"
	"net/netip"
	"slices"
	"strings"
	"time"

	"tidegate/edge/uplink"
	"tidegate/internal/conf"
	"tidegate/internal/link"
	"tidegate/internal/wire"
)

// Kind is the `grpc` uplink.
var Kind = uplink.Kind{Name: "grpc", Settings: settings{}, Parse: parse}

type settings struct {
	uplink.Route
	Token     conf.Secret   `yaml:"token" doc:"The token that the hub issued for this gateway, or an enrolment token; not needed with a client certificate."`
	TLS       link.TLS      `yaml:"tls" doc:"Certificates for grpcs://."`
	Linger    time.Duration `yaml:"linger" range:"0s,10m" doc:"How long normal messages wait to share a block, 500ms if left out; longer costs fewer bytes, but reaches the disk unless buffer.sync is longer still."`
	Keepalive time.Duration `yaml:"keepalive" range:"1s,1h" doc:"Longest silence before the link is tested, 1m if left out."`
}

type spec struct {
	settings
	tls *tls.Config
}

func parse(n conf.Node, _ *uplink.Site) uplink.Spec {
	// Half of the default buffer.sync, so that on a healthy link readings are acknowledged before they are due on the disk.
	s := settings{Linger: 500 * time.Millisecond, Keepalive: time.Minute}
	n.Decode(&s)
	s.Check(n, "grpcs", "grpc")
	s.Token = conf.Secret(strings.TrimSpace(string(s.Token)))
	if strings.ContainsFunc(string(s.Token), func(r rune) bool { return r <= ' ' || r > '~' }) {
		n.Get("token").Errorf("the token holds a space, or a character that is not printable ASCII; " +
			"copy it again as the hub printed it")
	}
	if _, whole := wire.EnrolmentFleet(string(s.Token)); !whole && strings.HasPrefix(string(s.Token), wire.EnrolmentPrefix) {
		n.Get("token").Errorf("the enrolment token is cut short; copy it again as the hub printed it")
	}
	urls := append([]link.URL{s.URL}, s.Fallback...)
	for _, u := range urls {
		if strings.Trim(u.Path, "/") != "" || u.RawQuery != "" {
			n.Get("url").Errorf("a gRPC address has no path; write %s://%s", u.Scheme, u.Host)
		}
		if u.Scheme == "grpc" && !loopback(u.Hostname()) {
			n.Get("url").Warnf("grpc://%s is not encrypted, "+
				"so anyone on the path can read the token and send commands; use grpcs://", u.Host)
		}
	}
	if n.Get("tls").Present() &&
		s.URL.Scheme == "grpc" &&
		!slices.ContainsFunc(urls, func(u link.URL) bool { return u.Secure() }) {
		n.Get("tls").Errorf("`tls` has no effect with grpc://; use grpcs://")
	}
	return &spec{s, s.TLS.Config(n.Get("tls"))}
}

func loopback(host string) bool {
	ip, _ := netip.ParseAddr(host)
	return host == "localhost" || ip.IsLoopback()
}

func (s *spec) Route() uplink.Route { return s.settings.Route }

func (s *spec) Open(env uplink.Env) uplink.Transport { return &transport{spec: s, env: env} }
