package config

import (
	"crypto/sha256"
	"fmt"
	"iter"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"tidegate/drivers"
	"tidegate/edge/permissive"
	"tidegate/internal/conf"
	"tidegate/internal/message"
	"tidegate/rules"
)

// Device is an entry of `devices`, or one unit of an entry with a range of them, with its profile merged in.
type Device struct {
	Name, Profile, Driver string
	Spec                  drivers.Spec
	Lane                  message.Lane
	Poll                  time.Duration
	Sleep                 drivers.Sleep
	Digest                conf.Digest // of what needs the device reopened to change
}

// Needs asks the device's driver what it needs from the machine.
func (d Device) Needs() drivers.Needs {
	driver := driverTable[slices.Index(driverNames(), d.Driver)]
	if driver.Needs == nil {
		return drivers.Needs{}
	}
	return driver.Needs(d.Spec)
}

type deviceSettings struct {
	Profile  string        `yaml:"profile" doc:"Profile that supplies the keys that the device leaves out."`
	Poll     time.Duration `yaml:"poll" range:"1ms," doc:"Time between readings."`
	Priority string        `yaml:"priority" enum:"normal,high" doc:"Lane for the device's messages."`
	Chain    string        `yaml:"chain" doc:"Chain that its messages start in, in place of main."`
	Sleeps   drivers.Sleep `yaml:"sleeps" doc:"How long the device may be silent without being a fault, such as 18h, or true for any time."`
	Points   conf.Node     `yaml:"points" doc:"The values that the device has, by name."`
}

// deviceEntry is an entry with its profile merged in.
type deviceEntry struct {
	conf.Entry
	deviceSettings
	driver   *drivers.Driver // nil if the entry has a problem that hides it
	settings conf.Node       // the value of the driver's key
}

// decodeDevices fills c.Devices, and returns what rules need to know of them.
func (c *Config) decodeDevices(profiles profileSet, devices conf.Node, before inMemory) []rules.Device {
	written := devices.Entries()
	d := deviceDecoder{
		profiles:  profiles,
		drivers:   driverNames(),
		memos:     drivers.Memos{},
		home:      c.StateDir,
		declared:  map[string][]drivers.Declared{},
		twins:     before.twins(),
		forgotten: map[conf.Node]bool{},
		site:      slices.Grow([]rules.Device(nil), len(written)),
		firstWith: map[pointList]int{},
	}
	lines := make(map[string]int, len(written)) // by name
	sizes := deviceSizes{}
	declared := make([]permissive.Declared, 0, len(written))
	c.Devices = slices.Grow(c.Devices, len(written))
	for e := range d.entries(written) {
		if line, taken := lines[e.Name]; taken {
			e.Key.Errorf("the entry on line %d also makes a device `%s`; leave that unit out of the range", line, e.Name)
			continue
		}
		lines[e.Name] = e.Key.Line()
		device, seen := d.decode(e)
		d.site = append(d.site, seen)
		declared = append(declared, permissive.Declared{Name: e.Name, Spec: device.Spec, Points: e.Points})
		if device.Spec != nil {
			c.Devices = append(c.Devices, device)
		}
		if t, same := d.twinOf(e.Name, device.Digest); same && t.running {
			c.inheritedBytes += sizes.of(device.Spec)
			continue
		}
		if !e.Key.Reserve(sizes.of(device.Spec)) {
			break
		}
	}
	for _, driver := range driverTable {
		if own := d.declared[driver.Name]; driver.Check != nil && len(own) > 0 {
			driver.Check(own)
		}
	}
	c.Permissives = permissive.Parse(declared, c.Zone)
	return d.site
}

func driverNames() (names []string) {
	for _, driver := range driverTable {
		names = append(names, driver.Name)
	}
	return names
}

type deviceDecoder struct {
	drivers  []string
	profiles profileSet
	memos    drivers.Memos
	home     string
	declared map[string][]drivers.Declared // by driver

	site      []rules.Device    // the devices so far
	firstWith map[pointList]int // indexes of site

	twins     map[string]twin
	forgotten map[conf.Node]bool // by points
}

// entries yields one entry for each device.
func (d *deviceDecoder) entries(devices []conf.Entry) iter.Seq[deviceEntry] {
	return func(yield func(deviceEntry) bool) {
		for _, written := range devices {
			for _, e := range d.merge(written).eachUnit() {
				if !yield(e) {
					return
				}
			}
		}
	}
}

func (d *deviceDecoder) merge(written conf.Entry) deviceEntry {
	e := deviceEntry{Entry: written, deviceSettings: deviceSettings{Poll: time.Second}}
	if at := e.Value.Get("profile"); at.Present() && at.Decode(&e.Profile) {
		profile, ok := d.profiles[e.Profile]
		if !ok {
			at.Unknown("profile", e.Profile, slices.Sorted(maps.Keys(d.profiles)))
			return e
		}
		e.Value = e.Value.Over(profile.Value, 3)
	}
	if kind, ok := e.Value.DecodeKind(&e.deviceSettings, "device", d.drivers); ok {
		e.driver = &driverTable[slices.Index(d.drivers, kind.Name)]
		e.settings = kind.Value
	}
	return e
}

