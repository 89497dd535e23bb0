package tbgateway

import (
	"fmt"
	"iter"
	"slices"
	"strings"
	"time"

	"tidegate/importers/convert"
)

type device struct {
	name      string
	sentAs    string // what the server calls it, or a template for that
	profile   string
	members   *memberNames // nil unless it stands for the devices that its messages name
	topic     string       // of such an entry for MQTT devices
	connector connector
	link      convert.Flow
	poll      time.Duration
	points    []*point
	names     convert.Names
	listed    map[listing]int // the index in points of each that is sent
	bound     map[listing]bool
	methods   convert.Map
	reply     string
}

// memberNames is the text around the id, in the names of the devices that an entry stands for.
type memberNames struct{ before, after string }

// pointList is a list of keys in a connector's file, and the `send` of its points.
type pointList struct{ key, send string }

func pointLists(telemetryKey string) []pointList {
	return []pointList{{key: telemetryKey}, {key: "attributes", send: "attribute"}}
}

// listing is a name in one of a device's lists.
type listing struct{ list, name string }

type point struct {
	key      string       // what the server calls it
	name     string       // differs from key only where two would clash
	layout   convert.Flow // where it is, and how its bytes are read
	more     convert.Flow
	send     string // empty for telemetry
	float    bool
	strategy strategy

	writable  bool
	writeWith string
	shared    []string     // the attributes that set it
	method    convert.Flow // further settings of the RPC method that writes it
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

// sentKeys yields each entry of a device's telemetry and attributes, with a point that lacks only its layout.
func (im *importer) sentKeys(o convert.Object, telemetryKey string, inherited strategy) iter.Seq2[convert.Object, *point] {
	return func(yield func(convert.Object, *point) bool) {
		for _, list := range pointLists(telemetryKey) {
			for _, entry := range o.Objects(list.key) {
				entry.Require("key")
				p := &point{key: entry.Text("key", ""), send: list.send, strategy: im.strategy(entry, inherited)}
				if !yield(entry, p) {
					return
				}
			}
		}
	}
}

// addWritten adds a point that is only written.
func (im *importer) addWritten(d *device, key string, layout convert.Flow) *point {
	p := &point{key: key, layout: layout, send: "never", writable: true}
	im.add(d, p)
	return p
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
		d.methods = append(d.methods, name, append(convert.Flow{verb, p.name}, p.method...))
	}
}

func (d *device) hasMethod(name string) bool { return slices.Contains(d.methods, any(name)) }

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
	if d.methods != nil && d.members != nil {
		m.Set("names", d.members.before+"{id}"+d.members.after)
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
