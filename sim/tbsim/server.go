// Package tbsim is a strict stand-in for a ThingsBoard server's MQTT transport,
// for tests. It keeps the real one's limits, refusals and value typing, and
// lists as a fault whatever a careful gateway would not have sent.
package tbsim

import (
	"encoding/json"
	"fmt"
	"maps"
	"net"
	"slices"
	"sync"
	"time"
)

// Options describe the server. They are fixed once it serves.
type Options struct {
	Name         string // of the gateway device
	Login        Login  // of the gateway device, unless it is yet to be provisioned
	ProvisionKey string // the secret is the same
	Prepared     bool   // the gateway device exists, and provisioning hands out its Login once
	NotGateway   bool   // the device lacks the "Is gateway" flag
	Old          bool   // acts as 4.2.0 and earlier do at a limit
	NoSuback     bool   // ignores SUBSCRIBE while provisioning, as 3.8.1 and earlier do
	Silent       bool   // never answers getSessionLimits
	MaxPayload   int    // 65536 if 0
	MaxDevices   int    // no limit if 0
	Gateway      Limits
	Devices      Limits
	Tenant       Limits        // enforced and not reported
	Inactivity   time.Duration // after which a child is dropped; 600 s if 0
	Reject       string        // a key that has its payload refused
	RejectWith   byte          // the reason: 0x80, 0x83 or 0x90, or else 0x99
}

// Login is what a CONNECT must carry. Empty fields are not compared.
type Login struct {
	ClientID, Username, Password string
	Certificate                  []byte // DER
}

// Limits are lists of capacity:seconds.
type Limits struct{ Messages, Telemetry, Points string }

// Device is what the server stores of a device. Values are int64, float64,
// bool, string or json.RawMessage, as the real server types them.
type Device struct {
	Profile    string
	Implicit   bool // it was created by data, not by a connect
	Connected  bool
	Connects   int
	Gateway    string                   // the name of the last that connected it
	Series     map[string]map[int64]any // by key and time
	Attributes map[string]any           // the client scope
}

// Latest is the newest value of a key, or nil.
func (d Device) Latest(key string) any {
	if len(d.Series[key]) == 0 {
		return nil
	}
	return d.Series[key][slices.Max(slices.Collect(maps.Keys(d.Series[key])))]
}

type device struct {
	Device
	shared   map[string]json.RawMessage
	listener *session // gets its RPCs and attribute updates
	nextRPC  int32
	pending  []*Call
}

func newDevice(profile string) *device {
	return &device{
		Device: Device{Profile: profile, Series: map[string]map[int64]any{}, Attributes: map[string]any{}},
		shared: map[string]json.RawMessage{},
	}
}

// Call is an RPC to a device. It is repeated at each subscription until it has a reply.
type Call struct {
	Reply <-chan string

	reply  chan string
	id     int32
	method string
	params json.RawMessage
}

// tenant is what all gateways of one customer share. Devices are found by their name alone.
type tenant struct {
	mu      sync.Mutex
	devices map[string]*device
	shared  map[string]meter // by kind
}

// Server is a tenant as one of its gateways sees it. That gateway is the device named "".
type Server struct {
	*tenant
	options Options

	gateway      *device
	provisioned  bool
	session      *session
	own          map[string]meter
	children     map[string]meter
	faults       []string
	topics       []string
	logins       int
	limited      int
	ignoredTopic string

	packages     map[string][]byte // by kind
	packageBytes int
	hangupAfter  int
}

// New returns a server that knows only the gateway.
func New(o Options) *Server {
	return newServer(&tenant{devices: map[string]*device{}, shared: o.Tenant.meters()}, o)
}

// Sibling returns the server for another gateway of the same tenant.
func (s *Server) Sibling(o Options) *Server { return newServer(s.tenant, o) }

func newServer(t *tenant, o Options) *Server {
	s := &Server{tenant: t, options: o, gateway: newDevice("gateway"), own: o.Gateway.meters(), children: o.Devices.meters()}
	if o.MaxPayload == 0 {
		s.options.MaxPayload = 65536
	}
	if o.Inactivity == 0 {
		s.options.Inactivity = 600 * time.Second
	}
	return s
}

// Serve accepts connections until l is closed.
func (s *Server) Serve(l net.Listener) {
	for {
		conn, err := l.Accept()
		if err != nil {
			s.Hangup()
			return
		}
		go (&session{Server: s, conn: conn, filters: map[string]bool{}, heard: map[string]time.Time{}}).serve()
	}
}

func (s *Server) lock() func() {
	s.mu.Lock()
	return s.mu.Unlock
}

