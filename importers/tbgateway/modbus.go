package tbgateway

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"tidegate/importers/convert"
)

func (im *importer) modbusConnector(file convert.Object, c connector) {
	if server := file.Object("slave"); len(server.Keys()) > 0 {
		im.modbusServer(server, c)
	}
	holder := file.Object("server")
	key := "devices"
	period := []string{"timeseriesPollPeriod", "pollPeriod"}
	legacy := len(holder.Keys()) > 0
	bare := !legacy && !file.Has("master") && file.Has("slaves")
	if !legacy {
		holder = file.Object("master")
		key = "slaves"
		period = []string{"pollPeriod", "timeseriesPollPeriod"}
	} else if holder.Text("bytesize", "8")+holder.Text("parity", "N")+holder.Text("stopbits", "1") != "8N1" {
		im.Say(convert.Differs, "connector "+c.name,
			"its devices take the server's bytesize, parity and stopbits; "+
				"the Python gateway 3.8 did not hand those down, and used 8N1")
	}
	devices := holder.Objects(key)
	if bare {
		devices = file.Objects("slaves")
	}
	for _, o := range devices {
		if legacy {
			o.Inherit(holder, "host", "port", "type", "method", "timeout", "byteOrder",
				"wordOrder", "retries", "baudrate", "bytesize", "parity", "stopbits")
		}
		im.modbusDevice(o, c, max(millisecondsAt(o, o.First(period...), 5000, 0), time.Millisecond))
	}
	im.reportUnused(holder, "connector "+c.name, onlyForPython, "name", "retryOnEmpty", "retryOnInvalid")
}

// slave is a Modbus device being imported.
type slave struct {
	*importer
	*device
	unit                 int
	swapBytes, swapWords bool
	strategy             strategy
	alike                map[string][]*point // by form
}

func (im *importer) modbusDevice(o convert.Object, c connector, poll time.Duration) {
	o.Require("deviceName", "unitId", "port")
	d := im.newDevice(o, o.Text("deviceName", ""), o.Text("deviceType", "default"), c)
	s := &slave{
		importer: im,
		device:   d,
		unit:     o.Int("unitId", 1, 0, 255),
		strategy: im.strategy(o, c.strategy),
		alike:    map[string][]*point{},
	}
	stock := []string{"BytesModbusUplinkConverter", "BytesModbusDownlinkConverter"}
	if im.hasCustomConverter(o, d, stock,
		"converter", "uplink_converter", "downlink_converter") || !s.connect(o) {
		return
	}
	d.reply = "result"
	d.poll = poll
	s.takeOrders(o)
	for _, entry := range o.Objects("timeseries") {
		s.polled(entry, "")
	}
	for _, entry := range o.Objects("attributes") {
		im.noteOnce("attributes", "they are sent when they change, not at every poll")
		s.polled(entry, "attribute")
	}
	for _, p := range d.points {
		s.index(p)
	}
	for _, entry := range o.Objects("attributeUpdates") {
		if e := s.entry(entry, "attribute update"); !e.writes() {
			im.Say(convert.NotImported, e.subject, "function %d does not write", e.function)
		} else {
			im.addSharedAttribute(d, e.tag, func() *point { return s.target(e) })
		}
	}
	for _, entry := range o.Objects("rpc") {
		e := s.entry(entry, "RPC")
		verb := "read"
		if e.writes() {
			verb = "write"
		}
		im.addMethod(d, e.tag, verb, func() *point { return s.target(e) })
	}
	im.noteOnce("RPC get, set and modbus_*",
		"these reach any register, and are not carried over; raw.read and raw.write do that once the uplink has `allow: [raw]`")
	im.reportUnused(o, d.subject(), "Tidegate paces its own reconnects, and the Python gateway ignores the others",
		"connectAttemptTimeMs", "connectAttemptCount",
		"waitAfterFailedAttemptsMs", "retryOnEmpty", "retryOnInvalid", "sendDataOnlyOnChange",
		"attributesPollPeriod", "timeseriesPollPeriod", "pollPeriod", "strict", "name")
	im.keep(d)
}

