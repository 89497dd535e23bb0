package tbgateway

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"tidegate/importers/convert"
)

type device struct {
	many                  bool // it stands for the devices that its messages name
	name, sentAs, profile string
	connector             connector
	link                  convert.Flow
	poll                  time.Duration
	points                []*point
	names                 convert.Names
	listed                map[listing]int // the index in points of each that is sent
	bound                 map[listing]bool
	methods               convert.Map
	reply                 string
}

// listing is a name in one of a device's lists.
type listing struct{ list, name string }

type point struct {
	name, key string       // key is what the server calls it; name differs only where two would clash
	layout    convert.Flow // where it is, and how its bytes are read
	more      convert.Flow
	send      string // empty for telemetry
	float     bool
	strategy  strategy

	writable  bool
	writeWith string
	shared    []string // the attributes that set it
}

func (im *importer) newDevice(o convert.Object, name, profile string, c connector) *device {
	d := &device{
		name:      im.names.Unique(name, " "),
		sentAs:    name,
		connector: c,
		names:     convert.Names{},
		listed:    map[listing]int{},
		bound:     map[listing]bool{},
	}
	if profile != "default" {
		d.profile = profile
	}
	if im.madeUp[name] {
		// The server's calls to this device would reach that entry.
		o.Errorf("", "the device %q has the name that a second entry for another device was given; move it above that entry",
			name)
	} else if d.name != name {
		im.madeUp[d.name] = true
		im.Say(convert.Differs, d.subject(),
			"a second entry for %q: its readings are sent under that name, but its RPC methods and shared attributes are on %q",
			name, d.name)
	}
	return d
}

func (d *device) subject(more ...string) string {
	return strings.Join(append([]string{fmt.Sprintf("device %q", d.name)}, more...), ", ")
}

func (im *importer) keep(d *device) {
	if len(d.points) == 0 {
		im.Say(convert.NotImported, d.subject(), "it has no points")
		return
	}
	im.devices = append(im.devices, d)
	im.Say(convert.Imported, d.subject(), "points: %d, RPC methods: %d", len(d.points), len(d.methods)/2)
}

// add names p after its key. A later entry for a key replaces an earlier one, as it does in the Python gateway's messages.
func (im *importer) add(d *device, p *point) {
	im.points++
	if i, twice := d.listed[listing{list: p.send, name: p.key}]; twice {
		im.Say(convert.Note, d.subject(p.key), "it is listed twice; the last entry counts")
		p.name = d.points[i].name
		d.points[i] = p
		return
	}
	if p.send != "never" {
		d.listed[listing{list: p.send, name: p.key}] = len(d.points)
	}
	p.name = d.names.Unique(p.key, "_")
	d.points = append(d.points, p)
}

// bind reports whether this is the first entry of its name. That entry keeps the
// name even if it is left out, so that a later one cannot write in its place.
func (d *device) bind(key listing) (first bool) {
	first = !d.bound[key]
	d.bound[key] = true
	return first
}

// addSharedAttribute makes a shared attribute set a point, unless an earlier entry has the name.
func (im *importer) addSharedAttribute(d *device, attribute string, target func() *point) {
	im.noteOnce("attributeUpdates",
		"a shared attribute is written when it is set, and at a connect only if it differs from the last one written")
	if !d.bind(listing{list: "attributeUpdates", name: attribute}) {
		im.Say(convert.NotImported, d.subject("attribute update "+attribute),
			"an attribute sets one point, that of its first entry")
	} else if p := target(); p != nil {
		p.shared = append(p.shared, attribute)
	}
}

// addMethod adds an RPC method, unless an earlier entry has the name.
func (im *importer) addMethod(d *device, name, verb string, target func() *point) {
	if !d.bind(listing{list: "rpc", name: name}) {
		im.Say(convert.NotImported, d.subject("RPC "+name), "a method has one point, that of its first entry")
	} else if p := target(); p != nil {
		d.methods = append(d.methods, name, convert.Flow{verb, p.name})
	}
}

func (d *device) config() (m convert.Map) {
	var points convert.Map
	for _, p := range d.points {
		settings := slices.Concat(p.layout, p.more)
		// These drivers never read a point that has no place in a message.
		if p.send != "never" || !slices.Contains([]string{"serial", "mqtt", "http"}, d.connector.kind) {
			settings.Set("send", p.send)
		}
		if p.writable {
			settings.Set("writable", true)
		}
		settings.Set("write_with", p.writeWith)
		if slices.Contains(p.shared, p.name) {
			settings.Set("shared", true)
		}
		points = append(points, p.name, settings)
	}
	m.Set("profile", d.profile)
	m = append(m, d.connector.kind, d.link)
	if d.poll > 0 {
		m.Set("poll", d.poll)
	}
	m.Set("points", points)
	return m
}

