package tbgateway

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"tidegate/drivers/payload"
	"tidegate/importers/convert"
)

// This file has what the MQTT, request and REST connectors share: mappings from JSON to a device's keys.

// lonePath returns the path of an expression that is one ${path} and nothing else.
func lonePath(expression string) (path string, ok bool) {
	before, path, after, ok := cutPath(strings.TrimSpace(expression))
	return path, ok && before+after == ""
}

// cutPath splits an expression around its only ${path}, which must lead to a single value.
func cutPath(expression string) (before, path, after string, ok bool) {
	before, rest, _ := strings.Cut(expression, "${")
	path, after, ok = strings.Cut(rest, "}")
	ok = ok && path != "" && !strings.Contains(after, "${") && !strings.ContainsAny(path, `*:^"`) &&
		new(payload.Path).UnmarshalText([]byte(path)) == nil
	return before, path, after, ok
}

// identity is how a converter names its device.
type identity struct {
	name    string
	profile string
	inTopic bool // name is a regular expression for the topic
	inBytes bool // name has a slice of the message in it
}

func (id identity) constant() bool {
	return !id.inTopic && !id.inBytes && !strings.Contains(id.name, "${")
}

// identity reads the current form and the older ones.
func (im *importer) identity(converter convert.Object, subject string) identity {
	o := converter
	if converter.Has("deviceInfo") {
		o = converter.Object("deviceInfo")
	}
	nameKey := o.First("deviceNameExpression", "deviceNameJsonExpression", "deviceNameTopicExpression")
	typeKey := o.First("deviceProfileExpression", "deviceTypeJsonExpression", "deviceTypeExpression", "deviceTypeTopicExpression")
	o.Require(nameKey)
	id := identity{
		name:    o.Text(nameKey, ""),
		profile: o.Text(typeKey, "default"),
		inTopic: o.Text("deviceNameExpressionSource", "") == "topic" || nameKey == "deviceNameTopicExpression",
	}
	typeInTopic := o.Text("deviceProfileExpressionSource", "") == "topic" || typeKey == "deviceTypeTopicExpression"
	if strings.Contains(id.profile, "${") || typeInTopic && regexp.QuoteMeta(id.profile) != id.profile {
		im.Say(convert.Differs, subject, "the device's type is not taken from its messages, so a new one gets `default`")
		id.profile = "default"
	}
	return id
}

// converter returns a mapping's converter if it is of one of the kinds.
func (im *importer) converter(mapping convert.Object, subject string, kinds ...string) (_ convert.Object, kind string) {
	o := mapping.Object("converter")
	kind = strings.ToLower(o.Text("type", "json"))
	if !slices.Contains(kinds, kind) {
		im.Say(convert.NotImported, subject, "its converter %s is Python code", o.Text("extension", kind))
		return o, ""
	}
	return o, kind
}

// mappedDevice starts an entry for a mapping. Several mappings may be of one device, whose first entry gets its writes.
func (im *importer) mappedDevice(mapping convert.Object, id identity, c connector, driver string) *device {
	c.kind = driver
	c.strategy = im.strategy(mapping, c.strategy)
	name := id.name
	if im.names[name] > 0 && !im.madeUp[name] {
		name = im.names.Unique(name, " ")
		delete(im.names, name)
	}
	d := im.newDevice(mapping, name, id.profile, c)
	if name != id.name {
		im.madeUp[name] = true
		d.sentAs = id.name
		im.Say(convert.Note, d.subject(), "a further entry for %q, whose readings are sent under that name", id.name)
	}
	return d
}

// standForMany has a rule turn each ENTRY/id into the id, with the text that was before and after it.
func (im *importer) standForMany(d *device, before, after string) {
	d.members = &memberNames{before: before, after: after}
	d.sentAs = fmt.Sprintf("{{ replace($device, %q, %q, 1) }}%s", d.name+"/", before, after)
	im.Say(convert.Differs, d.subject(), "it stands for the devices that its messages name. "+
		"They keep their names on the server, "+
		"where the entry shows as an empty device too. Shared attributes need an entry for each device")
}

// entryName makes up the name of an entry that stands for many devices.
func (im *importer) entryName(description string) string {
	name := im.names.Unique(convert.Identifier(description), "_")
	delete(im.names, name)
	return name
}

// valueLayout says where a converter's entry finds its value, or is nil if it cannot be read.
type valueLayout func(entry convert.Object) convert.Flow

