// Package tbgateway turns the config files of ThingsBoard's Python gateway into
// a Tidegate config with the same devices, keys, values and RPC methods.
package tbgateway

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"tidegate/importers/convert"
)

// maxPoints bounds what address ranges can expand to.
const maxPoints = 100_000

type importer struct {
	convert.Result
	open    func(path string) (convert.Object, error)
	files   []convert.Object
	read    map[string]bool // by absolute path
	uplink  convert.Map
	server  convert.Map // the `modbus_server` section
	devices []*device
	names   convert.Names
	madeUp  map[string]bool // the names given to second entries
	points  int
	said    map[string]bool

	connectors, working int // how many there are, and how many of them gave a device
	remoteConfig        bool
	gatewayName         string // that it is provisioned under, if the file says
}

// connector is what a connector hands down to its devices.
type connector struct {
	name, kind string
	strategy   strategy
}

// Import reads tb_gateway.json and the connectors that it lists, and any connector files.
func Import(paths []string) (*convert.Result, error) {
	files, err := convert.ReadAll(paths)
	if err != nil {
		return nil, err
	}
	return translate(files, convert.Read)
}

// translate calls open for each file that the given ones name.
func translate(files []convert.Object, open func(path string) (convert.Object, error)) (*convert.Result, error) {
	im := &importer{
		open:   open,
		read:   map[string]bool{},
		names:  convert.Names{},
		madeUp: map[string]bool{},
		said:   map[string]bool{},
	}
	var main, connectors []convert.Object
	for _, file := range files {
		if file.Has("thingsboard") {
			main = append(main, file)
		} else {
			connectors = append(connectors, file)
		}
	}
	if len(main) > 1 {
		return nil, fmt.Errorf("%s and %s are both a gateway's main file; give one", main[0].File(), main[1].File())
	}
	var inherited strategy
	if len(main) == 1 {
		inherited = im.gateway(main[0])
	} else {
		im.uplink = convert.Map{"url", "mqtt://localhost:1883", "token", "YOUR_ACCESS_TOKEN"}
		im.Say(convert.Note, "uplinks",
			"without tb_gateway.json the `url` and `token` are placeholders; "+
				"fill them in, and keep the rest, which holds the RPC methods")
	}
	for _, file := range connectors {
		if im.markRead(file) {
			im.connectorFile(file, connector{strategy: inherited})
		}
	}
	var errs []error
	for _, file := range im.files {
		errs = append(errs, file.Err())
	}
	im.assemble()
	return &im.Result, errors.Join(errs...)
}

// markRead reports whether the file has not been met before.
func (im *importer) markRead(file convert.Object) bool {
	path, _ := filepath.Abs(file.File())
	seen := im.read[path]
	im.read[path] = true
	if !seen {
		im.files = append(im.files, file)
	}
	return !seen
}

// noteOnce adds a note that holds for every device.
func (im *importer) noteOnce(subject, text string) {
	if !im.said[subject] {
		im.said[subject] = true
		im.Say(convert.Note, subject, "%s", text)
	}
}

// reportUnused lists the keys of o that have not been carried over. Those in needless have no job left.
func (im *importer) reportUnused(o convert.Object, subject, why string, needless ...string) {
	var idle, lost []string
	for _, key := range o.Unused() {
		if slices.Contains(needless, key) {
			idle = append(idle, key)
		} else {
			lost = append(lost, key)
		}
	}
	if idle != nil {
		im.Say(convert.Note, subject, "left out %s: %s", strings.Join(idle, ", "), why)
	}
	if lost != nil {
		im.Say(convert.NotImported, subject, "%s", strings.Join(lost, ", "))
	}
}

// connectorFile takes a connector in any of its forms. What c leaves empty is found from the file.
func (im *importer) connectorFile(file convert.Object, c connector) {
	if file.Has("configurationJson") {
		c.name = file.Text("name", c.name)
		c.kind = strings.ToLower(file.Text("type", c.kind))
		c.strategy = im.strategy(file, c.strategy)
		file.Ignore("configuration")
		im.connectorFile(file.Object("configurationJson"), c)
		im.reportUnused(file, "connector "+c.name, "they only served the Python gateway", "logLevel",
			"configVersion", "ts", "id", "class", "key", "enableRemoteLogging", "mode", "sendDataOnlyOnChange")
		return
	}
	wrapped := slices.DeleteFunc(file.Keys(), func(key string) bool {
		attribute, _ := file.Peek(key).(map[string]any)
		return attribute["configurationJson"] == nil
	})
	if len(wrapped) > 0 {
		active := file.Texts("active_connectors")
		for _, key := range wrapped {
			if o := file.Object(key); file.Has("active_connectors") && !slices.Contains(active, key) {
				im.Say(convert.NotImported, "connector "+key, "it is switched off, since active_connectors does not list it")
			} else {
				im.connectorFile(o, connector{name: key, strategy: c.strategy})
			}
		}
		im.reportUnused(file, filepath.Base(file.File()), "")
		return
	}
	c.kind = cmp.Or(c.kind, kindOf(file))
	if c.kind == "" {
		file.Errorf("", "this is neither tb_gateway.json nor a connector that can be imported")
		return
	}
	c.name = cmp.Or(c.name, file.Text("name", c.kind))
	c.strategy = im.strategy(file, c.strategy)
	file.Ignore("name", "type")
	before := len(im.devices)
	switch c.kind {
	case "modbus":
		im.modbusConnector(file, c)
	case "serial":
		for _, o := range file.Objects("devices") {
			im.serialDevice(o, c)
		}
	case "mqtt":
		im.mqttConnector(file, c)
	case "request":
		im.requestConnector(file, c)
	case "rest":
		im.restConnector(file, c)
	case "snmp":
		im.snmpConnector(file, c)
	case "socket":
		im.socketConnector(file, c)
	case "opcua", "opcua_asyncio":
		c.kind = "opcua"
		im.opcuaConnector(file, c)
	default:
		im.refuseKind(c)
		return
	}
	im.connectors++
	if len(im.devices) > before {
		im.working++
	} else {
		im.Say(convert.NotImported, "connector "+c.name, "it has no device that can be imported")
	}
	im.reportUnused(file, "connector "+c.name, "they only served the Python gateway",
		"logLevel", "configVersion", "id", "uplinkQueueSize", "enableRemoteLogging")
}

