package tbgateway

import (
	"errors"
	"fmt"
	"math/big"
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"time"

	"tidegate/drivers/register"
	"tidegate/importers/convert"
	"tidegate/internal/message"
)

// served is a connector's `slave` being imported. The Python gateway serves a memory of its own
// there, and polls that like a device. Here each value is a variable, with a place in the server's map.
type served struct {
	slave
	places []convert.Flow
	at     map[servedAddress]servedValue
}

type servedAddress struct {
	table   string
	address int
}

type servedValue struct {
	variable *point
	form     string // of its place in the map
}

func (im *importer) modbusServer(o convert.Object, c connector) {
	subject := "connector " + c.name + ", slave"
	if !o.Bool("sendDataToThingsBoard", false) {
		im.Say(convert.Note, subject, "left out, since the Python gateway runs it only with sendDataToThingsBoard: true")
		return
	}
	if im.server != nil {
		im.Say(convert.NotImported, subject, "Tidegate has one Modbus server, which an earlier connector has taken")
		return
	}
	unit := o.Int("unitId", 1, 0, 255)
	server, err := im.serverLink(o, subject, unit)
	if err != nil {
		im.Say(convert.NotImported, subject, "%v", err)
		return
	}
	c.kind = "variables"
	d := im.newDevice(o, o.Text("deviceName", "Modbus Slave"), o.Text("deviceType", "default"), c)
	d.reply = "result"
	d.poll = max(millisecondsAt(o, "pollPeriod", 5000, 0), time.Millisecond)
	s := &served{slave: slave{importer: im, device: d, strategy: im.strategy(o, c.strategy)}, at: map[servedAddress]servedValue{}}
	s.takeOrders(o)
	s.takeValues(o.Object("values"))
	if len(o.Object("identity").Keys()) > 0 {
		im.Say(convert.NotImported, subject, "identity: the server does not answer function 43")
	}
	im.reportUnused(o, subject, "they only served the Python gateway's polls of its own server", "timeout", "retries", "repack")
	im.keep(d)
	if len(s.places) == 0 {
		return
	}
	im.server = append(server, "units", convert.Map{strconv.Itoa(unit), convert.Map{"points", s.places}})
	im.Say(convert.Differs, subject, "its values are variables: they outlast a restart, and all are sent as telemetry, "+
		"at each change too. Clients must read and write whole values, and ask for unit %d, where any id would do", unit)
}

// serverLink returns the settings that say where the server is reached.
func (im *importer) serverLink(o convert.Object, subject string, unit int) (convert.Map, error) {
	kind := strings.ToLower(o.Text("type", "tcp"))
	method := strings.ToLower(o.Text("method", "socket"))
	switch {
	case len(o.Object("security").Keys()) > 0:
		return nil, errors.New("there is no Modbus over TLS in Tidegate")
	case kind == "serial" && method == "rtu":
		if unit < 1 || unit > 247 || !strings.HasPrefix(o.Text("port", ""), "/") || o.Int("bytesize", 8, 5, 8) != 8 {
			return nil, errors.New("a serial server needs a port such as /dev/ttyUSB0, a unitId from 1 to 247, and 8 data bits")
		}
		link := convert.Flow{"port", o.Text("port", "")}
		addLine(&link, o, 19200)
		if o.Bool("handleLocalEcho", false) {
			link.Set("echo", true)
		}
		o.Ignore("host")
		return convert.Map{"serial", link}, nil
	case kind != "tcp" || method != "socket":
		return nil, fmt.Errorf("its `type` is %q and its `method` %q; the server speaks \"tcp\" with \"socket\", "+
			"and \"serial\" with \"rtu\"", kind, method)
	}
	o.Ignore("baudrate", "bytesize", "parity", "stopbits") // of no effect on a network
	host := strings.Replace(o.Text("host", ""), "localhost", "127.0.0.1", 1)
	address, err := netip.ParseAddr(host)
	if err != nil {
		host = ""
	}
	server := convert.Map{"listen", addressAt(o, host, 502)}
	if !address.IsLoopback() {
		server.Set("clients", []string{"127.0.0.1"})
		im.Say(convert.Differs, subject, "the Python gateway let any machine connect; add yours to modbus_server's `clients`")
	}
	return server, nil
}

func (s *served) takeValues(values convert.Object) {
	// In the order of the functions that read them.
	for i, key := range []string{"coils_initializer", "discrete_inputs", "holding_registers", "input_registers"} {
		var lists convert.Object
		if _, older := values.Peek(key).([]any); !older {
			lists = values.Object(key)
		} else if all := values.Objects(key); len(all) > 0 {
			lists = all[0]
		} else {
			continue
		}
		s.takeTable(lists, i+1)
		s.reportUnused(lists, s.subject(key), "")
	}
	s.reportUnused(values, s.subject("values"), "")
}