func (s *slave) takeOrders(o convert.Object) {
	s.swapBytes = !strings.EqualFold(o.Text("byteOrder", ""), "BIG")
	s.swapWords = !strings.EqualFold(o.Text("wordOrder", ""), "BIG")
	if !o.Has("byteOrder") || !o.Has("wordOrder") {
		s.Say(convert.Note, s.subject(), "byteOrder or wordOrder is not set, and so LITTLE; the points' `order` keeps that")
	}
	for _, key := range []string{"byteOrder", "wordOrder"} {
		if order := o.Text(key, "BIG"); !strings.EqualFold(order, "BIG") && !strings.EqualFold(order, "LITTLE") {
			s.Say(convert.Note, s.subject(),
				"its %s is %q, which the Python gateway takes as LITTLE; the points' `order` keeps that", key, order)
		}
	}
}

// connect reads the link, and reports whether Tidegate has one like it.
func (s *slave) connect(o convert.Object) bool {
	kind := strings.ToLower(o.Text("type", "tcp"))
	method := strings.ToLower(o.Text("method", ""))
	switch {
	case len(o.Object("tls").Keys()) > 0 || kind == "tls":
		s.Say(convert.NotImported, s.subject(), "Tidegate does not speak Modbus over TLS")
		return false
	case !slices.Contains([]string{"", "socket", "rtu", "ascii"}, method),
		kind == "serial" && method == "socket", kind != "serial" && kind != "tcp" && kind != "udp":
		s.Say(convert.NotImported, s.subject(), "its `type` is %q and its `method` %q; a link is \"tcp\" or \"udp\" with "+
			"\"socket\", \"rtu\" or \"ascii\", or \"serial\" with one of the last two", kind, method)
		return false
	case kind == "serial" && (s.unit == 0 || !strings.HasPrefix(o.Text("port", ""), "/")):
		s.Say(convert.NotImported, s.subject(), "a serial device needs a port such as /dev/ttyUSB0, and a unit other than 0")
		return false
	case kind == "serial":
		s.link.Set("url", cmp.Or(method, "rtu")+"://"+o.Text("port", ""))
		addLine(&s.link, o, 19200)
	default:
		o.Require("host")
		if method == "rtu" || method == "ascii" {
			kind = method + "+" + kind
		}
		s.link.Set("url", kind+"://"+addressAt(o, o.Text("host", ""), 502))
		o.Ignore("baudrate", "bytesize", "parity", "stopbits") // of no effect on a network
	}
	s.link.Set("unit", s.unit)
	s.timing(o)
	return true
}

func (s *slave) timing(o convert.Object) {
	timeout := secondsAt(o, "timeout", 30*time.Second)
	retries := 3
	if yes, isBool := o.Raw("retries").(bool); !isBool {
		retries = o.Int("retries", 3, 0, 1<<30)
	} else if !yes {
		retries = 0
	}
	if timeout > time.Minute || retries > 10 {
		s.Say(convert.Differs, s.subject(), "the timeout is at most 1m, and the retries at most 10")
	}
	if timeout > 5*time.Second {
		s.noteOnce("timeout", "it is kept, in seconds; a second or two finds a dead device much sooner")
	}
	s.link.Set("timeout", max(min(timeout, time.Minute), time.Millisecond))
	s.link.Set("retries", min(retries, 10))
	// The Python gateway reads nothing that is not listed, and some registers act when they are read.
	s.link.Set("max_gap", 0)
	if gap := o.Int("delayBetweenRequestsMs", 0, 0, 10_000); gap > 0 {
		s.link.Set("gap", time.Duration(gap)*time.Millisecond)
	}
	if o.Bool("handleLocalEcho", false) {
		s.link.Set("echo", true)
	}
}

// entry is an item of a device's lists of points.
type entry struct {
	convert.Object
	subject  string
	tag      string
	kind     string
	function int
	address  int
	count    int
}

func (e entry) writes() bool { return e.function > 4 }
func (e entry) onBits() bool { return e.function <= 2 || e.function == 5 || e.function == 15 }

