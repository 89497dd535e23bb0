package tbgateway

import (
	"cmp"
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
	name, profile string
	inTopic       bool // name is a regular expression for the topic
}

func (id identity) constant() bool { return !id.inTopic && !strings.Contains(id.name, "${") }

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
	d.many = true
	d.sentAs = fmt.Sprintf("{{ replace($device, %q, %q, 1) }}%s", d.name+"/", before, after)
	im.Say(convert.Differs, d.subject(), "it stands for the devices that its messages name. They keep their names on the server, "+
		"where the entry shows as an empty device too. RPC methods and shared attributes need an entry for each device")
}

// entryName makes up the name of an entry that stands for many devices.
func (im *importer) entryName(description string) string {
	name := im.names.Unique(convert.Identifier(description), "_")
	delete(im.names, name)
	return name
}

// mappedPoints adds a converter's keys. layout returns nil for a value that it cannot read.
func (im *importer) mappedPoints(d *device, converter convert.Object, layout func(value, kind string) convert.Flow) {
	im.noteOnce("timestamps", "readings are dated on arrival, where the Python gateway took a message's own `ts` or `timestamp`; "+
		"for an MQTT device that sends one, add `time: ts`")
	for _, list := range [][2]string{{converter.First("timeseries", "telemetry"), ""}, {"attributes", "attribute"}} {
		if hasWildcard(converter, list[0]) {
			converter.Ignore(list[0])
			im.Say(convert.NotImported, d.subject(list[0]), "`*` cannot stand beside other keys; list them all")
			continue
		}
		for _, entry := range converter.Objects(list[0]) {
			entry.Require("key", "value")
			kind := strings.ToLower(entry.Text("type", "string"))
			value := entry.Text("value", "")
			p := &point{key: entry.Text("key", ""), send: list[1], strategy: im.strategy(entry, d.connector.strategy)}
			p.float = kind == "float" || kind == "double"
			if strings.Contains(p.key, "${") || entry.Text("keySource", "") == "topic" {
				im.Say(convert.NotImported, d.subject(p.key), "a key cannot be taken from the message")
				continue
			}
			p.layout = layout(value, kind)
			if p.layout == nil {
				im.Say(convert.NotImported, d.subject(p.key),
					"%q is not one value of the message; a rule can set a constant or join values", value)
				continue
			}
			im.add(d, p)
			im.reportUnused(entry, d.subject(p.key), "")
		}
	}
}

func hasWildcard(converter convert.Object, key string) bool {
	list, _ := converter.Peek(key).([]any)
	return converter.Peek(key) == "*" || slices.Contains(list, any("*"))
}

// jsonLayout reads a ${path}, below root if that is not empty, as the type that it is declared with.
func (im *importer) jsonLayout(root string) func(value, kind string) convert.Flow {
	return func(value, kind string) convert.Flow {
		path, ok := lonePath(value)
		if !ok {
			return nil
		}
		if root != "" {
			path = root + "." + strings.TrimPrefix(path, "$.")
		}
		layout := convert.Flow{"json", path}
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
		im.Say(convert.NotImported, "connector "+c.name, "attributeRequests: a device cannot ask the server for attributes")
	}
	if len(o.Objects("connectRequests"))+len(o.Objects("disconnectRequests")) > 0 {
		im.Say(convert.NotImported, "connector "+c.name, "connectRequests and disconnectRequests: a device is connected by "+
			"its first reading; to have it disconnected, give it `offline_after` or `availability`")
	}
	return o
}

// downlink is an RPC method or an attribute update, for one device.
type downlink struct {
	convert.Object
	device *device
	name   string // of the method or attribute
	isRPC  bool
}

func (w downlink) subject() string {
	if w.isRPC {
		return w.device.subject("RPC " + w.name)
	}
	return w.device.subject("attribute update " + w.name)
}

// valueMark is what stands for the written value in w's expressions.
func (w downlink) valueMark() string {
	if w.isRPC {
		return "${params}"
	}
	return "${attributeValue}"
}

