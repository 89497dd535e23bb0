// Package thingsboard is the uplink to a ThingsBoard server, over its MQTT
// gateway API. Each device is a child of the gateway there.
package thingsboard

import (
	"errors"
	"slices"
	"strings"
	"time"

	"tidegate/edge/uplink"
	"tidegate/internal/conf"
	"tidegate/internal/message"
	"tidegate/internal/mqttconn"
	"tidegate/rules"
)

// Kind is the `thingsboard` uplink.
var Kind = uplink.Kind{Name: "thingsboard", Settings: settings{}, Parse: parse}

type settings struct {
	uplink.Route
	mqttconn.Settings
	Token      conf.Secret               `yaml:"token" doc:"Access token of the gateway device."`
	Provision  *provisionSettings        `yaml:"provision" doc:"Has the server create the gateway device at the first connection."`
	DeviceName string                    `yaml:"device_name" doc:"What a device is called on the server, with {device} and perhaps {gateway} in it."`
	Limits     limitSettings             `yaml:"limits" doc:"Limits to keep to, besides those that the server reports."`
	Shared     []string                  `yaml:"shared_attributes" doc:"Shared attributes to fetch for the rules whenever a device connects."`
	Devices    map[string]deviceSettings `yaml:"devices" doc:"RPC methods and shared attributes, by device or profile."`
	Statistics time.Duration             `yaml:"statistics" doc:"Time between the gateway dashboard's statistics; 0s sends none."`
	Logs       bool                      `yaml:"logs" doc:"Sends the gateway's log to the gateway dashboard, with the statistics."`
}

type provisionSettings struct {
	Key         conf.Secret `yaml:"key,required" doc:"Provision device key of the device profile."`
	Secret      conf.Secret `yaml:"secret,required" doc:"Provision device secret of the device profile."`
	Name        string      `yaml:"name" doc:"Name of the gateway device, in place of the gateway's own."`
	Credentials string      `yaml:"credentials" enum:"token,basic,x509" doc:"Kind of credentials to register; x509 registers tls.cert_file."`
}

type limitSettings struct {
	Payload conf.Size `yaml:"payload" range:"1KiB,16MiB" doc:"Largest MQTT packet."`
	Gateway rateLimit `yaml:"gateway" doc:"Rates for the gateway's own traffic."`
	Devices rateLimit `yaml:"devices" doc:"Rates that all devices share."`
}

type deviceSettings struct {
	Methods   map[string]method `yaml:"methods" doc:"RPC methods that read or write one point, by name."`
	Reply     string            `yaml:"reply" enum:"value,result,success,output" doc:"What those methods answer: the bare value, {result: {value}}, {success} or {result: {result}}."`
	Shared    map[string]string `yaml:"shared" doc:"The point that each shared attribute sets, where their names differ."`
	Names     string            `yaml:"names" doc:"For an entry that stands for many devices, what the rules rename them to, with {id}; ENTRY/{id} by default."`
	Connector string            `yaml:"connector" doc:"Connector to list the device under in the gateway dashboard, in place of its driver."`
}

type method struct {
	Read  string `yaml:"read" doc:"Point whose value the method answers with."`
	Write string `yaml:"write" doc:"Point that the method sets to its params."`

	Value   params `yaml:"value" doc:"JSON that is written whatever the params are."`
	Default params `yaml:"default" doc:"JSON that is written if the call has no params."`
	Reply   string `yaml:"reply" enum:"value,result,success,output" doc:"What this method answers, in place of the device's reply."`
}

// params is a value that the config gives as a call would, in JSON.
type params struct{ message.Value }

// UnmarshalText implements encoding.TextUnmarshaler.
func (p *params) UnmarshalText(text []byte) error {
	if p.UnmarshalJSON(text) != nil || !p.Good() {
		return errors.New(`expected JSON other than null, such as true, 5, '"on"' or '[2, 4]'`)
	}
	return nil
}

type spec struct {
	settings
	options mqttconn.Options
	at      conf.Node
	naming  naming
	// mayShareDevices says that other sites may have the same devices on the server, and get the commands that are meant for them.
	mayShareDevices bool
}