// importable lists the types of connector that connectorFile takes.
func importable() []string {
	return []string{"modbus", "serial", "mqtt", "request", "rest", "snmp", "socket", "opcua"}
}

func (im *importer) refuseKind(c connector) {
	im.connectors++
	im.Say(convert.NotImported, "connector "+c.name, "its type is %q, and only these can be imported: %s",
		c.kind, strings.Join(importable(), ", "))
}

func kindOf(file convert.Object) string {
	if isSNMP(file) {
		return "snmp"
	}
	if isOPCUA(file) {
		return "opcua"
	}
	server, _ := file.Peek("server").(map[string]any)
	if file.Has("master") || file.Has("slaves") || file.Has("slave") || server["devices"] != nil {
		return "modbus"
	}
	if slices.ContainsFunc(file.Objects("devices"),
		func(d convert.Object) bool { return d.Has("port") && (d.Has("baudrate") || d.Has("converter")) }) {
		return "serial"
	}
	switch {
	case file.Has("broker"):
		return "mqtt"
	case file.Has("socket"), file.Has("devices") && file.Has("address") && file.Has("port"):
		return "socket"
	case file.Has("mapping") && (server["port"] != nil || file.Has("port")):
		return "rest"
	case file.Has("mapping") && file.Has("host"):
		return "request"
	}
	return ""
}

// separateProfiles renames each profile that another device is named after. Rules and the
// uplink take a name for both, which would give that device's methods and filters to the others.
func (im *importer) separateProfiles() {
	devices := map[string]bool{}
	taken := maps.Clone(im.names)
	renamed := map[string]string{}
	for _, d := range im.devices {
		devices[d.name] = true
		taken[d.profile] = 1
	}
	for _, d := range im.devices {
		if devices[d.profile] && d.profile != d.name && renamed[d.profile] == "" {
			renamed[d.profile] = taken.Unique(d.profile+" type", " ")
			im.Say(convert.Differs, "type "+d.profile,
				"a device has that name too, so the profile is %q; the server's devices keep the type that they have",
				renamed[d.profile])
		}
	}
	for _, d := range im.devices {
		d.profile = cmp.Or(renamed[d.profile], d.profile)
	}
}

func (im *importer) assemble() {
	im.separateProfiles()
	var profiles, devices, settings convert.Map
	var nodes []convert.Map
	declared := map[string]bool{"": true}
	for _, d := range im.devices {
		if !declared[d.profile] {
			declared[d.profile] = true
			profiles = append(profiles, d.profile, convert.Flow{})
		}
		devices.Set(d.name, d.config())
		settings.Set(d.name, d.uplinkSettings())
		nodes = append(nodes, im.rules(d)...)
	}
	im.uplink.Set("devices", settings)
	im.Config.Set("profiles", profiles)
	im.Config.Set("devices", devices)
	if nodes != nil {
		im.Config.Set("rules", convert.Map{"main", nodes})
	}
	im.Config.Set("modbus_server", im.server)
	var uplink convert.Map
	if im.remoteConfig {
		uplink.Set("allow", []string{"config"})
	}
	uplink.Set("thingsboard", im.uplink)
	im.Config.Set("uplinks", convert.Map{"tb", uplink})
	im.summarize()
}

// summarize ends the report with what a long one could hide.
func (im *importer) summarize() {
	if im.gatewayName != "" && im.names[im.gatewayName] > 0 {
		im.Say(convert.Differs, fmt.Sprintf("device %q", im.gatewayName),
			"it has the gateway's own name, so the two would keep evicting each other on the server; rename one")
	}
	if im.working < im.connectors {
		im.Say(convert.NotImported, "connectors", "%d of %d are left out, and their devices will not be read",
			im.connectors-im.working, im.connectors)
	} else if len(im.devices) == 0 {
		im.Say(convert.NotImported, "connectors", "there are none, so the config has no devices; give their files too")
	}
}
