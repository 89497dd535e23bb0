// Package mqtt makes devices of what is published on a broker on the site.
//
// Devices with the same connection settings share one connection. A message
// is acknowledged only once all that was made of it has been buffered,
// filtered out or counted as dropped.
package mqtt

import (
	"slices"
	"time"

	"tidegate/drivers"
	"tidegate/drivers/payload"
	"tidegate/internal/link"
	"tidegate/internal/mqttconn"
)

// Driver is the `mqtt` driver.
var Driver = drivers.Driver{Name: "mqtt", Settings: settings{}, Point: pointSettings{}, Parse: parse, Check: checkClientIDs}

type settings struct {
	URL link.URL `yaml:"url,required" doc:"The broker: mqtt://, mqtts://, ws:// or wss://."`
	mqttconn.Settings
	payload.Dialect
	timeSettings
	Topic        topic           `yaml:"topic" doc:"Topic to subscribe to. A level may be {device}, {point}, + or a final #."`
	Root         payload.Path    `yaml:"root" doc:"JSON path of the record, or list of records, within a message."`
	Device       payload.Path    `yaml:"device" doc:"JSON path, in a record, of the id of the device that it is about."`
	DeviceMatch  payload.Pattern `yaml:"device_match" doc:"Regular expression whose first group, in a message that is not JSON, is the id of its device."`
	Time         payload.Path    `yaml:"time" doc:"JSON path, in a record, of its time: Unix time, ISO 8601, or as time_format says."`
	Retained     bool            `yaml:"retained" doc:"Takes retained messages, whose age is unknown, as readings."`
	OfflineAfter time.Duration   `yaml:"offline_after" range:"100ms," doc:"Time without a message after which a device is offline."`
	Availability *availability   `yaml:"availability" doc:"Where the device says whether it is there, as by its last will."`
	OnlineTopic  topic           `yaml:"online_topic" doc:"Topic on which any message says that the device is there. It may hold {device}."`
	OfflineTopic topic           `yaml:"offline_topic" doc:"Topic on which any message says that the device has gone. It may hold {device}."`
	MaxDevices   int             `yaml:"max_devices" range:"1,100000" doc:"Most devices that topics or records may name."`
}

type availability struct {
	Topic   topic  `yaml:"topic,required" doc:"The topic, which may hold {device}."`
	Offline string `yaml:"offline" doc:"The payload that means that it has gone, in any case; offline by default."`
}

type spec struct {
	settings
	*profile
	name          string
	connection    brokerKey
	options       mqttconn.Options
	many          bool // its messages are about devices that they name
	subscriptions []subscription
}

// subscription is a topic, and the slots that its messages fill.
type subscription struct {
	topic    topic
	filter   string // topic, with + for each placeholder
	slots    []int
	picker   *payload.Picker // of those slots; nil if it cannot read them
	presence presence
}

// presence is what a topic says of whether the device is there.
type presence uint8

const (
	ofValues       presence = iota // nothing; its messages are readings
	ofAvailability                 // its payload says which
	ofOnline
	ofOffline
)

func parse(d *drivers.Declaration) drivers.Spec {
	s := &spec{settings: settings{MaxDevices: 1000}, name: d.Name}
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
	key := profileKey{dialect: s.Dialect, hasTopic: s.Topic != nil, topicNamesPoint: s.Topic.has(pointLevel)}
	s.profile = drivers.Memo(d, key, func() *profile { return newProfile(d.Points, key) })
	s.subscribeToPoints()
	if s.Availability != nil {
		s.addPresence(s.Availability.Topic, ofAvailability)
	}
	s.addPresence(s.OnlineTopic, ofOnline)
	s.addPresence(s.OfflineTopic, ofOffline)
	for i, sub := range s.subscriptions {
		s.subscriptions[i].filter = sub.topic.filter().String()
	}
	namesDevice := func(sub subscription) bool { return sub.topic.has(deviceLevel) }
	s.many = s.namedByRecords() || slices.ContainsFunc(s.subscriptions, namesDevice)
	s.checkTopics(d)
	return s
}

// subscribeToPoints makes a subscription for each topic that points are read from.
func (s *spec) subscribeToPoints() {
	if s.schema == nil && s.Topic != nil {
		s.subscriptions = []subscription{{topic: s.Topic}}
	}
	for slot, origin := range s.origins {
		from := origin.on(s.Topic)
		i := slices.IndexFunc(s.subscriptions, func(sub subscription) bool { return slices.Equal(sub.topic, from) })
		if i < 0 {
			i = len(s.subscriptions)
			s.subscriptions = append(s.subscriptions, subscription{topic: from})
		}
		s.subscriptions[i].slots = append(s.subscriptions[i].slots, slot)
	}
	for i, sub := range s.subscriptions {
		s.subscriptions[i].picker = s.pickerOf(sub.slots)
	}
}

// addPresence puts the topic first, so that a wildcard for readings does not take its messages too.
func (s *spec) addPresence(t topic, says presence) {
	if t != nil {
		s.subscriptions = slices.Insert(s.subscriptions, 0, subscription{topic: t, presence: says})
	}
}

// namedByRecords reports whether a device's id is in its messages, and not in their topic.
func (s *spec) namedByRecords() bool { return s.Device != nil || s.DeviceMatch.Regexp() != nil }

func (s *spec) checkTopics(d *drivers.Declaration) {
	if len(s.subscriptions) == 0 && len(s.declared) == 0 {
		d.At.Errorf("an MQTT device needs a `topic`, or `points` that have their own")
	}
	if re := s.DeviceMatch.Regexp(); re != nil && (re.NumSubexp() == 0 || s.Device != nil || s.Root != nil) {
		d.Settings.Get("device_match").Errorf("`device_match` needs a group in brackets for the id, " +
			"and takes no `device` or `root`")
	}
	for _, p := range s.declared {
		if c := s.commands[p.Name]; c != nil {
			s.checkPublish(d.Points.Get(p.Name), c.topic)
		}
	}
	for _, sub := range s.subscriptions {
		switch named := sub.topic.has(deviceLevel); {
		case sub.topic.has(idLevel):
			d.At.Errorf("the topic %s has {id}, which is only for `publish` and `response`", sub.topic)
		case named && s.namedByRecords() && sub.presence == ofValues:
			d.Settings.Get("device").Errorf("give `device` or a topic with {device}, not both")
		case s.many && !named && (!s.namedByRecords() || sub.presence != ofValues):
			d.At.Errorf("the topic %s needs a {device} level, since the entry stands for many devices", sub.topic)
		case !s.many && (sub.topic.has("+") || sub.topic.has("#")):
			d.At.Warnf("whatever is published on %s is taken to be from this one device; {device} and {point} tell topics apart",
				sub.topic)
		case named && sub.topic[:slices.Index(sub.topic, deviceLevel)].has("+"):
			d.At.Warnf("devices with one id under different values of the + in %s are taken to be one; "+
				"a second {device} in its place tells them apart", sub.topic)
		}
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
