// Package http is the uplink to an HTTP server: arrays of JSON records, a shape, or InfluxDB's line protocol.
package http

import (
	"cmp"
	"crypto/tls"
	"errors"
	"net/http"
	"net/url"
	"strings"
	"time"

	"tidegate/edge/catalog"
	"tidegate/edge/uplink"
	"tidegate/edge/uplink/influx"
	"tidegate/edge/uplink/shape"
	"tidegate/internal/conf"
	"tidegate/internal/link"
)

// Kind is the `http` uplink.
var Kind = uplink.Kind{Name: "http", Settings: settings{}, Parse: parse}

const (
	defaultMessageSize = 250_000
	// defaultLinger is under the buffer's default sync, so that what waits for a batch need not go to the card.
	defaultLinger = 500 * time.Millisecond
)

type settings struct {
	uplink.Route
	link.Login
	influx.Settings
	TLS    link.TLS        `yaml:"tls" doc:"Certificates for https://."`
	Method string          `yaml:"method" enum:"POST,PUT,PATCH" doc:"The method; POST if left out."`
	Format string          `yaml:"format" enum:"json,influx" doc:"Arrays of JSON records, the default, or InfluxDB's line protocol."`
	Shape  *shape.Settings `yaml:"shape" doc:"Paths and bodies of your own, in place of a format."`
	Gzip   *bool           `yaml:"gzip" doc:"Whether to compress bodies; if left out, unless the server cannot take that."`

	MaxMessageSize conf.Size     `yaml:"max_message_size" range:"256B,16MiB" doc:"Size of a batch, before compression."`
	MaxRate        float64       `yaml:"max_rate" range:"0.001," doc:"Most requests in a second."`
	Linger         time.Duration `yaml:"linger" range:"0s,1h" doc:"How long normal messages may wait to share a request."`
}

type spec struct {
	settings
	gateway string
	header  http.Header
	tls     *tls.Config
	shape   *shape.Shape // may be nil
}

func parse(n conf.Node, site *uplink.Site) uplink.Spec {
	s := &spec{gateway: site.Gateway}
	s.Method = http.MethodPost
	s.MaxMessageSize = defaultMessageSize
	s.Linger = defaultLinger
	n.Decode(&s.settings)
	s.settings.Route.Check(n, "http", "https")
	s.tls = s.TLS.Config(n.Get("tls"))
	s.shape = shape.Parse(n.Get("shape"), s.Shape, shape.Protocol{AddressKey: "path", Check: checkPath, Escape: escape}, site)

	s.checkURL(n.Get("url"), s.URL)
	for _, u := range s.Fallback {
		s.checkURL(n.Get("fallback"), u)
	}
	if s.isInflux() {
		s.Settings.Check(n)
		s.header = s.Header(n, "Token")
		s.Gzip = cmp.Or(s.Gzip, new(true))
		if s.shape != nil {
			n.Get("shape").Errorf("`shape` takes the place of `format: influx`; give only one of them")
		}
		return s
	}
	s.header = s.Header(n, "Bearer")
	for _, key := range []string{"measurement", "tags"} {
		if n.Get(key).Present() {
			n.Get(key).Errorf("`%s` needs `format: influx`", key)
		}
	}
	return s
}

func (s *spec) isInflux() bool { return s.Format == "influx" }

func (s *spec) checkURL(at conf.Node, u link.URL) {
	if strings.ContainsAny(u.Path, "{}") || strings.Contains(u.RawQuery, "{{") {
		at.Errorf("braces in the URL would be sent as they stand; put the part that varies in the `path` of a `shape`")
	}
	if s.isInflux() && u.Host != "" {
		influx.CheckURL(at, u.URL)
	}
}

func checkPath(at conf.Node, path string) {
	parsed, err := url.Parse("/" + strings.TrimPrefix(path, "/"))
	if err != nil || parsed.Host != "" || strings.ContainsAny(path, "# ") || strings.Contains(path, "://") {
		at.Errorf("`path` must be a path, with a query if need be, such as /devices/{{ $device }}; write a space as %%20")
	}
}

// escape refuses dots alone, since servers take them for a way up the path however they are written.
func escape(value string) (string, error) {
	if value == "." || value == ".." {
		return "", errors.New("it is only dots")
	}
	return link.Escape(value), nil
}

// target is a server's URL, with the path and query of a shape added to its own.
func target(server url.URL, address string) string {
	path, query, _ := strings.Cut(address, "?")
	query = strings.Trim(server.RawQuery+"&"+query, "&")
	text := server.Scheme + "://" + server.Host + server.EscapedPath()
	if path != "" {
		text = strings.TrimSuffix(text, "/") + "/" + strings.TrimPrefix(path, "/")
	}
	if query != "" {
		text += "?" + query
	}
	return text
}

func (s *spec) Route() uplink.Route { return s.settings.Route }

func (s *spec) Sample(devices []*catalog.Entry) []string {
	switch {
	case s.shape != nil:
		return s.shape.Sample(devices)
	case s.isInflux() && len(devices) > 0:
		line := influx.NewEncoder(s.Settings, uplink.Env{Gateway: s.gateway}).Sample(shape.SampleReading(devices[0], nil, nil))
		return []string{"a reading: " + line}
	default:
		return nil
	}
}
