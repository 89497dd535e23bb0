// Package mqtt makes devices of what is published on a broker on the site.
//
// Devices with the same connection settings share one connection. A message
// is acknowledged only once all that was made of it has been buffered,
// filtered out or counted as dropped.
package mqtt

import (
	"cmp"
	"slices"
	"time"

	"tidegate/drivers"
	"tidegate/drivers/payload"
	"tidegate/internal/conf"
	"tidegate/internal/link"
	"tidegate/internal/message"
	"tidegate/internal/mqttconn"
)

// Driver is the `mqtt` driver.
var Driver = drivers.Driver{Name: "mqtt", Settings: settings{}, Point: pointSettings{}, Parse: parse, Check: checkClientIDs}

type settings struct {
	URL link.URL `yaml:"url,required" doc:"The broker: mqtt://, mqtts://, ws:// or wss://."`
	mqttconn.Settings
	payload.Dialect
	timeSettings
	Topic        topic         `yaml:"topic" doc:"Topic to subscribe to. A level may be {device}, {point}, + or a final #."`
	Root         payload.Path  `yaml:"root" doc:"JSON path of the record, or list of records, within a message."`
	Device       payload.Path  `yaml:"device" doc:"JSON path, in a record, of the id of the device that it is about."`
	Time         payload.Path  `yaml:"time" doc:"JSON path, in a record, of its time: Unix time, ISO 8601, or as time_format says."`
	Retained     bool          `yaml:"retained" doc:"Takes retained messages, whose age is unknown, as readings."`
	OfflineAfter time.Duration `yaml:"offline_after" range:"100ms," doc:"Time without a message after which a device is offline."`
	Availability *availability `yaml:"availability" doc:"Where the device says whether it is there, as by its last will."`
	MaxDevices   int           `yaml:"max_devices" range:"1,100000" doc:"Most devices that topics or records may name."`
}

type availability struct {
	Topic   topic  `yaml:"topic,required" doc:"The topic, which may hold {device}."`
	Offline string `yaml:"offline" doc:"The payload that means that it has gone, in any case; offline by default."`
}

type pointSettings struct {
	drivers.Point
	payload.Field
	Topic    topic                `yaml:"topic" doc:"Topic of this point, in place of the device's."`
	Send     string               `yaml:"send" enum:"telemetry,attribute" doc:"An attribute is sent when it changes."`
	Publish  topic                `yaml:"publish" doc:"Topic that a write is published to. A level may be {device}."`
	Command  conf.Code            `yaml:"command" doc:"Payload of a write, with {value} replaced; by default the value alone."`
	Commands map[string]conf.Code `yaml:"commands" doc:"The payload for each value that may be written."`
	Allow    payload.Pattern      `yaml:"allow" doc:"Regular expression for the texts that may be written."`
	Retain   bool                 `yaml:"retain" doc:"Has the broker retain a write, and repeat it whenever the device connects."`
}

type spec struct {
	settings
	name          string
	connection    brokerKey
	options       mqttconn.Options
	many          bool // its messages are about devices that they name
	declared      []drivers.Point
	schema        *message.Schema  // nil if messages name their own values
	readers       []payload.Reader // by slot of the schema
	subscriptions []subscription
	commands      map[string]*command
	attributes    []string // the points that are sent as such
}

// subscription is a topic, and the slots that its messages fill.
type subscription struct {
	topic    topic
	filter   string // topic, with + for each placeholder
	slots    []int
	presence bool // it is the availability topic
}

type command struct {
	payload.Command
	topic  topic
	filter string // topic, with + for each placeholder
	retain bool
}

func parse(d *drivers.Declaration) drivers.Spec {
	s := &spec{settings: settings{MaxDevices: 1000}, name: d.Name, commands: map[string]*command{}}
	if !d.Settings.Decode(&s.settings) {
		return nil
	}
	s.URL.CheckScheme(d.Settings.Get("url"), mqttconn.Schemes...)
	s.options = s.Options(d.Settings, "")
	s.options.RetainedMeansStored = true
	if s.Time == nil && s.timeSettings != (timeSettings{}) {
		d.Settings.Errorf("`time_format` and `timezone` need `time`, the path of a record's time")
	}
	s.connection = brokerKey{
		url:       s.URL.String(),
		username:  s.Username,
		clientID:  s.ClientID,
		version:   s.Version,
		password:  s.Password,
		keepalive: s.Keepalive,
		tls:       d.Settings.Get("tls").Digest(),
	}
	var names []string
	for _, e := range d.Points.Entries() {
		var p pointSettings
		e.Value.Decode(&p)
		p.Declare(e)
		p.Names = p.EnumNames()
		if s.addPoint(e.Value, &p) {
			names = append(names, p.Name)
		}
		s.declared = append(s.declared, p.Point)
	}
	if names != nil {
		s.schema = message.NewSchema(message.Telemetry, names...)
	} else if s.Topic != nil {
		s.subscriptions = []subscription{{topic: s.Topic}}
	}
	if s.Availability != nil {
		s.subscriptions = slices.Insert(s.subscriptions, 0, subscription{topic: s.Availability.Topic, presence: true})
	}
	for i, sub := range s.subscriptions {
		s.subscriptions[i].filter = sub.topic.filter().String()
	}
	namesDevice := func(sub subscription) bool { return sub.topic.has(deviceLevel) }
	s.many = s.Device != nil || slices.ContainsFunc(s.subscriptions, namesDevice)
	s.checkTopics(d)
	return s
}

