package tbgateway

import (
	"cmp"
	"encoding/json"
	"regexp"
	"slices"
	"strings"
	"time"

	"tidegate/importers/convert"
)

// pathStep separates the names of a path.
const pathStep = `\.`

// nodePlace is where a node is: at an id, or on a path from an id or from the Objects folder.
type nodePlace struct {
	id   string
	path []string
}

func (p nodePlace) layout() (layout convert.Flow) {
	layout.Set("node", p.id)
	if slices.ContainsFunc(p.path, func(name string) bool { return strings.Contains(name, "/") }) {
		layout.Set("path", p.path)
	} else {
		layout.Set("path", strings.Join(p.path, "/"))
	}
	return layout
}

// machine is an OPC UA device being imported.
type machine struct {
	*importer
	*device
	base       nodePlace
	baseKnown  bool
	subscribes bool
	placed     map[string]*point // by the text of their layout
}

func isOPCUA(file convert.Object) bool {
	server, _ := file.Peek("server").(map[string]any)
	return server["url"] != nil && (file.Has("mapping") || server["mapping"] != nil)
}

func (im *importer) opcuaConnector(file convert.Object, c connector) {
	server := file.Object("server")
	subject := "connector " + c.name
	link := im.opcuaLink(server, subject)
	poll := millisecondsAt(server, "pollPeriodInMillis", 5000, 10)
	subscribes := server.Bool("enableSubscriptions", !server.Bool("disableSubscriptions", false))
	checkPeriod := millisecondsAt(server, "subCheckPeriodInMillis", 100, 0)
	if subscribes {
		link.Set("subscribe", true)
		poll = max(checkPeriod, 100*time.Millisecond)
		im.noteOnce("OPC UA subscriptions", "values that have not changed are sent again every minute; `refresh` sets that")
	}
	for _, o := range slices.Concat(file.Objects("mapping"), server.Objects("mapping")) {
		m := &machine{importer: im, subscribes: subscribes, placed: map[string]*point{}}
		if m.open(o, c) {
			m.link = slices.Clone(link)
			m.poll = poll
			m.fill(o)
		}
	}
	im.reportUnused(server, subject, onlyForPython,
		"name", "scanPeriodInMillis", "showMap", "subDataMaxBatchSize", "subDataMinBatchCreationTimeMs",
		"subscriptionProcessBatchSize", "sessionTimeoutInMillis", "subKeepAlivePeriodInSeconds",
		"reconnectRetriesCount", "reconnectBackoffInitialDelay", "reconnectBackoffFactor")
}

// opcuaLink follows the Python gateway, which secures a connection only if its identity is a certificate.
func (im *importer) opcuaLink(server convert.Object, subject string) (link convert.Flow) {
	server.Require("url")
	url := server.Text("url", "")
	if !strings.Contains(url, "opc.tcp") {
		url = "opc.tcp://" + url
	}
	link.Set("url", url)
	identity := server.Object("identity")
	policy := server.Text("security", "")
	mode := identity.Text("mode", "SignAndEncrypt")
	kind := strings.ToLower(identity.Text("type", ""))
	secure := strings.HasPrefix(kind, "cert") && mode != "None"
	if secure {
		if mode == "Sign" {
			link.Set("security", "sign")
		}
		link.Set("policy", policy)
		im.Say(convert.Differs, subject, "it connects once the config trusts the server, and the server the gateway; "+
			"`tidegate doctor` prints the `fingerprint` to add. To keep the old certificate, give `cert_file` and `key_file`")
		identity.Ignore("caCert", "pathToCACert", "privateKey", "pathToPrivateKey", "cert", "pathToClientCert")
	} else {
		link.Set("security", "none")
		im.Say(convert.Note, subject, "it has `security: none`, since the Python gateway used none without a certificate")
	}
	if user := identity.Text("username", ""); user != "" {
		link.Set("username", user)
		link.Set("password", identity.Text("password", ""))
		if !secure {
			link.Set("clear_password", true)
			im.Say(convert.Note, subject, "as before, others on the network may learn the password; "+
				"to prevent that, remove `security` and `clear_password`")
		}
	}
	if timeout := millisecondsAt(server, "timeoutInMillis", 5000, 0); timeout != 5*time.Second {
		link.Set("timeout", min(max(timeout, 100*time.Millisecond), time.Minute))
	}
	im.reportUnused(identity, subject+", identity", "")
	return link
}

// open names the device, and reports whether it can be imported.
func (m *machine) open(o convert.Object, c connector) bool {
	pattern := o.Text("deviceNodePattern", "")
	info := o.Object("deviceInfo")
	name := info.Text("deviceNameExpression", o.Text("deviceNamePattern", ""))
	profile := info.Text("deviceProfileExpression", o.Text("deviceTypePattern", "default"))
	o.Ignore("deviceNodeSource")
	m.base, m.baseKnown = placeOf(pattern, nodePlace{}, false)
	fixedName := name
	if name == "" || strings.Contains(name, "${") {
		steps := strings.Split(pattern, pathStep)
		fixedName = cmp.Or(steps[len(steps)-1], "OPC UA device")
	}
	fixedProfile := profile
	if strings.Contains(profile, "${") {
		fixedProfile = "default"
	}
	m.device = m.newDevice(o, fixedName, fixedProfile, c)
	if m.hasCustomConverter(o, m.device, []string{"OpcUaUplinkConverter"}, "converter") {
		return false
	}
	if fixedName != name {
		m.Say(convert.Differs, m.subject(), "its name was %q, which only the live server can fill in; "+
			"rename it to what ThingsBoard calls it, or it becomes a new device there", name)
	}
	if fixedProfile != profile {
		m.Say(convert.Differs, m.subject(), "its profile was %q, which only the live server can fill in", profile)
	}
	return true
}

