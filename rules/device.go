package rules

import (
	"errors"
	"fmt"
	"slices"
	"sync"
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
)

// device is all that the engine keeps for one device. One worker at a time has it.
type device struct {
	name, profile  string
	number         int // picks its worker
	place          int
	declared, gone bool
	maxAge         time.Duration

	states map[*instance]any
	kept   map[string]*keptState
	exits  [len(message.Lanes)][]*ticket
	// outages counts its offline events, so that nodes can tell a break in its readings.
	outages int

	// These change only before a batch is spread, so any worker may read them.
	polled      recent
	lastOffline int64

	mu sync.Mutex // held by workers for these
	attributes
	made recent // what rules have buffered for it
}

func (e *Engine) device(name string) *device {
	d := e.devices[name]
	if d == nil {
		d = &device{name: name, number: len(e.devices), states: map[*instance]any{}, lastOffline: -1}
		d.locate(e.running.Load().Program)
		e.host.Store.Load(attributesKey(name), &d.attributes)
		e.devices[name] = d
	}
	return d
}

func (d *device) locate(p *Program) {
	declared, ok := p.Device(d.name)
	d.place, d.profile, d.declared, d.maxAge = p.place(d.name), declared.Profile, ok, 3*declared.Poll+freshFor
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
		d.polled.add(m, e.receivedAt(m), e.running.Load().remembers)
	case message.Offline:
		d.lastOffline = m.Stamp.Mono
	case message.Attributes:
		if remember(&d.client, m, false) {
			e.saveAttributes(d, m, false)
		}
	case SharedAttributes:
		if remember(&d.set, m, true) {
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
	d.mu.Lock()
	defer d.mu.Unlock()
	if isTelemetry {
		d.made.add(f.Message, w.receivedAt(f.Message), true)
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

func (r *recent) add(m *message.Message, at int64, keepOlder bool) {
	if !keepOlder {
		r.older = nil
	} else if r.schema != nil && (r.schema != m.Schema || slices.ContainsFunc(m.Values, isAbsent)) {
		if r.older == nil || len(r.older) > maxRemembered+len(r.values) {
			r.older = map[string]sample{}
		}
		for i, v := range r.values {
			if !isAbsent(v) {
				r.older[r.schema.Names[i]] = sample{v, r.at}
			}
		}
	}
	r.schema, r.values, r.at = m.Schema, m.Values, at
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