// eachUnit returns e itself, or if it has a range of units, the entries that would be written for them one by one.
func (e deviceEntry) eachUnit() (entries []deviceEntry) {
	if e.driver == nil || e.driver.Range == nil {
		return []deviceEntry{e}
	}
	key := e.driver.Range.Key
	placeholder := "{" + key + "}"
	ids, isRange := e.driver.Range.IDs(e.settings.Get(key))
	pattern := e.Name
	switch hasPlace := strings.Contains(pattern, placeholder); {
	case !isRange && hasPlace:
		e.Key.Errorf("%s in a name needs a range or a list, such as `%[2]s: 1-30` or `%[2]s: [7]`", placeholder, key)
		fallthrough
	case !isRange:
		return []deviceEntry{e}
	case !hasPlace:
		pattern += "-" + placeholder
	}
	for _, id := range ids {
		one := e
		one.Name = strings.ReplaceAll(pattern, placeholder, strconv.Itoa(int(id)))
		one.settings = e.settings.With(key, int(id))
		entries = append(entries, one)
	}
	return entries
}

func (d *deviceDecoder) decode(e deviceEntry) (Device, rules.Device) {
	e.CheckName("device")
	if e.driver == nil {
		return Device{}, e.describe(rules.Device{More: true})
	}
	declaration := &drivers.Declaration{
		Name:      e.Name,
		At:        e.Key,
		Settings:  e.settings,
		Points:    e.Points,
		Poll:      e.Poll,
		PollGiven: e.Value.Get("poll").Present(),
		Memos:     d.memos,
		Home:      d.home,
	}
	if e.Priority == "high" {
		declaration.Lane = message.High
	}
	spec := e.driver.Parse(declaration)
	if spec == nil {
		return Device{}, e.describe(rules.Device{More: true})
	}

	type digestKey struct{}
	points := drivers.Memo(declaration, digestKey{}, e.Points.ExactDigest)
	settings := e.settings.ExactDigest()
	sum := digest(e.driver.Name, e.Poll, declaration.PollGiven, e.Priority, e.Sleeps, settings, points)

	var seen rules.Device
	if t, same := d.twinOf(e.Name, sum); same {
		d.forget(declaration)
		spec = t.Spec
		seen = t.described()
	} else {
		seen = d.sharePoints(spec)
	}
	d.declared[e.driver.Name] = append(d.declared[e.driver.Name], drivers.Declared{Declaration: declaration, Spec: spec})
	seen = e.describe(seen)
	seen.Poll = declaration.Poll
	seen.Meaning = declaration.Meaning
	seen.Digest = sum
	if held, ok := spec.(drivers.Held); ok {
		seen.Held = held.Value
	}
	return Device{
		Name:    e.Name,
		Profile: e.Profile,
		Driver:  e.driver.Name,
		Spec:    spec,
		Lane:    declaration.Lane,
		Poll:    declaration.Poll,
		Sleep:   e.Sleeps,
		Digest:  seen.Digest,
	}, seen
}

// describe adds what the entry itself says to what rules know of a device.
func (e deviceEntry) describe(seen rules.Device) rules.Device {
	seen.Name = e.Name
	seen.Profile = e.Profile
	seen.Poll = e.Poll
	seen.Chain = e.Chain
	seen.ChainAt = e.Value.Get("chain")
	return seen
}

// describePoints tells rules what a device has.
func describePoints(points []drivers.Point, more bool) rules.Device {
	seen := rules.Device{More: more}
	seen.Points = slices.Grow(seen.Points, len(points))
	for i := range points {
		p := &points[i]
		seen.Points = append(seen.Points, p.Name)
		if p.Names != nil {
			if seen.Enums == nil {
				seen.Enums = map[string][]string{}
			}
			seen.Enums[p.Name] = p.Names
		}
		if p.Amount {
			seen.Amounts = append(seen.Amounts, p.Name)
		}
		if p.Period != 0 {
			if seen.PointPolls == nil {
				seen.PointPolls = map[string]time.Duration{}
			}
			seen.PointPolls[p.Name] = p.Period
		}
		if p.Writable {
			readsAs := func(v, scale message.Value) (message.Value, error) { return p.AtScale(scale).Try(v) }
			seen.Writable = append(seen.Writable, p.Name)
			write := rules.Write{ScaledBy: p.ScaledBy, Call: p.Call, ReadsAs: readsAs}
			if p.Commanded {
				write.Commands = p.Name
			} else if p.Releases != nil {
				write.Commands = p.Releases.Name
			}
			seen.Writes = append(seen.Writes, write)
		}
	}
	return seen
}

func digest(parts ...any) conf.Digest { return sha256.Sum256(fmt.Appendf(nil, "%x", parts)) }
