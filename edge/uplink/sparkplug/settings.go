// Package sparkplug is the uplink that makes the gateway an edge node of Sparkplug B 3.0.
//
// Births come from the catalog, and data from the buffer. Sparkplug allows only QoS 0 for both,
// so a Send counts as delivered once the broker has sent it, and all before it, back by subscription.
package sparkplug

import (
	"strings"
	"time"
	"unicode"

	"tidegate/edge/uplink"
	"tidegate/internal/conf"
	"tidegate/internal/mqttconn"
)

// Kind is the `sparkplug` uplink.
var Kind = uplink.Kind{Name: "sparkplug", Settings: settings{}, Parse: parse}

const (
	namespace = "spBv1.0"
	// reserved cannot be part of an id.
	reserved = "/+#"
	maxID    = 200
	// defaultLinger lets a fast device's readings share a publication, each of which is also received and checked.
	defaultLinger = time.Second
)

type settings struct {
	uplink.Route
	mqttconn.Settings
	Group       string        `yaml:"group,required" doc:"Group id. The edge node id is the gateway's name."`
	PrimaryHost string        `yaml:"primary_host" doc:"Id of the host application that must be online for anything to be sent."`
	Confirm     string        `yaml:"confirm" enum:"echo,ping" doc:"What shows delivery: a message's return, or a ping behind it."`
	Linger      time.Duration `yaml:"linger" range:"0s,1h" doc:"How long normal messages may wait to share a publication."`
}

type spec struct {
	settings
	node    string
	options mqttconn.Options
}

func parse(n conf.Node, site *uplink.Site) uplink.Spec {
	s := &spec{node: site.Gateway, settings: settings{Linger: defaultLinger}}
	decoded := n.Decode(&s.settings)
	s.Check(n, mqttconn.Schemes...)
	if decoded {
		checkID(n.Get("group"), "`group`", s.Group)
		checkID(n, "the gateway's name", s.node)
	}
	if s.PrimaryHost != "" {
		checkID(n.Get("primary_host"), "`primary_host`", s.PrimaryHost)
	}
	if s.Group == "STATE" {
		n.Get("group").Errorf("`STATE` is kept for the topics of host applications; choose another group")
	}
	s.options = s.Options(n, "tidegate-"+s.node+"-sparkplug")
	if claimed := site.ClaimClientID(n, s.URL.Host, s.options.ClientID); !claimed {
		return s
	}
	if holder, taken := site.ClaimSession(s.URL.Host + "\n" + s.Group); taken {
		n.Errorf("uplink `%s` is the same edge node on the same broker; give one its own `group`", holder)
	}
	return s
}

func checkID(n conf.Node, what, id string) {
	if id == "" || len(id) > maxID || strings.ContainsAny(id, reserved) || strings.ContainsFunc(id, unicode.IsControl) {
		n.Errorf("%s is a Sparkplug id, which has 1 to %d bytes and no `/`, `+`, `#` or control character", what, maxID)
	}
}

func (s *spec) Route() uplink.Route { return s.settings.Route }

func (s *spec) Open(env uplink.Env) uplink.Transport { return &transport{spec: s, env: env} }

// topic is that of one of the node's messages, such as NBIRTH. A device's has one more level.
func (s *spec) topic(verb string) string {
	return namespace + "/" + s.Group + "/" + verb + "/" + s.node
}

func (s *spec) stateTopic() string { return namespace + "/STATE/" + s.PrimaryHost }

func (s *spec) echoes() bool { return s.Confirm != "ping" }
