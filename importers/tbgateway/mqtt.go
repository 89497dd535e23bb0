package tbgateway

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"tidegate/importers/convert"
)

func (im *importer) mqttConnector(file convert.Object, c connector) {
	broker := im.broker(file.Object("broker"), c)
	var devices []*device
	for _, mapping := range file.Objects(file.First("mapping", "dataMapping")) {
		if d := im.mqttDevice(mapping, broker, c); d != nil {
			devices = append(devices, d)
		}
	}
	im.mqttRequests(im.requests(file, c), devices)
	for _, d := range devices {
		im.keep(d)
	}
}

func (im *importer) broker(o convert.Object, c connector) (link convert.Flow) {
	subject := "connector " + c.name
	security := o.Object("security")
	scheme := "mqtt://"
	var files convert.Flow
	if strings.EqualFold(security.Text("type", ""), "certificates") || security.Has("caCert") {
		scheme = "mqtts://"
		files.Set("ca_file", security.Text(security.First("pathToCACert", "caCert"), ""))
		files.Set("cert_file", security.Text(security.First("pathToClientCert", "cert"), ""))
		files.Set("key_file", security.Text(security.First("pathToPrivateKey", "privateKey"), ""))
		if len(files) == 0 || security.Bool("insecure", false) {
			im.Say(convert.Differs, subject,
				"the broker's certificate is always checked; `tls` takes `ca_file` and `server_name`")
		}
	}
	link.Set("url", scheme+addressAt(o, o.Text("host", "localhost"), 1883))
	link.Set("client_id", o.Text("clientId", ""))
	link.Set("username", security.Text("username", ""))
	link.Set("password", security.Text("password", ""))
	link.Set("tls", files)
	if o.Text("version", "5") != "5" {
		link.Set("version", "3.1.1")
	}
	if !o.Bool("cleanSession", true) || !o.Bool("cleanStart", true) {
		im.Say(convert.Differs, subject,
			"the session is clean, so what is published while the gateway is stopped is not received")
	}
	im.noteOnce("retained messages", "they are passed over, since their age is unknown; `retained: true` takes them")
	im.reportUnused(security, subject, "")
	im.reportUnused(o, subject, onlyForPython, "name", "maxMessageNumberPerWorker",
		"maxNumberOfWorkers", "maxMessageQueue", "sessionExpiryInterval", "keepAlive", "sendDataOnlyOnChange")
	return link
}

func usableTopic(topic string) bool {
	return !strings.HasPrefix(topic, "$share/") && !strings.HasPrefix(topic, "$queue/") && !strings.ContainsAny(topic, "{}")
}

// mqttDevice returns nil for a mapping that needs nothing more, or cannot be imported.
func (im *importer) mqttDevice(mapping convert.Object, broker convert.Flow, c connector) *device {
	mapping.Require("topicFilter")
	topic := mapping.Text("topicFilter", "")
	subject := fmt.Sprintf("topic %q", topic)
	converter, kind := im.converter(mapping, subject, "json", "bytes")
	if kind == "" {
		return nil
	}
	if !usableTopic(topic) {
		im.Say(convert.NotImported, subject, "a shared subscription, or a topic with braces, cannot be used")
		return nil
	}
	if converter.Bool("useEval", false) {
		im.Say(convert.NotImported, subject, "with useEval its values are Python code")
		return nil
	}
	id := im.identity(converter, subject)
	id.inBytes = kind == "bytes" && !id.inTopic && strings.Contains(id.name, "[")
	if kind == "bytes" && strings.Contains(id.profile, "[") {
		im.Say(convert.Differs, subject, "the device's type is not taken from its messages")
		id.profile = "default"
	}
	d := im.mqttEntry(mapping, id, topic, c)
	if d == nil {
		return nil
	}
	d.link = slices.Concat(broker, d.link)
	defer im.reportUnused(mapping, d.subject(), "the gateway subscribes at QoS 1", "subscriptionQos")
	defer im.reportUnused(converter, d.subject(), onlyForPython, "timeout", "useReceivedTs")
	switch {
	case kind == "bytes":
		im.mappedPoints(d, converter, bytesLayout)
	case hasWildcard(converter, "timeseries") && len(converter.Objects("attributes")) == 0:
		converter.Ignore("timeseries")
		im.devices = append(im.devices, d)
		im.Say(convert.Differs, d.subject(), "every key is sent, with nested keys joined by dots; it has no RPC methods")
		return nil
	default:
		im.mappedPoints(d, converter, im.jsonLayout(""))
	}
	return d
}

