package tbgateway

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"tidegate/drivers/payload"
	"tidegate/edge/command"
	"tidegate/importers/convert"
)

const (
	// anyText lifts the serial driver's limit on written text, as far as it allows.
	anyText = convert.Code(`[ -~]*`)
	// anyFrame is the reply of a device that sends nothing else.
	anyFrame = convert.Code(`(?s).`)
	// longestWait is what the deadline of a command leaves for a reply.
	longestWait = command.Deadline - time.Second
)

// sensor is a serial device being imported.
type sensor struct {
	*importer
	*device
	delimiter string
	order     string        // of the numbers that are written
	streams   bool          // it has readings, which it sends by itself
	wait      time.Duration // the longest that a method waits for its reply
}

func (im *importer) serialConnector(file convert.Object, c connector) {
	for _, o := range file.Objects("devices") {
		im.serialDevice(o, c)
	}
}

func (im *importer) serialDevice(o convert.Object, c connector) {
	d := im.newDevice(o, o.Text(o.First("deviceName", "name"), "SerialDevice"),
		o.Text(o.First("deviceType", "type"), "default"), c)
	if im.hasCustomConverter(o, d, []string{"SerialUplinkConverter", "SerialDownlinkConverter", "CustomSerialUplinkConverter"},
		"converter", "uplink_converter", "downlink_converter") {
		return
	}
	if !o.Has("converter") && !o.Has("uplink_converter") {
		im.Say(convert.Differs, d.subject(), "it is in use; the Python gateway left it alone, since it has no converter")
	}
	s := &sensor{importer: im, device: d, delimiter: o.Text("delimiter", "\n")}
	if strings.EqualFold(o.Text("byteorder", ""), "little") {
		s.order = "DCBA"
	}
	d.reply = "success"
	s.readings(o)
	for _, entry := range o.Objects("attributeUpdates") {
		s.update(entry)
	}
	for _, entry := range o.Objects("serverSideRpc") {
		entry.Require("method")
		im.addMethod(d, entry.Text("method", ""), "write", func() *point { return s.rpc(entry) })
	}
	if d.methods != nil && !o.Has("downlink_converter") {
		im.Say(convert.Differs, d.subject(),
			"its RPC methods write; the Python gateway refused them, since it has no downlink_converter")
	}
	d.link.Set("port", o.Text("port", "/dev/ttyUSB0"))
	addLine(&d.link, o, 9600)
	d.link.Set("frame", convert.Flow{"end", escapedBytes(s.delimiter), "silence", cmp.Or(s.wait, time.Second)})
	if s.streams {
		d.link.Set("offline_after", time.Duration(0))
	} else if s.wait > 0 {
		d.link.Set("timeout", s.wait)
	}
	im.reportUnused(o, d.subject(),
		"they only served the Python gateway's serial library", "timeout", "writeTimeout", "interByteTimeout", "exclusive")
	im.keep(d)
}

func (s *sensor) readings(o convert.Object) {
	inherited := s.strategy(o, s.connector.strategy)
	for entry, p := range s.sentKeys(o, o.First("timeseries", "telemetry"), inherited) {
		s.noteOnce("serial", "readings of 0, false and empty text are sent, where the Python gateway dropped them")
		c := cut{
			kind:  entry.Text("type", ""),
			from:  entry.Text("fromDelimiter", ""),
			until: entry.Text("untilDelimiter", ""),
			first: entry.Int("fromByte", 0, 0, 4096),
			last:  entry.Int("toByte", 0, -4096, 4096),
		}
		p.layout = s.layout(c, s.subject(p.key))
		p.float = c.kind == "float" || c.kind == "double"
		s.streams = true
		s.add(s.device, p)
		s.reportUnused(entry, s.subject(p.key), "")
	}
	s.fitPollToReports(s.device)
}

// escapedBytes writes text as the serial driver reads bytes, with nothing that it takes for an escape.
func escapedBytes(text string) convert.Code {
	var b strings.Builder
	for _, c := range []byte(text) {
		if c > '~' || c == '\\' {
			fmt.Fprintf(&b, `\x%02X`, c)
		} else {
			b.WriteByte(c)
		}
	}
	return convert.Code(b.String())
}

// cut is the part of a frame that is a value, and its type.
type cut struct {
	kind        string
	from, until string
	first, last int
}

// layout says where a cut is. The Python gateway's frames include their delimiter, and Tidegate's do not.
func (s *sensor) layout(c cut, subject string) (layout convert.Flow) {
	as := cmp.Or(map[string]string{
		"string": "text",
		"json":   "json",
		"bool":   "bool",
		"int":    "number",
		"float":  "number",
		"double": "number",
	}[c.kind], "hex")
	end := "$"
	toEnd := c.until == ""
	if c.until != "" && c.until != s.delimiter {
		end = "(?:" + regexp.QuoteMeta(strings.TrimSuffix(c.until, s.delimiter)) + "|$)"
	}
	switch {
	case c.from != "" && as == "number" && strings.Trim(c.from, " +-0123456789") != "":
		layout.Set("match", convert.Code("(?s)"+regexp.QuoteMeta(c.from)+"(.*?)"+end))
		s.Say(convert.Differs, subject,
			"the number follows fromDelimiter; the Python gateway kept that text, and so never sent the point")
	case c.from != "":
		layout.Set("match", convert.Code("(?s)("+regexp.QuoteMeta(c.from)+".*?)"+end))
	case c.until != "":
		layout.Set("match", convert.Code("(?s)^(.*?)"+end))
	default:
		toEnd = c.last <= 0 && -c.last < len(s.delimiter)
		layout = s.bytes(c, subject)
	}
	if toEnd && (as == "hex" || as == "text" && strings.TrimSpace(s.delimiter) != "") {
		s.Say(convert.Differs, subject, "it ends before the frame's delimiter, which the Python gateway kept")
	}
	if as == "bool" {
		s.noteOnce("serial bool",
			"1, true, on and yes are true, their opposites false, and anything else an error; "+
				"the Python gateway took any number but 0, and of words only true")
	}
	layout.Set("as", as)
	return layout
}

