package command

import (
	"context"
	"slices"
)

// methods is every method of the gateway. One that is not listed cannot be given a handler.
var methods = []Method{
	{Name: "ping", Run: ping, Scope: DeviceScope},
	{Name: "status", Run: showStatus},
	{Name: "devices", Run: listDevices},
	{Name: "versions"},
	{Name: "logs", Run: recentLogs},
	{Name: "read", Scope: DeviceScope},
	{Name: "write", Scope: DeviceScope, Changes: true},
	{Name: "raw.read", Scope: DeviceScope, Needs: Raw},
	{Name: "raw.write", Scope: DeviceScope, Needs: Raw, Changes: true},
	{Name: "alarms", Run: listAlarms},
	{Name: "alarm.ack", Run: acknowledgeAlarm, Scope: DeviceScope, Changes: true},
	{Name: "alarms.shelved", Run: listShelves},
	{Name: "alarm.shelve", Run: shelveAlarm, Scope: DeviceScope, Changes: true},
	{Name: "alarm.unshelve", Run: unshelveAlarm, Scope: DeviceScope, Changes: true},
	{Name: "total.set", Run: setTotal, Scope: DeviceScope, Changes: true},
	{Name: "total.reset", Run: resetTotal, Scope: DeviceScope, Changes: true},
	{Name: "buffer", Run: bufferStats},
	{Name: "buffer.replay", Run: replay, Changes: true},
	{Name: "buffer.discard", Run: discard, Needs: Config, Changes: true},
	{Name: "history", Section: "history"},
	{Name: "history.resend", Section: "history", Needs: History, Changes: true},
	{Name: "reload", Changes: true},
	{Name: "restart", Changes: true},
	{Name: "config.get", Needs: Config},
	{Name: "config.set", Needs: Config, Changes: true, Secret: true},
	{Name: "config.check", Needs: Config},
	{Name: "config.undo", Needs: Config, Changes: true},
	{Name: "config.rollback", Needs: Config, Changes: true},
	{Name: "credentials.set", Needs: Config, Changes: true, Secret: true},
	{Name: "credentials.request", Needs: Config, Changes: true},
	{Name: "update.install", Section: "update", Needs: Update, Changes: true, Secret: true},
	{Name: "update.cancel", Section: "update", Needs: Update, Changes: true},
}

// Method says how the command path treats the requests of one name.
type Method struct {
	Name string
	// Run carries the method out, as a Handler does. If it is nil, the part that owns the method calls Handle while it runs.
	Run     func(context.Context, *Parts, *Call) (any, error)
	Section string // of the config, if the method is off without one
	Scope   Scope
	Needs   Permission // empty if every caller may use it
	Changes bool       // it is audited, and runs once for each ID
	Secret  bool       // its params stay out of the audit
}

// Scope is what a request for a method may be addressed to.
type Scope int

const (
	// GatewayScope is refused in a request to a device, whose users may have no right to the gateway.
	GatewayScope Scope = iota
	// DeviceScope may also be addressed to a device, and then reaches no other.
	DeviceScope
)

// Permission is something that the local file must allow an uplink.
type Permission string

// The permissions.
const (
	Raw     Permission = "raw"
	Config  Permission = "config"
	History Permission = "history"
	Update  Permission = "update"
)

// Handler carries out a method. Its result encodes as JSON. An error that is no *Error has the code Failed.
type Handler func(context.Context, *Call) (any, error)

// Lookup describes a method. A name that is not listed can only be answered
// by a rule chain, which may act on a device and change anything.
func Lookup(name string) (_ Method, listed bool) {
	i := slices.IndexFunc(methods, func(m Method) bool { return m.Name == name })
	if i < 0 {
		return Method{Name: name, Scope: DeviceScope, Changes: true}, false
	}
	return methods[i], true
}

// Handle sets the handler of a listed method, or with nil takes it away. It may be called at any time.
func (s *Service) Handle(name string, handler Handler) {
	if _, listed := Lookup(name); !listed {
		panic("command: the table of methods lacks " + name)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.handlers[name] = handler
}

// handler returns what carries out a request, or nil.
func (s *Service) handler(r *Request) Handler {
	if _, listed := Lookup(r.Method); !listed && s.Other != nil {
		return s.Other(r)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.handlers[r.Method]
}

// handledNames lists the methods that have a handler.
func (s *Service) handledNames() (names []string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for name, handler := range s.handlers {
		if handler != nil {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return names
}

// checkScope keeps a request that was addressed to a device from reaching anything else.
func (c *Call) checkScope(method Method) error {
	switch {
	case c.Device == "":
		return nil
	case c.subject().Device != c.Device:
		return Errorf(Forbidden, "a call to a device cannot name another `device`; send it to the gateway")
	case method.Scope != DeviceScope:
		return Errorf(Forbidden, "send `%s` to the gateway, not to a device", method.Name)
	}
	return nil
}
