package rules

import (
	"fmt"
	"maps"
	"slices"

	"tidegate/internal/latest"
	"tidegate/internal/message"
	"tidegate/internal/state"
)

const (
	attributesOwner = "rules.attributes"
	// maxUnnamedAttributeBytes bounds the attributes of all the devices that the config does not name.
	maxUnnamedAttributeBytes = 8 << 20
)

// attributes is what is remembered of a device beside its readings.
type attributes struct {
	client map[string]message.Value // that it has reported, or that rules have sent for it
	set    map[string]message.Value // that the cloud has set
	// ofDeclared says that the device was in the config. Its attributes are then deleted when it is taken out.
	ofDeclared bool
}

func (a *attributes) Fields(c *state.Codec) {
	valuesByName(c, &a.client)
	valuesByName(c, &a.set)
	c.Bool(&a.ofDeclared)
}

func valuesByName(c *state.Codec, values *map[string]message.Value) {
	var fields []message.Field
	for _, name := range slices.Sorted(maps.Keys(*values)) {
		fields = append(fields, message.Field{Name: name, Value: (*values)[name]})
	}
	state.List(c, &fields, func(f *message.Field) {
		c.Text(&f.Name)
		c.Value(&f.Value)
	})
	if c.Reading() {
		*values = map[string]message.Value{}
		for _, f := range fields {
			(*values)[f.Name] = f.Value
		}
	}
}

func attributesKey(device string) state.Key { return state.Key{Owner: attributesOwner, Device: device} }

// saveAttributes adds the attributes of d to the changes that are stored with m.
func (e *Engine) saveAttributes(d *DeviceState, m *message.Message, durable bool) {
	if e.host.Store == nil {
		return
	}
	d.ofDeclared = d.ofDeclared || d.declared
	change := e.host.Store.Change(attributesKey(d.name), &d.attributes)
	change.Durable = durable
	m.Changes = append(slices.Clip(m.Changes), change)
}

// noteSentAttributes remembers attributes that the rules are about to buffer.
func (w *worker) noteSentAttributes(msg *Message) {
	changed := w.remember(msg.device, &msg.device.client, msg.Message)
	if msg.request == nil {
		if changed {
			w.saveAttributes(msg.device, msg.Message, false)
		}
		return
	}
	// The caller may be answered while msg waits its turn, so the change does not wait with it.
	carrier := message.Carrier(msg.Device, msg.Lane, nil)
	w.saveAttributes(msg.device, carrier, true)
	if carrier.Changes != nil {
		w.out = append(w.out, carrier)
		msg.request.stored.Store(true)
	}
}

// restoreAttributes makes each device that has attributes known to lookups.
func (w *worker) restoreAttributes() {
	for _, key := range w.host.Store.Keys(attributesOwner) {
		if !w.attributesOrphaned(key) {
			w.device(key.Device)
		}
	}
	var found int64
	for _, d := range w.devices {
		if !w.isNamed(d) {
			found += d.bytes()
		}
	}
	w.unnamedAttributeBytes = found
}

// isNamed reports whether d itself is in the config, and not only a device that stands for it.
func (e *Engine) isNamed(d *DeviceState) bool {
	_, named := e.running.Load().places[d.name]
	return named
}

// bytes estimates the memory that the attributes take.
func (a *attributes) bytes() (total int64) {
	for _, values := range []map[string]message.Value{a.client, a.set} {
		for name, v := range values {
			total += attributeBytes(name, v)
		}
	}
	return total
}

// attributeBytes estimates the memory that an attribute takes.
func attributeBytes(name string, v message.Value) int64 {
	if isAbsent(v) {
		return 0
	}
	return int64(nameBytes + 2*len(name) + 2*len(v.Text()))
}

// remember takes m's values into one of d's sets of attributes. One that there
// is no room for is forgotten, so that a lookup fails rather than finding an old value.
func (e *Engine) remember(d *DeviceState, values *map[string]message.Value, m *message.Message) (changed bool) {
	if *values == nil {
		*values = map[string]message.Value{}
	}
	for i, v := range m.Values {
		name := m.Schema.Names[i]
		old, known := (*values)[name]
		switch {
		case known && m.Schema.Type == SharedAttributes && v.Kind() == message.Bad:
			v = message.Value{}
		case !v.Good(), v.Equal(old), !known && len(*values) >= maxRemembered:
			continue
		}
		if !e.isNamed(d) {
			growth := attributeBytes(name, v) - attributeBytes(name, old)
			if growth > 0 && e.unnamedAttributeBytes+growth > maxUnnamedAttributeBytes {
				v = message.Value{}
				growth = -attributeBytes(name, old)
			}
			e.unnamedAttributeBytes += growth
		}
		if isAbsent(v) {
			delete(*values, name)
		} else {
			(*values)[name] = v
		}
		changed = changed || known || !isAbsent(v)
	}
	return changed
}

// Attribute returns an attribute that the cloud has set (scope "shared") or that the device has
// reported ("client"). With no scope, the cloud's comes first.
func (node *Node) Attribute(device, name, scope string) (message.Value, error) {
	d := node.worker.devices[device]
	if d == nil {
		return message.Value{}, latest.ErrNoValue
	}
	if v, ok := d.set[name]; ok && scope != "client" {
		return v, nil
	}
	if v, ok := d.client[name]; ok && scope != "shared" {
		return v, nil
	}
	return message.Value{}, fmt.Errorf("there is no attribute `%s`", name)
}
