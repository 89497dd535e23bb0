// Package homeassistant announces the catalog to Home Assistant by MQTT discovery, and takes its commands.
//
// Home Assistant dates a state by its arrival. So states come from the catalog,
// on topics of their own, and never from the buffer, whose backlog would pass for the present.
package homeassistant

import (
	"maps"
	"slices"
	"sync/atomic"
	"time"

	"tidegate/edge/command"
	"tidegate/edge/uplink"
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
	computed map[owner]bool   // the points that rules made when they were last announced
}

// owner is the point, or the device, that a topic belongs to.
type owner struct {
	Device     string `json:"device"`
	Point      string `json:"point,omitempty"`
	Undeclared bool   `json:"undeclared,omitempty"`
}

// New returns nil if site is nil and nothing is left from a time when it was not.
func New(site *Site, env uplink.Env) *Announcer {
	a := &Announcer{
		site:     site,
		env:      env,
		running:  make(chan struct{}, 1),
		began:    time.Now(),
		declared: map[owner]int64{},
		computed: map[owner]bool{},
	}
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
		request.Indirect = true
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
		due := time.Since(announced) > time.Hour // for the points that have been missing for too long
		if time.Since(announced) > subscribeTime {
			if restarted := a.restarted.Swap(false); restarted {
				clear(s.sent)
				due = true
			}
		}
		select {
		case <-changed:
			due = true
		default:
		}
		if due {
			changed = a.env.Catalog.Changed()
			s.announce()
			announced = time.Now()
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
