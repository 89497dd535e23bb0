package config

import (
	"crypto/sha256"
	"fmt"
	"maps"
	"slices"
	"time"

	"tidegate/drivers"
	"tidegate/internal/conf"
	"tidegate/internal/message"
	"tidegate/rules"
)

// Device is an entry of `devices`, with its profile merged in.
type Device struct {
	Name, Profile, Driver string
	Spec                  drivers.Spec
	Lane                  message.Lane
	Poll                  time.Duration
	Digest                conf.Digest // of what needs the device reopened to change
}

type deviceSettings struct {
	Profile  string        `yaml:"profile" doc:"Profile that supplies the keys that the device leaves out."`
	Poll     time.Duration `yaml:"poll" range:"1ms," doc:"Time between readings."`
	Priority string        `yaml:"priority" enum:"normal,high" doc:"Lane for the device's messages."`
	Chain    string        `yaml:"chain" doc:"Chain that its messages start in, in place of main."`
	Points   conf.Node     `yaml:"points" doc:"The values that the device has, by name."`
}

// decodeDevices fills c.Devices, and returns what rules need to know of them.
func (c *Config) decodeDevices(profiles, devices conf.Node) (site []rules.Device) {
	d := deviceDecoder{profiles: map[string]conf.Node{}, memos: drivers.Memos{}, declared: map[string][]drivers.Declared{}}
	for _, driver := range driverTable {
		d.names = append(d.names, driver.Name)
	}
	for _, e := range profiles.Entries() {
		d.addProfile(e)
	}
	entries := devices.Entries()
	site, c.Devices = slices.Grow(site, len(entries)), slices.Grow(c.Devices, len(entries))
	sizes := deviceSizes{}
	for _, e := range entries {
		device, seen := d.decode(e)
		if site = append(site, seen); device.Spec != nil {
			c.Devices = append(c.Devices, device)
		}
		if !e.Key.Reserve(sizes.of(device.Spec)) {
			break
		}
	}
	for _, driver := range driverTable {
		if driver.Check != nil {
			driver.Check(d.declared[driver.Name])
		}
	}
	return site
}

type deviceDecoder struct {
	names    []string // of the drivers
	profiles map[string]conf.Node
	memos    drivers.Memos
	declared map[string][]drivers.Declared // by driver
}

// addProfile checks a profile's own keys. Its points are checked by the driver of each device that uses it.
func (d *deviceDecoder) addProfile(e conf.Entry) {
	e.CheckName("profile")
	d.profiles[e.Name] = e.Value
	known := append([]string{"poll", "priority", "chain", "points"}, d.names...)
	for _, key := range e.Value.Entries() {
		if !slices.Contains(known, key.Name) {
			key.Key.Unknown("key", key.Name, known)
		}
	}
}

func (d *deviceDecoder) decode(e conf.Entry) (Device, rules.Device) {
	e.CheckName("device")
	s := deviceSettings{Poll: time.Second}
	merged, at := e.Value, e.Value.Get("profile")
	if at.Present() && at.Decode(&s.Profile) {
		profile, ok := d.profiles[s.Profile]
		if !ok {
			at.Unknown("profile", s.Profile, slices.Sorted(maps.Keys(d.profiles)))
			return Device{}, rules.Device{Name: e.Name, More: true}
		}
		merged = merged.Over(profile, 3)
	}
	kind, ok := merged.DecodeKind(&s, "device", d.names)
	seen := rules.Device{Name: e.Name, Profile: s.Profile, Poll: s.Poll, Chain: s.Chain, ChainAt: merged.Get("chain"), More: true}
	if !ok {
		return Device{}, seen
	}
	declaration := &drivers.Declaration{Name: e.Name, At: e.Key, Settings: kind.Value, Points: s.Points, Poll: s.Poll, PollGiven: merged.Get("poll").Present(), Memos: d.memos}
	if s.Priority == "high" {
		declaration.Lane = message.High
	}
	spec := driverTable[slices.Index(d.names, kind.Name)].Parse(declaration)
	if spec == nil {
		return Device{}, seen
	}
	d.declared[kind.Name] = append(d.declared[kind.Name], drivers.Declared{Declaration: declaration, Spec: spec})
	var points []drivers.Point
	points, seen.More = spec.Points()
	seen.Enums = map[string][]string{}
	for i := range points {
		if points[i].Names != nil {
			seen.Enums[points[i].Name] = points[i].Names
		}
		if seen.Points = append(seen.Points, points[i].Name); points[i].Writable {
			p := &points[i]
			readsAs := func(v, scale message.Value) (message.Value, error) { return p.AtScale(scale).Try(v) }
			seen.Writable, seen.Writes = append(seen.Writable, p.Name), append(seen.Writes, rules.Write{ScaledBy: p.ScaledBy, ReadsAs: readsAs})
		}
	}
	type digestKey struct{}
	sum := digest(kind.Name, s.Poll, declaration.PollGiven, s.Priority, kind.Value.Digest(), drivers.Memo(declaration, digestKey{}, s.Points.Digest))
	return Device{e.Name, s.Profile, kind.Name, spec, declaration.Lane, s.Poll, sum}, seen
}

func digest(parts ...any) conf.Digest { return sha256.Sum256(fmt.Appendf(nil, "%x", parts)) }