// takeTable takes the lists of the table that a function reads.
func (s *served) takeTable(lists convert.Object, function int) {
	for _, o := range slices.Concat(lists.Objects("timeseries"), lists.Objects("attributes")) {
		e := s.servedEntry(o, function)
		if p := s.variable(e, true); p != nil && p.key != e.tag {
			s.Say(convert.NotImported, e.subject, "its address is sent as %s", p.key)
		}
	}
	for _, o := range lists.Objects("attributeUpdates") {
		e := s.servedEntry(o, function)
		s.addSharedAttribute(s.device, e.tag, func() *point { return s.reached(e, o.Int("functionCode", 0, 0, 255), true) })
	}
	for _, o := range lists.Objects("rpc") {
		e := s.servedEntry(o, function)
		called := o.Int("functionCode", 0, 0, 255)
		verb := "read"
		if called > 4 {
			verb = "write"
		}
		s.addMethod(s.device, e.tag, verb, func() *point { return s.reached(e, called, called > 4) })
	}
}

// servedEntry is entry for a value of the server, whose table is given by the list that it is in.
func (s *served) servedEntry(o convert.Object, function int) entry {
	o.Require("tag", "type", "address")
	tag := o.Text("tag", "")
	return entry{
		Object:   o,
		subject:  s.subject(tag),
		tag:      tag,
		kind:     strings.ToLower(o.Text("type", "")),
		function: function,
		address:  o.Int("address", 0, 0, 65535),
		count:    o.Int("objectsCount", 1, 1, 2000),
	}
}

// reached returns the variable that an RPC or attribute update reaches by its function, or nil.
func (s *served) reached(e entry, function int, writes bool) *point {
	p := s.variable(e, !writes)
	if p != nil && (tableOf(function) != tableOf(e.function) || writes != (function > 4)) {
		s.Say(convert.NotImported, e.subject, "the value is served, but function %d does not do this to its table", function)
		return nil
	}
	return p
}

// variable returns the one that an entry stands for, which is new unless another entry has just the same place.
func (s *served) variable(e entry, scaled bool) *point {
	place, width, err := s.place(e)
	var settings convert.Flow
	if err == nil {
		settings, err = s.initial(e, place, scaled)
	}
	if err != nil {
		s.Say(convert.NotImported, e.subject, "%v", err)
		return nil
	}
	table := tableOf(e.function)
	for i := range width {
		earlier, taken := s.at[servedAddress{table, e.address + i}]
		if taken && earlier.form == place.form() {
			return earlier.variable
		}
		if taken {
			s.Say(convert.NotImported, e.subject, "%s has %s %d, with another type or scale",
				earlier.variable.key, table, e.address+i)
			return nil
		}
	}
	p := &point{
		key:      e.tag,
		name:     s.device.names.Unique(e.tag, "_"),
		layout:   settings,
		writable: table == "coil" || table == "holding",
		float:    place.float,
		strategy: s.importer.strategy(e.Object, s.strategy),
	}
	s.importer.points++
	s.device.points = append(s.device.points, p)
	for i := range width {
		s.at[servedAddress{table, e.address + i}] = servedValue{variable: p, form: place.form()}
	}
	mapped := slices.Concat(convert.Flow{"device", s.name, "point", p.name}, place.layout, place.more)
	if p.writable {
		mapped.Set("writable", true)
	}
	s.places = append(s.places, mapped)
	s.reportUnused(e.Object, e.subject, "the list that it is in gives its table", "functionCode")
	return p
}

// place lays an entry out in the map, and returns how many addresses it takes.
func (s *served) place(e entry) (p *point, width int, err error) {
	p = &point{layout: convert.Flow{tableOf(e.function), e.address}}
	switch {
	case e.onBits() && e.count == 1:
		width = 1
	case e.onBits() || strings.HasPrefix(e.kind, "bit") || e.kind == "bytes":
		err = errors.New("a variable holds a number, text or one coil, and not a list of bits or bytes")
	case e.kind == "string":
		width = e.count
		err = s.text(e, p)
	default:
		width, err = s.number(e, p)
	}
	if err == nil && e.address+width > 1<<16 {
		err = errors.New("it runs past the last address")
	}
	return p, width, err
}

// initial returns the variable's settings. The Python gateway stores `value` as it is, and scales only what it reads.
func (s *served) initial(e entry, place *point, scaled bool) (convert.Flow, error) {
	if e.kind == "string" && !e.onBits() {
		return convert.Flow{"initial", e.Text("value", ""), "type", "text"}, nil
	}
	value := message.Marshal(e.Raw("value"))
	if e.onBits() {
		on, err := register.Bool(value)
		if err != nil && e.Has("value") {
			return nil, errors.New("the `value` of a coil must be true, false, 1 or 0")
		}
		return convert.Flow{"initial", on}, nil
	}
	raw := new(big.Rat)
	if number := e.Number("value"); number.IsNumber() {
		raw = number.Rat()
	}
	divider := e.Number("divider")
	multiplier := e.Number("multiplier")
	switch {
	case !scaled:
	case divider.Good() && divider.Float() != 0:
		place.more.Set("divide", divider)
		raw.Quo(raw, divider.Rat())
	case multiplier.Good() && multiplier.Float() != 0:
		place.more.Set("scale", multiplier)
		raw.Mul(raw, multiplier.Rat())
	}
	places, exact := raw.FloatPrec()
	if !exact {
		places = 12
	}
	initial, err := message.ParseNumber(raw.FloatString(places))
	return convert.Flow{"initial", initial}, err
}
