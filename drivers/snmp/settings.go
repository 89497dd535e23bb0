//go:build !slim

package snmp

import (
	"cmp"
	"context"
	"errors"
	"net"
	"strconv"
	"strings"
	"time"

	"tidegate/drivers"
	"tidegate/internal/conf"
	"tidegate/internal/link"
)

// Driver is the `snmp` driver.
var Driver = drivers.Driver{
	Name:     "snmp",
	Settings: settings{},
	Point:    pointSettings{},
	Parse:    parse,
	Needs:    needs,
	Scan:     &scanCommand,
}

// agent is how an agent is reached.
type agent struct {
	URL             link.URL      `yaml:"url,required" doc:"udp://host:port. The default port is 161."`
	Version         string        `yaml:"version" enum:"1,2c,3" doc:"The default is 3 with a username, and otherwise 2c."`
	Community       conf.Secret   `yaml:"community" doc:"The password of versions 1 and 2c. The default is public."`
	WriteCommunity  conf.Secret   `yaml:"write_community" doc:"The community for sets, if it is another."`
	Username        string        `yaml:"username" doc:"The user of version 3."`
	Auth            string        `yaml:"auth" enum:"md5,sha,sha224,sha256,sha384,sha512" doc:"How the user's messages are signed."`
	AuthPassword    conf.Secret   `yaml:"auth_password" doc:"The password for auth."`
	Privacy         string        `yaml:"privacy" enum:"des,aes,aes192,aes256,aes192c,aes256c" doc:"How they are encrypted."`
	PrivacyPassword conf.Secret   `yaml:"privacy_password" doc:"The password for privacy."`
	Context         string        `yaml:"context" doc:"The context name of version 3."`
	Timeout         time.Duration `yaml:"timeout" range:"1ms,30s" doc:"How long to wait for a reply. The default is 2s."`
	Retries         int           `yaml:"retries" range:"0,10" doc:"How often a read is repeated. The default is 1. A set never is."`
	AnySource       bool          `yaml:"any_source" doc:"Takes replies that come from another address than the one asked."`

	host string
	port uint16
}

type settings struct {
	agent
	MaxPoints int    `yaml:"max_points" range:"1,100" doc:"Most points in one request. The default is 25."`
	Row       string `yaml:"row" doc:"The name of the table row, for the points that have row_by and no row."`
}

func defaultAgent() agent { return agent{Timeout: 2 * time.Second, Retries: 1} }

// shortestPassword is from RFC 3414, section 11.2.
const shortestPassword = 8

// complete fills in the defaults, and reports settings that do not go together.
func (a *agent) complete() error {
	port, ok := drivers.PortOf(a.URL, 161)
	if !ok || a.URL.Scheme != "udp" {
		return errors.New("`url` must be udp://host or udp://host:port")
	}
	a.host = a.URL.Hostname()
	a.port = port
	if a.Version == "" && a.Username != "" {
		a.Version = "3"
	}
	a.Version = cmp.Or(a.Version, "2c")
	if a.Version != "3" {
		a.Community = cmp.Or(a.Community, "public")
		if a.Username+a.Auth+a.Privacy+a.Context != "" || a.AuthPassword+a.PrivacyPassword != "" {
			return errors.New("`username`, `auth`, `privacy`, their passwords and `context` are for version 3")
		}
		return nil
	}
	switch {
	case a.Username == "" || a.Community+a.WriteCommunity != "":
		return errors.New("version 3 takes a `username`, and no `community`")
	case (a.Auth == "") != (a.AuthPassword == ""):
		return errors.New("`auth` and `auth_password` go together")
	case (a.Privacy == "") != (a.PrivacyPassword == ""):
		return errors.New("`privacy` and `privacy_password` go together")
	case a.Privacy != "" && a.Auth == "":
		return errors.New("`privacy` needs `auth`")
	case a.Auth != "" && len(a.AuthPassword) < shortestPassword, a.Privacy != "" && len(a.PrivacyPassword) < shortestPassword:
		return errors.New("a password of version 3 has at least 8 characters")
	}
	return nil
}

func (a *agent) address() string { return net.JoinHostPort(a.host, strconv.Itoa(int(a.port))) }

type spec struct {
	settings
	*profile
	poll time.Duration
}

func parse(d *drivers.Declaration) drivers.Spec {
	d.Neutral = drivers.NeutralKeys{
		Device: strings.Fields(`community community_file write_community write_community_file auth auth_password
			auth_password_file privacy privacy_password privacy_password_file any_source max_points`),
		Point: []string{"set_as"},
	}
	s := &spec{settings: settings{agent: defaultAgent(), MaxPoints: 25}, poll: d.Poll}
	if !d.Settings.Decode(&s.settings) {
		return nil
	}
	if err := s.complete(); err != nil {
		d.Settings.Errorf("%v", err)
	}
	s.profile = drivers.Memo(d, profileKey{row: s.Row}, func() *profile { return newProfile(d.Points, s.Row) })
	if len(s.points) == 0 {
		d.At.Errorf("an SNMP device needs `points`, or a `profile` that has them; `tidegate scan snmp://HOST` lists them")
	}
	return s
}

func (s *spec) Points() ([]drivers.Point, bool) { return s.points, false }

// needs finds the agent's address and a route to it. It sends the agent nothing, since that would be a login.
func needs(of drivers.Spec) drivers.Needs {
	address := of.(*spec).address()
	run := func(ctx context.Context) (string, error) {
		conn, err := new(net.Dialer).DialContext(ctx, "udp", address)
		if err != nil {
			return "", err
		}
		return "there is a route to it; `tidegate read` shows whether it answers", conn.Close()
	}
	return drivers.Needs{Checks: []drivers.Check{{Subject: "SNMP agent " + address, Run: run}}}
}