// mappedPoints adds a converter's keys.
func (im *importer) mappedPoints(d *device, converter convert.Object, layout valueLayout) {
	im.noteOnce("timestamps", "readings are dated on arrival, where the Python gateway took a message's own `ts` or "+
		"`timestamp`; for an MQTT device that sends one, add `time: ts`")
	for _, list := range pointLists(converter.First("timeseries", "telemetry")) {
		if hasWildcard(converter, list.key) {
			converter.Ignore(list.key)
			im.Say(convert.NotImported, d.subject(list.key), "`*` cannot stand beside other keys; list them all")
			continue
		}
		for _, entry := range converter.Objects(list.key) {
			im.mappedPoint(d, entry, list.send, layout)
		}
	}
}

func (im *importer) mappedPoint(d *device, entry convert.Object, send string, layout valueLayout) {
	entry.Require("key", "value")
	kind := declaredType(entry)
	p := &point{
		key:      entry.Text("key", ""),
		send:     send,
		float:    kind == "float" || kind == "double",
		strategy: im.strategy(entry, d.connector.strategy),
	}
	if strings.Contains(p.key, "${") || entry.Text("keySource", "") == "topic" {
		im.Say(convert.NotImported, d.subject(p.key), "a key cannot be taken from the message")
		return
	}
	p.layout = layout(entry)
	if p.layout == nil {
		im.Say(convert.NotImported, d.subject(p.key), "%q is neither made of plain JSON paths nor one slice of bytes",
			entry.Text("value", ""))
		return
	}
	im.add(d, p)
	im.reportUnused(entry, d.subject(p.key), "")
}

func declaredType(entry convert.Object) string { return strings.ToLower(entry.Text("type", "string")) }

func hasWildcard(converter convert.Object, key string) bool {
	list, _ := converter.Peek(key).([]any)
	return converter.Peek(key) == "*" || slices.Contains(list, any("*"))
}

// jsonPlace reads an expression of ${path}s and text, with the paths below root if that is not empty. It is nil if it cannot.
func jsonPlace(expression, root string) convert.Flow {
	below := func(path string) string {
		if root == "" {
			return path
		}
		return root + "." + strings.TrimPrefix(path, "$.")
	}
	if path, ok := lonePath(expression); ok {
		return convert.Flow{"json", below(path)}
	}
	parts := strings.Split(expression, "${")
	if expression == "" || strings.Contains(parts[0], "{") {
		return nil
	}
	joined := parts[0]
	for _, part := range parts[1:] {
		_, path, after, ok := cutPath("${" + part)
		if !ok || strings.Contains(path+after, "{") {
			return nil
		}
		joined += "{" + below(path) + "}" + after
	}
	return convert.Flow{"join", joined}
}

// jsonLayout reads a value as the type that it is declared with.
func (im *importer) jsonLayout(root string) valueLayout {
	return func(entry convert.Object) convert.Flow {
		layout := jsonPlace(entry.Text("value", ""), root)
		if layout == nil {
			return nil
		}
		kind := declaredType(entry)
		switch {
		case strings.Contains(kind, "int") || kind == "long":
			im.noteOnce("integers", "a key of an integer type keeps any fraction that its device sends")
			layout.Set("as", "number")
		case kind == "float" || kind == "double":
			layout.Set("as", "number")
		case strings.Contains(kind, "bool"):
			layout.Set("as", "bool")
		case strings.Contains(kind, "str"):
			layout.Set("as", "text")
		}
		return layout
	}
}

// sliceLayout reads the bytes from first up to last, which counts from the end if it is not above 0.
func sliceLayout(first, last int, as string) convert.Flow {
	if first < 0 || last > 0 && last <= first {
		return nil
	}
	layout := convert.Flow{"at", first, "as", as}
	if last != 0 {
		layout.Set("to", last)
	}
	return layout
}

// requests returns the object that holds a connector's RPC methods, attribute updates and the like.
func (im *importer) requests(file convert.Object, c connector) convert.Object {
	o := file
	if file.Has("requestsMapping") {
		o = file.Object("requestsMapping")
	}
	if len(o.Objects("attributeRequests")) > 0 {
		im.Say(convert.NotImported, "connector "+c.name, "attributeRequests: a device cannot ask the server for attributes; "+
			"a shared attribute can be written to it whenever it is set, with `shared: true` on a point")
	}
	return o
}
