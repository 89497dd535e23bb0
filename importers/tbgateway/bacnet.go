package tbgateway

import (
	"cmp"
	"encoding/json"
	"net/netip"
	"regexp"
	"slices"
	"strconv"
	"strings"

	bacnet "tidegate/drivers/bacnet/wire"
	"tidegate/importers/convert"
)

// isBACnet recognises a BACnet connector's file that does not give its type.
func isBACnet(file convert.Object) bool {
	own, _ := file.Peek(file.First("application", "general")).(map[string]any)
	return own["objectIdentifier"] != nil
}

// controller is a BACnet device being imported.
type controller struct {
	*importer
	*device
}

func (im *importer) bacnetConnector(file convert.Object, c connector) {
	file.Ignore("application", "general")
	im.noteOnce("BACnet application",
		"Tidegate is only a client, with no device object of its own, and sends from any free port; "+
			"give `local_port: 47808` if a device or a firewall needs that one")
	bbmd := ""
	foreign := file.Object("foreignDevice")
	if address := foreign.Text("address", ""); address != "" && address != "0.0.0.0" {
		var ok bool
		bbmd, ok = bacnetURL(address)
		if !ok {
			foreign.Errorf("address", "expected an IPv4 address, with a port or without")
		}
	}
	for _, o := range file.Objects("devices") {
		im.bacnetDevice(o, c, bbmd)
	}
}

// bacnetURL reads host[/mask][:port], if that is one address and no pattern.
func bacnetURL(address string) (url string, ok bool) {
	host, port, _ := strings.Cut(address, ":")
	host, _, _ = strings.Cut(host, "/")
	at, err := netip.ParseAddrPort(host + ":" + cmp.Or(port, strconv.Itoa(bacnet.Port)))
	if err != nil || at.Port() == 0 || at.Addr().IsUnspecified() || at.Addr().IsMulticast() {
		return "", false
	}
	return "udp://" + at.String(), true
}

// bacnetLink returns the settings that reach the one device that an entry means, or nil if it may mean several.
func bacnetLink(address, instance, bbmd string) (link convert.Flow) {
	// A routed address is network:mac@router, in which the router may be left out.
	routed := regexp.MustCompile(`^(\d{1,5}):([^@:/]+)[^@]*(?:@(.+))?$`).FindStringSubmatch(address)
	if routed != nil {
		address = routed[3]
	}
	url, hasURL := bacnetURL(address)
	link.Set("url", url)
	number, err := strconv.Atoi(instance)
	isNamed := err == nil && number >= 0 && number < bacnet.AnyInstance
	if isNamed {
		link = append(link, "device", number)
	}
	isWhole := hasURL && instance == ""
	if routed != nil {
		network, _ := strconv.Atoi(routed[1])
		mac, err := strconv.ParseUint(routed[2], 10, 8)
		isRemote := network > 0 && network < bacnet.AllNetworks
		isWhole = isWhole && isRemote && err == nil && mac < 255
		if isRemote {
			link.Set("network", network)
		}
		if isWhole {
			link = append(link, "mac", int(mac))
		}
	}
	if !isNamed && !isWhole {
		return nil
	}
	if !hasURL {
		link.Set("bbmd", bbmd)
	}
	return link
}

// onlyItem gives a setting that may be a list as text. A list of one counts as its item.
func onlyItem(setting any) string {
	if list, ok := setting.([]any); ok && len(list) == 1 {
		setting = list[0]
	}
	switch x := setting.(type) {
	case nil:
		return ""
	case string:
		return strings.TrimSpace(x)
	case json.Number:
		number, _ := x.Float64() // one that is out of range is infinite, and names nothing
		return strconv.FormatFloat(number, 'f', -1, 64)
	}
	text, _ := json.Marshal(setting)
	return string(text)
}

