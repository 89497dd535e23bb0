package rules

import (
	"time"

	"tidegate/internal/latest"
	"tidegate/internal/message"
)

// SharedAttributes is the type of a message with attributes that the cloud has
// set, in which a Bad value deletes one. Rules see it, and it is never buffered.
const SharedAttributes = "shared_attributes"

const (
	// maxUndeclared bounds the devices that rules can make up.
	maxUndeclared = 10_000
	// maxRemembered bounds the attributes of a device.
	maxRemembered = 4096
	// sweepAbove is the number of devices outside the config from which those that are offline are forgotten.
	sweepAbove = 2000
)

// device is all that the engine keeps for one device.
type device struct {
	name, profile  string
	place          int
	declared, gone bool
	freeForm       bool // its messages may hold any names
	maxAge         time.Duration

	states map[*instance]any
	kept   map[string]*keptState
	exits  [len(message.Lanes)][]*ticket
	lines  [len(message.Lanes)]line
	gates  map[*instance]*gate
	// outages counts its offline events, so that nodes can tell a break in its readings.
	outages int
	periods int // that windows have open for it

	// These change as soon as a message comes in, even if it then waits in its line.
	polled      *latest.Values
	polledAt    int64
	lastOffline int64

	attributes
	made *latest.Values // what rules have buffered for it
}

func (e *Engine) device(name string) *device {
	d := e.devices[name]
	if d == nil {
		e.sweepDevices()
		d = &device{name: name, states: map[*instance]any{}, lastOffline: -1}
		d.locate(e.running.Load().Program)
		e.host.Store.Load(attributesKey(name), &d.attributes)
		e.devices[name] = d
	}
	return d
}

// sweepDevices forgets the offline devices that the config does not name, once there are many. A
// driver may discover ever new ones. What must last is in the store, and is read again if one returns.
func (e *Engine) sweepDevices() {
	p := e.running.Load().Program
	if len(e.devices) < max(e.sweepAt, len(p.places)+sweepAbove) {
		return
	}
	for name, d := range e.devices {
		if _, named := p.places[name]; !named && d.forgettable(e.now.Mono) {
			d.gone = true
			e.forgetValues(d)
			delete(e.devices, name)
		}
	}
	e.sweepAt = len(e.devices) + sweepAbove/2
}

// forgettable reports whether d has been offline for a while, and has no message on its way and no period open.
func (d *device) forgettable(now int64) bool {
	for lane := range d.lines {
		if d.lines[lane].paused+len(d.lines[lane].waiting)+len(d.exits[lane]) > 0 {
			return false
		}
	}
	return d.periods == 0 && d.outages > 0 && d.lastOffline >= d.polledAt && now-d.lastOffline > freshFor.Milliseconds()
}

func (d *device) locate(p *Program) {
	declared, ok := p.Device(d.name)
	d.place = p.place(d.name)
	d.profile = declared.Profile
	d.declared = ok
	d.freeForm = !ok || declared.More
	d.maxAge = latest.MaxAge(declared.Poll)
}

// stateOf returns what a node keeps for a device.
func stateOf[T any](in *instance, d *device) *T {
	s, ok := d.states[in].(*T)
	if !ok {
		s = new(T)
		d.states[in] = s
	}
	return s
}

func isAttributes(m *message.Message) bool {
	return m.Schema.Type == message.Attributes || m.Schema.Type == SharedAttributes
}

// note records what a message that has just come in says of its device.
func (e *Engine) note(d *device, m *message.Message) {
	switch m.Schema.Type {
	case message.Telemetry:
		e.notePolled(d, m)
	case message.Offline:
		d.lastOffline = m.Stamp.Mono
	case message.Attributes:
		if e.remember(d, &d.client, m) {
			e.saveAttributes(d, m, false)
		}
	case SharedAttributes:
		if e.remember(d, &d.set, m) {
			e.saveAttributes(d, m, true)
		}
	}
}

// noteBuffered lets lookups find what rules have made.
func (w *worker) noteBuffered(f *flight) {
	switch f.Schema.Type {
	case message.Telemetry:
		w.noteMade(f.device, f.Message)
	case message.Attributes:
		w.noteSentAttributes(f)
	}
}

func isAbsent(v message.Value) bool { return v.Kind() == message.Absent }
