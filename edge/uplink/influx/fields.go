package influx

import (
	"context"
	"slices"
	"strings"
	"time"

	"tidegate/internal/message"
	"tidegate/internal/state"
)

const (
	// maxFields bounds the fields that are remembered, since some devices make names up.
	maxFields = 50_000
	// maxSchemas bounds the schemas whose keys a measurement has ready.
	maxSchemas = 32
	// cardTimeout is how long a line waits for its new fields to reach the card.
	cardTimeout = 5 * time.Second
	owner       = "uplink.influx"
)

// fieldType is a type of InfluxDB. Every number is a float. The numbers are stored; never change them.
type fieldType int

const (
	numberField fieldType = iota
	boolField
	textField
	fieldTypes
)

var suffixes = [fieldTypes]string{"_number", "_bool", "_text"}

// field is where the values of one type of one point go.
type field struct {
	point string
	kind  fieldType
}

// measurement gives each field a name of its own, for good.
type measurement struct {
	name    string
	escaped string
	fields  []field  // in the order that they came
	names   []string // of those fields
	keys    map[field]string
	taken   map[string]bool
	// bySchema has the keys that have been needed, by slot and type.
	bySchema map[*message.Schema][][fieldTypes]string
}

// Fields implements state.Record.
func (m *measurement) Fields(c *state.Codec) {
	state.List(c, &m.fields, func(f *field) {
		c.Text(&f.point)
		c.Int((*int)(&f.kind))
	})
	state.List(c, &m.names, c.Text)
}

// registry is the measurements of one uplink.
type registry struct {
	store        *state.Store
	uplink       string
	reserved     []string
	measurements map[string]*measurement
	fieldCount   int
	changed      map[*measurement]bool
}

func (r *registry) key(measurement string) state.Key {
	return state.Key{Owner: owner, Name: r.uplink + "\n" + measurement}
}

// load reads the measurements that the uplink has written before.
func (r *registry) load() {
	r.measurements = map[string]*measurement{}
	r.changed = map[*measurement]bool{}
	for _, key := range r.store.Keys(owner) {
		name, ours := strings.CutPrefix(key.Name, r.key("").Name)
		if !ours {
			continue
		}
		m := newMeasurement(name)
		if !r.store.Load(key, m) || len(m.fields) != len(m.names) {
			continue
		}
		for i, f := range m.fields {
			m.keys[f] = escapeKey(m.names[i]) + "="
			m.taken[m.names[i]] = true
		}
		r.measurements[name] = m
		r.fieldCount += len(m.fields)
	}
}

func newMeasurement(name string) *measurement {
	return &measurement{
		name:     name,
		escaped:  escapeMeasurement(name),
		keys:     map[field]string{},
		taken:    map[string]bool{},
		bySchema: map[*message.Schema][][fieldTypes]string{},
	}
}

func (r *registry) measurement(name string) *measurement {
	m := r.measurements[name]
	if m == nil {
		m = newMeasurement(name)
		if r.fieldCount < maxFields {
			r.measurements[name] = m
		}
	}
	return m
}

func (m *measurement) keysOf(schema *message.Schema) [][fieldTypes]string {
	keys := m.bySchema[schema]
	if keys == nil {
		if len(m.bySchema) >= maxSchemas {
			clear(m.bySchema)
		}
		keys = make([][fieldTypes]string, len(schema.Names))
		m.bySchema[schema] = keys
	}
	return keys
}

// fieldKey returns a field's name, escaped and followed by `=`. The first type that a point has takes the point's name.
func (r *registry) fieldKey(m *measurement, f field) string {
	if key, known := m.keys[f]; known {
		return key
	}
	name := plainName(f.point)
	if name == "" || name[0] == '_' {
		name = "x" + name
	}
	// What cannot be remembered is named by its type alone, which does not depend on what came first.
	full := r.fieldCount >= maxFields
	if full && f.kind != numberField {
		name += suffixes[f.kind]
	}
	for m.taken[name] || slices.Contains(r.reserved, name) {
		name += suffixes[f.kind]
	}
	key := escapeKey(name) + "="
	if !full {
		m.fields = append(m.fields, f)
		m.names = append(m.names, name)
		m.keys[f] = key
		m.taken[name] = true
		r.fieldCount++
		r.changed[m] = true
	}
	return key
}

// save puts new fields on the card, which must come before the server hears of them.
func (r *registry) save(ctx context.Context) {
	if len(r.changed) == 0 || r.store == nil {
		return
	}
	var changes []message.Change
	for m := range r.changed {
		change := r.store.Change(r.key(m.name), m)
		change.Durable = true
		changes = append(changes, change)
	}
	clear(r.changed)
	r.store.Apply(changes)
	// A card that fails is reported by the store, which writes the records once it can. Delivery must go on.
	ctx, cancel := context.WithTimeout(ctx, cardTimeout)
	defer cancel()
	_ = r.store.Sync(ctx)
}
