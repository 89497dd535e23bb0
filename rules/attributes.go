package rules

import (
	"maps"
	"slices"

	"tidegate/internal/message"
	"tidegate/internal/state"
)

const attributesOwner = "rules.attributes"

// attributes is what is remembered of a device beside its readings.
type attributes struct {
	client map[string]message.Value // that it has reported, or that rules have sent for it
	set    map[string]message.Value // that the cloud has set
	// ofDeclared says that its device was in the config, so that it goes when that does.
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

// saveAttributes has m carry the attributes of d.
func (e *Engine) saveAttributes(d *device, m *message.Message, durable bool) {
	if e.host.Store == nil {
		return
	}
	d.ofDeclared = d.ofDeclared || d.declared
	change := e.host.Store.Change(attributesKey(d.name), &d.attributes)
	change.Durable = durable
	m.Changes = append(slices.Clip(m.Changes), change)
}

// noteSentAttributes remembers attributes that the rules are about to buffer.
func (w *worker) noteSentAttributes(f *flight) {
	changed := remember(&f.device.client, f.Message, false)
	if f.request == nil {
		if changed {
			w.saveAttributes(f.device, f.Message, false)
		}
		return
	}
	// The caller may be answered while f waits its turn, so the change does not wait with it.
	carrier := message.Carrier(f.Device, f.Lane, nil)
	w.saveAttributes(f.device, carrier, true)
	if carrier.Changes != nil {
		w.out = append(w.out, carrier)
		f.request.stored.Store(true)
	}
}

// restoreAttributes makes each device that has attributes known to lookups.
func (w *worker) restoreAttributes() {
	for _, key := range w.host.Store.Keys(attributesOwner) {
		if !w.attributesOrphaned(key) {
			w.device(key.Device)
		}
	}
}

func (w *worker) attributesOrphaned(key state.Key) bool {
	var a attributes
	w.host.Store.Load(key, &a)
	_, declared := w.running.Load().Device(key.Device)
	return a.ofDeclared && !declared
}

func remember(attributes *map[string]message.Value, m *message.Message, badDeletes bool) (changed bool) {
	if *attributes == nil {
		*attributes = map[string]message.Value{}
	}
	for i, v := range m.Values {
		name := m.Schema.Names[i]
		switch old, known := (*attributes)[name]; {
		case known && badDeletes && v.Kind() == message.Bad:
			delete(*attributes, name)
		case v.Good() && !v.Equal(old) && (known || len(*attributes) < maxRemembered):
			(*attributes)[name] = v
		default:
			continue
		}
		changed = true
	}
	return changed
}
