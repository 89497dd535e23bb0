// Package config turns the YAML file into an immutable, fully checked Config.
// It touches no hardware and no network. A Store decides which config runs:
// the local file, a remote one, or the last that was good.
package config

import (
	"cmp"
	"crypto/tls"
	"fmt"
	"os"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"tidegate/buffer"
	"tidegate/edge/budget"
	"tidegate/edge/command"
	"tidegate/edge/permissive"
	"tidegate/edge/queue"
	"tidegate/edge/selection"
	"tidegate/edge/service"
	"tidegate/edge/uplink"
	"tidegate/internal/calendar"
	"tidegate/internal/conf"
	"tidegate/internal/link"
	"tidegate/rules"
	"tidegate/rules/nodes"
)

const defaultStateDir = "/var/lib/tidegate"

// Config is a checked config file.
type Config struct {
	Path     string
	Name     string
	StateDir string
	Zone     *time.Location // of days, schedules and templates
	Devices  []Device
	// Permissives is nil if no point has one.
	Permissives *permissive.Site
	Rules       *rules.Program
	Queue       queue.Limits
	Buffer      buffer.Settings
	Uplinks     []Uplink
	Budget      budget.Settings
	Services    []service.Configured
	Warnings    conf.Problems
	Demands     conf.Problems // mistakes that a check refuses, and the daemon reports as faults

	// Digest is equal for configs that differ only in layout and comments.
	Digest conf.Digest
	// RulesDigest is the same for the `rules` section alone.
	RulesDigest conf.Digest

	givenName string                  // as the text has it; empty if it has none
	written   string                  // like Digest, but blind to the variables and files that the text names
	blank     bool                    // see isBlank
	version   *atomic.Pointer[string] // holds nil until it has been worked out
	scope     Scope
	doc       *conf.Document
	// inheritedBytes is the memory of the devices that were running already, which doc has not reserved.
	inheritedBytes int64
}

// Uplink is an entry of `uplinks`.
type Uplink struct {
	Name, Kind string
	Spec       uplink.Spec
	Allow      []command.Permission
	Share      selection.Settings
	TLS        *tls.Config   // how it checks its server and shows who it is
	Linger     time.Duration // how long it may hold readings back, if the config says
	Digest     conf.Digest   // of what needs a new connection to change

	login map[string]setting // by loginKeys
	at    conf.Node
}

// Scope is how much of a file to read. A command that needs only a part
// works without the secrets of the rest.
type Scope int

// The scopes, each including those before it.
const (
	GatewayOnly Scope = iota
	DevicesOnly
	Whole
)

type file struct {
	Gateway  conf.Node `yaml:"gateway" doc:"The gateway's name, state directory and time zone."`
	Include  conf.Node `yaml:"include" doc:"Files that hold more profiles."`
	Profiles conf.Node `yaml:"profiles" doc:"What kinds of device have in common, by name."`
	Devices  conf.Node `yaml:"devices" doc:"The equipment, by name."`
	Rules    conf.Node `yaml:"rules" doc:"Chains of nodes, by name; messages start in main."`
	Queue    conf.Node `yaml:"queue" doc:"The queue between drivers and rules."`
	Buffer   conf.Node `yaml:"buffer" doc:"The store-and-forward buffer."`
	Uplinks  conf.Node `yaml:"uplinks" doc:"Where messages are sent, by name."`
	Budget   conf.Node `yaml:"budget" doc:"A monthly limit on the data that a metered link carries."`
}

type gatewaySettings struct {
	Name     string        `yaml:"name" doc:"Names the gateway in topics; the host name and a suffix from the hardware if left out."`
	StateDir conf.Path     `yaml:"state_dir" doc:"Holds the buffer and all other state."`
	Timezone calendar.Zone `yaml:"timezone" doc:"For days, schedules and templates, such as Europe/Berlin; the system's if left out."`
}

type uplinkSettings struct {
	Allow []command.Permission `yaml:"allow" enum:"raw,config,history,update" doc:"Commands that are otherwise refused: raw register access, sending history again, reading and replacing the config, and installing a signed release."`
	selection.Settings
}

// Load reads and checks a file. Mistakes in it are returned as conf.Problems.
func Load(path string, scope Scope) (*Config, error) {
	data, err := conf.ReadFile(path)
	if err != nil {
		return nil, err
	}
	return Parse(path, data, scope)
}

// ModTime is when a file last changed, or zero if that cannot be told.
func ModTime(path string) time.Time {
	if info, err := os.Stat(path); err == nil {
		return info.ModTime()
	}
	return time.Time{}
}

// Parse is Load for text that would be stored at path.
func Parse(path string, data []byte, scope Scope) (*Config, error) {
	return decode(path, conf.Parse(path, data), scope, gatewaySettings{}, inMemory{}).result()
}

func (c *Config) result() (*Config, error) {
	if err := c.doc.Err(); err != nil {
		return nil, err
	}
	root := c.doc.Root()
	c.Warnings = c.doc.Warnings()
	c.Demands = c.doc.Demands()
	c.Digest = digest(c.Name, root.ExactDigest())
	for _, included := range c.doc.Included() {
		c.Digest = digest(c.Digest, included.ExactDigest())
	}
	c.blank = isBlank(root)
	c.doc.Release()
	return c, nil
}