// mqttEntry starts the entry for one device, or for all those that a mapping's messages name.
func (im *importer) mqttEntry(mapping convert.Object, id identity, topic string, c connector) *device {
	if id.constant() {
		d := im.mappedDevice(mapping, id, c, "mqtt")
		d.link.Set("topic", topic)
		return d
	}
	var before, path, pattern, after string
	var ok bool
	named := topic
	switch {
	case id.inTopic:
		named, ok = withDeviceLevel(topic, id.name)
	case id.inBytes:
		before, pattern, after, ok = cutSlice(id.name)
	default:
		before, path, after, ok = cutPath(id.name)
	}
	if !ok || strings.ContainsAny(before+after, "{}") {
		im.Say(convert.NotImported, fmt.Sprintf("topic %q", topic), "its devices are named by %q, "+
			"and a name can only come from one level of the topic, one JSON value or one slice of bytes", id.name)
		return nil
	}
	id.name = im.entryName("topic " + topic)
	d := im.mappedDevice(mapping, id, c, "mqtt")
	d.topic = named
	d.link.Set("topic", named)
	d.link.Set("device", path)
	d.link.Set("device_match", convert.Code(pattern))
	im.standForMany(d, before, after)
	return d
}

// cutSlice splits a name around its only slice, such as [0:4], and gives a pattern for those characters.
func cutSlice(name string) (before, pattern, after string, ok bool) {
	found := regexp.MustCompile(`^([^[]*)\[(\d{0,3}):(\d{1,3})\]([^[]*)$`).FindStringSubmatch(name)
	if found == nil {
		return "", "", "", false
	}
	first, _ := strconv.Atoi(found[2])
	last, _ := strconv.Atoi(found[3])
	pattern = fmt.Sprintf("^([ -~]{%d})", last-first)
	if first > 0 {
		pattern = fmt.Sprintf(`^[\x00-\x7F]{%d}([ -~]{%d})`, first, last-first)
	}
	return found[1], pattern, found[4], last > first
}

// withDeviceLevel marks the + of a topic filter that a pattern such as (?<=sensor/)(.*?)(?=/data) picks.
func withDeviceLevel(topic, pattern string) (_ string, ok bool) {
	around := regexp.MustCompile(`^(?:\(\?<=([\w/ -]+/)\))?\(?(?:\.|\[\^/\])[*+](\??)\)?(?:\(\?=(/[\w/ -]*)\))?$`)
	found := around.FindStringSubmatch(strings.ReplaceAll(pattern, `\/`, "/"))
	if found == nil {
		return "", false
	}
	before := found[1]
	lazy := found[2] != ""
	after := found[3]
	at := strings.Index(topic, before) + len(before)
	if !strings.Contains(topic, before) || !strings.HasPrefix(topic[at:], "+"+after) {
		return "", false
	}
	rest := topic[at+1:]
	if after == "" && (rest != "" || lazy) || after != "" && !lazy && strings.Count(rest, after) > 1 {
		return "", false
	}
	return topic[:at] + "{device}" + rest, true
}

// bytesLayout reads a slice such as [4:] or [0:2].
func bytesLayout(entry convert.Object) convert.Flow {
	found := regexp.MustCompile(`^\[(\d{0,4})(:?)(\d{0,4})\]$`).FindStringSubmatch(entry.Text("value", ""))
	if found == nil || found[3] == "0" {
		return nil
	}
	first, _ := strconv.Atoi(found[1])
	last, _ := strconv.Atoi(found[3])
	if found[2] == "" {
		last = first + 1
	}
	if entry.Bool("hexMode", false) {
		return sliceLayout(first, last, "hex")
	}
	return sliceLayout(first, last, "text")
}
