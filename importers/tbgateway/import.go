// Package tbgateway turns the config files of ThingsBoard's Python gateway into
// a Tidegate config with the same devices, keys, values and RPC methods.
package tbgateway

import (
	"cmp"
	"errors"
	"fmt"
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

	connectors   int
	working      int // the connectors that gave a device
	remoteConfig bool
	gatewayName  string // that it is provisioned under, if the file says
}

// connector is what a connector hands down to its devices.
type connector struct {
	name     string
	kind     string
	strategy strategy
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

// onlyForPython is the usual reason why a key is needless.
const onlyForPython = "they only served the Python gateway"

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
		im.reportUnused(file, "connector "+c.name, onlyForPython, "logLevel",
			"configVersion", "ts", "id", "class", "key", "enableRemoteLogging", "mode", "sendDataOnlyOnChange")
		return
	}
	wrapped := slices.DeleteFunc(file.Keys(), func(key string) bool {
		attribute, _ := file.Peek(key).(map[string]any)
		return attribute["configurationJson"] == nil
	})
	if len(wrapped) > 0 {
		im.wrappedConnectors(file, wrapped, c.strategy)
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
	kind, ok := im.importableKind(c)
	if !ok {
		return
	}
	c.kind = kind.name
	before := len(im.devices)
	kind.read(im, file, c)
	im.connectors++
	if len(im.devices) > before {
		im.working++
	} else {
		im.Say(convert.NotImported, "connector "+c.name, "it has no device that can be imported")
	}
	im.reportUnused(file, "connector "+c.name, onlyForPython,
		"logLevel", "configVersion", "id", "uplinkQueueSize", "enableRemoteLogging")
}

// wrappedConnectors takes a file as remote configuration stores it, with a connector under each of keys.
func (im *importer) wrappedConnectors(file convert.Object, keys []string, inherited strategy) {
	active := file.Texts("active_connectors")
	for _, key := range keys {
		o := file.Object(key)
		if file.Has("active_connectors") && !slices.Contains(active, key) {
			im.Say(convert.NotImported, "connector "+key, "it is switched off, since active_connectors does not list it")
			continue
		}
		im.connectorFile(o, connector{name: key, strategy: inherited})
	}
	im.reportUnused(file, filepath.Base(file.File()), "")
}

// connectorKind is a type of connector that can be imported.
type connectorKind struct {
	name string
	read func(*importer, convert.Object, connector)
}

var connectorKinds = []connectorKind{
	{"modbus", (*importer).modbusConnector},
	{"serial", (*importer).serialConnector},
	{"mqtt", (*importer).mqttConnector},
	{"request", (*importer).requestConnector},
	{"rest", (*importer).restConnector},
	{"snmp", (*importer).snmpConnector},
	{"can", (*importer).canConnector},
	{"socket", (*importer).socketConnector},
	{"opcua", (*importer).opcuaConnector},
	{"bacnet", (*importer).bacnetConnector},
}

// importableKind finds c's kind, or reports that it cannot be imported.
func (im *importer) importableKind(c connector) (_ connectorKind, ok bool) {
	var names []string
	for _, kind := range connectorKinds {
		if kind.name == c.kind || kind.name == "opcua" && c.kind == "opcua_asyncio" {
			return kind, true
		}
		names = append(names, kind.name)
	}
	im.connectors++
	im.Say(convert.NotImported, "connector "+c.name, "its type is %q, and only these can be imported: %s",
		c.kind, strings.Join(names, ", "))
	return connectorKind{}, false
}

// kindOf recognises the file of a connector that does not give its type.
func kindOf(file convert.Object) string {
	server, _ := file.Peek("server").(map[string]any)
	isOnSerialPort := func(d convert.Object) bool { return d.Has("port") && (d.Has("baudrate") || d.Has("converter")) }
	switch {
	case isCAN(file):
		return "can"
	case isBACnet(file):
		return "bacnet"
	case isSNMP(file):
		return "snmp"
	case isOPCUA(file):
		return "opcua"
	case file.Has("master"), file.Has("slaves"), file.Has("slave"), server["devices"] != nil:
		return "modbus"
	case slices.ContainsFunc(file.Objects("devices"), isOnSerialPort):
		return "serial"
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
