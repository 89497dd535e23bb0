// Package homeassistant announces the catalog to Home Assistant by MQTT discovery, and takes its commands.
//
// Home Assistant dates a state by its arrival. So states come from the catalog,
// on topics of their own, and never from the buffer, whose backlog would pass for the present.
package homeassistant

import (
	"context"
	"maps"
	"math"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"tidegate/drivers"
	"tidegate/edge/catalog"
	"tidegate/edge/command"
	"tidegate/edge/uplink"
	"tidegate/internal/clock"
	"tidegate/internal/mqttconn"
)

const (
	discoveryPrefix = "homeassistant"
	// birthTopic is where Home Assistant says that it has started.
	birthTopic = discoveryPrefix + "/status"
	document   = "homeassistant"
	inFlight   = 8
	// period is the least time between a device's states.
	period = time.Second
	// subscribeTime is how long Home Assistant is given to subscribe to an entity's topics.
	subscribeTime = 5 * time.Second
	// patience is how long a point that the config does not declare may be missing before its entity is removed.
	patience = 25 * time.Hour
)

// Site is the part of an uplink's settings that discovery needs.
type Site struct {
	Gateway     string
	Prefix      string // of states and commands; it ends in a slash
	StatusTopic string
	Retain      bool
	Commands    bool          // writable points get controls
	Period      time.Duration // the least time between states, if that is over a second
}

// Announcer lasts as long as its uplink, and serves one connection at a time.
type Announcer struct {
	site *Site // nil if discovery is off, and only what is left of it is to be removed
	env  uplink.Env

	restarted atomic.Bool
	controls  atomic.Pointer[map[string]control] // by command topic

	running  chan struct{} // holds one during Run, and guards what follows
	began    time.Time
	retained map[string]owner // by topic: all that the broker may hold. It is stored.
	declared map[owner]int64  // when each point was last seen in the config, on the monotonic clock
}

// owner is the point, or the device, that a topic belongs to.
type owner struct {
	Device     string `json:"device"`
	Point      string `json:"point,omitempty"`
	Undeclared bool   `json:"undeclared,omitempty"`
}

// New returns nil if site is nil and nothing is left from a time when it was not.
func New(site *Site, env uplink.Env) *Announcer {
	a := &Announcer{site: site, env: env, began: time.Now(), retained: map[string]owner{}, declared: map[owner]int64{}}
	a.running = make(chan struct{}, 1)
	if err := env.State.Load(document, &a.retained); err != nil {
		env.Log.Error("cannot read which entities Home Assistant has", "error", err)
	}
	if site == nil && len(a.retained) == 0 {
		return nil
	}
	if a.retained == nil {
		a.retained = map[string]owner{}
	}
	return a
}

// Handle takes an incoming message, and reports whether it was for Home Assistant's part. It does not block.
func (a *Announcer) Handle(m mqttconn.Incoming) bool {
	if a.site == nil {
		return false
	}
	if m.Topic == birthTopic {
		if string(m.Payload) == "online" {
			a.restarted.Store(true)
		}
		return true
	}
	if !mqttconn.Matches(a.commandFilter(), m.Topic) {
		return false
	}
	controls := a.controls.Load()
	// An empty message is someone clearing a retained command.
	if controls == nil || len(m.Payload) == 0 || m.TooLarge {
		return true
	}
	if c, found := (*controls)[m.Topic]; found {
		params := command.WriteParams{Device: c.device, Point: c.point, Value: c.value(string(m.Payload))}
		request, _ := command.NewRequest("write", params)
		request.Device = c.device
		request.Retained = m.Retained
		request.Sent = m.Sent
		a.env.Submit(request, func(command.Response) {})
	}
	return true
}

func (a *Announcer) commandFilter() string { return a.site.Prefix + "+/+/set" }

// Run keeps Home Assistant up to date until the connection ends. online publishes the gateway's
// status. It is called only after the states, so that those that the broker has kept are never shown.
func (a *Announcer) Run(conn *mqttconn.Conn, online func()) {
	select {
	case a.running <- struct{}{}:
		defer func() { <-a.running }()
	case <-conn.Done():
		return
	}
	s := &session{Announcer: a, conn: conn, sent: map[string]string{}, places: make(chan struct{}, inFlight)}
	if a.site == nil {
		s.remove(slices.Collect(maps.Keys(a.retained)))
		online()
		return
	}
	changed := a.env.Catalog.Changed()
	s.announce()
	s.subscribe()
	s.sendStates()
	online()

	ticker := time.NewTicker(period)
	defer ticker.Stop()
	announced := time.Now()
	stated := time.Now()
	for {
		select {
		case <-conn.Done():
			return
		case <-ticker.C:
		}
		if time.Since(announced) > subscribeTime && a.restarted.Swap(false) {
			clear(s.sent)
			changed = closed()
		}
		if time.Since(announced) > time.Hour {
			changed = closed() // for the points that have been missing for too long
		}
		select {
		case <-changed:
			changed = a.env.Catalog.Changed()
			s.announce()
			announced = time.Now()
		default:
		}
		if !s.repeatAt.IsZero() && time.Now().After(s.repeatAt) {
			s.repeatAt = time.Time{}
			s.forgetStates()
			online()
			stated = time.Time{}
		}
		if time.Since(stated) >= a.site.Period {
			stated = time.Now()
			s.sendStates()
		}
	}
}

func closed() <-chan struct{} {
	c := make(chan struct{})
	close(c)
	return c
}

