package tbgateway

import (
	"slices"
	"strconv"
	"strings"
	"time"

	"tidegate/importers/convert"
)

// isSNMP recognises an SNMP connector's file that does not give its type.
func isSNMP(file convert.Object) bool {
	devices, _ := file.Peek("devices").([]any)
	return slices.ContainsFunc(devices, func(entry any) bool {
		keys, _ := entry.(map[string]any)
		return keys["ip"] != nil && keys["community"] != nil
	})
}

func (im *importer) snmpConnector(file convert.Object, c connector) {
	for _, o := range file.Objects("devices") {
		im.snmpDevice(o, c)
	}
}

func (im *importer) snmpDevice(o convert.Object, c connector) {
	o.Require("deviceName", "ip", "community")
	d := im.newDevice(o, o.Text("deviceName", ""), o.Text("deviceType", "default"), c)
	if im.hasCustomConverter(o, d, []string{"SNMPUplinkConverter"}, "converter") {
		return
	}
	im.noteOnce("snmp", "devices use version 1, as they did; `version: 2c` gives 64-bit counters. "+
		"Times are sent as the agent gives them, in hundredths of a second")
	d.link.Set("url", "udp://"+addressAt(o, o.Text("ip", ""), 161))
	d.link.Set("version", "1")
	d.link.Set("community", o.Text("community", ""))
	d.link.Set("timeout", min(max(secondsAt(o, "timeout", 6*time.Second), time.Millisecond), 30*time.Second))
	d.poll = millisecondsAt(o, "pollPeriod", 10_000, 1)
	for entry, p := range im.sentKeys(o, "telemetry", im.strategy(o, c.strategy)) {
		p.layout = im.snmpObject(entry, d.subject(p.key), "get")
		if p.layout != nil {
			im.reportLongerPeriod(d, p)
			im.add(d, p)
		}
	}
	for _, entry := range o.Objects("attributeUpdateRequests") {
		if name := im.snmpFilter(entry, d, "attributeFilter"); name != "" {
			im.addSharedAttribute(d, name, func() *point { return im.snmpTarget(entry, d, name, "set") })
		}
	}
	for _, entry := range o.Objects("serverSideRpcRequests") {
		name := im.snmpFilter(entry, d, "requestFilter")
		if name != "" && strings.EqualFold(entry.Text("method", ""), "get") {
			im.addMethod(d, name, "read", func() *point { return im.snmpTarget(entry, d, name, "get") })
		} else if name != "" {
			im.addMethod(d, name, "write", func() *point { return im.snmpTarget(entry, d, name, "set") })
		}
	}
	im.reportUnused(o, d.subject(), "")
	im.keep(d)
}

// snmpObject returns the settings of an entry that uses the wanted method on one object. For any other it says why not.
func (im *importer) snmpObject(entry convert.Object, subject, wanted string) convert.Flow {
	switch method := strings.ToLower(entry.Text("method", "")); {
	case method == wanted:
	case strings.HasSuffix(method, "set"):
		im.Say(convert.NotImported, subject,
			"its method is %s, but a poll never writes and a command sets one object; add a writable point for each", method)
		return nil
	default:
		im.Say(convert.NotImported, subject, "its method is %q, but a point is one object, read with get or written with set; "+
			"`tidegate scan snmp://HOST --oid OID` prints a point for each object", method)
		return nil
	}
	oid := strings.TrimPrefix(strings.TrimSpace(entry.Text("oid", "")), ".")
	arcs := strings.Split(oid, ".")
	notNumber := func(arc string) bool {
		_, err := strconv.ParseUint(arc, 10, 32)
		return err != nil
	}
	if len(arcs) < 3 || slices.ContainsFunc(arcs, notNumber) {
		im.Say(convert.NotImported, subject, "its oid %.80q is not an OID in numbers", oid)
		return nil
	}
	im.reportUnused(entry, subject, "the Python gateway did not use them either", "community", "timeout")
	return convert.Flow{"oid", oid}
}

// snmpFilter returns the one name that a filter stands for, or nothing if it is a pattern.
func (im *importer) snmpFilter(entry convert.Object, d *device, key string) string {
	name := entry.Text(key, "")
	if name == "" || strings.ContainsAny(name, `\^$*+?()[]{}|`) {
		im.Say(convert.NotImported, d.subject(key+" "+name), "it must be one plain name, so that nothing else can set the object")
		return ""
	}
	im.noteOnce("snmp "+key, "only its whole name is taken, where the Python gateway also took a part of it")
	return name
}

// snmpTarget adds the point behind a method or shared attribute. It is not polled.
func (im *importer) snmpTarget(entry convert.Object, d *device, name, method string) *point {
	layout := im.snmpObject(entry, d.subject(name), method)
	if layout == nil {
		return nil
	}
	p := &point{key: name, layout: layout, send: "never", writable: method == "set"}
	im.add(d, p)
	return p
}
