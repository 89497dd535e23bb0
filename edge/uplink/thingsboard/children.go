package thingsboard

import (
	"cmp"
	"encoding/json"
	"maps"
	"slices"
	"time"

	"tidegate/drivers"
	"tidegate/edge/command"
	"tidegate/internal/message"
)

// child is a device as one connection knows it. conn.mu guards it.
type child struct {
	description
	name           string    // on the server; empty unless it is connected there
	opened, active time.Time // active is when the server last heard of it
	stale          bool      // its shared attributes are due to be fetched
	attempt        *attempt  // the connect under way, if any
	doubtful       bool      // the server may have it connected without its subscriptions
}

// description is what the config says of a device. It is immutable.
type description struct {
	configured      bool
	profile, driver string
	deviceSettings  // Shared includes the points that have `shared: true`
}

func (d description) connector() string { return cmp.Or(d.Connector, d.driver) }

func (s *spec) describe(d command.Device) description {
	own, ok := s.Devices[d.Name]
	if !ok {
		own = s.Devices[d.Profile]
	}
	shared := map[string]string{}
	for _, p := range d.Points {
		if p.Shared {
			shared[p.Name] = p.Name
		}
	}
	maps.Copy(shared, own.Shared)
	own.Shared = shared
	return description{true, d.Profile, d.Driver, own}
}

func (c *conn) description(device string) description {
	c.mu.Lock()
	defer c.mu.Unlock()
	if ch := c.children[device]; ch != nil {
		return ch.description
	}
	return description{}
}

// lookUp describes a device as the config has it now, which a child learns only at the next tick.
func (c *conn) lookUp(device string) description {
	for _, d := range c.env.Devices() {
		if d.Name == device {
			return c.describe(d)
		}
	}
	return description{}
}

// refresh reads the running config, and returns its devices and those that have left it.
func (c *conn) refresh() (devices []command.Device, removed []string) {
	devices = c.env.Devices()
	c.mu.Lock()
	defer c.mu.Unlock()
	present := make(map[string]bool, len(devices))
	for _, d := range devices {
		present[d.Name] = true
		if c.children[d.Name] == nil {
			c.children[d.Name] = &child{}
		}
		ch := c.children[d.Name]
		now := c.describe(d)
		ch.stale = ch.stale || !maps.Equal(ch.Shared, now.Shared)
		ch.description = now
	}
	for name, ch := range c.children {
		switch {
		case present[name]:
		case ch.configured:
			ch.description = description{}
			removed = append(removed, name)
		case ch.attempt == nil && time.Since(ch.active) > c.timing.quiet:
			delete(c.children, name)
		}
	}
	return devices, removed
}

// tend follows reloads, and keeps quiet children from being dropped.
func (c *conn) tend() {
	ticker := time.NewTicker(c.timing.tick)
	defer ticker.Stop()
	for {
		if err := c.reconcile(); err != nil {
			c.fail(err)
		}
		select {
		case <-ticker.C:
			c.pending.expire(c)
		case <-c.ctx.Done():
			return
		}
	}
}

// reconcile connects each device that is not offline. Only real traffic counts as
// a sign of life to the server, so a quiet one asks for its attributes.
func (c *conn) reconcile() error {
	for group := range slices.Chunk(slices.Concat(c.unconnected(), c.refusals.due()), connectGroup) {
		if err := c.connect(group); err != nil {
			return err
		}
	}
	for _, device := range c.takeQuiet() {
		if name := c.touch(device); name != "" {
			c.fetch(device, name)
		}
	}
	return c.Err()
}

// unconnected disconnects the devices that have left the config, and returns those that should be connected and are not.
func (c *conn) unconnected() (due []string) {
	devices, removed := c.refresh()
	for _, device := range removed {
		c.disconnect(device)
		c.refusals.forget(device)
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, d := range devices {
		ch := c.children[d.Name]
		if ch != nil && ch.name == "" && !isSilent(d.State) && !c.refusals.isFinal(d.Name) {
			due = append(due, d.Name)
		}
	}
	return due
}

// takeQuiet returns the configured children whose attributes are due to be fetched.
func (c *conn) takeQuiet() (quiet []string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for device, ch := range c.children {
		if ch.configured && ch.name != "" && (ch.stale || time.Since(ch.active) > c.timing.quiet) {
			ch.stale = false
			quiet = append(quiet, device)
		}
	}
	return quiet
}

// touch returns the device's name on the server if it is connected there, and counts it as active.
func (c *conn) touch(device string) (name string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	ch := c.children[device]
	if ch == nil {
		return ""
	}
	ch.active = time.Now()
	return ch.name
}

// forget marks a device as not connected, and returns the name that it had on the server.
func (c *conn) forget(device string) (name string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if ch := c.children[device]; ch != nil {
		name = ch.name
		ch.name = ""
	}
	return name
}

// introduce sends the attributes by which the gateway dashboard lists a device.
func (c *conn) introduce(device, name string, d description) {
	if _, done := c.introduced.Load(device); done || !d.configured {
		return
	}
	var f fields
	f.add("connectorName", message.TextValue(d.connector()))
	f.add("connectorType", message.TextValue(d.driver))
	p := parcel{address{device, true}, f.text, len(f.ends)}
	_ = c.publish(device, dataCost(p.points), p.topic(), p.appendPayload(nil, name), func(err error) {
		if err == nil {
			c.introduced.Store(device, true)
		}
	})
}

func (c *conn) disconnect(device string) {
	if name := c.forget(device); name != "" {
		c.ask(device, topicDisconnect, disconnectPayload(name))
	}
}

func disconnectPayload(name string) []byte {
	payload, _ := json.Marshal(map[string]string{"device": name})
	return payload
}

// dropped takes the server's notice that it has disconnected a child.
func (c *conn) dropped(payload []byte) error {
	const rateLimited = 150
	var notice struct {
		Device string
		Reason int
	}
	if err := json.Unmarshal(payload, &notice); err != nil {
		return err
	}
	device := c.names.local(notice.Device)
	refused := dataCost(1)
	if c.forget(device) == "" {
		refused = oneMessage // it was still connecting
	}
	if notice.Reason == rateLimited {
		c.overLimit(device, refused)
	}
	return nil
}

// openFor is how long the server has had the device, or the gateway, connected.
func (c *conn) openFor(device string) time.Duration {
	if device == "" {
		return time.Since(c.began)
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if ch := c.children[device]; ch != nil && ch.name != "" {
		return time.Since(ch.opened)
	}
	return 0
}

func isSilent(state string) bool {
	return state == string(drivers.Offline) || state == string(drivers.Asleep)
}
