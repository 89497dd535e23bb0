// Package httpdevice reads devices that answer HTTP requests, or make them.
//
// One request gives all of a device's points, and a server gets one request at a time.
// An answer that may have been cut short gives no values. A write has a connection of its
// own, and goes out again only if the device has refused it for want of a login.
package httpdevice

import (
	"cmp"
	"crypto/tls"
	"net/http"
	"strings"
	"time"

	"tidegate/drivers"
	"tidegate/drivers/payload"
	"tidegate/internal/conf"
	"tidegate/internal/link"
)

// Driver is the `http` driver.
var Driver = drivers.Driver{
	Name:     "http",
	Settings: settings{},
	Point:    pointSettings{},
	Parse:    parse,
	Check:    checkPushPaths,
	Needs:    needs,
}

type settings struct {
	URL link.URL `yaml:"url" doc:"What is fetched at each poll: http:// or https://."`
	link.Login
	payload.Dialect
	Auth    string          `yaml:"auth" enum:"basic,digest" doc:"How the password is sent; by default as the device asks."`
	SignIn  *signIn         `yaml:"login" doc:"A request that gives a bearer token, and is made again when that expires."`
	Method  string          `yaml:"method" enum:"GET,POST" doc:"Of a poll; POST if there is a body, and otherwise GET."`
	Body    conf.Secret     `yaml:"body" doc:"What a poll sends."`
	Timeout time.Duration   `yaml:"timeout" range:"10ms,30s" doc:"For a whole request, with its login and its answer."`
	MaxKiB  int             `yaml:"max_kib" range:"1,4096" doc:"The largest answer or push that is taken, in KiB."`
	HTML    bool            `yaml:"html" doc:"Takes values from a web page, which otherwise counts as an error page."`
	End     payload.Pattern `yaml:"end" doc:"Regular expression that only a whole answer matches."`
	TLS     tlsSettings     `yaml:"tls" doc:"Certificates, for https://."`
	Push    *pushSettings   `yaml:"push" doc:"Listens for readings that the device sends by itself."`
}

type spec struct {
	settings
	*profile
	period    time.Duration // 0 if the device is not polled
	header    http.Header   // of every request
	basic     string        // the Authorization header for a basic login
	tlsConfig *tls.Config
	clientKey clientKey
}

func parse(d *drivers.Declaration) drivers.Spec {
	s := &spec{settings: settings{Timeout: 5 * time.Second, MaxKiB: 256}}
	if !d.Settings.Decode(&s.settings) {
		return nil
	}
	d.Neutral = drivers.NeutralKeys{
		Device: strings.Fields("auth login token max_kib html end push"),
		Point:  strings.Fields("write method command commands allow reply answer"),
	}
	s.parseClient(d.Settings)
	s.parsePoints(d)
	if s.Push != nil {
		s.Push.check(d.Settings.Get("push"), d.Name)
	}
	switch {
	case s.URL.Host == "" && s.Push == nil:
		d.Settings.Errorf("an HTTP device needs a `url` to poll, or `push`")
	case s.URL.Host != "" && s.Push != nil && s.Push.Device != nil:
		d.Settings.Errorf("an entry with `push.device` stands for many devices, so it has no `url` and cannot be written")
	case s.URL.Host != "" && s.readable() && (s.Push == nil || d.PollGiven):
		s.period = d.Poll
	}
	return s
}

func (s *spec) parseClient(n conf.Node) {
	s.URL.CheckScheme(n.Get("url"), "http", "https")
	if s.Method == http.MethodGet && s.Body != "" {
		n.Get("body").Errorf("a GET has no `body`")
	}
	if s.Body != "" {
		s.Method = http.MethodPost
	}
	s.Method = cmp.Or(s.Method, http.MethodGet)
	s.parseLogin(n)
	s.tlsConfig = s.TLS.config(n.Get("tls"))
	if s.URL.Scheme == "http" && n.Get("tls").Present() {
		n.Get("tls").Errorf("`tls` needs a `url` that starts with https://")
	}
	s.clientKey = clientKey{address: s.URL.Address(), secure: s.URL.Secure(), tls: n.Get("tls").Digest(), maxKiB: s.MaxKiB}
}