// session is what one connection has been sent.
type session struct {
	*Announcer
	conn     *mqttconn.Conn
	sent     map[string]string          // the last payload, by topic
	shown    map[string][]catalog.Point // those that have an entity, by device
	repeatAt time.Time                  // when to repeat the states, if the broker does not keep them for new entities
	places   chan struct{}              // holds one for each publication in flight
	warned   sync.Once
}

func (s *session) subscribe() {
	filters := []string{birthTopic}
	if s.site.Commands {
		filters = append(filters, s.commandFilter())
	}
	for _, filter := range filters {
		if err := s.conn.Subscribe(context.Background(), filter); err != nil && s.conn.Err() == nil {
			s.env.Log.Warn("Home Assistant cannot be heard", "reason", err)
		}
	}
}

// announce publishes the entities that are new or have changed, and removes those that are gone.
func (s *session) announce() {
	before := maps.Clone(s.retained)
	configs := map[string][]byte{}
	controls := map[string]control{}
	wanted := map[string]bool{}
	s.shown = map[string][]catalog.Point{}
	for _, d := range s.env.Catalog.Devices() {
		if !s.env.Only.TakesDevice(d.Name) {
			continue
		}
		for i, p := range d.Points() {
			declared := i < len(d.Entry.Points)
			if !s.shows(d, p, declared) {
				continue
			}
			topic, payload, commandTopic := s.site.entity(d, p)
			configs[topic] = payload
			if commandTopic != "" {
				controls[commandTopic] = control{device: d.Name, point: p.Name, kind: p.Kind}
			}
			s.shown[d.Name] = append(s.shown[d.Name], p)
			s.retained[topic] = owner{Device: d.Name, Point: p.Name, Undeclared: !declared}
			s.retained[s.site.stateTopic(d.Name)] = owner{Device: d.Name}
			wanted[topic] = true
			wanted[s.site.stateTopic(d.Name)] = true
		}
	}
	s.controls.Store(&controls)
	if !maps.Equal(before, s.retained) {
		s.save()
	}
	var gone []string
	for topic, o := range s.retained {
		if !wanted[topic] && !s.mayReturn(o) {
			gone = append(gone, topic)
		}
	}
	s.remove(gone)
	for _, topic := range slices.Sorted(maps.Keys(configs)) {
		if s.publish(topic, configs[topic]) && (!s.site.Retain || s.conn.Limits.NoRetain) {
			s.repeatAt = time.Now().Add(subscribeTime)
		}
	}
}

// shows reports whether a point has an entity. The catalog goes on listing one that a reload has taken out.
func (s *session) shows(d catalog.Device, p catalog.Point, declared bool) bool {
	key := owner{Device: d.Name, Point: p.Name}
	if declared {
		s.declared[key] = math.MaxInt64
	} else if leftAt, was := s.declared[key]; was {
		s.declared[key] = min(leftAt, clock.Now().Mono)
		if d.AfterRules().Get(p.Name).At <= s.declared[key] {
			return false
		}
	}
	return p.Kind != "" && p.Kind != drivers.JSON && s.env.Only.TakesPoint(p.Name)
}

// mayReturn reports whether the catalog may only have yet to hear of a point, as after a restart.
func (s *session) mayReturn(o owner) bool {
	replaced := slices.ContainsFunc(s.shown[o.Device], func(p catalog.Point) bool { return p.Name == o.Point })
	if replaced || time.Since(s.began) > patience || !s.env.Only.TakesDevice(o.Device) {
		return false
	}
	if o.Point != "" && !s.env.Only.TakesPoint(o.Point) {
		return false
	}
	for _, e := range s.env.Catalog.Entries() {
		if e.Name == o.Device || strings.HasPrefix(o.Device, e.Name+"/") {
			untyped := slices.ContainsFunc(e.Points, func(p drivers.Point) bool { return p.Name == o.Point })
			return o.Undeclared || untyped || o.Point == ""
		}
	}
	return false
}

// remove clears retained topics, and forgets each once the broker has confirmed that.
func (s *session) remove(topics []string) {
	if len(topics) == 0 {
		return
	}
	answers := make([]chan error, len(topics))
	for i, topic := range topics {
		answers[i] = make(chan error, 1)
		delete(s.sent, topic)
		_ = s.conn.Publish(mqttconn.Publication{Topic: topic, Retain: true}, func(err error) { answers[i] <- err })
	}
	for i, topic := range topics {
		select {
		case err := <-answers[i]:
			if err == nil {
				delete(s.retained, topic)
			}
		case <-s.conn.Done():
		}
	}
	s.save()
}

func (s *session) save() {
	if err := s.env.State.Save(document, s.retained); err != nil {
		s.env.Log.Error("cannot store which entities Home Assistant has", "error", err)
	}
}

// publish sends a payload unless it was the topic's last, and reports whether it has.
// It leaves most places in flight to the buffer's messages, and lets no state grow old in a queue.
func (s *session) publish(topic string, payload []byte) bool {
	if s.sent[topic] == string(payload) {
		return false
	}
	s.sent[topic] = string(payload)
	const overhead = 10
	if limit := s.conn.Limits.PacketBytes; limit > 0 && len(topic)+len(payload)+overhead > limit {
		s.warned.Do(func() { s.env.Log.Warn("a message for Home Assistant is too large for the broker", "topic", topic) })
		return false
	}
	select {
	case s.places <- struct{}{}:
	case <-s.conn.Done():
		return false
	}
	_ = s.conn.Publish(mqttconn.Publication{Topic: topic, Payload: payload, Retain: s.site.Retain}, func(err error) {
		<-s.places
		if err != nil {
			s.warned.Do(func() { s.env.Log.Warn("a message for Home Assistant was refused", "topic", topic, "reason", err) })
		}
	})
	return true
}
