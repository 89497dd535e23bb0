package rules

import (
	"cmp"
	"errors"
	"time"

	"tidegate/internal/conf"
	"tidegate/internal/latest"
	"tidegate/internal/message"
	"tidegate/rules/formula"
)

// A device's feed has values that are still in the queue. Rules must not see those before
// their turn, or a lookup would mix a reading with a later one. So the engine keeps each device's
// values as of the message in hand. It also keeps what it has buffered, which the catalog reads.

// notePolled takes a reading that has just come in.
func (e *Engine) notePolled(d *DeviceState, m *message.Message) {
	if d.polled == nil {
		d.polled = e.newValues(d, m)
	}
	d.polledAt = e.receivedAt(m)
	d.polled.Put(m, d.polledAt, e.running.Load().wanted)
}

// noteMade takes a reading that is leaving the rules.
func (e *Engine) noteMade(d *DeviceState, m *message.Message) {
	p := e.running.Load()
	if len(p.nodes) == 0 || d.gone {
		return
	}
	if d.made == nil {
		d.made = e.newValues(d, m)
		e.made.Store(d.name, d.made)
	}
	pointsChanged := d.made.Put(m, e.receivedAt(m), p.wanted)
	if pointsChanged && e.host.PointsChanged != nil {
		e.host.PointsChanged()
	}
	if d.added != nil && e.now.Mono >= d.addedCheckAt {
		e.withdrawAbandoned(d, p.wanted)
	}
}

// newValues takes the names of a device's first message for its declared ones, if the config bounds them.
func (e *Engine) newValues(d *DeviceState, first *message.Message) *latest.Values {
	if d.freeForm {
		return latest.New(nil, e.budget)
	}
	return latest.New(first.Schema, e.budget)
}

func (e *Engine) forgetValues(d *DeviceState) {
	e.made.Delete(d.name)
	d.polled.Clear()
	d.made.Clear()
	d.polled = nil
	d.made = nil
	d.added = nil
	d.polledAt = 0
}

// Made returns the latest values that have left the rules for a device, or nil. It leaves out what was computed after a
// decision had failed. running is false if there are no rules. It may be called from any goroutine, and does not wait for a turn.
func (e *Engine) Made(device string) (values *latest.Values, running bool) {
	stored, _ := e.made.Load(device)
	values, _ = stored.(*latest.Values)
	return values, len(e.running.Load().nodes) > 0
}

// LookupFunc returns a point, or else a value that rules have made, and an error unless
// that may be acted on. A maxAge of 0 stands for the point's own.
type LookupFunc func(msg *Message, maxAge time.Duration) (message.Value, error)

// Lookup declares that the node reads the latest value of a point: of the device named, or of the message's if that is nil.
func (b *Builder) Lookup(at conf.Node, device *string, point string) LookupFunc {
	b.c.wanted[point] = true
	b.c.lookups = append(b.c.lookups, lookedUp{by: b, at: at, device: device, point: point})
	return func(msg *Message, maxAge time.Duration) (message.Value, error) {
		return msg.node.latest(msg.deviceOr(device), point, maxAge)
	}
}

// latest is a LookupFunc for any point that is wanted.
func (node *Node) latest(device, point string, maxAge time.Duration) (message.Value, error) {
	w := node.worker
	variable := w.heldValue(device, point)
	if variable.Kind() == message.Bad {
		return variable, errors.New(variable.Text())
	}
	if variable.Good() {
		return variable, nil
	}
	d := w.devices[device]
	if d == nil {
		return message.Value{}, latest.ErrNoValue
	}
	s := d.polled.Get(point)
	if isAbsent(s.Value) {
		s = d.made.Get(point)
	}
	return s.Value, s.Usable(node.Now().Mono, d.lastOffline, cmp.Or(maxAge, latest.MaxAge(d.Poll(point))))
}

// heldValue returns what a variable holds at this moment, or Absent for any other point. Its
// readings would not do: the first may come after those of other devices, and a full queue may drop one.
func (w *worker) heldValue(device, point string) message.Value {
	if held := w.running.Load().held[device]; held != nil {
		return held(w.host.Store, point, w.clock())
	}
	return message.Value{}
}

// pointValue is what a lookup would give for a point that an expression names. It is Bad if that would fail.
func (node *Node) pointValue(p formula.Point) message.Value {
	v, err := node.latest(p.Device, p.Name, 0)
	if err != nil {
		return message.BadValue(err.Error())
	}
	return v
}
