package uplink

import (
	"time"

	"tidegate/internal/conf"
	"tidegate/rules"
)

// Site is the rest of the config, as an uplink's settings are checked against it.
type Site struct {
	Gateway   string         // the gateway's name
	GatewayAt conf.Node      // `gateway.name`, which may be absent
	Zone      *time.Location // of local times; nil is the system's
	Devices   []rules.Device
	Uplink    string // the name of the one that is being parsed
	// Alone says that a stored copy of one uplink is being read, so that Devices is not known.
	Alone bool

	sessions map[string]string // the uplink that has each
	needs    []need
}

// need is a point that an uplink's settings name.
type need struct {
	at    conf.Node
	point string
}

// Needs declares points that the settings name at a place, for CheckNeeds.
func (s *Site) Needs(at conf.Node, points ...string) {
	for _, point := range points {
		s.needs = append(s.needs, need{at, point})
	}
}

// CheckNeeds records a problem for each such point that no device has and no rule makes.
func (s *Site) CheckNeeds(program *rules.Program) {
	for _, n := range s.needs {
		program.CheckOutput(n.at, n.point)
	}
}

// ClaimSession is for a server that ends a connection when another comes with the same
// session. If an earlier uplink of the site has this one, it returns that uplink's name.
func (s *Site) ClaimSession(session string) (holder string, taken bool) {
	if holder, taken := s.sessions[session]; taken {
		return holder, true
	}
	if s.sessions == nil {
		s.sessions = map[string]string{}
	}
	s.sessions[session] = s.Uplink
	return "", false
}

// ClaimClientID is ClaimSession for an MQTT broker. If the id is taken, it records a problem at n and returns false.
func (s *Site) ClaimClientID(n conf.Node, broker, clientID string) (claimed bool) {
	holder, taken := s.ClaimSession(broker + " " + clientID)
	if taken {
		n.Errorf("uplink `%s` uses the same broker and client id, so the two would keep evicting each other; "+
			"give one its own `client_id`", holder)
	}
	return !taken
}