// decodeGateway reads the `gateway` section. A name in own is the gateway's
// whatever the section says, and a state directory there is the default.
func (c *Config) decodeGateway(section conf.Node, own gatewaySettings) {
	given := gatewaySettings{StateDir: cmp.Or(own.StateDir, defaultStateDir)}
	section.Decode(&given)
	c.StateDir = string(given.StateDir)
	c.Zone = cmp.Or(given.Timezone.Location, time.Local)
	c.givenName = given.Name
	c.Name = cmp.Or(own.Name, given.Name)
	if c.Name == "" {
		c.Name = defaultName()
	}
	name := conf.Entry{Name: given.Name, Key: section.Get("name")}
	if name.Name != "" && name.CheckName("gateway") && strings.ContainsAny(name.Name, "/+#") {
		name.Key.Errorf("the gateway's name goes into topics, so it cannot hold `/`, `+` or `#`")
	}
}

func decode(path string, doc *conf.Document, scope Scope, own gatewaySettings, before inMemory) *Config {
	c := &Config{Path: path, doc: doc, scope: scope, Queue: queue.Limits{High: 10000, Normal: 10000}, Buffer: buffer.Defaults}
	c.version = new(atomic.Pointer[string])
	c.written = fmt.Sprintf("%x", doc.Root().Digest()) // before decoding has read any
	var f file
	doc.Root().DecodeBeside(&f, serviceKeys())
	c.decodeGateway(f.Gateway, own)
	if scope == GatewayOnly {
		return c
	}
	site := rules.Site{Zone: c.Zone, Devices: c.decodeDevices(decodeProfiles(f.Profiles, f.Include), f.Devices, before)}
	if scope == DevicesOnly {
		return c
	}
	f.Queue.Decode(&c.Queue)
	f.Buffer.Decode(&c.Buffer)
	site.BufferSync = c.Buffer.Sync
	uplinkSite := &uplink.Site{Gateway: c.Name, GatewayAt: f.Gateway.Get("name"), Zone: c.Zone, Devices: site.Devices}
	for _, e := range f.Uplinks.Entries() {
		site.Uplinks = append(site.Uplinks, e.Name)
		c.decodeUplink(e, uplinkSite)
	}
	c.Budget = budget.Parse(f.Budget, site.Uplinks)
	c.Rules = rules.Compile(f.Rules, site, nodes.Kinds())
	if !f.Rules.Reserve(0) {
		return c // it is too large, and its rules are unfinished
	}
	uplinkSite.CheckNeeds(c.Rules)
	c.RulesDigest = f.Rules.Digest()
	c.decodeServices(doc.Root())
	return c
}

func (c *Config) decodeUplink(e conf.Entry, site *uplink.Site) {
	e.CheckName("uplink")
	var names []string
	for _, kind := range uplinkKinds {
		names = append(names, kind.Name)
	}
	var s uplinkSettings
	kind, ok := e.Value.DecodeKind(&s, "uplink", names)
	if !ok {
		return
	}
	site.Uplink = e.Name
	if !site.Alone {
		for point, at := range s.Only.Check(e.Value.Get("only"), site.Devices) {
			site.Needs(at, point)
		}
	}
	spec := uplinkKinds[slices.Index(names, kind.Name)].Parse(kind.Value, site)
	var secure link.TLS
	at := kind.Value.Get("tls")
	at.Decode(&secure)
	u := Uplink{
		Name:   e.Name,
		Kind:   kind.Name,
		Spec:   spec,
		Allow:  s.Allow,
		Share:  s.Settings,
		TLS:    secure.Config(at),
		Digest: digest(c.Name, kind.Name, kind.Value.ExactDigest()),
		login:  c.readLogin(kind.Value),
		at:     e.Value,
	}
	if only := e.Value.Get("only"); only.Present() {
		u.Digest = digest(u.Digest, only.Digest()) // what it announces as it connects depends on that
	}
	if kind.Value.Get("shape").Present() {
		u.Digest = digest(u.Digest, c.Zone.String())
	}
	// A second reading would repeat a mistake in other words.
	if c.doc.Err() == nil {
		kind.Value.Get("linger").Decode(&u.Linger)
	}
	c.Uplinks = append(c.Uplinks, u)
}

// Uplink returns the named uplink, or nil.
func (c *Config) Uplink(name string) *Uplink {
	if i := slices.IndexFunc(c.Uplinks, func(u Uplink) bool { return u.Name == name }); i >= 0 {
		return &c.Uplinks[i]
	}
	return nil
}

// DeviceNames lists the devices.
func (c *Config) DeviceNames() (names []string) {
	for _, d := range c.Devices {
		names = append(names, d.Name)
	}
	return names
}

// UplinkNames lists the uplinks.
func (c *Config) UplinkNames() (names []string) {
	for _, u := range c.Uplinks {
		names = append(names, u.Name)
	}
	return names
}

// Redacted is the config as YAML, with placeholders for its secrets.
func (c *Config) Redacted() (string, error) {
	text, err := c.doc.Redacted()
	return string(text), err
}

// FitCollector is for the daemon that runs c; see conf.Document.FitCollector.
func (c *Config) FitCollector() { c.doc.FitCollector(c.inheritedBytes) }