// expand fills in an expression, with place for the value. escape is applied to the device's name.
func (w downlink) expand(expression, place string, escape func(string) string) (string, error) {
	nameMark := "${attributeKey}"
	if w.isRPC {
		nameMark = "${methodName}"
	}
	text := strings.NewReplacer("${deviceName}", escape(w.device.name), nameMark, w.name).Replace(expression)
	fixed := strings.ReplaceAll(text, w.valueMark(), "0")
	if _, rest, found := strings.Cut(fixed, "${"); found {
		name, _, _ := strings.Cut(rest, "}")
		return "", fmt.Errorf("it uses ${%s}, and a write has only its value", name)
	}
	if payload.HasPlaceholder(fixed) {
		return "", fmt.Errorf("%q has a word in braces, which would not be sent as it is", expression)
	}
	return strings.ReplaceAll(text, w.valueMark(), place), nil
}

func asItIs(text string) string { return text }

// commandLayout sends text, in which a value cannot break out of its quotes.
func commandLayout(text string) convert.Flow {
	layout := convert.Flow{"command", convert.Code(text)}
	if text == "{value}" {
		layout.Set("allow", anyText)
	} else if strings.Contains(text, `"{value}"`) {
		layout.Set("allow", convert.Code(`[^"\\]*`))
	}
	return layout
}

// writeLayout says how a point is written, or why it cannot be.
type writeLayout func(downlink) (convert.Flow, error)

// downlinks gives the devices their RPC methods and attribute updates. anchor makes a pattern of a device filter.
func (im *importer) downlinks(requests convert.Object, devices []*device, anchor string, layout writeLayout) {
	for _, list := range [][2]string{{"serverSideRpc", "methodFilter"}, {"attributeUpdates", "attributeFilter"}} {
		for _, entry := range requests.Objects(list[0]) {
			filter := entry.Text(list[1], "")
			subject := fmt.Sprintf("%s %q", list[0], filter)
			names := strings.Split(strings.Trim(filter, "^$()"), "|")
			if slices.ContainsFunc(names, func(name string) bool { return name == "" || strings.ContainsAny(name, `\*+?()[]{}^$`) }) {
				im.Say(convert.NotImported, subject, "its %s is a pattern; write an entry for each name, and import again", list[1])
				continue
			}
			wanted, err := regexp.Compile(fmt.Sprintf(anchor, entry.Text("deviceNameFilter", ".*")))
			if err != nil {
				im.Say(convert.NotImported, subject, "its deviceNameFilter cannot be used: %v", err)
				continue
			}
			matching := slices.DeleteFunc(slices.Clone(devices), func(d *device) bool {
				return d.name != d.sentAs || !wanted.MatchString(d.name)
			})
			if len(matching) == 0 {
				im.Say(convert.NotImported, subject, "its deviceNameFilter matches no imported device with a fixed name")
			}
			for _, d := range matching {
				for _, name := range names {
					im.addDownlink(downlink{Object: entry, device: d, name: name, isRPC: list[0] == "serverSideRpc"}, layout)
				}
			}
		}
	}
}

func (im *importer) addDownlink(w downlink, layout writeLayout) {
	if im.points > maxPoints {
		w.Errorf("", "the files come to over %d points", maxPoints)
		return
	}
	target := func() *point {
		settings, err := layout(w)
		if err != nil {
			im.Say(convert.NotImported, w.subject(), "%v", err)
			return nil
		}
		if !strings.Contains(settings.Text(), "{value") {
			im.Say(convert.Differs, w.subject(), "it sends no value, and so acts only when it is given true")
		}
		p := &point{key: w.name, layout: settings, send: "never", writable: true}
		im.add(w.device, p)
		return p
	}
	if w.isRPC {
		im.addMethod(w.device, w.name, "write", target)
	} else {
		im.addSharedAttribute(w.device, w.name, target)
	}
	w.device.reply = cmp.Or(w.device.reply, "success")
}
