package mqtt

import (
	"cmp"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"net/url"
	"strings"
	"time"
	"unicode"

	"tidegate/edge/uplink"
	"tidegate/edge/uplink/homeassistant"
	"tidegate/edge/uplink/shape"
	"tidegate/internal/conf"
	"tidegate/internal/mqttconn"
)

// Kind is the `mqtt` uplink.
var Kind = uplink.Kind{Name: "mqtt", Settings: settings{}, Parse: parse}

const (
	// off turns a topic off.
	off = "off"
	// batchBytes is the most that is packed into one message, unless the settings give a size.
	batchBytes    = 120_000
	tokenLifetime = 24 * time.Hour
	// awsProtocol, offered by ALPN, is how AWS tells MQTT with a client certificate from HTTPS on port 443.
	awsProtocol = "x-amzn-mqtt-ca"
)

type settings struct {
	uplink.Route
	mqttconn.Settings
	Preset         string      `yaml:"preset" enum:"aws,azure" doc:"Fills in the topics, flags and limits of AWS IoT Core or Azure IoT Hub."`
	SASKey         conf.Secret `yaml:"sas_key" doc:"An Azure IoT Hub device's key, from which a fresh token is made at each connection."`
	Prefix         string      `yaml:"prefix" doc:"What every topic starts with, in place of tidegate/<gateway name>."`
	Topics         topics      `yaml:"topics" doc:"Whole topics, in place of those under the prefix."`
	RequireExpires bool        `yaml:"require_expires" doc:"Refuses commands with no expires, which lets a quiet link go untested for all of keepalive."`
	Retain         *bool       `yaml:"retain" doc:"Whether the status and the will are retained; true unless a preset says otherwise."`

	Shape *shape.Settings `yaml:"shape" doc:"Topics and payloads of your own, in place of the arrays of records."`

	HomeAssistant bool `yaml:"home_assistant" doc:"Announces each point to Home Assistant, with controls for writable ones."`

	MaxMessageSize conf.Size     `yaml:"max_message_size" range:"256B,128MiB" doc:"Largest payload that the broker takes."`
	MaxRate        float64       `yaml:"max_rate" range:"0.001," doc:"Most publications in a second."`
	MaxBandwidth   conf.Size     `yaml:"max_bandwidth" range:"16B," doc:"Most bytes of payload in a second."`
	MaxInFlight    int           `yaml:"max_in_flight" range:"1,1024" doc:"Most publications that await their acknowledgement."`
	Linger         time.Duration `yaml:"linger" range:"0s,1h" doc:"How long normal messages may wait to share a publication."`
}

type topics struct {
	Telemetry string `yaml:"telemetry" doc:"Topic for readings."`
	Events    string `yaml:"events" doc:"Topic for alarms and other events."`
	Status    string `yaml:"status" doc:"Topic for the status and the will, or off."`
	Request   string `yaml:"request" doc:"Topic filter that commands come by, or off."`
	Response  string `yaml:"response" doc:"Topic for the answers to commands."`
}

// or fills the topics that t leaves out from defaults.
func (t topics) or(defaults topics) topics {
	return topics{
		Telemetry: cmp.Or(t.Telemetry, defaults.Telemetry),
		Events:    cmp.Or(t.Events, defaults.Events),
		Status:    cmp.Or(t.Status, defaults.Status),
		Request:   cmp.Or(t.Request, defaults.Request),
		Response:  cmp.Or(t.Response, defaults.Response),
	}
}

type spec struct {
	settings
	options   mqttconn.Options
	discovery *homeassistant.Site // may be nil
	key       []byte              // SASKey, decoded
	shape     *shape.Shape        // may be nil
}

func parse(n conf.Node, site *uplink.Site) uplink.Spec {
	gateway := site.Gateway
	s := &spec{settings: settings{Prefix: "tidegate/" + gateway}}
	n.Decode(&s.settings)
	s.Check(n, mqttconn.Schemes...)
	checkTopic(n.Get("prefix"), s.Prefix, false)
	if n.Get("prefix").Present() {
		refuseBraces(n.Get("prefix"), s.Prefix)
	}
	s.readTopics(n.Get("topics"))
	s.applyPreset(gateway)
	prefix := s.Prefix
	if prefix != "" && !strings.HasSuffix(prefix, "/") {
		prefix += "/"
	}
	s.Topics = s.Topics.or(topics{
		Telemetry: prefix + "telemetry",
		Events:    prefix + "events",
		Status:    prefix + "status",
		Request:   prefix + "rpc/request",
		Response:  prefix + "rpc/response",
	})
	for _, topic := range []string{s.Topics.Telemetry, s.Topics.Events, s.Topics.Status, s.Topics.Response} {
		if s.Topics.Request != off && topic != off && mqttconn.Matches(s.Topics.Request, topic) {
			n.Get("topics").Errorf("`request` also matches `%s`, so the gateway would take its own messages for commands", topic)
			break
		}
	}
	s.parseShape(n.Get("shape"), site)
	s.Retain = cmp.Or(s.Retain, new(true))
	if s.HomeAssistant {
		s.parseDiscovery(n.Get("home_assistant"), gateway, prefix)
	}
	if s.SASKey != "" {
		var err error
		s.key, err = base64.StdEncoding.DecodeString(string(s.SASKey))
		if err != nil {
			n.Get("sas_key").Errorf("`sas_key` must be the device's key alone, in base64, and not a whole connection string")
		} else if s.Preset != "azure" || s.Password != "" {
			n.Get("sas_key").Errorf("`sas_key` needs `preset: azure`, and takes the place of `password`")
		}
	}
	s.options = s.Options(n, "tidegate-"+gateway)
	site.ClaimClientID(n, s.URL.Host, s.options.ClientID)
	return s
}

