package rules

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"tidegate/internal/message"
)

// SharedAttributes is the type of a message with attributes that the cloud has
// set, in which a Bad value deletes one. Rules see it, and it is never buffered.
const SharedAttributes = "shared_attributes"

const (
	// maxUndeclared bounds the devices that rules can make up.
	maxUndeclared = 10_000
	// maxRemembered bounds the attributes of a device, and its values that are not in its last message.
	maxRemembered = 4096
	// maxUnwanted is the longest text that is remembered although no rule asks for it.
	maxUnwanted = 256
	// maxFreeRow is the most values of a message that are remembered so, if the config does not bound their names.
	maxFreeRow = 32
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
	polled      recent
	lastOffline int64

	attributes
	made recent // what rules have buffered for it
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
	return d.periods == 0 && d.outages > 0 && d.lastOffline >= d.polled.at && now-d.lastOffline > freshFor.Milliseconds()
}

func (d *device) locate(p *Program) {
	declared, ok := p.Device(d.name)
	d.place = p.place(d.name)
	d.profile = declared.Profile
	d.declared = ok
	d.freeForm = !ok || declared.More
	d.maxAge = 3*declared.Poll + freshFor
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
		d.polled.add(d, m, e.receivedAt(m), e.running.Load().Program)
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
	isTelemetry := f.Schema.Type == message.Telemetry
	if f.Schema.Type != message.Attributes && (!isTelemetry || !w.running.Load().remembered) {
		return
	}
	d := f.device
	if isTelemetry {
		d.made.add(d, f.Message, w.receivedAt(f.Message), w.running.Load().Program)
	} else {
		w.noteSentAttributes(f)
	}
}

// sample is a value with the monotonic time of its reading.
type sample struct {
	value message.Value
	at    int64
}

// recent holds the latest of each value. For a device that sends the same
// values each time, that is just its last row.
type recent struct {
	schema *message.Schema
	values []message.Value
	at     int64
	older  map[string]sample
}

func isAbsent(v message.Value) bool { return v.Kind() == message.Absent }

// add takes in a message. Of the values that the program never asks for, it holds on only to short ones of this message.
func (r *recent) add(d *device, m *message.Message, at int64, p *Program) {
	if !p.remembers {
		r.older = nil
	} else if r.schema != nil && (r.schema != m.Schema || slices.ContainsFunc(m.Values, isAbsent)) {
		r.keepOlder(p)
	}
	r.schema = m.Schema
	r.values = m.Values
	r.at = at
	if d.freeForm && len(m.Values) > maxFreeRow {
		r.keepOlder(p)
		r.schema = nil
		r.values = nil
		return
	}
	copied := false
	for slot, v := range m.Values {
		if len(v.Text()) <= maxUnwanted || p.wanted[m.Schema.Names[slot]] {
			continue
		}
		if !copied {
			r.values = slices.Clone(m.Values)
			copied = true
		}
		r.values[slot] = message.Value{}
	}
}

func (r *recent) keepOlder(p *Program) {
	for slot, v := range r.values {
		name := r.schema.Names[slot]
		if isAbsent(v) || !p.wanted[name] {
			continue
		}
		if r.older == nil {
			r.older = map[string]sample{}
		}
		r.older[name] = sample{v, r.at}
	}
}

func (r *recent) get(name string) sample {
	if r.schema != nil {
		if slot, ok := r.schema.Slot(name); ok && !isAbsent(r.values[slot]) {
			return sample{r.values[slot], r.at}
		}
	}
	return r.older[name]
}

var errOffline = errors.New("the device is offline")

// usable returns an error unless a sample of d may be acted on. A maxAge of 0 stands for the device's own.
func (d *device) usable(s sample, now int64, maxAge time.Duration) error {
	if maxAge == 0 {
		maxAge = d.maxAge
	}
	switch age := time.Duration(now-s.at) * time.Millisecond; {
	case isAbsent(s.value):
		return errors.New("there is no value yet")
	case !s.value.Good():
		return errors.New(s.value.Text())
	case s.at <= d.lastOffline:
		return errOffline
	case age > maxAge:
		return fmt.Errorf("the value is over %v old", maxAge)
	default:
		return nil
	}
}