func (im *importer) bacnetDevice(o convert.Object, c connector, bbmd string) {
	o.Ignore("host", "port", "mask")
	address := o.Text("address", "")
	if address == "" {
		address = o.Text("host", "")
		if port := o.Text("port", ""); port != "" {
			address += ":" + port
		}
	}
	instance := onlyItem(o.Raw("deviceId"))
	b := &controller{importer: im}
	b.open(o, c, instance, address)
	if im.hasCustomConverter(o, b.device, []string{"AsyncBACnetUplinkConverter"}, "uplink_converter", "converter") {
		return
	}
	b.link = bacnetLink(address, instance, bbmd)
	if b.link == nil {
		im.Say(convert.NotImported, b.subject(), "its address %.60q and deviceId %.60q do not name one device; "+
			"`tidegate scan bacnet://` prints an entry for each that it finds", address, instance)
		return
	}
	if len(o.Texts("altResponsesAddresses")) > 0 {
		im.Say(convert.Differs, b.subject(), "its altResponsesAddresses are not used; "+
			"if it is silent, give `device` and no `url`, so that it is found at any address")
	}
	im.noteOnce("BACnet", "a value whose object has a fault or is out of service is not sent, unless its point has `accept`. "+
		"Whole numbers are sent as numbers, not as text")
	b.poll = millisecondsAt(o, "pollPeriod", 10_000, 1)
	b.reply = "result"
	inherited := im.strategy(o, c.strategy)
	for _, list := range pointLists("timeseries") {
		if o.Peek(list.key) == "*" {
			o.Ignore(list.key)
			im.Say(convert.NotImported, b.subject(list.key), "it asks for every object; `tidegate scan` prints a point for each")
			continue
		}
		for _, entry := range o.Objects(list.key) {
			b.readings(entry, list.send, inherited)
		}
	}
	b.commands(o)
	im.reportUnused(o, b.subject(), onlyForPython, "devicesRescanObjectsPeriodSeconds")
	im.keep(b.device)
}

// open names the device.
func (b *controller) open(o convert.Object, c connector, instance, address string) {
	info := o.Object("deviceInfo")
	name := info.Text("deviceNameExpression", o.Text("deviceName", ""))
	profile := info.Text("deviceProfileExpression", o.Text("deviceType", "default"))
	if _, err := strconv.Atoi(instance); err == nil {
		name = strings.ReplaceAll(name, "${objectId}", instance)
	}
	fixedName := name
	if before, _, isLive := strings.Cut(name, "${"); isLive || name == "" {
		fixedName = cmp.Or(strings.TrimSpace(before), "BACnet device") + " " + cmp.Or(instance, address)
	}
	fixedProfile := profile
	if strings.Contains(profile, "${") {
		fixedProfile = "default"
	}
	b.device = b.newDevice(o, strings.TrimSpace(strings.ReplaceAll(fixedName, "/", " ")), fixedProfile, c)
	if b.sentAs != name {
		b.Say(convert.Differs, b.subject(), "its name was %q, which cannot be taken from the file alone; "+
			"rename it to what ThingsBoard calls it, or it becomes a new device there", name)
	}
	if fixedProfile != profile {
		b.Say(convert.Differs, b.subject(), "its profile was %q, which only the live device can fill in", profile)
	}
}

// readings adds a point for each of an entry's properties. With several, each key ends in its property's name.
func (b *controller) readings(entry convert.Object, send string, inherited strategy) {
	entry.Require("key", "objectId", "propertyId")
	entry.Ignore("type") // the Python gateway does not use it
	key := entry.Text("key", "")
	if strings.Contains(key, "${") {
		b.Say(convert.NotImported, b.subject(key), "its key is read from the live device; `tidegate scan` prints named points")
		return
	}
	properties, isList := entry.Raw("propertyId").([]any)
	if !isList {
		properties = []any{entry.Raw("propertyId")}
	}
	strategy := b.strategy(entry, inherited)
	for _, property := range properties {
		ref, ok := b.locate(entry, onlyItem(property), key)
		if !ok {
			continue
		}
		p := &point{key: key, send: send, strategy: strategy, layout: bacnetLayout(ref, 2)}
		if len(properties) > 1 {
			p.key += "." + ref.Property.String()
		}
		plain := []bacnet.Property{bacnet.PresentValue, bacnet.ObjectName, bacnet.VendorName, bacnet.ModelName}
		if !slices.Contains(plain, ref.Property) {
			b.Say(convert.Differs, b.subject(p.key),
				"it is sent as a number, text or list; the Python gateway rounded it, or sent its name or its Python text")
		}
		b.reportLongerPeriod(b.device, p)
		b.add(b.device, p)
	}
	b.reportUnused(entry, b.subject(key), "")
}