// addPoint reports whether the point can be read. One that is written is read only if it says from where.
func (s *spec) addPoint(n conf.Node, p *pointSettings) (readable bool) {
	from := p.Topic
	if from == nil {
		from = s.Topic
	}
	readable = !p.Writable || p.Given() || p.Topic != nil
	if from.has(pointLevel) {
		from = from.with(pointLevel, cmp.Or(p.From, p.Name))
		p.From = ""
		readable = true
	}
	r := p.Reader(n, s.Dialect, p.Name, p.Unit)
	p.Kind = r.Selector.Kind()
	s.addCommand(n, p, r.Selector)
	switch {
	case p.From != "":
		n.Get("from").Errorf("`from` names the {point} level of a topic, and this one has none; a JSON key is given with `json`")
	case readable && from == nil:
		n.Errorf("the point needs a `topic`, or its device does")
	case readable:
		i := slices.IndexFunc(s.subscriptions, func(sub subscription) bool { return slices.Equal(sub.topic, from) })
		if i < 0 {
			i = len(s.subscriptions)
			s.subscriptions = append(s.subscriptions, subscription{topic: from})
		}
		s.subscriptions[i].slots = append(s.subscriptions[i].slots, len(s.readers))
		s.readers = append(s.readers, r)
		if p.Send == "attribute" {
			s.attributes = append(s.attributes, p.Name)
		}
		return true
	}
	return false
}

func (s *spec) addCommand(n conf.Node, p *pointSettings, selector *payload.Selector) {
	switch {
	case !p.Writable && (p.Publish != nil || p.Command != "" || p.Commands != nil || p.Retain):
		n.Errorf("`publish`, `command`, `commands` and `retain` need `writable: true`")
	case !p.Writable:
	case p.Publish == nil || !p.Publish.with(deviceLevel, "id").literal():
		n.Errorf("a writable point needs `publish`, a topic with no wildcard and no {point}")
	default:
		c := &command{
			Command: payload.Command{Selector: selector, Allow: p.Allow},
			topic:   p.Publish,
			filter:  p.Publish.filter().String(),
			retain:  p.Retain,
		}
		payload.Declare(&c.Command, n, p.Command, p.Commands)
		s.commands[p.Name] = c
		p.ReadsAs = c.ReadsAs
	}
}

func (s *spec) checkTopics(d *drivers.Declaration) {
	if len(s.subscriptions) == 0 && len(s.declared) == 0 {
		d.At.Errorf("an MQTT device needs a `topic`, or `points` that have their own")
	}
	for _, p := range s.declared {
		if c := s.commands[p.Name]; c != nil {
			s.checkPublish(d.Points.Get(p.Name), c.topic)
		}
	}
	for _, sub := range s.subscriptions {
		switch named := sub.topic.has(deviceLevel); {
		case named && s.Device != nil && !sub.presence:
			d.Settings.Get("device").Errorf("give `device` or a topic with {device}, not both")
		case s.many && !named && (s.Device == nil || sub.presence):
			d.At.Errorf("the topic %s needs a {device} level, since the entry stands for many devices", sub.topic)
		case !s.many && (sub.topic.has("+") || sub.topic.has("#")):
			d.At.Warnf("whatever is published on %s is taken to be from this one device; {device} and {point} tell topics apart",
				sub.topic)
		}
	}
}

// checkPublish sees to it that a write reaches one device, and no other.
func (s *spec) checkPublish(point conf.Node, to topic) {
	at := point.Get("publish")
	levels := to.count(deviceLevel)
	differs := func(sub subscription) bool {
		return sub.topic.has(deviceLevel) && sub.topic.count(deviceLevel) != levels
	}
	switch {
	case !s.many && levels > 0:
		at.Errorf("{device} in `publish` needs an entry that stands for many devices")
	case s.many && levels == 0:
		at.Errorf("an entry that stands for many devices cannot be written without a {device} level in `publish`")
	case s.many && slices.ContainsFunc(s.subscriptions, differs):
		at.Errorf("`publish` needs as many {device} levels as the topics that are read")
	case s.many && point.Get("shared").Present():
		point.Get("shared").Errorf("`shared` is for a device with an entry of its own")
	}
}

func (s *spec) Points() ([]drivers.Point, bool) { return s.declared, s.schema == nil && s.Topic != nil }

// checkClientIDs finds two connections that would keep evicting each other.
func checkClientIDs(devices []drivers.Declared) {
	first := map[[2]string]*spec{}
	for _, d := range devices {
		s := d.Spec.(*spec)
		key := [2]string{s.URL.Host, s.ClientID}
		if other := first[key]; other == nil {
			first[key] = s
		} else if s.ClientID != "" && other.connection != s.connection {
			d.At.Errorf("`%s` has the same `client_id` with other connection settings, "+
				"and the broker allows only one of the two", other.name)
		}
	}
}