func (m *machine) fill(o convert.Object) {
	m.noteOnce("OPC UA", "a value that the server calls bad or uncertain is not sent, and a list keeps the type of its elements")
	for entry, p := range m.sentKeys(o, "timeseries", m.strategy(o, m.connector.strategy)) {
		m.reading(entry, p)
	}
	usualPoll := m.poll
	m.fitPollToReports(m.device)
	if m.subscribes && m.poll > usualPoll {
		m.link.Set("refresh", min(max(m.poll, time.Second), 24*time.Hour))
	}
	for _, entry := range o.Objects("attributes_updates") {
		m.update(entry)
	}
	for _, entry := range o.Objects("rpc_methods") {
		m.rpcMethod(entry)
	}
	m.noteOnce("OPC UA set and get",
		"the built-in RPC methods set and get, which reach any node, are left out; give the uplink `methods` for the points")
	m.reportUnused(o, m.subject(), "")
	m.keep(m.device)
}

func (m *machine) reading(entry convert.Object, p *point) {
	subject := m.subject(p.key)
	value := entry.Text(entry.First("value", "path"), "")
	if entry.Text("type", "") == "constant" {
		m.Say(convert.NotImported, subject, "it is a constant; a rule's `set` can add one")
		return
	}
	if !m.place(p, value, subject) {
		return
	}
	if at := entry.Text("timestampLocation", "gateway"); !strings.EqualFold(at, "gateway") {
		m.Say(convert.Differs, subject, "it has the gateway's time; `subscribe` and `source_time` give a device the server's")
	}
	m.add(m.device, p)
	m.placed[p.layout.Text()] = p
	m.reportUnused(entry, subject, "")
}

func (m *machine) update(entry convert.Object) {
	key := entry.First("key", "attributeOnThingsBoard")
	entry.Require(key)
	attribute := entry.Text(key, "")
	value := entry.Text(entry.First("value", "attributeOnDevice"), "")
	subject := m.subject("attribute update " + attribute)
	entry.Ignore("type")
	m.addSharedAttribute(m.device, attribute, func() *point {
		p := &point{key: attribute, send: "never"}
		if !m.place(p, value, subject) {
			return nil
		}
		if read := m.placed[p.layout.Text()]; slices.Contains(m.device.points, read) {
			p = read
		} else {
			m.add(m.device, p)
		}
		p.writable = true
		return p
	})
	m.reportUnused(entry, subject, "")
}

// rpcMethod imports a call to a method of the device's own node.
func (m *machine) rpcMethod(entry convert.Object) {
	entry.Require("method")
	name := entry.Text("method", "")
	subject := m.subject("RPC " + name)
	m.addMethod(m.device, name, "write", func() *point {
		if !m.baseKnown || m.base.id == "" && len(m.base.path) == 0 {
			m.Say(convert.NotImported, subject, "its device's path is a pattern, or is not below Root.Objects")
			return nil
		}
		p := m.addWritten(m.device, name, append(m.base.layout(), "method", name))
		if arguments, complete := usualArguments(entry); complete {
			p.method = convert.Flow{"default", arguments}
		}
		m.reply = "output"
		return p
	})
}

// usualArguments is what a call with no params is made with, if the entry gives a value for each argument.
func usualArguments(entry convert.Object) (list string, complete bool) {
	values := []any{}
	for _, argument := range entry.Objects("arguments") {
		if argument.Peek("value") == nil {
			return "", false
		}
		values = append(values, argument.Peek("value"))
	}
	text, err := json.Marshal(values)
	return string(text), err == nil
}

// place gives p its layout, or says why it cannot.
func (m *machine) place(p *point, value, subject string) bool {
	if _, inner, ok := strings.Cut(value, "${"); ok {
		value, _, _ = strings.Cut(inner, "}")
	}
	place, ok := placeOf(value, m.base, m.baseKnown)
	if !ok || place.id == "" && len(place.path) == 0 {
		m.Say(convert.NotImported, subject,
			"its path or its device's is a pattern, or is not below Root.Objects; `tidegate scan` lists the server's nodes")
		return false
	}
	if place.id != "" {
		m.noteOnce("OPC UA ids", "an id with ns= may mean another node after the server restarts; "+
			"`tidegate scan` prints ids with nsu=, which cannot")
	}
	p.layout = place.layout()
	return true
}

// placeOf reads an id, a path from Root, or a path from base if that is known.
func placeOf(text string, base nodePlace, baseKnown bool) (nodePlace, bool) {
	if isID, _ := regexp.MatchString(`^ns=\d+;[isgb]=.`, text); isID {
		return nodePlace{id: text}, true
	}
	steps := strings.Split(text, pathStep)
	for i, step := range steps {
		if index, name, ok := strings.Cut(step, ":"); ok && strings.Trim(index, "0123456789") == "" {
			steps[i] = name
		}
		if steps[i] == "" || strings.ContainsAny(step, `*+?|\^$`) {
			return nodePlace{}, false
		}
	}
	fromRoot := strings.EqualFold(steps[0], "Root")
	if fromRoot {
		steps = steps[1:]
	}
	if !fromRoot && baseKnown {
		return nodePlace{id: base.id, path: slices.Concat(base.path, steps)}, true
	}
	if len(steps) == 0 || steps[0] != "Objects" {
		return nodePlace{}, false
	}
	return nodePlace{path: steps[1:]}, true
}
