// Package page serves the status page, metrics and health checks over HTTP.
// It is read-only unless `operate` is set, and no request holds up the pipeline.
package page

import (
	"crypto/tls"
	"strings"

	"tidegate/edge/service"
	"tidegate/internal/conf"
	"tidegate/internal/web"
)

// Settings is the `http` section.
type Settings struct {
	Listen   string      `yaml:"listen" doc:"Address to serve on, such as 127.0.0.1:8080, or :8080 for every interface. HTTP is off without it."`
	Password conf.Secret `yaml:"password" doc:"Password for HTTP basic authentication, with any user name. Required beyond loopback."`
	Operate  bool        `yaml:"operate" doc:"Lets whoever has the password change writable points and acknowledge alarms on the page."`
	Hosts    []string    `yaml:"hosts" doc:"DNS names that the gateway is reached by, besides localhost, its own host name and the names in its certificate."`
	TLS      TLS         `yaml:"tls" doc:"Serves HTTPS in place of HTTP."`
}

// TLS is the `http.tls` section.
type TLS struct {
	Cert conf.File `yaml:"cert_file" doc:"PEM certificate, followed by any intermediates."`
	Key  conf.File `yaml:"key_file" doc:"PEM private key of the certificate."`
}

// Config is the checked `http` section.
type Config struct {
	Settings
	certificate *tls.Certificate
}

func (c Config) access() web.Access {
	access := web.Access{Password: string(c.Password), Hosts: c.Hosts, PasswordSetting: "http.password", HostsSetting: "http.hosts"}
	if c.certificate != nil {
		access.Certificate = c.certificate.Leaf
	}
	return access
}

// Kind is the `http` service.
var Kind = service.Kind{Key: "http", Doc: "The status page and metrics.", Settings: Settings{}, Parse: parse}

func parse(n conf.Node, _ service.Site) service.Spec {
	if c := parseConfig(n); c.Listen != "" {
		return c
	}
	return nil
}

// parseConfig records problems in n.
func parseConfig(n conf.Node) Config {
	var c Config
	if !n.Decode(&c.Settings) {
		return c
	}
	if c.TLS.Cert != nil || c.TLS.Key != nil {
		pair, err := tls.X509KeyPair(c.TLS.Cert, c.TLS.Key)
		if err != nil {
			n.Get("tls").Errorf("`cert_file` and `key_file` must hold a certificate and its key: %v", err)
		}
		c.certificate = &pair
	}
	if c.Operate && c.Password == "" {
		n.Get("operate").Errorf("`operate` needs a `password` or `password_file`, even on loopback")
	}
	for _, host := range c.Hosts {
		if !web.IsHostName(host) {
			n.Get("hosts").Errorf("`hosts` takes whole DNS names with no scheme or port, "+
				"such as gateway.example; got %.80q", host)
		}
	}
	c.Listen = strings.TrimSpace(c.Listen)
	if c.Listen != "" {
		c.checkListen(n.Get("listen"))
	}
	return c
}

func (c *Config) checkListen(at conf.Node) {
	listen, ok := service.ParseListen(at, c.Listen, 8080)
	if !ok {
		return
	}
	c.Listen = listen.Address
	switch {
	case listen.Loopback:
	case c.Password == "":
		at.Errorf("other machines can reach %s, so `password` or `password_file` must give a password; "+
			"or listen on 127.0.0.1:%s", c.Listen, listen.Port)
	case c.certificate == nil:
		at.Warnf("without `tls` the page's password crosses the network in the clear")
	}
}
