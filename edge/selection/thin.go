package selection

import (
	"slices"
	"time"

	"tidegate/internal/message"
	"tidegate/internal/state"
)

const (
	// maxHeld bounds the points that are held of one device. More are sent at once.
	maxHeld = 10_000
	// heldOwner's records are the values that are held of a device, under the name of their uplink.
	heldOwner = "selection.thin"
)

// thinner passes a device's newest values once in each period, and at once when a state changes.
// A state is anything but a number: a bool, text, or the lack of a value.
//
// What it holds is stored with the reading that brought it, and deleted with the readings that send it.
type thinner struct {
	uplink  string
	store   *state.Store
	period  time.Duration
	devices map[string]*heldDevice
}

type heldDevice struct {
	key    state.Key
	stored bool // the store has a record of it
	due    time.Time
	points []heldPoint
	slots  map[string]int
}

type heldPoint struct {
	name  string
	value message.Value
	from  *message.Message // the reading that brought it, or nil once it has been sent
}

// add takes m, the uplink's share of a reading, and returns what to send now, which
// includes the values named in urgent. The original must be buffered next.
func (t *thinner) add(m, original *message.Message, urgent []string, now time.Time) []*message.Message {
	d := t.devices[m.Device]
	if d == nil {
		if t.devices == nil {
			t.devices = map[string]*heldDevice{}
		}
		d = &heldDevice{key: state.Key{Owner: heldOwner, Device: m.Device, Name: t.uplink}, slots: map[string]int{}}
		t.devices[m.Device] = d
	}
	// Only its time is kept, since the buffer may yet change the message.
	from := copyOf(m, nil, nil)
	changed := false
	for i, v := range m.Values {
		if v.Kind() != message.Absent {
			stateChanged := d.put(heldPoint{m.Schema.Names[i], v, from}, i)
			changed = changed || stateChanged
		}
	}
	if len(d.points) > maxHeld {
		return t.flush(m.Device)
	}
	if changed || !now.Before(d.due) {
		d.due = now.Add(t.period)
		return d.take(t.store)
	}
	readings := d.takeNamed(urgent, from)
	d.stored = slices.ContainsFunc(d.points, func(p heldPoint) bool { return p.from != nil })
	var record state.Record
	if d.stored {
		record = d
	}
	original.Changes = append(slices.Clip(original.Changes), t.store.Change(d.key, record))
	return readings
}

// takeNamed returns, as one reading or none, those of the named values that the reading from has brought.
func (d *heldDevice) takeNamed(names []string, from *message.Message) []*message.Message {
	var taken []string
	var values []message.Value
	for _, name := range names {
		slot, known := d.slots[name]
		if known && d.points[slot].from == from {
			taken = append(taken, name)
			values = append(values, d.points[slot].value)
			d.points[slot].from = nil
		}
	}
	if taken == nil {
		return nil
	}
	return []*message.Message{copyOf(from, message.NewSchema(message.Telemetry, taken...), values)}
}

// put holds p, and reports whether it is a change of state. likely is the first slot in which to look for its point.
func (d *heldDevice) put(p heldPoint, likely int) (changed bool) {
	slot := likely
	if slot >= len(d.points) || d.points[slot].name != p.name {
		var known bool
		slot, known = d.slots[p.name]
		if !known {
			d.slots[p.name] = len(d.points)
			d.points = append(d.points, p)
			return !p.value.IsNumber()
		}
	}
	old := d.points[slot].value
	d.points[slot] = p
	if old.IsNumber() && p.value.IsNumber() || !old.Good() && !p.value.Good() {
		return false
	}
	return !old.Equal(p.value)
}

// take returns the values that have not been sent, oldest first. Each keeps the time of its own reading.
func (d *heldDevice) take(store *state.Store) (readings []*message.Message) {
	names := map[*message.Message][]string{}
	for i, p := range d.points {
		if p.from == nil {
			continue
		}
		if names[p.from] == nil {
			readings = append(readings, p.from)
		}
		names[p.from] = append(names[p.from], p.name)
		p.from.Values = append(p.from.Values, p.value)
		d.points[i].from = nil
	}
	for _, m := range readings {
		m.Schema = message.NewSchema(message.Telemetry, names[m]...)
	}
	slices.SortStableFunc(readings, func(a, b *message.Message) int { return a.Stamp.Time().Compare(b.Stamp.Time()) })
	if d.stored && len(readings) > 0 {
		d.stored = false
		readings[len(readings)-1].Changes = []message.Change{store.Change(d.key, nil)}
	}
	return readings
}

// Fields implements state.Record. Of a point that has been sent, it keeps only that fact.
func (d *heldDevice) Fields(c *state.Codec) {
	var from *message.Message
	state.List(c, &d.points, func(p *heldPoint) {
		held := p.from != nil
		c.Bool(&held)
		if !held {
			return
		}
		c.Text(&p.name)
		c.Value(&p.value)
		sameReading := p.from == from
		c.Bool(&sameReading)
		if sameReading && from != nil {
			p.from = from
			return
		}
		if c.Reading() {
			p.from = &message.Message{Device: d.key.Device}
		}
		from = p.from
		c.Stamp(&from.Stamp)
		state.Byte(c, &from.Lane)
	})
}

// heldAtCrash returns the values that an earlier process was holding, routed to their uplinks.
func heldAtCrash(store *state.Store) (readings []*message.Message) {
	for _, key := range store.Keys(heldOwner) {
		d := &heldDevice{key: key, stored: true}
		if !store.Load(key, d) {
			store.Put(key, nil)
			continue
		}
		for _, m := range d.take(store) {
			m.Uplinks = []string{key.Name}
			readings = append(readings, m)
		}
	}
	return readings
}

// flush returns what is held of a device, and forgets it.
func (t *thinner) flush(device string) []*message.Message {
	d := t.devices[device]
	if d == nil {
		return nil
	}
	delete(t.devices, device)
	return d.take(t.store)
}

// due returns the values whose period has ended. It forgets devices that were silent for all of theirs.
func (t *thinner) due(now time.Time) (readings []*message.Message) {
	for device, d := range t.devices {
		if now.Before(d.due) {
			continue
		}
		held := d.take(t.store)
		if held == nil {
			delete(t.devices, device)
		}
		d.due = now.Add(t.period)
		readings = append(readings, held...)
	}
	return readings
}