func (d *device) uplinkSettings() (m convert.Map) {
	if d.connector.name != d.connector.kind {
		m.Set("connector", d.connector.name)
	}
	if d.methods != nil {
		m.Set("reply", d.reply)
		m.Set("methods", d.methods)
	}
	var shared convert.Map
	for _, p := range d.points {
		for _, attribute := range p.shared {
			if attribute != p.name {
				shared = append(shared, attribute, p.name)
			}
		}
	}
	m.Set("shared", shared)
	return m
}

// strategy is a report strategy. The zero value sends everything.
type strategy struct {
	onChange, disabled bool
	period             time.Duration
}

func (im *importer) strategy(holder convert.Object, inherited strategy) strategy {
	o := holder.Object("reportStrategy")
	if !o.Has("type") || inherited.disabled {
		return inherited
	}
	period := time.Duration(o.Int("reportPeriod", 10_000, 0, 1<<31-1)) * time.Millisecond
	switch kind := strings.ToUpper(o.Text("type", "")); kind {
	case "ON_RECEIVED":
	case "DISABLED":
		return strategy{disabled: holder.Path == "thingsboard"}
	case "ON_CHANGE":
		return strategy{onChange: true}
	case "ON_REPORT_PERIOD", "ON_CHANGE_OR_REPORT_PERIOD":
		im.noteOnce("reportPeriod", "each report is a fresh reading; the last value of a dead device is not repeated")
		return strategy{onChange: kind != "ON_REPORT_PERIOD", period: period}
	default:
		o.Errorf("type", "unknown report strategy %q", kind)
	}
	return strategy{}
}

// rules returns the nodes that give a device its report strategies and its names on the server.
func (im *importer) rules(d *device) (nodes []convert.Map) {
	add := func(kind string, settings convert.Flow, more ...any) {
		nodes = append(nodes, append(convert.Map{kind, settings, "for", []string{d.name}}, more...))
	}
	type group struct {
		heartbeat time.Duration
		float     bool
	}
	var groups []group
	watched := map[group][]string{}
	renames := convert.Flow{}
	for _, p := range d.points {
		g := group{p.strategy.period, p.float}
		if p.send == "" && p.strategy.onChange {
			watched[g] = append(watched[g], p.name)
			if len(watched[g]) == 1 {
				groups = append(groups, g)
			}
		}
		if p.send == "attribute" && p.name != p.key {
			renames = append(renames, p.name, p.key)
		}
	}
	for _, g := range groups {
		settings := convert.Flow{"points", watched[g], "heartbeat", g.heartbeat}
		if g.float {
			add("deadband", append(settings, "by", 0.001))
		} else {
			add("on_change", settings)
		}
	}
	if len(renames) > 0 {
		add("rename", renames, "types", []string{"attributes"})
	}
	if d.sentAs != d.name {
		types := []string{"telemetry", "attributes"}
		if d.many {
			types = append(types, "online", "offline") // or the server would make a device of each ENTRY/id
		}
		add("set", convert.Flow{"device", d.sentAs}, "types", types)
	}
	return nodes
}

// line reads the settings of a serial line.
func (im *importer) line(o convert.Object, d *device, baud int) {
	d.link.Set("baud", o.Int("baudrate", baud, 50, 4_000_000))
	if bits := o.Int("bytesize", 8, 5, 8); bits != 8 {
		d.link.Set("data_bits", bits)
	}
	letter := strings.ToUpper(o.Text("parity", "N") + "N")[:1]
	parity, known := map[string]string{"N": "", "E": "even", "O": "odd", "M": "mark", "S": "space"}[letter]
	d.link.Set("parity", parity)
	if !known {
		o.Errorf("parity", "expected N, E, O, M or S")
	}
	if o.Number("stopbits").Float() > 1 {
		d.link.Set("stop_bits", 2)
	}
}

// hasCustomConverter reports a converter that is the user's own code, whose results cannot be known.
func (im *importer) hasCustomConverter(o convert.Object, d *device, stock []string, keys ...string) bool {
	for _, key := range keys {
		if class := o.Text(key, ""); class != "" && !slices.Contains(stock, class) {
			im.Say(convert.NotImported, d.subject(), "its %s %s is Python code", key, class)
			return true
		}
	}
	return false
}
