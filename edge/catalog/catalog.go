// Package catalog knows every device, declared or discovered: its typed points,
// and their latest values before and after the rules.
//
// Drivers and rules keep the values as they work, and the catalog only reads them. So a
// reading does not pass through it, and nothing here waits for a device or for the rules.
// Everything is safe for concurrent use.
package catalog

import (
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"tidegate/drivers"
	"tidegate/internal/latest"
	"tidegate/internal/pattern"
)

// Entry is a device of the config. Its driver may discover more devices, which share its settings.
type Entry struct {
	Name, Profile, Driver string
	Poll                  time.Duration
	Points                []drivers.Point // those that are declared
	Held                  bool            // the gateway holds their values, which are therefore never old
	Feed                  *drivers.Feed
}

// MaxAge is how long a point's value may be acted on by default. A point that is not declared has its device's.
func (e *Entry) MaxAge(point string) time.Duration {
	for i := range e.Points {
		if p := &e.Points[i]; p.Period != 0 && p.Name == point {
			return latest.MaxAge(p.Period)
		}
	}
	return latest.MaxAge(e.Poll)
}

// Rules is the rule engine.
type Rules interface {
	// Made returns the values that have left the rules for a device, or nil. running is false if there are no rules.
	Made(device string) (values *latest.Values, running bool)
}

// Catalog is the devices of the running config. The zero Catalog is empty.
type Catalog struct {
	rules   Rules
	entries atomic.Pointer[entries]

	mu      sync.Mutex
	changed chan struct{} // nil while nobody waits
}

type entries struct {
	ordered []*Entry
	byName  map[string]*Entry
}

// UseRules says where the values after the rules are. Call it before the catalog is read.
func (c *Catalog) UseRules(rules Rules) { c.rules = rules }

// Set replaces the entries.
func (c *Catalog) Set(list []*Entry) {
	next := &entries{ordered: list, byName: make(map[string]*Entry, len(list))}
	for _, e := range list {
		next.byName[e.Name] = e
	}
	c.entries.Store(next)
	c.Notify()
}

func (c *Catalog) current() *entries {
	if e := c.entries.Load(); e != nil {
		return e
	}
	return &entries{}
}

// Changed returns a channel that is closed when devices or points may next have changed: after a reload, when a device is
// discovered or forgotten, and when a point is new or has its first good value. A change of value or of health is not one.
// Take the channel before reading the catalog, so as to miss nothing. Changes come in bursts, so let a moment pass before acting.
func (c *Catalog) Changed() <-chan struct{} {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.changed == nil {
		c.changed = make(chan struct{})
	}
	return c.changed
}

// Notify tells of a change. Feeds and rules call it.
func (c *Catalog) Notify() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.changed != nil {
		close(c.changed)
		c.changed = nil
	}
}

// Entries lists the devices of the config, in its order. They are read-only.
func (c *Catalog) Entries() []*Entry { return c.current().ordered }

// Devices lists the entries in the order of the config, each followed by the devices that it has discovered, by name.
func (c *Catalog) Devices() []Device {
	all := c.current()
	devices := make([]Device, 0, len(all.ordered))
	for _, e := range all.ordered {
		devices = append(devices, c.device(e, e.Feed))
		for _, member := range e.Feed.Members() {
			if owner, _ := all.find(member.Name()); owner == e {
				devices = append(devices, c.device(e, member))
			}
		}
	}
	return devices
}

// Names lists the devices' names.
func (c *Catalog) Names() (names []string) {
	for _, d := range c.Devices() {
		names = append(names, d.Name)
	}
	return names
}

// Device finds a device by its name.
func (c *Catalog) Device(name string) (_ Device, found bool) {
	e, feed := c.current().find(name)
	if e == nil {
		return Device{}, false
	}
	return c.device(e, feed), true
}

// EntryOf returns the entry that has a device's name, or else the nearest that may come to discover it, or nil.
func (c *Catalog) EntryOf(device string) (entry *Entry) {
	byName := c.current().byName
	pattern.AnyLevel(device, func(name string) bool {
		entry = byName[name]
		return entry != nil
	})
	return entry
}

// find gives a name that several devices have to the entry with the longest name, as rules do.
func (all *entries) find(name string) (*Entry, *drivers.Feed) {
	if e := all.byName[name]; e != nil {
		return e, e.Feed
	}
	for end := strings.LastIndexByte(name, '/'); end > 0; end = strings.LastIndexByte(name[:end], '/') {
		if e := all.byName[name[:end]]; e != nil {
			if member := e.Feed.FindMember(name); member != nil {
				return e, member
			}
		}
	}
	return nil, nil
}

func (c *Catalog) device(e *Entry, feed *drivers.Feed) Device {
	return Device{Name: feed.Name(), Entry: e, feed: feed, rules: c.rules}
}
