//go:build !slim

// Package opcua reads and writes the variables of an OPC UA server.
//
// Devices with the same connection settings share one session. Nothing is carried from one session
// to the next: namespaces, paths and subscriptions are all found afresh. A write is sent once.
//
// It uses gopcua's secure channel and not its client, which trusts any certificate, takes its memory
// limit from the server, and restores subscriptions by namespace index.
package opcua

import (
	"crypto/x509"
	"strings"
	"time"

	"tidegate/drivers"
	"tidegate/drivers/register"
	"tidegate/internal/conf"
	"tidegate/internal/link"
)

const scheme = "opc.tcp"

// Driver is the `opcua` driver.
var Driver = drivers.Driver{
	Name:     "opcua",
	Settings: settings{},
	Point:    pointSettings{},
	Parse:    parse,
	Needs:    needs,
	Scan:     &scanCommand,
}

// The values of `security`.
const (
	encrypted = "encrypt"
	signed    = "sign"
	unsecured = "none"
)

// access is how a server is reached, and how each side knows the other.
type access struct {
	URL           link.URL      `yaml:"url,required" doc:"The server, such as opc.tcp://192.0.2.20:4840."`
	Security      string        `yaml:"security" enum:"encrypt,sign,none" doc:"Messages are signed and encrypted unless this says less."`
	Policy        string        `yaml:"policy" enum:"Aes256_Sha256_RsaPss,Aes128_Sha256_RsaOaep,Basic256Sha256,Basic256,Basic128Rsa15" doc:"The ciphers; by default the best of the first three that the server has."`
	Fingerprint   fingerprint   `yaml:"fingerprint" doc:"SHA-256 fingerprint of the server's certificate, as doctor prints it."`
	CA            conf.File     `yaml:"ca_file" doc:"PEM file of the authority that issues the server's certificate."`
	Cert          conf.File     `yaml:"cert_file" doc:"PEM file of a certificate to use in place of the one that the gateway makes."`
	Key           conf.File     `yaml:"key_file" doc:"PEM file of that certificate's RSA key."`
	Username      string        `yaml:"username" doc:"User to log in as; the login is anonymous if left out."`
	Password      conf.Secret   `yaml:"password" doc:"The user's password."`
	ClearPassword bool          `yaml:"clear_password" doc:"Lets the password travel unencrypted if the server takes it no other way."`
	Timeout       time.Duration `yaml:"timeout" range:"100ms,1m" doc:"How long to wait for each answer; 5s by default."`

	authorities *x509.CertPool // from CA
	identity    *identity      // from Cert and Key
}

const defaultTimeout = 5 * time.Second

type settings struct {
	access
	Subscribe  bool          `yaml:"subscribe" doc:"Has the server look at the points every poll, and report only changes."`
	Refresh    time.Duration `yaml:"refresh" range:"1s,24h" doc:"With subscribe, how often unchanged values are sent again; 1m by default."`
	SourceTime bool          `yaml:"source_time" doc:"With subscribe, dates each change by the server's source timestamp."`
}

type pointSettings struct {
	drivers.Point
	register.Format
	Node   nodeName `yaml:"node" doc:"The node's id, such as nsu=urn:press;s=Speed. With path, where the path starts."`
	Path   []string `yaml:"path" doc:"Browse names from the Objects folder down, as Press/Speed or as a list."`
	Index  *int     `yaml:"index" range:"0,65534" doc:"Takes this element of an array; 0 is the first."`
	Method string   `yaml:"method" doc:"Name of a method of that object, which a write calls with a list of arguments."`
	Send   string   `yaml:"send" enum:"telemetry,attribute,never" doc:"An attribute is sent when it changes; never is for a point that is only written."`
}

// point is a checked pointSettings.
type point struct {
	drivers.Point
	node    nodeName
	path    []string
	index   *int
	method  string // if set, the node is an object with this method
	number  register.Number
	numeric bool // it has settings that only a number can take
}

type spec struct {
	settings
	*profile
	key  serverKey
	home string
	poll time.Duration
}

func parse(d *drivers.Declaration) drivers.Spec {
	s := &spec{home: d.Home, poll: d.Poll}
	s.Security = encrypted
	s.Timeout = defaultTimeout
	if !d.Settings.Decode(&s.settings) {
		return nil
	}
	d.Neutral.Device = strings.Fields(
		"security policy fingerprint ca_file cert_file key_file clear_password subscribe refresh source_time")
	s.check(d.Settings)
	s.key = s.access.key()
	if !s.Subscribe && (s.Refresh != 0 || s.SourceTime) {
		d.Settings.Errorf("`refresh` and `source_time` need `subscribe: true`")
	}
	if s.Refresh == 0 {
		s.Refresh = max(time.Minute, d.Poll)
	}
	var key profileKey
	if s.Subscribe {
		key.period = max(s.Refresh, d.Poll)
	}
	s.profile = drivers.Memo(d, key, func() *profile { return newProfile(d.Points, key.period) })
	if len(d.Points.Entries()) == 0 {
		d.At.Errorf("an OPC UA device needs `points`; `tidegate scan %s` lists what the server has", s.URL.Redacted())
	}
	return s
}

func (s *spec) Points() ([]drivers.Point, bool) { return s.declared, false }

func (a *access) check(n conf.Node) {
	a.URL.CheckScheme(n.Get("url"), scheme)
	if a.Security == unsecured && (a.Policy != "" || a.Cert != nil) {
		n.Errorf("`policy` and `cert_file` have no use with `security: none`")
	}
	trusts := a.Fingerprint != fingerprint{} || a.CA != nil
	if a.Security == unsecured && a.Username == "" && trusts {
		n.Errorf("with `security: none` the server does not prove who it is, so `fingerprint` and `ca_file` protect nothing")
	}
	if a.Username == "" && a.Password != "" {
		n.Errorf("`password` needs a `username`")
	}
	if err := a.loadFiles(); err != nil {
		n.Errorf("%v", err)
	}
}

func (s *pointSettings) check(n conf.Node) *point {
	p := &point{Point: s.Point, node: s.Node, path: s.Path, index: s.Index, method: s.Method, number: s.Number(n)}
	p.numeric = s.Numeric() || s.NoValue != nil
	if len(s.Path) == 1 && !n.Get("path").IsList() {
		p.path = strings.Split(s.Path[0], "/")
	}
	for _, name := range p.path {
		if name == "" {
			n.Get("path").Errorf("the path has an empty name; write it as Press/Speed, from below the Objects folder")
		}
	}
	if s.Node.identifier == nil && len(s.Path) == 0 {
		n.Errorf("the point needs a `node` or a `path`")
	}
	if s.HasLayout() {
		n.Errorf("`type`, `order`, `length`, `bit`, `bits` and `bit_list` are for binary fields; a node has a type of its own")
	}
	if s.Send == "never" && !s.Writable {
		n.Errorf("`send: never` needs `writable: true`")
	}
	if s.Method != "" && (!s.Writable || p.numeric || s.Index != nil || s.Send != "" && s.Send != "never") {
		n.Errorf("a point with a `method` needs `writable: true`, is never read, and takes no `index` or scaling")
	}
	p.Names = s.EnumNames()
	p.Unpolled = s.Send == "never" || s.Method != ""
	p.Call = s.Method != ""
	if p.numeric {
		p.ReadsAs = p.readsAs
	}
	return p
}