func (s *Server) fault(format string, args ...any) {
	s.faults = append(s.faults, fmt.Sprintf(format, args...))
}

// Faults lists what the gateway should not have done, such as passing a reported limit.
func (s *Server) Faults() []string {
	defer s.lock()()
	return slices.Clone(s.faults)
}

// Topics lists what has been published to, in order. A child's name follows its topic.
func (s *Server) Topics() []string {
	defer s.lock()()
	return slices.Clone(s.topics)
}

// Counts says how often the gateway has logged in, and how often it has met a rate limit.
func (s *Server) Counts() (logins, limited int) {
	defer s.lock()()
	return s.logins, s.limited
}

// Names lists the children.
func (s *Server) Names() []string {
	defer s.lock()()
	return slices.Sorted(maps.Keys(s.devices))
}

// Device returns a copy of a device, which is empty if there is none.
func (s *Server) Device(name string) Device {
	defer s.lock()()
	d := s.find(name)
	if d == nil {
		return Device{}
	}
	c := d.Device
	c.Connected = s.open(name)
	c.Attributes = maps.Clone(c.Attributes)
	c.Series = maps.Clone(c.Series)
	for key := range c.Series {
		c.Series[key] = maps.Clone(c.Series[key])
	}
	return c
}

// open reports whether the device has a session. That of a silent child lapses without notice.
func (s *Server) open(name string) bool {
	return s.session != nil && s.session.has(name)
}

// listener returns the connection that gets a device's RPCs, or nil.
func (s *Server) listener(name string) *session {
	if name == "" {
		return s.session
	}
	if l := s.device(name).listener; l != nil && l.has(name) {
		return l
	}
	return nil
}

func (s *Server) find(name string) *device {
	if name == "" {
		return s.gateway
	}
	return s.devices[name]
}

func (s *Server) device(name string) *device {
	if s.find(name) == nil {
		s.devices[name] = newDevice("default")
	}
	return s.find(name)
}

// SetMaxDevices changes the tenant's quota.
func (s *Server) SetMaxDevices(n int) {
	defer s.lock()()
	s.options.MaxDevices = n
}

// Hangup closes the gateway's connection.
func (s *Server) Hangup() {
	defer s.lock()()
	if s.session != nil {
		s.session.close()
	}
}

// Restart hangs up, and forgets the pending RPCs and their ids.
func (s *Server) Restart() {
	s.Hangup()
	defer s.lock()()
	for _, d := range append(slices.Collect(maps.Values(s.devices)), s.gateway) {
		d.nextRPC = 0
		d.pending = nil
	}
}

// Ignore loses what is published to a topic, until it is called with "".
func (s *Server) Ignore(topic string) {
	defer s.lock()()
	s.ignoredTopic = topic
}

// Call sends an RPC, now or when the device next connects. params is JSON.
func (s *Server) Call(name, method, params string) *Call {
	defer s.lock()()
	return s.call(name, method, json.RawMessage(params))
}

func (s *Server) call(name, method string, params json.RawMessage) *Call {
	d := s.device(name)
	reply := make(chan string, 1)
	c := &Call{Reply: reply, reply: reply, id: d.nextRPC, method: method, params: params}
	d.nextRPC++
	d.pending = append(d.pending, c)
	if l := s.listener(name); l != nil {
		l.deliver(name, c)
	}
	return c
}

// Share sets a shared attribute to a JSON value, or deletes it if that is empty.
func (s *Server) Share(name, key, value string) {
	defer s.lock()()
	d := s.device(name)
	data := object{key: json.RawMessage(value)}
	d.shared[key] = json.RawMessage(value)
	if value == "" {
		delete(d.shared, key)
		data = object{"deleted": []string{key}}
	}
	switch l := s.listener(name); {
	case l == nil:
	case name != "":
		l.push("v1/gateway/attributes", object{"device": name, "data": data})
	case s.session.filters["v1/devices/me/attributes"]:
		s.session.push("v1/devices/me/attributes", data)
	}
}

// Rename renames a child, or deletes it if to is empty, and tells the gateway.
func (s *Server) Rename(from, to string) *Call {
	defer s.lock()()
	d := s.device(from)
	delete(s.devices, from)
	if s.session != nil {
		delete(s.session.heard, from)
	}
	if to == "" {
		params, _ := json.Marshal(from)
		return s.call("", "gateway_device_deleted", params)
	}
	s.devices[to] = d
	params, _ := json.Marshal(object{from: to})
	return s.call("", "gateway_device_renamed", params)
}

type object = map[string]any