func parse(n conf.Node, site *uplink.Site) uplink.Spec {
	gateway := site.Gateway
	s := settings{Statistics: time.Minute}
	decoded := n.Decode(&s)
	s.Check(n, mqttconn.Schemes...)
	if s.Version != "" && s.Version != "5" {
		n.Get("version").Errorf("this uplink needs MQTT 5: on 3.1.1 ThingsBoard acknowledges what it has refused")
	}
	if s.Statistics > 0 && s.Statistics < time.Second {
		n.Get("statistics").Errorf("`statistics` must be at least 1s, or 0s for none")
	}
	if decoded {
		s.checkLogin(n)
	}
	options := s.Options(n, "tidegate-"+gateway)
	options.Version = "5"
	if s.Token != "" {
		options.Username = string(s.Token)
	}
	parsed := &spec{settings: s, options: options, at: n, naming: s.naming(n, gateway)}
	if !site.Alone {
		parsed.checkDevices(site.Devices)
	}
	parsed.checkClones(site.GatewayAt)
	return parsed
}

func (s *settings) checkLogin(n conf.Node) {
	basic := s.Username != "" || s.Password != ""
	switch certificate := s.TLS.Cert != nil; {
	case s.Token != "" && basic, s.Provision != nil && (s.Token != "" || basic):
		n.Errorf("give only one of `token`, `username` and `password`, and `provision`")
	case s.Provision != nil && s.Provision.Credentials == "x509" && !certificate:
		n.Get("provision").Errorf("`credentials: x509` needs `tls` with a `cert_file` and `key_file`")
	case s.Token == "" && !basic && s.ClientID == "" && !certificate && s.Provision == nil:
		n.Errorf("ThingsBoard needs a login: `token`, `username` and `password`, a certificate under `tls`, or `provision`")
	}
}

// checkDevices records a problem for each name under `devices` that the config lacks.
func (s *spec) checkDevices(devices []rules.Device) {
	var known []string
	for _, d := range devices {
		if s.naming.of(d.Name) == s.naming.gateway {
			s.at.Get("device_name").Demandf("device `%s` would have the name of the gateway's own device in ThingsBoard, which would evict that; "+
				"rename one, or set `device_name: \"{gateway} {device}\"`", d.Name)
		}
		known = append(known, d.Name)
		if d.Profile != "" && !slices.Contains(known, d.Profile) {
			known = append(known, d.Profile)
		}
	}
	for _, e := range s.at.Get("devices").Entries() {
		if !slices.Contains(known, e.Name) {
			e.Key.Unknown("device or profile", e.Name, known)
		}
		for _, d := range devices {
			if _, own := s.Devices[d.Name]; d.Name == e.Name || d.Profile == e.Name && !own {
				s.Devices[e.Name].check(e.Value, d)
			}
		}
	}
}

func (s deviceSettings) check(n conf.Node, d rules.Device) {
	writable := func(at conf.Node, point string) {
		if !slices.Contains(d.Writable, point) {
			at.Unknown("writable point", point, d.Writable)
		}
	}
	for _, e := range n.Get("methods").Entries() {
		switch m := s.Methods[e.Name]; {
		case (m.Read == "") == (m.Write == ""):
			e.Key.Errorf("a method needs either `read` or `write`")
		case m.Value.Good() && m.Default.Good(), m.Read != "" && (m.Value.Good() || m.Default.Good()):
			e.Key.Errorf("only a method with `write` takes `value` or `default`, and not both")
		case m.Write != "":
			writable(e.Value, m.Write)
		case !d.More && !slices.Contains(d.Points, m.Read):
			e.Value.Unknown("point", m.Read, d.Points)
		}
	}
	if s.Names != "" && strings.Count(s.Names, idPlace) != 1 {
		n.Get("names").Errorf("`names` must have {id} once")
	}
	for _, e := range n.Get("shared").Entries() {
		writable(e.Value, s.Shared[e.Name])
	}
}

func (s *spec) Route() uplink.Route { return s.settings.Route }