func (s *slave) entry(o convert.Object, what string) entry {
	o.Require("tag", "type", "functionCode", "address")
	e := entry{
		Object:   o,
		tag:      o.Text("tag", ""),
		kind:     strings.ToLower(o.Text("type", "")),
		function: o.Int("functionCode", 3, 1, 255),
	}
	e.count = o.Int(o.First("objectsCount", "registersCount", "registerCount"), 1, 1, 2000)
	e.subject = s.subject(strings.TrimSpace(what + " " + e.tag))
	if what != "" || !strings.Contains(strings.TrimLeft(o.Text("address", ""), "-"), "-") {
		e.address = o.Int("address", 0, 0, 65535)
	}
	return e
}

// polled adds the points of an entry, which may have a range of addresses.
func (s *slave) polled(o convert.Object, send string) {
	e := s.entry(o, "")
	if e.writes() {
		s.Say(convert.NotImported, e.subject, "function %d does not read", e.function)
		return
	}
	last := e.address
	ranged := false
	if from, to, found := strings.Cut(o.Text("address", ""), "-"); found {
		var err1, err2 error
		e.address, err1 = strconv.Atoi(strings.TrimSpace(from))
		last, err2 = strconv.Atoi(strings.TrimSpace(to))
		ranged = true
		if err1 != nil || err2 != nil || e.address > last || last > 65535 {
			o.Errorf("address", "expected an address, or a range such as 10-19")
			return
		}
	}
	model := s.point(e)
	if model == nil {
		return
	}
	model.send = send
	model.strategy = s.importer.strategy(o, s.strategy)
	s.adjust(e, model)
	if period := model.strategy.pollFloor(); period > s.poll {
		model.more.Set("poll", period)
	}
	if s.importer.points+(last-e.address)/e.count >= maxPoints {
		o.Errorf("address", "the import would have over %d points", maxPoints)
		return
	}
	offset := model.layout[1].(int) - e.address
	for ; e.address <= last; e.address += e.count {
		p := *model
		p.layout = slices.Clone(p.layout)
		if ranged {
			p.key = s.rangeKey(e)
			p.layout[1] = e.address + offset
		}
		s.add(s.device, &p)
	}
	s.reportUnused(o, e.subject, "Tidegate plans its own requests", "maxRegistersPerRequest")
}

func (s *slave) rangeKey(e entry) string {
	if !strings.Contains(e.tag, "address") {
		e.tag += "_${address}"
	}
	return strings.NewReplacer(
		"${address}", strconv.Itoa(e.address),
		"${unitId}", strconv.Itoa(s.unit),
		"${functionCode}", strconv.Itoa(e.function),
		"${type}", e.Text("type", ""),
		"${objectsCount}", strconv.Itoa(e.count),
	).Replace(e.tag)
}

// form is the same for points that read and write just the same.
func (p *point) form() string { return fmt.Sprint(p.layout, p.more) }

func (s *slave) index(p *point) {
	form := p.form()
	s.alike[form] = append(s.alike[form], p)
}

// target returns the point for an RPC or attribute update: one that is there if it is just the same,
// or else one that is never polled.
func (s *slave) target(e entry) *point {
	p := s.point(e)
	if p == nil {
		return nil
	}
	if !e.writes() {
		s.adjust(e, p)
	} else if e.Has("divider") || e.Has("multiplier") {
		e.Ignore("divider", "multiplier")
		s.Say(convert.Note, e.subject, "the Python gateway does not scale what it writes, so neither does this point")
	}
	e.Ignore("bitTargetType", "reportStrategy") // of no effect on a write
	s.reportUnused(e.Object, e.subject, "")
	same := slices.DeleteFunc(slices.Clone(s.alike[p.form()]), func(q *point) bool {
		return p.writable && q.writable && q.writeWith != p.writeWith
	})
	if len(same) == 0 {
		p.send = "never"
		s.add(s.device, p)
		s.index(p)
		return p
	}
	q := same[max(0, slices.IndexFunc(same, func(q *point) bool { return q.name == e.tag }))]
	if p.writable {
		q.writable = true
		q.writeWith = p.writeWith
	}
	return q
}