// locate finds the property that an entry means, or says why it cannot.
func (b *controller) locate(entry convert.Object, property, name string) (ref bacnet.Ref, ok bool) {
	object := onlyItem(entry.Raw("objectId"))
	objectType := onlyItem(entry.Raw("objectType"))
	if !strings.Contains(object, ":") {
		object = objectType + ":" + object
	}
	err := cmp.Or(ref.Object.UnmarshalText([]byte(object)), ref.Property.UnmarshalText([]byte(property)))
	if err != nil {
		b.Say(convert.NotImported, b.subject(name), "%.80q is not one property of one object: %v", object+" "+property, err)
	}
	return ref, err == nil
}

// bacnetLayout gives values as the Python gateway did: measurements rounded, and states as 0 and 1.
func bacnetLayout(ref bacnet.Ref, decimals int) convert.Flow {
	layout := convert.Flow{"object", ref.Object.String()}
	if ref.Property != bacnet.PresentValue {
		return append(layout, "property", ref.Property.String())
	}
	switch ref.Object.Type().ValueTag() {
	case bacnet.Real, bacnet.Double:
		layout.Set("round", decimals)
	case bacnet.Enumerated:
		layout.Set("scale", 1)
	}
	return layout
}

func (b *controller) commands(o convert.Object) {
	for _, entry := range o.Objects("attributeUpdates") {
		entry.Require("key")
		name := entry.Text("key", "")
		b.addSharedAttribute(b.device, name, func() *point { return b.target(entry, name, true) })
	}
	for _, entry := range o.Objects("serverSideRpc") {
		entry.Require("method")
		name := entry.Text("method", "")
		switch kind := entry.Text("requestType", ""); kind {
		case "readProperty":
			b.addMethod(b.device, name, "read", func() *point { return b.target(entry, name, false) })
		case "writeProperty":
			b.addMethod(b.device, name, "write", func() *point { return b.target(entry, name, true) })
		default:
			b.Say(convert.NotImported, b.subject("RPC "+name), "its requestType is %q, not readProperty or writeProperty", kind)
		}
	}
	if b.methods != nil {
		b.Say(convert.Differs, b.subject(), "an RPC method's `result` is an object, where the Python gateway sent that as text")
	}
	b.noteOnce("BACnet set and get",
		"the built-in RPC methods set and get, which reach any object, are left out; give the uplink `methods` for the points")
}

// target adds the point behind a method or shared attribute. It is not polled.
func (b *controller) target(entry convert.Object, name string, writable bool) *point {
	const lowestPriority, reservedPriority = 16, 6
	ref, ok := b.locate(entry, onlyItem(entry.Raw("propertyId")), name)
	if !ok {
		return nil
	}
	p := &point{key: name, layout: bacnetLayout(ref, 6), send: "never", writable: writable}
	priority := entry.Int("priority", lowestPriority, 1, lowestPriority)
	switch {
	case !writable:
	case priority == reservedPriority || ref.IsList():
		b.Say(convert.NotImported, b.subject(name),
			"it writes a whole array, or at priority 6, which devices keep for themselves")
		return nil
	case entry.Has("priority"):
		p.more.Set("priority", priority)
		b.Say(convert.Differs, b.subject(name), "null is refused; to release its priority, add a point that `releases` this one")
	case ref.Property == bacnet.PresentValue:
		p.more.Set("priority", priority)
		b.noteOnce("BACnet priority", "a write that had no priority has 16, which is what a device takes it to mean")
	}
	b.reportUnused(entry, b.subject(name), "every command has the same deadline", "requestTimeout", "timeout")
	b.add(b.device, p)
	return p
}