func (s *spec) parseDiscovery(n conf.Node, gateway, prefix string) {
	if s.Topics.Status == off {
		n.Errorf("`home_assistant` needs the `status` topic, which tells it when the gateway is offline")
	}
	s.discovery = &homeassistant.Site{
		Gateway:     gateway,
		Prefix:      prefix + "ha/",
		StatusTopic: s.Topics.Status,
		Retain:      *s.Retain,
		Commands:    s.Topics.Request != off && !s.RequireExpires, // a control cannot send `expires`
		Period:      s.Linger,
	}
}

// applyPreset leaves a margin under each service's limits for the answers to commands.
func (s *settings) applyPreset(gateway string) {
	switch s.Preset {
	case "aws":
		s.Retain = cmp.Or(s.Retain, new(false))
		s.MaxMessageSize = cmp.Or(s.MaxMessageSize, 128_000)
		s.MaxRate = cmp.Or(s.MaxRate, 80)
		s.MaxBandwidth = cmp.Or(s.MaxBandwidth, 400_000)
		s.MaxInFlight = cmp.Or(s.MaxInFlight, 90)
	case "azure":
		s.ClientID = cmp.Or(s.ClientID, gateway)
		s.Version = cmp.Or(s.Version, "3.1.1")
		s.Retain = cmp.Or(s.Retain, new(false))
		s.MaxMessageSize = cmp.Or(s.MaxMessageSize, 250_000)
		s.MaxRate = cmp.Or(s.MaxRate, 10)
		s.MaxInFlight = cmp.Or(s.MaxInFlight, 14)
		messages := "devices/" + s.ClientID + "/messages/"
		events := messages + "events/$.ct=application%2Fjson&$.ce=utf-8&kind="
		s.Topics = s.Topics.or(topics{
			Telemetry: events + "telemetry",
			Events:    events + "events",
			Status:    off,
			Request:   messages + "devicebound/#",
			Response:  events + "response",
		})
	}
}

func (s *settings) readTopics(n conf.Node) {
	read := func(key string, topic *string) {
		// Tools that rewrite YAML turn `off` into `false`, which must not become a topic.
		switch on, isSwitch := conf.ReadBool(*topic); {
		case !isSwitch:
			checkTopic(n.Get(key), *topic, key == "request")
			refuseBraces(n.Get(key), *topic)
		case on:
			*topic = ""
		case key == "status" || key == "request":
			*topic = off
		default:
			n.Get(key).Errorf("only `status` and `request` can be off")
		}
	}
	read("telemetry", &s.Topics.Telemetry)
	read("events", &s.Topics.Events)
	read("status", &s.Topics.Status)
	read("request", &s.Topics.Request)
	read("response", &s.Topics.Response)
}

// refuseBraces does not keep the daemon from starting, since a site may have been delivering to such a topic.
func refuseBraces(n conf.Node, topic string) {
	if strings.ContainsAny(topic, "{}") {
		n.Demandf("braces in this topic would be sent as they stand; " +
			"for a topic that varies, use `shape: {topic: \"site/{{ $device }}\", body: ...}`")
	}
}

func checkTopic(n conf.Node, topic string, filter bool) {
	levels := strings.Split(topic, "/")
	for i, level := range levels {
		wildcard := level == "+" || level == "#" && i == len(levels)-1
		switch {
		case len(topic) > maxTopicBytes || strings.ContainsFunc(level, unicode.IsControl):
			n.Errorf("a topic must be at most 1024 bytes long, with no control characters")
		case !strings.ContainsAny(level, "+#") || filter && wildcard:
			continue
		case filter:
			n.Errorf("`+` must be a whole level of the topic, and `#` the whole last one")
		default:
			n.Errorf("a topic cannot hold `+` or `#`")
		}
		return
	}
}

// sasToken signs an Azure IoT Hub device's resource until expiry.
func sasToken(host, device string, key []byte, expiry time.Time) conf.Secret {
	resource := url.QueryEscape(host + "/devices/" + device)
	mac := hmac.New(sha256.New, key)
	fmt.Fprintf(mac, "%s\n%d", resource, expiry.Unix())
	signature := url.QueryEscape(base64.StdEncoding.EncodeToString(mac.Sum(nil)))
	return conf.Secret(fmt.Sprintf("SharedAccessSignature sr=%s&sig=%s&se=%d", resource, signature, expiry.Unix()))
}