func (s *sensor) bytes(c cut, subject string) convert.Flow {
	layout := convert.Flow{"at", c.first}
	switch {
	case c.last > c.first && c.first > 0:
		s.Say(convert.Differs, subject, "it is bytes %d to %d; the Python gateway cut nothing out of them", c.first, c.last-1)
		layout.Set("to", c.last)
	case c.last > 0: // it counts in what fromByte has left
		layout.Set("to", c.first+c.last)
	case -c.last > len(s.delimiter):
		layout.Set("to", c.last+len(s.delimiter))
	}
	return layout
}

func (s *sensor) update(o convert.Object) {
	key := o.First("attributeOnPlatform", "attributeOnThingsBoard")
	o.Require(key, "stringToDevice")
	attribute := o.Text(key, "")
	subject := s.subject("attribute update " + attribute)
	text := strings.NewReplacer("${deviceName}", s.sentAs, "${deviceType}", cmp.Or(s.profile, "default")).
		Replace(o.Text("stringToDevice", ""))
	parts := strings.Split(text, "${"+attribute+"}")
	s.addSharedAttribute(s.device, attribute, func() *point {
		if slices.ContainsFunc(parts, payload.HasPlaceholder) {
			s.Say(convert.NotImported, subject, "its text has a word in braces, which a command would take for a placeholder")
			return nil
		}
		if len(parts) == 1 {
			s.Say(convert.Differs, subject, "its text has no ${%s}, so it is sent only when the attribute is set to true",
				attribute)
		} else {
			s.noteOnce("serial attributeUpdates",
				"a bool is written as true or false, where the Python gateway wrote True or False")
		}
		command := escapedBytes(strings.Join(parts, "{value}"))
		return s.addWritten(s.device, attribute, convert.Flow{"as", "text", "allow", anyText, "command", command})
	})
	s.reportUnused(o, subject, "")
}

func (s *sensor) rpc(o convert.Object) *point {
	name := o.Text("method", "")
	subject := s.subject("RPC " + name)
	layout := convert.Flow{"as", "text", "allow", anyText, "command", "{value}"}
	switch o.Text("type", "") {
	case "int":
		layout = convert.Flow{"type", "uint8", "command", "{value:binary}"}
		s.Say(convert.Differs, subject,
			"it sends one byte and refuses a value over 255; "+
				"the Python gateway sent as many bytes as the value needed, so set `type` to the device's width")
	case "float", "double":
		layout = convert.Flow{"type", "float32", "command", "{value:binary}"}
		layout.Set("order", s.order)
		s.Say(convert.Differs, subject,
			"it sends four bytes; the Python gateway sent eight if the value needed them, so set `type` to the device's width")
	default:
		s.noteOnce("serial text", "written text cannot hold control characters; put a line end in the point's `command`")
	}
	o.Ignore("responseTimeoutSec", "responseType", "responseUntilDelimiter", "responseFromByte", "responseToByte")
	answers := o.Bool("withResponse", false)
	s.reportUnused(o, subject, "")
	switch {
	case answers && s.streams:
		// The Python gateway takes the next frame, so a reading may become the reply, and the reply a reading.
		layout = append(layout, "writable", true, "reply", "PATTERN", "answer", s.answer(o, subject))
		point := convert.Flow{name, layout}
		method := convert.Flow{name, convert.Flow{"write", name}}
		s.Say(convert.NotImported, subject,
			"nothing in the file tells its reply from the device's readings. With a pattern that does, add the point %s, "+
				"that pattern as the device's `ignore`, and %s under its `methods` in the uplink, with `reply: success`",
			point.Text(), method.Text())
		return nil
	case answers:
		layout = append(layout, "reply", anyFrame, "answer", s.answer(o, subject))
		s.await(o, subject)
	}
	return s.addWritten(s.device, name, layout)
}

// answer says how the reply to a method is read.
func (s *sensor) answer(o convert.Object, subject string) convert.Flow {
	c := cut{
		kind:  o.Text("responseType", ""),
		first: o.Int("responseFromByte", 0, 0, 4096),
		last:  o.Int("responseToByte", 0, -4096, 4096),
	}
	if o.Text("responseUntilDelimiter", "") != "" {
		s.Say(convert.Note, subject, "left out responseUntilDelimiter: the Python gateway ignores it")
	} else if c == (cut{}) {
		s.Say(convert.Differs, subject,
			"it answers with the reply in hex; the Python gateway answered with an error, since it has no responseType")
	}
	return s.layout(c, subject)
}

func (s *sensor) await(o convert.Object, subject string) {
	wait := max(secondsAt(o, "responseTimeoutSec", 5*time.Second), 20*time.Millisecond)
	if wait > longestWait {
		s.Say(convert.Differs, subject, "it waits %v for the reply, since a command has %v in all", longestWait, command.Deadline)
	}
	s.wait = max(s.wait, min(wait, longestWait))
}
