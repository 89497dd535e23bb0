package thingsboard

import (
	"cmp"
	"encoding/json"
	"maps"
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
		if present[d.Name] = true; c.children[d.Name] == nil {
			c.children[d.Name] = &child{}
		}
		ch, now := c.children[d.Name], c.describe(d)
		ch.description, ch.stale = now, ch.stale || !maps.Equal(ch.Shared, now.Shared)
	}
	for name, ch := range c.children {
		switch {
		case present[name]:
		case ch.configured:
			ch.description, removed = description{}, append(removed, name)
		case time.Since(ch.active) > c.timing.quiet:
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
		select {
		case <-ticker.C:
			if err := c.reconcile(); err != nil {
				c.fail(err)
			}
			c.pending.expire(c)
		case <-c.ctx.Done():
			return
		}
	}
}

// reconcile connects each device that is not offline. Only real traffic counts as
// a sign of life to the server, so a quiet one asks for its attributes.
func (c *conn) reconcile() error {
	devices, removed := c.refresh()
	for _, device := range removed {
		if err := c.disconnect(device); err != nil {
			return err
		}
	}
	for _, d := range devices {
		if d.State == string(drivers.Offline) {
			continue
		}
		c.mu.Lock()
		ch := *c.children[d.Name]
		c.children[d.Name].stale = false
		c.mu.Unlock()
		if ch.name == "" {
			if _, err := c.open(d.Name); err != nil {
				return err
			}
		} else if ch.stale || time.Since(ch.active) > c.timing.quiet {
			c.connected(d.Name)
			c.fetch(d.Name, ch.name, true)
		}
	}
	return c.Err()
}

// connected returns the device's name on the server if it is connected there, and counts it as active.
func (c *conn) connected(device string) (name string, known bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	ch := c.children[device]
	if ch == nil {
		return "", false
	}
	ch.active = time.Now()
	return ch.name, true
}

// open connects a device unless it is already, and returns its name on the server.
func (c *conn) open(device string) (string, error) {
	name, known := c.connected(device)
	if name != "" {
		return name, nil
	}
	c.opening.Lock()
	defer c.opening.Unlock()
	if name, _ = c.connected(device); name != "" {
		return name, nil
	}
	if !known {
		c.adopt(device)
	}
	d, name := c.description(device), c.names.remote(device)
	payload, _ := json.Marshal(map[string]string{"device": name, "type": cmp.Or(d.profile, "default")})
	refused := false // guarded by c.mu
	err := c.publish(device, childOpen, topicConnect, payload, func(err error) {
		if err != nil {
			c.env.Log.Warn("ThingsBoard did not connect a device", "device", device, "reason", err)
			c.mu.Lock()
			defer c.mu.Unlock()
			if refused = true; c.children[device] != nil {
				c.children[device].name = ""
			}
		}
	})
	if err != nil {
		return "", err
	}
	c.mu.Lock()
	if ch := c.children[device]; ch != nil && !refused && name == c.names.remote(device) {
		ch.name, ch.opened, ch.active = name, time.Now(), time.Now()
	}
	c.mu.Unlock()
	c.fetch(device, name, false)
	return name, c.introduce(device, name, d)
}

// adopt describes a device that a reload has just added, or that only rules or a driver know of.
func (c *conn) adopt(device string) {
	ch := &child{active: time.Now(), description: c.lookUp(device)}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.children[device] = ch
}

// forget marks a device as not connected, and returns the name that it had on the server.
func (c *conn) forget(device string) (name string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if ch := c.children[device]; ch != nil {
		name, ch.name = ch.name, ""
	}
	return name
}

// introduce sends the attributes by which the gateway dashboard lists a device.
func (c *conn) introduce(device, name string, d description) error {
	if _, done := c.introduced.Load(device); done || !d.configured {
		return nil
	}
	var f fields
	f.add("connectorName", message.TextValue(d.connector()))
	f.add("connectorType", message.TextValue(d.driver))
	p := parcel{address{device, true}, f.text, len(f.ends)}
	return c.publish(device, dataCost(p.points), p.topic(), p.appendPayload(nil, name), func(err error) {
		if err == nil {
			c.introduced.Store(device, true)
		}
	})
}

func (c *conn) disconnect(device string) error {
	c.opening.Lock()
	defer c.opening.Unlock()
	if name := c.forget(device); name != "" {
		payload, _ := json.Marshal(map[string]string{"device": name})
		c.ask(device, topicDisconnect, payload)
	}
	return c.Err()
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
	if c.forget(c.names.local(notice.Device)); notice.Reason == rateLimited {
		c.overLimit(notice.Device)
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
