package selection

import (
	"slices"
	"time"

	"tidegate/internal/message"
)

// maxHeld bounds the points that are held of one device. More are sent at once.
const maxHeld = 10_000

// thinner passes a device's newest values once in each period, and at once when a state changes.
// A state is anything but a number: a bool, text, or the lack of a value.
type thinner struct {
	period  time.Duration
	devices map[string]*heldDevice
}

type heldDevice struct {
	due    time.Time
	points []heldPoint
	slots  map[string]int
}

type heldPoint struct {
	name  string
	value message.Value
	from  *message.Message // the reading that brought it, or nil once it has been sent
}

// add takes a reading, and returns what to send now.
func (t *thinner) add(m *message.Message, now time.Time) []*message.Message {
	d := t.devices[m.Device]
	if d == nil {
		if t.devices == nil {
			t.devices = map[string]*heldDevice{}
		}
		d = &heldDevice{slots: map[string]int{}}
		t.devices[m.Device] = d
	}
	// Only its time is kept, since the buffer may yet change the message.
	from := copyOf(m, nil, nil)
	changed := false
	for i, v := range m.Values {
		if v.Kind() != message.Absent {
			changed = d.put(heldPoint{m.Schema.Names[i], v, from}, i) || changed
		}
	}
	if len(d.points) > maxHeld {
		return t.flush(m.Device)
	}
	if !changed && now.Before(d.due) {
		return nil
	}
	d.due = now.Add(t.period)
	return d.take()
}

// put reports whether p is a change of state. Its place is likely to be the one that it has in its reading.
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
func (d *heldDevice) take() (readings []*message.Message) {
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
	return readings
}

// flush returns what is held of a device, and forgets it.
func (t *thinner) flush(device string) []*message.Message {
	d := t.devices[device]
	if d == nil {
		return nil
	}
	delete(t.devices, device)
	return d.take()
}

// due returns the values whose period has ended. It forgets devices that were silent for all of theirs.
func (t *thinner) due(now time.Time) (readings []*message.Message) {
	for device, d := range t.devices {
		if now.Before(d.due) {
			continue
		}
		held := d.take()
		if held == nil {
			delete(t.devices, device)
		}
		d.due = now.Add(t.period)
		readings = append(readings, held...)
	}
	return readings
}
