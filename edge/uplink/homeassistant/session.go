package homeassistant

import (
	"context"
	"maps"
	"math"
	"slices"
	"sync"
	"time"

	"tidegate/drivers"
	"tidegate/edge/catalog"
	"tidegate/internal/clock"
	"tidegate/internal/mqttconn"
)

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
			o := owner{Device: d.Name, Point: p.Name, Undeclared: !declared}
			s.retained[topic] = o
			if p.Computed {
				s.computed[o] = true
			} else {
				delete(s.computed, o)
			}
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
		published := s.publish(topic, configs[topic])
		if published && (!s.site.Retain || s.conn.Limits.NoRetain) {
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
	if _, found := s.env.Catalog.Device(o.Device); found && s.computed[o] {
		return false // the rules have withdrawn it
	}
	entry := s.env.Catalog.EntryOf(o.Device)
	if entry == nil {
		return false
	}
	untyped := slices.ContainsFunc(entry.Points, func(p drivers.Point) bool { return p.Name == o.Point })
	return o.Undeclared || untyped || o.Point == ""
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
				delete(s.computed, s.retained[topic])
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
